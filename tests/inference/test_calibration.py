"""Posterior means and sds against dense references, and against truths that are drawn from the prior."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import spatialgh as sg
from tests.dense import covariance


def test_a_field_with_unknown_range_sd_and_noise_agrees_with_dense_quadrature(sites, mesh):
    train, both = sites[:120], sites[:150]
    y, axes = train["y"] - 2 - train["z"] / 2, np.linspace([-1.6, -1.8, -1.7], [0.8, 0.6, -0.7], 15).T
    priors = [dist.LogNormal(-0.5, 0.5), dist.LogNormal(-0.5, 0.5), dist.LogNormal(-1.0, 0.5)]
    logs, moments = np.empty((15, 15, 15)), np.empty((15, 15, 15, 2, 30))
    for i, reach in enumerate(np.exp(axes[0])):
        unit = covariance(mesh, both, reach)
        values, vectors = np.linalg.eigh(unit[:120, :120])
        scores, across = y @ vectors, unit[120:, :120] @ vectors
        for j, k in np.ndindex(15, 15):
            field, noise = np.exp(2 * axes[1, j]), np.exp(2 * axes[2, k])
            variances = field * values + noise
            logs[i, j, k] = -(scores**2 / variances + np.log(variances)).sum() / 2
            mean = field * across @ (scores / variances)
            moments[i, j, k] = mean, mean**2 + field * np.diag(unit)[120:] - field**2 * across**2 @ (1 / variances)
    grids = np.meshgrid(*axes, indexing="ij")
    weights = special.softmax(logs + sum(stats.norm.logpdf(g, p.loc, 0.5) for g, p in zip(grids, priors, strict=True)))
    mean, square = np.tensordot(weights, moments, 3)

    term = sg.Matern(mesh, range=priors[0], sd=priors[1], name="field")
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=term, scale=priors[2])).fit(train.assign(y=y))
    found = fit.evaluate(term, both[120:])
    np.testing.assert_allclose((found.mean - mean) / found.sd, 0, atol=0.03)
    np.testing.assert_allclose(found.sd, np.sqrt(square - mean**2), rtol=0.02)
    for name, values in zip(["field.range", "field.sd", "scale"], np.exp(grids), strict=True):
        mean, row = np.sum(weights * values), fit.summary().loc[name]
        assert abs(row["mean"] - mean) < 0.1 * row["sd"]
        assert row["sd"] == pytest.approx(np.sqrt(np.sum(weights * (values - mean) ** 2)), rel=0.1)


@pytest.mark.parametrize(
    ("family", "location", "reference"),
    [
        (dist.Poisson, "rate", lambda eta: stats.poisson(np.exp(eta))),
        (dist.Bernoulli, "logits", lambda eta: stats.bernoulli(special.expit(eta))),
    ],
)
def test_a_field_under_counts_agrees_with_importance_sampling(family, location, reference, sites, mesh, rng):
    rows, term = sites[:40], sg.Matern(mesh, range=0.6, sd=0.7)
    prior, y = 0.49 * covariance(mesh, rows, 0.6), reference(rows["signal"]).rvs(random_state=rng)
    found = sg.Model(y=sg.Observed(family, **{location: term})).fit(rows.assign(y=y)).evaluate(term)
    # The weights correct any proposal. This one is near the posterior, so that they are even.
    values, vectors = np.linalg.eigh(prior)
    root = vectors * np.sqrt(values.clip(0))
    curvature = np.eye(40) + root.T * reference(found.mean).var() @ root
    centre = np.linalg.lstsq(root, found.mean, rcond=1e-6)[0]
    proposal = stats.multivariate_normal(centre, 1.05 * np.linalg.inv(curvature))
    z = proposal.rvs(100_000, random_state=rng)
    eta = z @ root.T
    weights = special.softmax(reference(eta).logpmf(y).sum(1) - (z**2).sum(1) / 2 - proposal.logpdf(z))
    mean = weights @ eta
    np.testing.assert_allclose((found.mean - mean) / found.sd, 0, atol=0.03)
    np.testing.assert_allclose(found.sd, np.sqrt(weights @ (eta - mean) ** 2), rtol=0.03)


SHAPES = {"scale": dist.LogNormal(-0.5, 0.3), "g": dist.Normal(0.0, 0.3), "h": dist.Uniform(0.05, 0.3)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "location", "others"),
    [
        (dist.Normal, "loc", {"scale": dist.LogNormal(-1.0, 0.5)}),
        (dist.Poisson, "rate", {}),
        (dist.Bernoulli, "logits", {}),
        (sg.TukeyGH, "loc", SHAPES),
    ],
)
def test_the_standardised_errors_of_a_field_are_standard_normal(family, location, others, sites, mesh):
    field = sg.Matern(mesh, range=dist.LogNormal(-0.7, 0.4), sd=dist.LogNormal(-0.5, 0.4))
    eta = sg.Constant(prior=dist.Normal(0.5, 0.5)) + field
    model, rows = sg.Model(y=sg.Observed(family, **{location: eta}, **others)), sites[["x1", "x2"]]
    draws, errors = model.simulate(rows, 60), []
    truths = np.log(draws["y.rate"]) if family is dist.Poisson else draws[f"y.{location}"]
    for y, truth in zip(draws["y"], truths, strict=True):
        found = model.fit(rows[:200].assign(y=y[:200])).evaluate(eta, rows[200:])
        errors.append((truth[200:] - found.mean) / found.sd)
    assert abs(np.mean(errors)) < 0.1
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(1, abs=0.06)
    assert np.mean(np.abs(errors) < stats.norm.ppf(0.95)) == pytest.approx(0.9, abs=0.025)
