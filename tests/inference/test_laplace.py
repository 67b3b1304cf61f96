"""Fits against dense algebra, quadrature and known truths."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import shapely
from scipy import optimize, stats
from scipy.special import logsumexp

import spatialgh as sg
from spatialgh.inference import optimiser
from spatialgh.inference.laplace import marginal
from spatialgh.inference.laplace.conditional import LatentConditional
from tests import dense


def normal(**parameters):
    return sg.Model(y=sg.Observed(dist.Normal, **parameters))


def same(column):
    return np.equal.outer(*[column.to_numpy()] * 2)


def lag(column):
    return np.abs(np.subtract.outer(*[column.to_numpy()] * 2))


def seasonal(column, period):
    return (1 + np.cos(2 * np.pi * lag(column) / period)) / 2


TERMS = {
    "iid": (lambda m: sg.IID("group", sd=0.7), lambda m, d: same(d["group"])),
    "ar1": (lambda m: sg.AR1("t", sd=0.7, rho=-0.6), lambda m, d: (-0.6) ** lag(d["t"])),
    "harmonic": (lambda m: sg.Harmonics("t", sd=0.7, order=1, period=7), lambda m, d: 2 * seasonal(d["t"], 7) - 1),
    "field": (lambda m: sg.Matern(m, sd=0.7, range=0.5), lambda m, d: dense.covariance(m, d, 0.5)),
    "varying slope": (
        lambda m: sg.Matern(m, sd=0.7, range=0.5) * sg.Column("z"),
        lambda m, d: dense.covariance(m, d, 0.5) * np.outer(d["z"], d["z"]),
    ),
    "replicated": (
        lambda m: sg.Matern(m, sd=0.7, range=0.5, replicate="group"),
        lambda m, d: dense.covariance(m, d, 0.5) * same(d["group"]),
    ),
    "evolving": (
        lambda m: sg.Matern(m, sd=0.7, range=0.5, time=sg.AR1("t", rho=0.6)),
        lambda m, d: dense.covariance(m, d, 0.5) * 0.6 ** lag(d["t"]),
    ),
    "seasonal": (
        lambda m: sg.Matern(m, sd=0.7, range=0.5, time=sg.Harmonics("t", order=1, period=7)),
        lambda m, d: dense.covariance(m, d, 0.5) * seasonal(d["t"], 7),
    ),
}


@pytest.mark.parametrize("name", TERMS)
def test_gaussian_fits_equal_dense_kriging_at_new_places_times_and_groups(name, sites, mesh):
    term, correlation = TERMS[name]
    new = sites[:12].assign(x1=sites["x2"][:12], t=[0, 1, 4, 9] * 3, group=["a", "new", "other"] * 4)
    eta = sg.Constant(prior=dist.Normal(0.0, 3.0)) + term(mesh)
    fit = normal(loc=eta, scale=0.4).fit(sites)
    prior = 9 + 0.49 * correlation(mesh, pd.concat([sites, new]))
    observed, across = prior[:300, :300] + 0.16 * np.eye(300), prior[300:, :300]
    mean, covariance = (
        across @ np.linalg.solve(observed, sites["y"]),
        prior[300:, 300:] - across @ np.linalg.solve(observed, across.T),
    )
    assert fit.log_marginal_likelihood == pytest.approx(stats.multivariate_normal(cov=observed).logpdf(sites["y"]))
    predicted = fit.evaluate(eta, new)
    np.testing.assert_allclose([predicted.mean, predicted.sd], [mean, np.sqrt(np.diag(covariance))], atol=1e-7)
    np.testing.assert_allclose(np.cov(predicted.sample(8000).T), covariance, atol=0.06 * covariance.max())


def test_laplace_carries_the_scales_uncertainty(rng):
    y = rng.normal(3, 2, 12)
    model = normal(loc=sg.Constant(prior=dist.Normal(0.0, 1e3)), scale=sg.Constant(prior=dist.Normal(0.0, 30.0)))
    exact = stats.t(11, y.mean(), y.std(ddof=1) * np.sqrt(13 / 12))
    laplace, plug_in = (model.fit({"y": y}, method).predict()["y"] for method in ("laplace", "map"))
    assert laplace.sd[0] == pytest.approx(exact.std(), rel=0.03)
    assert laplace.quantile(0.99)[0] - y.mean() == pytest.approx(exact.ppf(0.99) - y.mean(), rel=0.05)
    assert plug_in.sd[0] < 0.93 * exact.std()


def test_the_marginal_likelihood_equals_quadrature(rng):
    y = rng.normal(1, 2, 40)
    fit = normal(loc=sg.Constant(prior=dist.Normal(0.0, 5.0)), scale=dist.Exponential(0.5)).fit({"y": y})
    sds = np.linspace(0.8, 5, 400)
    terms = [
        stats.multivariate_normal(cov=25 + sd**2 * np.eye(40)).logpdf(y) + stats.expon(scale=2).logpdf(sd) for sd in sds
    ]
    assert fit.log_marginal_likelihood == pytest.approx(logsumexp(terms) + np.log(sds[1] - sds[0]), abs=0.03)


def test_the_corrected_mean_of_counts_equals_quadrature():
    counts, effect = np.array([0, 1, 2, 5]), sg.IID("i", sd=1.0)
    fit = sg.Model(y=sg.Observed(dist.Poisson, rate=effect)).fit({"y": counts, "i": range(4)})
    x = np.linspace(-8, 5, 2000)[:, None]
    weights = stats.norm.pdf(x) * stats.poisson.pmf(counts, np.exp(x))
    exact = (x * weights).sum(0) / weights.sum(0)
    np.testing.assert_allclose(fit.evaluate(effect).mean, exact, atol=0.01)
    assert np.abs(fit.posterior.modes[0] - exact).min() > 0.08


def test_a_written_constant_is_the_one_left_out(sites, mesh):
    fits = [normal(loc=sg.Constant() + sg.Matern(mesh), **scale).fit(sites) for scale in ({}, {"scale": sg.Constant()})]
    pd.testing.assert_frame_equal(*(fit.summary() for fit in fits))


@pytest.mark.parametrize("method", ["map", "laplace"])
def test_a_scale_is_not_maximised_with_what_it_multiplies(method, rng):
    sigma = sg.Constant(prior=dist.Exponential(1.0), name="sigma")
    data = {"y": rng.normal(0, np.hypot(1, 0.1), 1000), "i": np.arange(1000)}
    fit = normal(loc=sigma * sg.IID("i", sd=1.0), scale=0.1).fit(data, method)
    assert fit.summary().loc["sigma", "mean"] == pytest.approx(1, abs=0.1)
    assert fit.predict({"i": [-1]})["y"].quantile(0.975)[0] == pytest.approx(1.97, abs=0.15)


def test_a_varying_scale_beside_many_location_effects_is_not_biased_low(rng):
    site = np.repeat(np.arange(600), 2)
    truth = 0.3 * np.exp(0.4 * np.sin(site / 100))
    data = {"y": rng.standard_normal(600)[site] + truth * rng.standard_normal(1200), "site": site, "x": site}
    fit = normal(loc=sg.Constant() + sg.IID("site"), scale=sg.Constant() + sg.Spline("x", size=10)).fit(data)
    errors = np.log(fit.evaluate("scale").mean / truth)
    assert abs(errors.mean()) < 0.06
    assert errors.std() < 0.1


def test_weights_exposure_and_categories_match_their_closed_forms(rng):
    data = pd.DataFrame(
        {"kind": rng.choice(["b", "a", "c"], 900), "area": rng.uniform(1, 3, 900), "w": rng.integers(1, 3, 900)}
    )
    data["y"] = rng.poisson(data["area"] * data["kind"].map({"a": 2, "b": 5, "c": 9}))
    rate = sg.Constant() + sg.Categorical("kind")
    fit = sg.Model(y=sg.Observed(dist.Poisson, rate=rate, exposure="area", weights="w")).fit(data)
    totals = data[["y", "area"]].mul(data["w"], axis=0).groupby(data["kind"]).sum()
    logs = fit.evaluate(rate, {"kind": list("abc")})
    np.testing.assert_allclose(
        [logs.mean, logs.sd], [np.log(totals["y"] / totals["area"]), totals["y"] ** -0.5], atol=1e-3
    )


def test_rounded_and_censored_values_match_maximum_likelihood(rng):
    y = np.clip(np.round(rng.normal(0.3, 0.8, 3000)), -1, 1)
    low, high = np.where(y == -1, -np.inf, y - 0.5), np.where(y == 1, np.inf, y + 0.5)
    best = optimize.minimize(
        lambda p: -np.log(stats.norm.cdf(high, *p) - stats.norm.cdf(low, *p)).sum(), [0, 1], method="Nelder-Mead"
    )
    fit = normal(rounding=1, lower=-1, upper=1).fit({"y": y})
    np.testing.assert_allclose(fit.summary()["mean"], best.x, atol=3e-3)


@pytest.mark.parametrize(
    ("family", "truth"),
    [
        (sg.TukeyGH, {"loc": 50.0, "scale": 8.0, "g": 0.4, "h": 0.15}),
        (sg.POQ, {"median": -3.0, "scale": 0.02, "skew": 0.3, "left_tail": -0.3, "right_tail": 0.2}),
        (dist.StudentT, {"loc": 1e4, "scale": 300.0, "df": 4.0}),
        (dist.NegativeBinomial2, {"mean": 40.0, "concentration": 1.5}),
        (sg.Gamma, {"mean": 0.01, "concentration": 3.0}),
        (dist.Weibull, {"scale": 20.0, "concentration": 2.5}),
        (dist.Beta, {"concentration1": 2.0, "concentration0": 7.0}),
        (dist.Gumbel, {"loc": 30.0, "scale": 2.0}),
    ],
)
def test_constant_parameters_are_recovered_in_any_units(family, truth, float64):
    y = np.asarray(family(**truth).sample(jax.random.key(1), (3000,)))
    summary = sg.Model(y=sg.Observed(family)).fit({"y": y}).summary()
    errors = (summary["mean"] - pd.Series(truth)) / summary["sd"]
    assert errors.abs().max() < 3
    assert (summary["sd"] < 0.4 * summary["mean"].abs()).all()


def test_a_point_process_recovers_its_intensity(rng, mesh):
    x1, x2, keep = rng.random((3, 4000))
    events = pd.DataFrame({"x1": x1, "x2": x2})[keep < np.exp(-2 * x1)]
    intensity = sg.Constant() + sg.Matern(mesh)
    fit = sg.Model(events=sg.PointProcess(intensity, over=shapely.box(0, 0, 1, 1))).fit(events)
    line = pd.DataFrame({"x1": [0.1, 0.5, 0.9], "x2": 0.5})
    np.testing.assert_allclose(fit.predict(line)["events"].mean, 4000 * np.exp(-2 * line["x1"]), rtol=0.2)


def test_columns_share_a_term_and_may_be_missing(sites, mesh, rng):
    field = sg.Matern(mesh)
    data = sites.assign(a=sites["signal"].where(sites["x1"] < 0.5), b=-2 * sites["signal"].where(sites["x2"] < 0.5))
    data[["a", "b"]] += 0.1 * rng.standard_normal((300, 2))
    model = sg.Model(
        a=sg.Observed(dist.Normal, loc=field), b=sg.Observed(dist.Normal, loc=sg.Constant(name="factor") * field)
    )
    fit, only_b = model.fit(data), data.query("x1 > 0.6 and x2 < 0.4")
    assert fit.summary().loc["factor", "mean"] == pytest.approx(-2, abs=0.2)
    np.testing.assert_allclose(fit.predict(only_b)["a"].mean, only_b["signal"], atol=0.25)


def test_splines_follow_a_curve_and_a_cycle(rng):
    x, hour = rng.uniform(0, 3, 600), rng.uniform(0, 24, 600)
    data = {"x": x, "hour": hour, "y": np.sin(2 * x) + np.cos(hour * np.pi / 12) + 0.2 * rng.standard_normal(600)}
    cycle = sg.Spline("hour", period=24)
    fit = normal(loc=sg.Constant() + sg.Spline("x") + cycle).fit(data)
    assert np.std(fit.evaluate("loc").mean - np.sin(2 * x) - np.cos(hour * np.pi / 12)) < 0.05
    assert np.ptp(fit.evaluate(cycle, {"hour": [0, 24, 48]}).mean) < 1e-9
    assert fit.summary().loc["loc.Constant()", "sd"] < 0.02


def test_a_warm_start_takes_fewer_steps_to_the_same_fit(sites, mesh, monkeypatch):
    calls, evaluate = [], marginal.evaluate
    monkeypatch.setattr(marginal, "evaluate", lambda *a, **k: calls.append(1) or evaluate(*a, **k))
    model = normal(loc=sg.Constant() + sg.Matern(mesh))
    cold, count = model.fit(sites, "map"), len(calls)
    assert model.fit(sites, "map", start=cold).log_posterior == pytest.approx(cold.log_posterior)
    assert len(calls) - count < count / 2


def test_a_fit_that_does_not_converge_is_an_error(sites, mesh, monkeypatch):
    monkeypatch.setattr(optimiser, "MOST_STEPS", 1)
    with pytest.raises(sg.ConvergenceError, match="did not converge"):
        normal(loc=sg.Constant() + sg.Matern(mesh)).fit(sites)


def test_a_poq_field_under_bounded_noise(sites, rng):
    model = sg.Model(y=sg.Observed(sg.POQ, median=sg.Constant() + sg.Matern(sg.Mesh.around(sites, ("x1", "x2")))))
    fit = model.fit(sites.assign(y=sites["signal"] + rng.beta(2, 2, 300) - 0.5))
    assert np.sqrt(np.mean((fit.evaluate("median").mean - sites["signal"]) ** 2)) < 0.13


def test_a_range_so_long_that_rounding_swamps_the_prior_has_no_density(sites, mesh, float64):
    resolved = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Matern(mesh))).fit(sites[:12], "map").posterior.resolved
    long, absurd = (LatentConditional(resolved, np.log([reach, 1.0, 1.0])) for reach in (100.0, 1e10))
    assert np.isfinite(long.expand(np.ones(len(mesh))).value)
    assert absurd.expand(np.ones(len(mesh))).value == -np.inf
