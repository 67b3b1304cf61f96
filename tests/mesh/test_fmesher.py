"""The finite elements and the Matern precision against fmesher's."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from spatialgh.latent.matern.model import StationaryMatern
from spatialgh.mesh import Mesh, Sphere
from spatialgh.sparse import Cholesky, Pattern


@pytest.mark.parametrize("surface", ["plane", "sphere"])
def test_matrices_agree(shared, surface):
    def table(name):
        return pd.read_csv(shared / "reference" / "fem" / f"{surface}_{name}.csv").to_numpy()

    def agrees(ours, name):
        i, j, x = table(name).T
        theirs = sparse.coo_array((x, (i.astype(int), j.astype(int))), shape=ours.shape)
        return abs(ours - theirs).max() < 1e-8 * abs(x).max()

    about = json.loads((shared / "reference" / "fem" / f"{surface}_params.json").read_text())
    mesh = Mesh(table("vertices"), table("triangles"), ("a", "b"), radius=1.0 if surface == "sphere" else None)
    points = Sphere(1.0).coordinates(table("points")) if surface == "sphere" else table("points")
    assert agrees(sparse.diags_array(mesh.mass), "c0")
    assert agrees(mesh.stiffness, "g1")
    assert agrees(mesh.projector({"a": points[:, 0], "b": points[:, 1]}), "A")

    field = StationaryMatern(mesh)
    unit = field.evaluate([about["range"]])
    precision = field.precision(about["range"]) / about["sigma"] ** 2
    assert agrees(precision, "Q")
    assert unit.log_determinant - 2 * len(mesh) * np.log(about["sigma"]) == pytest.approx(about["logdet_Q"])
    pattern = Pattern.of(precision)
    inverse = Cholesky(pattern).factor(pattern.values(precision)).selected_inverse()
    np.testing.assert_allclose(inverse[pattern.rows == pattern.columns], table("Qinv_diag")[:, -1], rtol=1e-7)
