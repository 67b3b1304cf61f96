"""Default meshes and range priors do not depend on the order of rows, or on the coordinates' units and origin."""

import numpy as np
import pandas as pd
import pytest

import spatialgh as sg
from spatialgh.compiler.defaults import DEFAULTS
from spatialgh.language.context import TermContext
from spatialgh.tables import Table

RNG = np.random.default_rng(3)
DESIGNS = {
    "scattered": RNG.random((150, 2)),
    "grid": np.indices((13, 10)).reshape(2, -1).T / 12,
    "clusters": np.repeat(RNG.random((6, 2)), 500, axis=0) + RNG.normal(0, 0.003, (3000, 2)),
    "repeated": np.tile(RNG.random((20, 2)), (5, 1)),
}


def described(places, coords=("x", "y")):
    table = pd.DataFrame(places, columns=coords)
    mesh = sg.Mesh.around(table, coords)
    reach = sg.Matern(mesh).resolve(Table(table), TermContext(DEFAULTS, "field")).outer[0]
    return mesh.vertices, set(map(frozenset, mesh.triangles.tolist())), [reach.prior.rate, np.exp(reach.start)]


@pytest.mark.parametrize("design", DESIGNS)
def test_shuffled_rescaled_and_shifted_places(design):
    places = DESIGNS[design]
    vertices, triangles, lengths = described(places)
    for unit, origin in [(1, 0), (1e-4, 0), (1e6, 0), (300, [512_000, 6_400_000])]:
        moved = described(np.random.default_rng(0).permutation(places) * unit + origin)
        np.testing.assert_allclose((moved[0] - origin) / unit, vertices, atol=1e-6)
        assert moved[1] == triangles
        np.testing.assert_allclose(np.divide(moved[2], unit), lengths, rtol=1e-6)


def test_shuffled_places_on_the_sphere():
    places = 20 * DESIGNS["scattered"]
    first, second = (described(rows, ("lon", "lat")) for rows in (places, places[::-1]))
    np.testing.assert_array_equal(first[0], second[0])
    assert first[1:] == second[1:]
