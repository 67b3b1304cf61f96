import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from spatialgh.errors import InputError
from spatialgh.mesh import EARTH_RADIUS_KM, Mesh

XY = ("x", "y")


def scatter(count, seed, centre=(0, 0), spread=(1, 1), names=XY):
    values = np.random.default_rng(seed).uniform(-1, 1, (count, 2)) * spread + centre
    return pd.DataFrame(values, columns=list(names))


def smallest_angle(mesh):
    corners = mesh.points[mesh.triangles]
    a, b = np.roll(corners, 1, axis=1) - corners, np.roll(corners, 2, axis=1) - corners
    return np.degrees(np.arccos(np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)))).min()


@settings(max_examples=12)
@given(
    count=st.integers(2, 60),
    seed=st.integers(0, 99),
    centre=st.sampled_from([(0, 0), (5e5, 6.5e6)]),
    spread=st.sampled_from([(1, 1), (1e3, 0), (1e-2, 1e-1)]),
)
def test_plane_meshes_hold_their_data_and_interpolate_linear_functions(count, seed, centre, spread):
    table = scatter(count, seed, centre, spread)
    mesh = Mesh.around(table, XY)
    found = mesh.projector(table) @ (mesh.vertices - centre)
    np.testing.assert_allclose(found, table.to_numpy() - centre, atol=1e-6 * max(spread))
    assert smallest_angle(mesh) > 18


@pytest.mark.parametrize(
    ("centre", "spread"),
    [((10, 60), (3, 2)), ((180, 0), (8, 8)), ((0, 86), (180, 4)), ((0, 0), (180, 90)), ((5, 45), (0.01, 0.01))],
    ids=["region", "dateline", "pole", "globe", "village"],
)
def test_every_place_on_the_sphere_is_ordinary(centre, spread):
    table = scatter(80, 0, centre, spread, ("lon", "lat"))
    mesh = Mesh.around(table)
    projector = mesh.projector(table)
    np.testing.assert_allclose(projector.sum(1), 1)
    error = np.linalg.norm(mesh.surface.onto(projector @ mesh.points) - mesh.embed(table), axis=1)
    assert error.max() < 0.01 * mesh.recipe.edge
    assert abs(projector - mesh.projector(table.assign(lon=table.lon % 360))).max() < 1e-6
    assert smallest_angle(mesh) > 18
    assert len(mesh) < 1500


def test_a_global_mesh_has_the_area_of_the_earth():
    mesh = Mesh.around(scatter(200, 0, (0, 0), (180, 90), ("lon", "lat")))
    assert mesh.mass.sum() == pytest.approx(4 * np.pi * EARTH_RADIUS_KM**2)


def test_edges_are_as_asked_inside_and_longer_outside():
    table = scatter(300, 1)
    mesh = Mesh.around(table, XY, edge=0.05, margin=1.0)
    edge = np.sqrt(mesh.areas * 4 / 3**0.5)
    distance = np.abs(mesh.vertices[mesh.triangles].mean(1)).max(1)
    np.testing.assert_allclose(edge[distance < 0.8], 0.05)
    assert edge[distance > 1.7].min() > 0.15
    assert mesh.projector({"x": [1.9, 9.0, np.nan], "y": [0, 0, 0]}).sum(1) == pytest.approx([1, 0, 0])


def test_stiffness_converges_at_second_order():
    errors = []
    for edge in (800, 400):
        mesh = Mesh.around(scatter(200, 0, (0, 0), (180, 90), ("lon", "lat")), edge=edge)
        z = mesh.points[:, 2]  # a spherical harmonic, with eigenvalue 2 / R^2
        errors.append(abs(z @ mesh.stiffness @ z / (z * z @ mesh.mass) * EARTH_RADIUS_KM**2 - 2))
    assert 3 < errors[0] / errors[1] < 5


def test_integration_over_a_polygon():
    disc = shapely.Point(0.1, 0).buffer(0.7, 64)
    points = Mesh.around(scatter(100, 2), XY).integration_points(disc)
    assert points.area.sum() == pytest.approx(disc.area)
    assert points.area @ points.x == pytest.approx(0.1 * disc.area)


def test_integration_across_the_dateline():
    mesh = Mesh.around(scatter(100, 0, (180, 0), (8, 8), ("lon", "lat")))
    exact = EARTH_RADIUS_KM**2 * np.radians(10) * np.sin(np.radians(5))
    assert mesh.integration_points(shapely.box(175, 0, 185, 5)).area.sum() == pytest.approx(exact, rel=1e-3)


SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Mesh(SQUARE, [[1, 2, 3], [2, 3, 4]], XY), "Subtract 1"),
        (lambda: Mesh(SQUARE, [[0, 1, 2]], XY), "in no triangle: 3"),
        (lambda: Mesh(SQUARE, [[0, 1, 2], [1, 2, 3], [0, 1, 1]], XY), "no area: 2"),
        (lambda: Mesh.around(scatter(5, 0)), "no column 'lon'"),
        (lambda: Mesh.around({"lon": [5e5, 6e5], "lat": [6e6, 7e6]}), "not a latitude"),
        (lambda: Mesh.around({"lon": [1, 2], "lat": [1, 2]}, ("lat", "lon")), "Longitude comes first"),
        (lambda: Mesh.around({"x": [1, 1], "y": [2, 2]}, XY), "one place"),
        (lambda: Mesh.around({"lon": [0, 9, 3], "lat": [0, 0, 9]}, edge=0.1), "in km on the sphere"),
    ],
)
def test_bad_meshes_are_explained(build, message):
    with pytest.raises(InputError, match=message):
        build()
