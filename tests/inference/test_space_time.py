"""Fields in space and time at stations, against dense kriging and against the sparse factor."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import optimize, sparse, stats
from scipy.spatial.distance import cdist

import spatialgh as sg
from spatialgh.compiler import prior_draws, separable
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace import marginal
from spatialgh.inference.placement import with_placed

XY = ("x", "y")


def covariance(first, second, reach=0.6, rho=0.7):
    in_time = rho ** np.abs(first["t"].to_numpy()[:, None] - second["t"].to_numpy())
    return in_time * np.exp(-2 * cdist(first[list(XY)], second[list(XY)]) / reach)


def stations(rng, sites, times, missing):
    points = pd.DataFrame(rng.random((sites, 2)), columns=XY)
    table = points.merge(pd.DataFrame({"t": np.delete(np.arange(times + 1), 3)}), how="cross")
    table = table[rng.random(len(table)) >= missing].reset_index(drop=True)
    table["u"] = np.linalg.cholesky(covariance(table, table)) @ rng.standard_normal(len(table))
    return table.assign(z=rng.standard_normal(len(table)), value=table["u"] + 0.3 * rng.standard_normal(len(table)))


def evolving(table, **options):
    mesh = sg.Mesh.around(table, XY, margin=1.0)
    return sg.Matern(mesh, smoothness=0.5, **{"time": sg.AR1("t"), "name": "u"} | options)


def solved_by(monkeypatch, way):
    """Let one way win, whatever the costs."""
    monkeypatch.setattr(separable, "_sparse_cost", lambda block: -1 if way == "sparse" else np.inf)
    ways = separable._ways
    monkeypatch.setattr(separable, "_ways", lambda *given: (w for w in ways(*given) if w.modal == (way == "modal")))


@pytest.mark.parametrize(("way", "missing"), [("modal", 0), ("modal", 0.04), ("blockwise", 0.3)])
def test_evidence_and_predictions_are_those_of_exact_kriging(monkeypatch, rng, tmp_path, way, missing):
    solved_by(monkeypatch, way)
    table = stations(rng, 20, 10, missing)
    level = sg.Linear("z", prior=dist.Normal(0, 2)) + evolving(table, range=0.6, sd=1.0, time=sg.AR1("t", rho=0.7))
    fit = sg.Model(value=sg.Observed(dist.Normal, loc=level, scale=0.3)).fit(table)
    assert fit.posterior.resolved.separable.modal == (way == "modal")
    own = covariance(table, table) + 4 * np.outer(table["z"], table["z"]) + 0.09 * np.eye(len(table))
    exact = stats.multivariate_normal.logpdf(table["value"], cov=own)
    assert fit.log_marginal_likelihood == pytest.approx(exact, abs=1e-3)

    new = pd.DataFrame(rng.random((6, 2)), columns=XY).assign(t=[0, 3, 5, 10, 12, -2], z=1.0)
    new = pd.concat([new, table[:2]], ignore_index=True)
    across = covariance(new, table) + 4 * np.outer(new["z"], table["z"])
    weights = np.linalg.solve(own, across.T).T
    sds = np.sqrt(1 + 4 * new["z"] ** 2 - np.vecdot(weights, across))
    fit.save(tmp_path / "fit.nc")
    found = sg.load(tmp_path / "fit.nc").evaluate("value.loc", new)
    np.testing.assert_allclose(found.mean, weights @ table["value"], atol=1e-4)
    np.testing.assert_allclose(found.sd, sds, rtol=2e-3)
    np.testing.assert_allclose(found.sample(2000).std(0), sds, rtol=0.08)


class KnotsModel(sg.LatentModel):
    """A user's time, which is linear between whole steps."""

    size = 11

    def precision(self):
        return sparse.diags_array([-0.5, 1.25, -0.5], offsets=[-1, 0, 1], shape=(11, 11), format="csr")

    def design(self, table):
        return sparse.csr_array((1 - abs(table.numbers("t")[:, None] - np.arange(11))).clip(0))


class Knots(sg.LatentTerm):
    column: str

    def model(self, table, context):
        return KnotsModel(parameters=())


def test_a_prediction_may_lie_between_two_times(rng):
    table, found = stations(rng, 20, 10, 0), []
    field = evolving(table, range=0.6, sd=1.0, time=Knots("t"))
    for way in "modal", "sparse":
        with pytest.MonkeyPatch.context() as monkeypatch:
            solved_by(monkeypatch, way)
            fit = sg.Model(value=sg.Observed(dist.Normal, loc=field, scale=0.3)).fit(table)
            assert bool(fit.posterior.resolved.separable) == (way == "modal")
            between = fit.evaluate(field, table[::50].assign(t=1.5))
            found.append([between.mean, between.sd])
    np.testing.assert_allclose(*found, atol=1e-6)


def surveys(rng, each, times, **truth):
    table = pd.DataFrame(rng.random((each * times, 2)), columns=XY).assign(t=np.arange(times).repeat(each))
    table["u"] = np.linalg.cholesky(covariance(table, table, **truth)) @ rng.standard_normal(len(table))
    return table.assign(z=rng.standard_normal(len(table)), value=table["u"] + 0.3 * rng.standard_normal(len(table)))


@pytest.mark.parametrize("rho", [0.7, -0.5])
def test_surveys_at_new_places_are_nearly_exact_kriging(rng, tmp_path, rho):
    table = surveys(rng, 40, 10, rho=rho)
    field = evolving(table, range=0.6, sd=1.0, time=sg.AR1("t", rho=rho))
    sg.Model(value=sg.Observed(dist.Normal, loc=field, scale=0.3)).fit(table).save(tmp_path / "fit.nc")
    fit, own = sg.load(tmp_path / "fit.nc"), covariance(table, table, rho=rho) + 0.09 * np.eye(400)
    assert "at its places (400)" in repr(fit)
    assert fit.log_marginal_likelihood == pytest.approx(
        stats.multivariate_normal.logpdf(table["value"], cov=own), abs=1
    )

    new = pd.DataFrame(rng.random((3, 2)), columns=XY).merge(pd.DataFrame({"t": [-1, 4, 5, 10, 40]}), how="cross")
    new = pd.concat([new, table[:2]], ignore_index=True)
    across, found = covariance(new, table, rho=rho), fit.evaluate(field, new)
    weights = np.linalg.solve(own, across.T).T
    left = covariance(new, new, rho=rho) - weights @ across.T
    np.testing.assert_allclose(found.mean, weights @ table["value"], atol=0.1)
    np.testing.assert_allclose(found.sd, np.sqrt(np.diag(left)), rtol=0.02)
    np.testing.assert_allclose(np.cov(found.sample(4000).T), left, atol=0.08)


def test_one_new_place_at_each_of_a_few_times_is_exact(rng):
    table = surveys(rng, 1, 45)
    field, (fitted, new) = evolving(table, range=0.6, sd=1.0, time=sg.AR1("t", rho=0.7)), (table[5:], table[:5])
    fit = sg.Model(value=sg.Observed(dist.Normal, loc=field, scale=0.3)).fit(fitted)
    exact = covariance(new, fitted) @ np.linalg.solve(covariance(fitted, fitted) + 0.09 * np.eye(40), fitted["value"])
    np.testing.assert_allclose(fit.evaluate(field, new).mean, exact, atol=1e-4)
    with pytest.warns(sg.DataWarning, match="'t' is missing"):
        draws = fit.evaluate(field, new[:2].assign(t=[np.nan, 3])).sample(2)
    assert np.isnan(draws).tolist() == [[True, False]] * 2
    assert fit.evaluate(field, new[:0]).sample(2).shape == (2, 0)


def test_rows_at_their_own_times_are_simulated_with_the_right_covariance(monkeypatch, rng):
    monkeypatch.setattr(prior_draws, "MOST_VALUES", 0)
    table = pd.DataFrame(rng.random((100, 3)) * [1, 1, 5], columns=[*XY, "t"])
    field = evolving(table, range=0.6, sd=1.0, time=sg.AR1("t", rho=0.7, step=1))
    draws = sg.Model(value=sg.Observed(dist.Normal, loc=field, scale=1.0)).simulate(table, 1500)["value.loc"]
    np.testing.assert_allclose(np.cov(draws.T), covariance(table, table), atol=0.15)


def test_the_gradient_of_a_field_at_surveys(rng, float64):
    table = surveys(rng, 30, 12).assign(part=lambda rows: rows["z"] > 0)
    table["t"] += 0.37 * (table["t"] > 5)
    field = evolving(table, anisotropy=True, sd=sg.Linear("x"), replicate="part")
    resolved = ResolvedModel.of(sg.Model(value=sg.Observed(dist.Normal, loc=field)).observed, table)
    layout, latent = with_placed(resolved, [field.key], resolved.layout.start()[0])
    assert layout.blocks[field.key].sizes == "2 x 361"
    assert layout.outer == resolved.layout.outer
    resolved, outer = resolved.with_layout(layout), layout.start()[1] + 0.2 * rng.standard_normal(len(layout.outer))
    slopes = optimize.approx_fprime(outer, lambda raw: marginal.evaluate(resolved, raw, latent).value, 1e-6)
    np.testing.assert_allclose(marginal.evaluate(resolved, outer, latent).gradient, slopes, atol=2e-3)


MODELS = {
    "normal": lambda table: sg.Observed(dist.Normal, loc=sg.Constant() + sg.IID("t") + evolving(table)),
    "uneven noise": lambda table: sg.Observed(dist.Normal, loc=evolving(table), scale=sg.Constant() + sg.Linear("z")),
    "replicates": lambda table: sg.Observed(dist.Normal, loc=evolving(table, replicate="part")),
    "copula": lambda table: sg.Observed(dist.Normal, copula=evolving(table)),
    "counts": lambda table: sg.Observed(dist.Poisson, rate=sg.Constant() + evolving(table)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_way_finds_the_same_fit(rng, name):
    table = stations(rng, 15, 12, 0.05)
    table["part"] = table["t"] > 6
    if name == "counts":
        table["value"] = rng.poisson(np.exp(1 + table["u"]))
    summaries = {}
    for way in ["sparse", "blockwise", *["modal"] * (name != "counts")]:
        with pytest.MonkeyPatch.context() as monkeypatch:
            solved_by(monkeypatch, way)
            fit = sg.Model(value=MODELS[name](table)).fit(table, "map")
        assert bool(fit.posterior.resolved.separable) == (way != "sparse")
        summaries[way] = fit.summary()[["median", "sd"]].to_numpy(float).T
    medians, sds = summaries.pop("sparse")
    for way, (found, _) in summaries.items():
        np.testing.assert_allclose((found - medians) / sds, 0, atol=0.3 if way == "modal" else 0.02)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["modal", "blockwise"])
def test_nuts_agrees_with_dense_numpyro(monkeypatch, rng, float64, way):
    solved_by(monkeypatch, way)
    table, prior = stations(rng, 10, 5, 0.1), dist.Exponential(1.0)
    root = np.linalg.cholesky(covariance(table, table))
    level = sg.Linear("z", prior=dist.Normal(0, 2)) + evolving(table, range=0.6, sd=prior, time=sg.AR1("t", rho=0.7))
    observed = sg.Observed(dist.Normal, loc=level, scale=1.0)
    if way == "blockwise":
        observed, table["value"] = sg.Observed(dist.Poisson, rate=level), rng.poisson(np.exp(table["u"]))

    def dense():
        u = numpyro.sample("sd", prior) * root @ numpyro.sample("white", dist.Normal(np.zeros(len(table))))
        eta = numpyro.deterministic("eta", u + numpyro.sample("slope", dist.Normal(0, 2)) * table["z"].to_numpy())
        family = dist.Normal(eta) if way == "modal" else dist.Poisson(jax.numpy.exp(eta))
        numpyro.sample("value", family, obs=table["value"].to_numpy())

    plain = MCMC(NUTS(dense), num_warmup=300, num_samples=4000, progress_bar=False)
    plain.run(jax.random.key(0))
    fit, draws = sg.Model(value=observed).fit(table, "nuts", chains=2, draws=400), plain.get_samples()
    assert fit.posterior.resolved.separable.modal == (way == "modal")
    sd, rows = fit.summary().loc["u.sd"], fit.evaluate("value.loc" if way == "modal" else "value.rate", table)
    expected = np.column_stack([draws["sd"], draws["eta"] if way == "modal" else np.exp(draws["eta"])])
    np.testing.assert_allclose(([sd["mean"], *rows.mean] - expected.mean(0)) / expected.std(0), 0, atol=0.2)
    np.testing.assert_allclose([sd["sd"], *rows.sd], expected.std(0), rtol=0.25)


def test_many_times_at_many_stations_leave_the_mesh_unasked(rng):
    points = pd.DataFrame(rng.random((200, 2)), columns=XY)
    table = points.merge(pd.DataFrame({"t": np.arange(20)}), how="cross").assign(value=rng.standard_normal(4000))
    field = sg.Matern(sg.Mesh.around(table, XY), range=0.3, sd=1.0, time=sg.AR1("t", rho=0.5))
    fit = sg.Model(value=sg.Observed(dist.Normal, loc=field, scale=0.5)).fit(table)
    assert fit.posterior.resolved.separable.modal
