"""The distributions for users' own NumPyro models, against dense ones."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import sparse, stats

import spatialgh as sg
from tests.dense import correlation, vertex_covariance


def chain(size):
    differences = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
    return [sparse.eye_array(size), differences.T @ differences]


def test_a_gmrf_and_its_gradients_equal_the_dense_ones(rng, float64):
    matrices, arguments = chain(30), (np.array([0.5, 2.0]), *rng.standard_normal((2, 30)))

    def dense(weights, loc, x):
        precision = jnp.tensordot(weights, np.array([matrix.toarray() for matrix in matrices]), 1)
        return dist.MultivariateNormal(loc, precision_matrix=precision).log_prob(x)

    ours = jax.jit(jax.value_and_grad(lambda w, loc, x: sg.GMRF(matrices, w, loc).log_prob(x), (0, 1, 2)))(*arguments)
    for found, expected in zip(
        *map(jax.tree.leaves, (ours, jax.value_and_grad(dense, (0, 1, 2))(*arguments))), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-10)
    draws = sg.GMRF(matrices, arguments[0]).sample(jax.random.key(0), (20_000,))
    np.testing.assert_allclose(np.cov(draws.T), np.linalg.inv((matrices[0] / 2 + 2 * matrices[1]).toarray()), atol=0.03)
    assert np.isnan(sg.GMRF(matrices, [-1.0, 1.0]).log_prob(np.zeros(30)))


def test_a_large_gmrf_keeps_double_precision(float64):
    size = 200_000
    eigenvalues = 0.1 + 2 - 2 * np.cos(np.pi * np.arange(size) / size)
    found = jax.jit(lambda weight: sg.GMRF(chain(size), [weight, 1.0]).log_prob(jnp.zeros(size)))(0.1)
    assert float(found) == pytest.approx(np.log(eigenvalues / (2 * np.pi)).sum() / 2, rel=1e-12)


def test_a_matern_field(mesh, rng, float64):
    x, covariance = rng.standard_normal(len(mesh)), 4 * vertex_covariance(mesh, 0.3)
    field = sg.MaternField(mesh, 0.3, 2.0)
    assert float(field.log_prob(x)) == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(x), rel=1e-9)
    root = np.asarray(field.from_noise(np.eye(len(mesh))))
    np.testing.assert_allclose(root.T @ root, covariance, atol=1e-9)


def test_a_transformed_field_and_its_gradient(mesh, sites, float64):
    y = sites["y"].to_numpy()

    def ours(values):
        return sg.TransformedField(sg.TukeyGH(2.0, 0.8, values[0], 0.1), mesh, sites, values[1], values[2]).log_prob(y)

    def dense(values):
        marginal = sg.TukeyGH(2.0, 0.8, values[0], 0.1)
        z, covariance = (
            marginal.to_normal(y),
            (1 - values[2]) * correlation(mesh, sites, values[1]) + values[2] * np.eye(300),
        )
        return stats.multivariate_normal(cov=covariance).logpdf(z) + float(
            (marginal.log_prob(y) - stats.norm.logpdf(z)).sum()
        )

    at = np.array([0.3, 0.4, 0.2])
    value, gradient = jax.jit(jax.value_and_grad(ours))(at)
    assert float(value) == pytest.approx(dense(at), abs=1e-8)
    np.testing.assert_allclose(gradient, [(dense(at + h) - dense(at - h)) / 2e-5 for h in 1e-5 * np.eye(3)], rtol=1e-5)


def test_numpyros_sampler_runs_on_a_gmrf_in_single_precision():
    x = sg.GMRF(chain(400), [1.0, 4.0]).sample(jax.random.key(1))

    def model():
        numpyro.sample("x", sg.GMRF(chain(400), [1.0, numpyro.sample("weight", dist.Exponential(0.1))]), obs=x)

    sampler = MCMC(NUTS(model), num_warmup=100, num_samples=100, progress_bar=False)
    sampler.run(jax.random.key(0))
    assert float(sampler.get_samples()["weight"].mean()) == pytest.approx(4, rel=0.25)
