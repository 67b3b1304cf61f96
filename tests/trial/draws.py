"""Random places, fields and curves, by NumPy and SciPy alone. Places lie on the unit square, or near it."""

import numpy as np
from scipy import linalg, spatial, special

CORRELATIONS = {0.5: lambda x: np.exp(-x), 1: lambda x: x * special.k1(x), 1.5: lambda x: (1 + x) * np.exp(-x)}


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(rng, options):
    return options[rng.integers(len(options))]


def even(rng, count):
    return rng.random((count, 2))


def clustered(rng, count):
    centres = even(rng, rng.integers(5, 20))
    return rng.choice(centres, count) + log_uniform(rng, 0.015, 0.08) * rng.standard_normal((count, 2))


def repeated(rng, count):
    return rng.choice(even(rng, max(12, count // rng.integers(4, 15))), count)


def matern_correlation(places, reach, smoothness=1):
    scaled = np.sqrt(8 * smoothness) / reach * spatial.distance.pdist(places)
    return spatial.distance.squareform(CORRELATIONS[smoothness](scaled)) + (1 + 1e-9) * np.eye(len(places))


def matern_field(rng, places, reach, smoothness):
    """An exact draw of variance 1."""
    sites, site_of = np.unique(places, axis=0, return_inverse=True)
    root = linalg.cholesky(matern_correlation(sites, reach, smoothness), lower=True, check_finite=False)
    return (root @ rng.standard_normal(len(sites)))[site_of]


def smooth_curve(rng, x):
    """Five random waves along x in [0, 1], whose amplitudes fall with their frequency."""
    orders = np.arange(1, 6)
    return np.cos(np.pi * orders * x[:, None] + rng.uniform(0, 2 * np.pi, 5)) @ (rng.standard_normal(5) / orders**1.5)


def autoregression(rng, count, rho):
    """A stationary series of variance 1."""
    values = rng.standard_normal(count)
    for step in range(1, count):
        values[step] = rho * values[step - 1] + np.sqrt(1 - rho**2) * values[step]
    return values
