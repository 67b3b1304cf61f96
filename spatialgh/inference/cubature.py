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
    nodes = mirrored(dimension, count)
    return nodes, np.full(len(nodes), 1 / len(nodes))


@cache
def mirrored(dimension: int, count: int) -> np.ndarray:
    """Return at least `count` equally likely standard normal points. Each is followed by its mirror image."""
    pairs = 2 ** int(np.ceil(np.log2(max(count / 2, 1.5 * dimension))))
    cube = scipy.stats.qmc.Sobol(dimension, seed=0).random(pairs)
    cube[:, 0] /= 2  # the mirrored half fills the rest
    half = ndtri(cube)
    half = half @ map_eigenvalues(lambda values: values**-0.5, half.T @ half / pairs)
    return np.stack([half, -half], axis=1).reshape(-1, dimension)
