"""Rules for integrating over standard normal values."""

from functools import cache

import numpy as np
import scipy
from scipy.special import ndtri

from spatialgh.inference.spectral import map_eigenvalues


@cache
def cubature(dimension: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return about `count` nodes, (nodes, dimension), and weights that have a standard normal's first three moments."""
    if dimension == 0:
        return np.zeros((1, 0)), np.ones(1)
    if dimension == 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count // 4 + 1)
        return nodes[:, None], weights / weights.sum()
    pairs = 2 ** int(np.ceil(np.log2(max(count / 2, 1.5 * dimension))))
    cube = scipy.stats.qmc.Sobol(dimension, seed=0).random(pairs)
    cube[:, 0] /= 2  # the mirrored half fills the rest
    half = ndtri(cube)
    half = half @ map_eigenvalues(lambda values: values**-0.5, half.T @ half / pairs)
    return np.concatenate([half, -half]), np.full(2 * pairs, 0.5 / pairs)
