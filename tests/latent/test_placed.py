"""Fields that are computed at their places, against dense Matern covariances."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import spatial, special, stats

import spatialgh as sg
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace import marginal
from spatialgh.inference.placement import with_placed

XY = ("x1", "x2")


def matern(first, second, reach, smoothness=1.0):
    r = np.sqrt(8 * smoothness) * spatial.distance.cdist(first[list(XY)], second[list(XY)]).clip(1e-50) / reach
    return 2 ** (1 - smoothness) / special.gamma(smoothness) * r**smoothness * special.kv(smoothness, r)


def at_places(term, table, **parameters):
    model = sg.Model(y=sg.Observed(dist.Normal, loc=term, **parameters))
    resolved = ResolvedModel.of(model.observed, table)
    return resolved.with_layout(with_placed(resolved, [term.key], resolved.layout.start()[0])[0])


@pytest.mark.parametrize("smoothness", [0.1, 0.5, 0.8, 1, 1.5, 2, 2.5, 5])
@pytest.mark.parametrize(("count", "tolerance"), [(25, 1e-4), (300, 0.7)])
def test_the_likelihood_is_the_dense_one(smoothness, count, tolerance, sites, float64):
    rows, rng = sites[:count], np.random.default_rng(0)
    covariance = 4 * matern(rows, rows, 0.3, smoothness) + 0.04 * np.eye(count)
    rows = rows.assign(y=rng.multivariate_normal(np.zeros(count), covariance))
    term = sg.Matern(sg.Mesh.around(rows, XY), range=0.3, sd=2, smoothness=smoothness)
    resolved = at_places(term, rows, scale=0.2)
    found = marginal.evaluate(resolved, np.zeros(0), np.zeros(resolved.layout.size)).value
    assert found == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(rows["y"]), abs=tolerance)


def test_an_anisotropy_stretches_the_distances(sites, float64):
    rows, turn = sites[:25], np.radians(30)
    along = rows[list(XY)].to_numpy() @ [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
    squeezed = pd.DataFrame(along * [0.5, 2], columns=XY)
    term = sg.Matern(sg.Mesh.around(rows, XY), range=0.3, sd=1, anisotropy=(4, 30))
    expected = stats.multivariate_normal(cov=matern(squeezed, squeezed, 0.3) + np.eye(25)).logpdf(rows["y"])
    assert marginal.evaluate(at_places(term, rows, scale=1.0), np.zeros(0), np.zeros(26)).value == pytest.approx(
        expected
    )


@pytest.mark.parametrize("smoothness", [0.1, 0.5, 0.8, 1, 1.5, 2, 2.5, 5])
def test_the_gradient_in_every_kind_of_parameter(smoothness, sites, rng, float64):
    varying = {"range": sg.Linear("x1"), "sd": sg.Linear("x2"), "anisotropy": True, "time": sg.AR1("t")}
    resolved = at_places(sg.Matern(sg.Mesh.around(sites, XY), smoothness=smoothness, **varying), sites[:45])
    latent, outer = resolved.layout.start()
    outer = outer + 0.3 * rng.standard_normal(len(outer))
    ends = [
        [marginal.evaluate(resolved, outer + s * h, latent).value for s in (1, -1)] for h in 1e-3 * np.eye(len(outer))
    ]
    np.testing.assert_allclose(
        marginal.evaluate(resolved, outer, latent).gradient, np.array(ends) @ [500, -500], atol=2e-3
    )


def test_predictions_and_joint_draws_are_those_of_kriging_in_space_and_time(sites, rng, tmp_path):
    seen = sites[:20].merge(pd.DataFrame({"time": [0, 1, 2]}), "cross").sample(50, random_state=0)
    new = pd.concat([sites[18:24], sites[23:24].assign(x1=sites["x1"][23] + 0.02)]).merge(
        pd.DataFrame({"time": [1, 3]}), "cross"
    )

    def covariance(a, b):
        return 4 * matern(a, b, 0.4) * 0.6 ** np.abs(np.subtract.outer(a["time"].to_numpy(), b["time"].to_numpy()))

    seen["y"] = rng.standard_normal(50)
    gain = np.linalg.solve(covariance(seen, seen) + 0.09 * np.eye(50), covariance(seen, new)).T
    mean, spread = gain @ seen["y"], covariance(new, new) - gain @ covariance(seen, new)
    term = sg.Matern(sg.Mesh.around(sites, XY), range=0.4, sd=2, time=sg.AR1("time", rho=0.6))
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=term, scale=0.3)).fit(seen)
    assert "at its places (20)" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    found = sg.load(tmp_path / "fit.nc").evaluate(term, new)
    np.testing.assert_allclose([found.mean, found.sd], [mean, np.sqrt(np.diag(spread))], atol=1e-5)
    draws = found.sample(20_000)
    np.testing.assert_allclose(draws.mean(0), mean, atol=0.05)
    np.testing.assert_allclose(np.cov(draws.T), spread, atol=0.12)


@pytest.mark.parametrize("edge", [None, 0.2])
@pytest.mark.parametrize(("reach", "smoothness"), [(0.02, 1), (0.3, 0.5), (2.0, 2), (0.3, 3.2)])
def test_a_simulated_field_has_materns_covariance_on_any_mesh(edge, reach, smoothness, sites):
    rows = pd.concat([sites[:60], sites[:2]])
    term = sg.Matern(sg.Mesh.around(rows, XY, edge=edge), range=reach, sd=3, smoothness=smoothness)
    draws = sg.Model(y=sg.Observed(dist.Normal, loc=term, scale=1.0)).simulate(rows, 3000)["y.loc"]
    np.testing.assert_allclose(np.cov(draws.T) / 9, matern(rows, rows, reach, smoothness), atol=0.1)
    np.testing.assert_array_equal(draws[:, :2], draws[:, -2:])


@pytest.mark.parametrize(("edge", "smoothness"), [(None, 0.5), (0.15, 1), (0.15, 0.7)])
def test_detail_below_the_edge_is_not_taken_for_noise(edge, smoothness, sites, rng):
    rows = pd.concat([sites, sites[:100]], ignore_index=True)
    field = np.linalg.cholesky(matern(sites, sites, 0.3, smoothness) + 1e-9 * np.eye(300)) @ rng.standard_normal(300)
    rows["y"] = np.append(field, field[:100]) + 0.03 * rng.standard_normal(400)
    term = sg.Matern(sg.Mesh.around(rows, XY, edge=edge), smoothness=smoothness, name="u")
    table = sg.Model(y=sg.Observed(dist.Normal, loc=term)).fit(rows).summary(0.99)
    assert table.loc["scale", "median"] == pytest.approx(0.03, rel=0.2)
    assert table.loc["u.range", "lower"] < 0.3 < table.loc["u.range", "upper"]


@pytest.mark.parametrize("smoothness", [1, 2.5])
def test_kriging_between_transects_draws_on_both_sides(smoothness, rng):
    rows = pd.DataFrame({XY[0]: rng.random(600), XY[1]: rng.integers(0, 4, 600) / 8})
    new = pd.DataFrame(rng.random((60, 2)) * [1, 3 / 8], columns=XY)
    own, across = matern(rows, rows, 0.4, smoothness) + 0.01 * np.eye(600), matern(new, rows, 0.4, smoothness)
    rows["y"], weights = np.linalg.cholesky(own) @ rng.standard_normal(600), np.linalg.solve(own, across.T).T
    term = sg.Matern(sg.Mesh.around(rows, XY), range=0.4, sd=1, smoothness=smoothness)
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=term, scale=0.1)).fit(rows)
    found, sds = fit.evaluate(term, new), np.sqrt(1 - np.vecdot(weights, across))
    assert "places" in repr(fit)
    assert np.std((found.mean - weights @ rows["y"]) / sds) < 0.25
    np.testing.assert_allclose(found.sd, sds, rtol=0.15)
    assert np.std((found.sample(400).mean(0) - weights @ rows["y"]) / sds) < 0.25


def test_a_copula_may_have_a_smoothness_that_no_mesh_has(sites):
    field = sg.Matern(sg.Mesh.around(sites, XY), range=0.3, smoothness=2.5)
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=0.0, scale=2.0, copula=field, nugget=0.25)).fit(sites[:25])
    exact = stats.multivariate_normal(cov=3 * matern(sites[:25], sites[:25], 0.3, 2.5) + np.eye(25))
    assert fit.log_marginal_likelihood == pytest.approx(exact.logpdf(sites["y"][:25]), abs=1e-3)


def test_on_the_users_own_triangles_the_finite_elements_are_the_model(sites, mesh):
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Matern(mesh, smoothness=0.5))).fit(sites[:40], "map")
    assert "places" not in repr(fit)
    with pytest.raises(sg.InputError, match=r"own triangles.*not 2\.5"):
        sg.Model(y=sg.Observed(dist.Normal, loc=sg.Matern(mesh, smoothness=2.5))).fit(sites[:40], "map")


def test_columns_that_share_a_field_get_the_same_draws_of_it(sites, rng):
    mesh, rows = sg.Mesh.around(sites, XY), sites[:30]
    shared, own = sg.Matern(mesh, range=0.3, sd=1), sg.Matern(mesh, range=0.3, sd=1e-4) * sg.Column("z")
    terms = {"y": shared, "w": shared + own}
    fit = sg.Model(**{n: sg.Observed(dist.Normal, loc=term, scale=1e-4) for n, term in terms.items()}).fit(
        rows.assign(w=rows["y"])
    )
    new = pd.DataFrame(rng.uniform(0.2, 0.8, (3000, 2)), columns=XY).assign(z=[np.nan, *[1.0] * 2999])
    with pytest.warns(sg.DataWarning, match="'z' is missing"):
        draws = fit.simulate(new, 700)
    np.testing.assert_allclose(draws["y"][:, 1:], draws["w"][:, 1:], atol=0.01)


@pytest.mark.slow
def test_nuts_agrees_with_the_integrated_fit_at_new_places(sites):
    term = sg.Matern(sg.Mesh.around(sites, XY), range=dist.LogNormal(-0.7, 0.6))
    model = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + term))
    first, second = (
        model.fit(sites[:40], method, draws=250).evaluate("loc", sites[40:60]) for method in ("laplace", "nuts")
    )
    np.testing.assert_allclose((first.mean - second.mean) / first.sd, 0, atol=0.2)
    np.testing.assert_allclose([second.sd, second.sample(1000).std(0)], [first.sd] * 2, rtol=0.15)
