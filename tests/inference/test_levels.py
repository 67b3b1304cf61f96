"""Fits whose joint mode is wrong, against quadrature and dense marginal likelihoods."""

import runpy
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, special, stats

import spatialgh as sg
from tests.dense import correlation

pytestmark = pytest.mark.slow

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples" / "joint_mode.py")


@pytest.mark.parametrize("case", EXAMPLE["CASES"])
@pytest.mark.parametrize("methods", [("map", "laplace"), ("nuts",)])
def test_the_slides_models(case, methods):
    profile, found = EXAMPLE["estimates"](case, methods)
    assert EXAMPLE["SCALES"][profile.argmax()] > 7
    np.testing.assert_allclose(found["mean"].astype(float), 1, atol=0.1)


@pytest.mark.parametrize("noise", [1.0, 0.3])
def test_noise_outside_a_bounded_tail_agrees_with_quadrature(noise, rng, float64):
    y = np.asarray(sg.POQ(0.0, 3.0, 0.0, -0.6, 0.1).from_normal(rng.standard_normal(1500))) + rng.normal(0, noise, 1500)
    z = np.linspace(-8, 8, 401)

    def masses(tail):
        values = np.asarray(sg.POQ(0.0, 3.0, 0.0, tail, 0.1).from_normal(z))
        return values, stats.norm.logpdf(y[:, None], values, noise) + stats.norm.logpdf(z) + np.log(0.04)

    def log_posterior(tail):
        return special.logsumexp(masses(tail)[1], axis=1).sum() + stats.norm.logpdf(tail)

    signal = sg.Transformed(
        sg.IID("i"), sg.POQ, median=0.0, scale=3.0, skew=0.0, left_tail=dist.Normal(), right_tail=0.1
    )
    table = pd.DataFrame({"i": np.arange(1500), "y": y})
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=signal, scale=noise)).fit(table, "map")
    best = optimize.minimize_scalar(lambda tail: -log_posterior(tail), bounds=(-1.2, 0), options={"xatol": 1e-4})
    assert fit.summary().loc["POQ.left_tail", "median"] == pytest.approx(best.x, abs=2e-3)
    assert fit.log_posterior == pytest.approx(-best.fun, abs=0.01)
    values, logs = masses(best.x)
    errors = fit.evaluate(signal, table[:50]).mean - special.softmax(logs[:50], axis=1) @ values
    assert np.abs(errors).max() < 0.15 * noise


def test_a_scale_surface_agrees_with_the_dense_marginal_posterior(sites, mesh, rng, tmp_path):
    groups = pd.factorize(sites["group"], sort=True)[0]
    dense, truth = correlation(mesh, sites, 0.15), 0.5 * rng.standard_normal(8)

    def covariance(logs):
        return np.outer(*[np.exp(logs[groups])] * 2) * dense + 0.04 * np.eye(300)

    y = rng.multivariate_normal(np.zeros(300), covariance(truth))
    best = optimize.minimize(lambda b: b @ b / 0.5 - stats.multivariate_normal(cov=covariance(b)).logpdf(y), truth).x
    inverse = np.linalg.inv(covariance(best))
    slopes = [inverse @ (covariance(best + h) - covariance(best - h)) / 2e-5 for h in 1e-5 * np.eye(8)]
    sds = np.sqrt(np.diag(np.linalg.inv(np.einsum("aij,bji->ab", slopes, slopes, optimize=True) / 2 + 4 * np.eye(8))))

    scale = sg.IID("group", sd=0.5)
    signal = sg.Transformed(sg.Matern(mesh, range=0.15), sg.TukeyGH, loc=0.0, scale=scale, g=0.0, h=0.0)
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=signal, scale=0.2)).fit(sites.assign(y=y), "map")
    fit.save(tmp_path / "fit.nc")
    found = sg.load(tmp_path / "fit.nc").evaluate(scale, {"group": list("abcdefgh")})
    np.testing.assert_allclose(found.mean, best, atol=1e-3)
    np.testing.assert_allclose(found.sd, sds, rtol=0.2)
