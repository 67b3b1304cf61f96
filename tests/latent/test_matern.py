"""Smoothness, anisotropy, varying ranges and sds, several scales, and meshes on grids."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special, stats
from scipy.sparse.linalg import spsolve

import spatialgh as sg
from spatialgh.compiled import in_float64
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference import approximation as laplace
from spatialgh.inference.laplace import average_information as information
from spatialgh.inference.laplace.average_information import average_information
from spatialgh.inference.laplace.marginal import evaluate
from spatialgh.language.priors import log_prior
from spatialgh.latent.matern.model import MaternModel
from spatialgh.latent.matern.precision import ROOTS

XY = ("x", "y")


def correlation(distance, smoothness):
    r = np.sqrt(8 * smoothness) * distance + 1e-12
    return 2 ** (1 - smoothness) / special.gamma(smoothness) * r**smoothness * special.kv(smoothness, r)


def stretched(offsets, ratio, angle):
    along, across = (offsets @ [np.cos(a), np.sin(a)] for a in np.radians([angle, angle + 90]))
    return np.hypot(along / ratio**0.5, across * ratio**0.5)


def cells(x, y, names=XY):
    return pd.MultiIndex.from_product([x, y], names=names).to_frame(index=False)


def simulated(count, covariance, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((count, 2)), columns=XY)
    matrix = covariance(table.to_numpy()) + noise**2 * np.eye(count)
    return table.assign(z=np.linalg.cholesky(matrix) @ rng.standard_normal(count))


def covariances_with(field, values, vertex):
    precision = sparse.csc_array(field.precision(*values))
    return spsolve(precision, 1.0 * (np.arange(field.size) == vertex))


@pytest.mark.parametrize(("smoothness", "tolerance"), [(0.5, 0.07), (1.0, 0.02), (1.5, 0.015), (2.0, 0.015)])
@pytest.mark.parametrize("coords", [XY, ("lon", "lat")])
def test_the_covariance_is_materns(smoothness, tolerance, coords):
    km = np.array([1.0, 1.0] if coords == XY else [111.2 * np.cos(np.radians(60)), 111.2])
    middle, line = np.array([0, 0 if coords == XY else 60]), np.linspace(-1.5, 1.5, 91)
    mesh = sg.Mesh.from_grid(cells(middle[0] + line / km[0], middle[1] + line / km[1], coords), coords, margin=3)
    offsets = (mesh.vertices - middle) * km
    stretch = np.log(2) * np.array([np.cos(np.radians(70)), np.sin(np.radians(70))])
    found = covariances_with(
        MaternModel(mesh, smoothness=smoothness, roots=ROOTS[smoothness]),
        [1.0, *stretch],
        np.hypot(*offsets.T).argmin(),
    )
    assert (
        np.abs(found - correlation(stretched(offsets, 2, 35), smoothness))[np.abs(offsets).max(1) < 1.5].max()
        < tolerance
    )


def test_the_range_and_sd_are_the_local_ones():
    table = cells(np.linspace(0, 6, 151), np.linspace(0, 3, 76))
    mesh, table = sg.Mesh.from_grid(table, XY), table.assign(right=table["x"] > 3, z=table["y"])
    term = sg.Matern(mesh, range=0.3 + 0.4 * sg.Column("right"), sd=2 - sg.Column("right") * 1.5, covariates=table)
    block = ResolvedModel.of({"z": sg.Observed(dist.Normal, loc=term)}, table).layout.blocks[term.key]
    field = block.field
    for place, reach, sd in [((1.4, 1.52), 0.3, 2.0), ((4.6, 1.52), 0.7, 0.5)]:
        distance = np.hypot(*(mesh.vertices - place).T)
        found = covariances_with(field, field.parameters, distance.argmin()) * (block.sd / sd) ** 2
        assert np.abs(found - correlation(distance / reach, 1))[distance < 1].max() < 0.06


def everything(table, smoothness, time=None):
    mesh = sg.Mesh.around(table, XY, edge=0.2)
    varying = {"range": sg.Linear("depth") + sg.Cosines(XY, size=3), "sd": sg.Constant() + sg.Spline("x", size=5)}
    return sg.Matern(mesh, smoothness=smoothness, anisotropy=True, covariates=table, time=time, name="f", **varying)


@pytest.fixture(scope="module")
def small():
    table = simulated(150, lambda p: correlation(stretched(p[:, None] - p, 3, 20) / 0.4, 1), noise=0.3)
    return table.assign(depth=np.sin(4 * table["y"]), t=np.arange(150) % 3)


@pytest.mark.parametrize("smoothness", [0.5, 1, 1.5, 2])
@in_float64
def test_the_marginal_likelihood_is_the_dense_one_and_its_gradient_exact(small, smoothness):
    field = everything(small, smoothness, sg.AR1("t") if smoothness == 1 else None)
    resolved = ResolvedModel.of({"z": sg.Observed(dist.Normal, loc=field, scale=0.3)}, small)
    latent, outer = resolved.layout.start()
    outer = outer + 0.2 * np.random.default_rng(1).standard_normal(len(outer))
    point, step = evaluate(resolved, outer, latent), 1e-5 * np.random.default_rng(2).standard_normal(len(outer))
    design, prior = resolved.designs[0].design.stacked.toarray(), resolved.structure.at(outer)
    covariance = design @ np.linalg.solve(resolved.pattern.matrix(prior.values).toarray(), design.T) + 0.09 * np.eye(
        150
    )
    dense = stats.multivariate_normal(cov=covariance).logpdf(small["z"])
    assert point.value - log_prior(resolved.layout.outer, outer)[0] == pytest.approx(dense, abs=1e-6)
    ahead, behind = (evaluate(resolved, outer + sign * step, latent).value for sign in (1, -1))
    assert point.gradient @ step == pytest.approx((ahead - behind) / 2, rel=1e-4)

    def variate(index):  # dV / dpsi V^-1 z
        moved = resolved.pattern.matrix(
            resolved.structure.at(outer + 1e-6 * np.eye(len(outer))[index]).values
        ).toarray()
        change = design @ np.linalg.solve(moved, design.T) + 0.09 * np.eye(150) - covariance
        return change @ np.linalg.solve(covariance, small["z"]) / 1e-6

    variates = np.column_stack([variate(index) for index in range(len(outer))])
    expected, apart = variates.T @ np.linalg.solve(covariance, variates) / 2, ~np.eye(len(outer), dtype=bool)
    np.testing.assert_allclose(average_information(resolved, point)[apart], expected[apart], rtol=0.01, atol=0.01)


@in_float64
def test_a_shaped_copula_has_unit_variance_and_an_exact_gradient(small):
    field = sg.Matern(sg.Mesh.around(small, XY, edge=0.2), smoothness=1.5, anisotropy=True)
    resolved = ResolvedModel.of({"z": sg.Observed(dist.Normal, copula=field, nugget=0.2, loc=0.0, scale=1.0)}, small)
    latent, outer = resolved.layout.start()[0], np.array([-1.0, 0.5, 0.3])
    design = resolved.layout.blocks[field.key].field.mesh.projector(small).toarray()
    covariance = design @ np.linalg.solve(
        resolved.pattern.matrix(resolved.structure.at(outer).values).toarray(), design.T
    )
    sds = np.sqrt(np.diag(covariance))
    dense = stats.multivariate_normal(cov=0.8 * covariance / np.outer(sds, sds) + 0.2 * np.eye(150)).logpdf(small["z"])
    point, step = evaluate(resolved, outer, latent), 1e-5 * np.array([1, -2, 1.5])
    assert point.value - log_prior(resolved.layout.outer, outer)[0] == pytest.approx(dense, abs=1e-6)
    ahead, behind = (evaluate(resolved, outer + sign * step, latent).value for sign in (1, -1))
    assert point.gradient @ step == pytest.approx((ahead - behind) / 2, rel=1e-4)


def test_anisotropy_is_recovered_on_a_default_mesh():
    table = simulated(700, lambda p: correlation(stretched(p[:, None] - p, 3, -60) / 0.35, 1), noise=0.3)
    field = sg.Matern(sg.Mesh.around(table, XY), anisotropy=True, name="f")
    found = sg.Model(z=sg.Observed(dist.Normal, loc=field)).fit(table).summary(0.99)
    for name, truth in {"f.ratio": 3, "f.angle": -60, "f.range": 0.35}.items():
        assert found.loc[name, "lower"] < truth < found.loc[name, "upper"]
    assert found.loc["f.angle", "sd"] < 6


def test_a_varying_sd_is_recovered_and_stored(tmp_path):
    def covariance(p):
        sds = np.exp(np.cos(np.pi * p[:, 0]) * 0.8)
        return np.outer(sds, sds) * correlation(stretched(p[:, None] - p, 1, 0) / 0.2, 1)

    table = simulated(900, covariance).assign(depth=lambda t: t["y"] ** 2)
    options = {"sd": sg.Cosines(XY, size=12), "range": sg.Linear("depth"), "covariates": table}
    field = sg.Matern(sg.Mesh.around(table, XY, edge=0.03), name="f", **options)
    fit = sg.Model(z=sg.Observed(dist.Normal, loc=field)).fit(table, "map")
    errors = np.log(fit.local_scales(field)["sd"]) - 0.8 * np.cos(np.pi * table["x"])
    assert np.sqrt((errors**2).mean()) < 0.25
    slope = fit.summary(0.99).loc["f.range.Linear(depth)"]
    assert slope["lower"] < 0 < slope["upper"]
    fit.save(tmp_path / "fit.nc")
    new = {"x": [0.2, 0.9], "y": [0.5, 0.1]}
    np.testing.assert_allclose(sg.load(tmp_path / "fit.nc").predict(new)["z"].sd, fit.predict(new)["z"].sd, rtol=1e-6)


def test_two_fields_on_one_mesh_take_different_scales():
    table = simulated(900, lambda p: sum(correlation(stretched(p[:, None] - p, 1, 0) / r, 2) for r in (0.07, 0.8)))
    mesh = sg.Mesh.around(table, XY, edge=0.03)
    both = sum(sg.Matern(mesh, smoothness=2, name=name) for name in ("broad", "fine"))
    found = sg.Model(z=sg.Observed(dist.Normal, loc=both)).fit(table, "map").summary()["median"]
    assert 0.05 < found["fine.range"] < 0.1
    assert found["broad.range"] > 0.3


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(3, 12), st.integers(3, 12), st.floats(0.01, 20), st.sampled_from([-170.0, 10.0, 170.0]), st.booleans()
)
def test_a_grids_cells_are_its_vertices(columns, rows, step, west, sphere):
    names = ("lon", "lat") if sphere else XY
    x = west + step * np.arange(columns)
    table = cells((x + 180) % 360 - 180 if sphere else x, 80 - step / 2 * np.arange(rows), names)
    mesh = sg.Mesh.from_grid(table.sample(frac=1, random_state=0), names)
    np.testing.assert_allclose(mesh.projector(table).max(1).toarray(), 1)


def test_a_global_grid_closes_and_a_gappy_one_is_filled():
    grid = xr.Dataset(coords={"lon": np.arange(0.0, 360, 10), "lat": np.arange(-85.0, 90, 10)})
    assert sg.Mesh.from_grid(grid).mass.sum() == pytest.approx(4 * np.pi * 6371**2)
    whole = cells(np.arange(12.0), np.arange(9.0))
    assert len(sg.Mesh.from_grid(whole[whole["x"] != 4], XY)) == len(sg.Mesh.from_grid(whole, XY))
    assert len(sg.Mesh.from_grid(whole, XY, every=3, margin=1)) == (5 + 2) * (4 + 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoothness": 0}, "from 0.1 to 5"),
        ({"anisotropy": (0.5, 0)}, "ratio from 1"),
        ({"range": sg.Linear("depth")}, "covariates="),
        ({"range": 25 + sg.Linear("x")}, "leave out 25"),
        ({"range": sg.Cosines(XY, size=(4, 4))}, "number of waves"),
        ({"range": sg.IID("x")}, "sg.Cosines of the coordinates"),
        ({"sd": sg.Column("x") - 0.5}, "must be positive"),
        (dict.fromkeys(["range", "sd"], sg.Linear("x")), "nowhere else"),
    ],
)
def test_bad_options_are_named(small, options, message):
    mesh = sg.Mesh.around(small, XY, edge=0.3)
    with pytest.raises(sg.InputError, match=message):
        sg.Model(z=sg.Observed(dist.Normal, loc=sg.Matern(mesh, **options))).fit(small)
    with pytest.raises(sg.InputError, match="no grid"):
        sg.Mesh.from_grid(small, XY)


def test_the_average_information_leads_to_the_same_fit(small, monkeypatch):
    field = sg.Matern(sg.Mesh.around(small, XY, edge=0.1), anisotropy=True)
    model = sg.Model(z=sg.Observed(dist.Normal, loc=field + sg.IID("t")))
    exact = model.fit(small, "map").posterior
    for module in (information, laplace):
        monkeypatch.setattr(module, "FEWEST_VALUES", 0)
    found = model.fit(small, "map").posterior
    np.testing.assert_allclose(found.outer_mode, exact.outer_mode, atol=0.01)
    np.testing.assert_allclose(*(np.sqrt(np.diag(p.outer_covariance)) for p in (found, exact)), rtol=0.25)


@pytest.mark.parametrize("anisotropy", [True, (3, 45)])
def test_a_grid_favours_no_diagonal(anisotropy):
    table = cells(np.arange(22.0), np.arange(22.0))
    covariance = correlation(stretched(table.to_numpy()[:, None] - table.to_numpy(), 3, 45) / 8, 1)
    table["z"] = np.linalg.cholesky(covariance + 0.01 * np.eye(484)) @ np.random.default_rng(0).standard_normal(484)
    fits = []
    for sign in (1, -1):
        own = table.assign(x=sign * table["x"])
        field = sg.Matern(sg.Mesh.from_grid(own, XY, margin=15), anisotropy=anisotropy is True or (3, 45 * sign))
        fits.append(sg.Model(z=sg.Observed(dist.Normal, loc=field, scale=0.1)).fit(own, "map"))
    assert fits[0].log_marginal_likelihood == pytest.approx(fits[1].log_marginal_likelihood, abs=0.05)
    assert "coarse" not in repr(fits[1].check())


def test_longitudes_have_no_seam_inside_the_data(small):
    west = small.assign(lon=10 * small["x"] - 5, lat=10 * small["y"])
    means = []
    for table in (west, west.assign(lon=west["lon"] % 360)):
        field = sg.Matern(sg.Mesh.around(west, edge=200), sd=sg.Linear("lon"))
        fit = sg.Model(z=sg.Observed(dist.Normal, loc=sg.Cosines(("lon", "lat")) + field)).fit(table, "map")
        means += fit.predict({"lon": [-3, 357], "lat": 5})["z"].mean.tolist()
    assert np.ptp(means) < 1e-3


def test_covariates_that_say_nothing_about_the_places_are_refused(small):
    mesh, repeated = sg.Mesh.around(small, XY, edge=0.3), pd.concat([small.assign(depth=k) for k in range(3)])
    for covariates, message in [(small.assign(x=1000 * small["x"]), "do not cover"), (repeated, "place to place")]:
        field = sg.Matern(mesh, sd=sg.Linear("depth"), covariates=covariates)
        with pytest.raises(sg.InputError, match=message):
            sg.Model(z=sg.Observed(dist.Normal, loc=field)).fit(small)


def smooth_model(table, *more):
    field = sg.Matern(sg.Mesh.around(table, ("x1", "x2")), name="field")
    return sg.Model(y=sg.Observed(dist.Normal, loc=sum(more, sg.Constant()) + field))


def test_a_far_stray_row_hardly_changes_the_fit(sites):
    stray = pd.concat([sites, sites[:1].assign(x1=3000.0, x2=-5000.0)])
    plain, spoilt = (smooth_model(table, sg.Linear("z")).fit(table) for table in (sites, stray))
    assert len(spoilt.meshes["field"]) < 5000
    np.testing.assert_allclose(spoilt.predict(sites)["y"].mean, plain.predict(sites)["y"].mean, atol=0.08)
    assert spoilt.summary().loc["scale", "mean"] == pytest.approx(plain.summary().loc["scale", "mean"], rel=0.03)


def test_the_size_of_a_slope_does_not_matter_to_a_field(sites):
    tables = [sites.assign(y=sites["y"] + slope * sites["z"]) for slope in (10, 1e5)]
    small, huge = (smooth_model(table, sg.Linear("z")).fit(table).summary()["median"] for table in tables)
    np.testing.assert_allclose(huge[["field.range", "field.sd"]], small[["field.range", "field.sd"]], rtol=0.1)
