"""Rules for integrating over standard normal values."""

from functools import cache

import numpy as np
import scipy
from scipy.special import ndtri


@cache
def cubature(dimension: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """About `count` nodes, (nodes, dimension), and weights that have a standard normal's first three moments."""
    if dimension == 0:
        return np.zeros((1, 0)), np.ones(1)
    if dimension == 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count // 4 + 1)
        return nodes[:, None], weights / weights.sum()
    pairs = 2 ** int(np.ceil(np.log2(max(count / 2, 1.5 * dimension))))
    cube = scipy.stats.qmc.Sobol(dimension, seed=0).random(pairs)
    cube[:, 0] /= 2  # the mirrored half fills the rest
    half = ndtri(cube)
    values, vectors = np.linalg.eigh(half.T @ half / pairs)
    half = half @ (vectors / np.sqrt(values)) @ vectors.T
    return np.concatenate([half, -half]), np.full(2 * pairs, 0.5 / pairs)


def square_root(covariances: np.ndarray) -> np.ndarray:
    """R with R R' = each of some covariance matrices, which may be singular."""
    values, vectors = np.linalg.eigh(covariances)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
