"""Expectation propagation, against integrals on a grid."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats
from spatialgh.inference.expectation_propagation import ExpectationPropagation

import spatialgh as sg
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace import marginal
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
