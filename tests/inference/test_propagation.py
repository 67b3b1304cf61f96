"""Expectation propagation, against integrals on a grid."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import spatialgh as sg
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace import marginal
from spatialgh.inference.propagation.marginal import CautiousPropagation, ExpectationPropagation
from spatialgh.language.priors import log_prior


@pytest.fixture(scope="module")
def triples():
    rng, group = np.random.default_rng(3), np.repeat(np.arange(150), 3)
    return pd.DataFrame({"group": group, "y": rng.normal(0, 1, 150)[group] + 0.5 * rng.standard_t(3, 450)})


def student(location):
    return sg.Model(y=sg.Observed(dist.StudentT, loc=location))


def exact(y, scale, df):
    """log p(y) for groups of three around standard normal levels."""
    levels = np.linspace(-6, 6, 301)
    logs = stats.t.logpdf(y.reshape(-1, 3, 1), df, levels, scale).sum(1) + stats.norm.logpdf(levels)
    return (special.logsumexp(logs, axis=1) + np.log(levels[1] - levels[0])).sum()


def test_the_marginal_likelihood_and_its_gradient(triples, float64):
    resolved = ResolvedModel.of(student(sg.IID("group", sd=1.0)).observed, triples)
    layout, truth = resolved.layout, {"scale": 0.5, "df": 3.0}
    outer = np.array([parameter.link.raw(np.log(truth[parameter.name])) for parameter in layout.outer])
    laplace = marginal.evaluate(resolved, outer, layout.start()[0])
    objective = ExpectationPropagation(resolved, outer, laplace.centre)
    point, expected = objective(outer), exact(triples["y"].to_numpy(), **truth) + log_prior(layout.outer, outer)[0]
    assert abs(point.value - expected) < min(1.0, abs(laplace.value - expected) / 4)
    cautious = CautiousPropagation(resolved, outer, laplace.centre)(outer)
    assert abs(cautious.value - expected) < abs(laplace.value - expected) / 2
    differences = [(objective(outer + step).value - objective(outer - step).value) / 0.1 for step in 0.05 * np.eye(2)]
    np.testing.assert_allclose(point.gradient, differences, atol=0.5)


def test_the_posterior_of_the_noise_agrees_with_a_grid(triples, tmp_path):
    priors = {"scale": sg.Constant(prior=dist.Normal(0, 1)), "df": sg.Constant(prior=dist.Normal(1.5, 1))}
    fit = sg.Model(y=sg.Observed(dist.StudentT, loc=sg.IID("group", sd=1.0), **priors)).fit(triples)
    grid = np.meshgrid(np.linspace(-1.1, -0.3, 13), np.linspace(0.4, 2.2, 13))
    logs = np.vectorize(lambda a, b: exact(triples["y"].to_numpy(), np.exp(a), np.exp(b)))(*grid)
    weights = special.softmax(logs - grid[0] ** 2 / 2 - (grid[1] - 1.5) ** 2 / 2)
    for name, values in zip(priors, np.exp(grid), strict=True):
        mean, found = (weights * values).sum(), fit.summary().loc[name]
        assert abs(found["mean"] - mean) < 0.4 * found["sd"]
        assert found["sd"] == pytest.approx(np.sqrt((weights * (values - mean) ** 2).sum()), rel=0.25)
    fit.save(tmp_path / "fit.nc")
    loaded, new = sg.load(tmp_path / "fit.nc"), {"group": [0, 1, 999]}
    assert loaded.posterior.latent_method == fit.posterior.latent_method == "expectation propagation"
    np.testing.assert_allclose(loaded.evaluate("loc", new).sd, fit.evaluate("loc", new).sd)
    assert loaded.check().measures["shift"] < 0.5


@pytest.mark.parametrize("tail", [-0.3, -0.9, -1.4])
@pytest.mark.parametrize("weight", [1.0, 2.0])
def test_the_evidence_with_a_sharply_bounded_tail(tail, weight, rng, float64):
    """With one row in each group it is exact, and the rows' integrals can be taken over the noise's quantiles."""
    shares = (np.arange(20_000) + 0.5) / 20_000
    noise = np.asarray(sg.POQ(0.0, 2.0, 0.3, tail, 0.1).icdf(shares))
    densities = 1 / np.gradient(noise, shares)
    y = rng.choice(noise[200:-2000], 40) + 0.3 * rng.standard_normal(40)
    expected = np.log((stats.norm.pdf(y[:, None], noise, 0.3) * densities ** (weight - 1)).mean(1)).sum()
    shape = {"scale": 2.0, "skew": 0.3, "left_tail": tail, "right_tail": 0.1}
    model = sg.Model(y=sg.Observed(sg.POQ, median=sg.IID("i", sd=0.3), weights=weight, **shape))
    assert model.fit({"i": np.arange(40), "y": y}).log_marginal_likelihood == pytest.approx(expected, abs=0.15)


def test_a_tail_below_a_half_is_found_beside_a_random_term(rng, float64):
    group, shares = np.repeat(np.arange(100), 6), (np.arange(4000) + 0.5) / 4000
    y = rng.standard_normal(100)[group] + np.asarray(sg.POQ(0.0, 2.0, 0.0, -0.9, 0.0).icdf(rng.random(600)))
    tails, levels, logs = np.linspace(-1.3, -0.4, 19), np.linspace(-4.5, 4.5, 900), []
    for tail in tails:
        values = np.asarray(sg.POQ(0.0, 2.0, 0.0, tail, 0.0).icdf(shares))
        densities = np.interp(y[:, None] - levels, values, 1 / np.gradient(values, shares), 0, 1e-4)
        by_group = densities.reshape(100, 6, -1).prod(1) @ stats.norm.pdf(levels)
        logs.append(np.log(by_group).sum() + stats.norm.logpdf(tail, -0.1, 0.5))
    mean = special.softmax(logs) @ tails
    sd = np.sqrt(special.softmax(logs) @ (tails - mean) ** 2)
    observed = sg.Observed(sg.POQ, median=sg.IID("group", sd=1.0), scale=2.0, skew=0.0, right_tail=0.0)
    found = sg.Model(y=observed).fit({"group": group, "y": y}).summary().loc["left_tail"]
    assert mean < -0.7 and abs(found["mean"] - mean) < 0.5 * sd, (mean, sd, found)


def test_the_gradient_with_surfaces_on_the_scale_and_the_shape(triples, float64):
    table = triples.assign(block=triples["group"] // 25)
    surfaces = {name: sg.Constant() + sg.IID("block") for name in ("scale", "g")}
    resolved = ResolvedModel.of({"y": sg.Observed(sg.TukeyGH, loc=sg.IID("group"), **surfaces)}, table)
    latent, outer = resolved.layout.start()
    objective = ExpectationPropagation(resolved, outer, latent, 1e-7)
    differences = [(objective(outer + h).value - objective(outer - h).value) / 0.04 for h in 0.02 * np.eye(len(outer))]
    np.testing.assert_allclose(objective(outer).gradient, differences, rtol=0.02, atol=0.1)


@pytest.mark.parametrize("method", ["laplace", "map"])
def test_binary_pairs_leave_laplaces_method_unasked(method, rng):
    pair = np.repeat(np.arange(400), 2)
    y = rng.random(800) < special.expit(rng.normal(0, 2, 400)[pair])
    term = sg.IID("pair", sd=sg.OnLink(dist.Normal(0, 1)), name="u")
    fit = sg.Model(y=sg.Observed(dist.Bernoulli, logits=term)).fit({"pair": pair, "y": y}, method)
    z, logs = np.linspace(-7, 7, 141), np.linspace(0, 1.5, 151)
    signs = (2 * y - 1).reshape(-1, 2, 1, 1)
    by_pair = special.expit(signs * np.exp(logs)[:, None] * z).prod(1) @ stats.norm.pdf(z)
    best = np.exp(logs[np.argmax(np.log(by_pair).sum(0) - logs**2 / 2)])
    found = fit.summary().loc["u.sd"]
    assert "expectation propagation" in repr(fit) and abs(found["median"] - best) < 0.5 * found["sd"]
