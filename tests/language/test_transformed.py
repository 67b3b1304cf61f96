"""Copulas and transformed fields against dense computations."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import spatialgh as sg
from spatialgh.compiler.resolved import ResolvedModel
from tests.dense import correlation

MARGINALS = {
    sg.TukeyGH: {"loc": 2.0, "scale": 0.8, "g": 0.4, "h": 0.1},
    sg.POQ: {"median": 2.0, "scale": 2.0, "skew": 0.2, "left_tail": -0.1, "right_tail": 0.1},
}


def dependence(kind, mesh, table):
    """A field, and its dense correlation."""
    space, time = correlation(mesh, table, 0.4), 0.6 ** np.abs(np.subtract.outer(*[table["t"].to_numpy()] * 2))
    return {
        "space": (sg.Matern(mesh, range=0.4), space),
        "time": (sg.AR1("t", rho=0.6), time),
        "space-time": (sg.Matern(mesh, range=0.4, time=sg.AR1("t", rho=0.6)), space * time),
        "sum": (2 * sg.Matern(mesh, range=0.4) + sg.AR1("t", rho=0.6), (4 * space + time) / 5),
    }[kind]


def dense_log_likelihood(marginal, y, covariance):
    z = np.asarray(marginal.to_normal(y))
    return stats.multivariate_normal(cov=covariance).logpdf(z) + float(
        (marginal.log_prob(y) - stats.norm.logpdf(z)).sum()
    )


@pytest.mark.parametrize("kind", ["space", "time", "space-time", "sum"])
@pytest.mark.parametrize("family", MARGINALS)
def test_a_copulas_likelihood_is_exact(family, kind, sites, mesh, float64):
    field, dense = dependence(kind, mesh, sites)
    fit = sg.Model(y=sg.Observed(family, **MARGINALS[family], copula=field, nugget=0.3)).fit(sites)
    expected = dense_log_likelihood(family(**MARGINALS[family]), sites["y"].to_numpy(), 0.7 * dense + 0.3 * np.eye(300))
    assert fit.log_marginal_likelihood == pytest.approx(expected, abs=1e-8)


def test_a_copula_predicts_by_kriging_the_scores(sites, mesh, float64):
    marginal, (field, dense) = sg.TukeyGH(**MARGINALS[sg.TukeyGH]), dependence("space", mesh, sites)
    model = sg.Model(y=sg.Observed(sg.TukeyGH, **MARGINALS[sg.TukeyGH], copula=field, nugget=0.3))
    predicted, covariance = model.fit(sites[:280]).predict(sites[280:])["y"], 0.7 * dense + 0.3 * np.eye(300)
    weights = np.linalg.solve(covariance[:280, :280], covariance[:280, 280:]).T
    mean, rest = (
        weights @ marginal.to_normal(sites["y"].to_numpy()[:280]),
        covariance[280:, 280:] - weights @ covariance[:280, 280:],
    )
    scores = stats.norm(mean, np.sqrt(np.diag(rest)))
    np.testing.assert_allclose(predicted.quantile(0.99), marginal.from_normal(scores.ppf(0.99)), rtol=1e-7)
    np.testing.assert_allclose(predicted.exceedance(3.0), scores.sf(float(marginal.to_normal(3.0))), rtol=1e-7)
    grid = np.asarray(marginal.from_normal(scores.ppf((np.arange(20_000)[:, None] + 0.5) / 20_000)))
    np.testing.assert_allclose(predicted.mean, grid.mean(0), rtol=1e-3)

    low, high = predicted.interval(0.9, shortest=True)
    np.testing.assert_allclose(predicted.cdf(high) - predicted.cdf(low), 0.9, atol=1e-7)
    np.testing.assert_allclose(high - low, (grid[18_000:] - grid[:2000]).min(0), rtol=1e-3)
    drawn = np.asarray(marginal.to_normal(predicted.sample(8000)))
    np.testing.assert_allclose(np.cov(drawn.T), rest, atol=0.03)

    for side, sign in (("above", 1), ("below", -1)):
        level = 2 - 1.3 * sign
        region = predicted.region(**{side: level}, probability=0.8, draws=4000)
        joint = stats.multivariate_normal(mean, rest, seed=0).rvs(40_000) * sign > sign * float(
            marginal.to_normal(level)
        )
        one_more = np.argsort(-joint.mean(0))[: region.sum() + 1]
        assert joint[:, region].all(1).mean() > 0.79
        assert joint[:, one_more].all(1).mean() < 0.81
        assert 0 < region.sum() < (joint.mean(0) > 0.8).sum()


def test_a_transformed_field_has_its_marginal_between_vertices(mesh, rng):
    table = pd.DataFrame(rng.random((40, 2)), columns=["x1", "x2"])
    field = sg.Transformed(sg.Matern(mesh, range=0.1), sg.POQ, **MARGINALS[sg.POQ])
    drawn = sg.Model(y=sg.Observed(dist.Normal, loc=field, scale=1.0)).simulate(table, 1000)["y.loc"]
    scores = sg.POQ(**MARGINALS[sg.POQ]).to_normal(drawn)
    assert np.var(scores) == pytest.approx(1, abs=0.03)
    assert np.abs(np.var(scores, axis=0) - 1).max() < 0.2


def test_the_package_chooses_the_levels(sites, mesh, float64):
    scale, own = sg.Matern(mesh, name="scale"), sg.IID("row", name="own")
    field = sg.Transformed(sg.Matern(mesh, name="weather") + own, sg.TukeyGH, scale=sg.Constant() + scale)
    model = {"y": sg.Observed(dist.Normal, loc=field + sg.Spline("z", name="curve"))}
    layout = ResolvedModel.of(model, sites.assign(row=np.arange(300))).layout
    roles = {block.name: layout.role(key) for key, block in layout.blocks.items()}
    assert roles == {"weather": "inner", "own": "quadrature", "scale": "reshaping", "curve": "inner"}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m: sg.Transformed(sg.Matern(m) + sg.Constant(), sg.POQ), "Put levels and covariates"),
        (lambda m: sg.Transformed(sg.Matern(m, sd=2.0), sg.POQ), "leave out its sd"),
        (lambda m: sg.Transformed(sg.Matern(m), dist.Gamma), "sg.TukeyGH or sg.POQ"),
        (lambda m: sg.Observed(dist.Poisson, copula=sg.Matern(m)), "copulas work with"),
        (lambda m: sg.Observed(sg.POQ, nugget=0.1), "belongs to a copula"),
        (lambda m: sg.Observed(sg.POQ, copula=sg.Matern(m), nugget=dist.Exponential(1.0)), "between 0 and 1"),
    ],
)
def test_misuse_is_named(build, message, mesh):
    with pytest.raises(sg.InputError, match=message):
        build(mesh)
