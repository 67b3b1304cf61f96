"""Functions of small symmetric matrices, through their eigenvalues. Each also takes a stack of matrices."""

from collections.abc import Callable

import numpy as np


def map_eigenvalues(function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> np.ndarray:
    """Return the matrices that have the same eigenvectors, and `function` of the eigenvalues."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * function(values)[..., None, :] @ vectors.mT


def square_root(covariances: np.ndarray) -> np.ndarray:
    """Return a root R, with R R' equal to the covariance matrix, which may be singular."""
    values, vectors = np.linalg.eigh(covariances)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def without_negative_part(curvatures: np.ndarray) -> np.ndarray:
    """Make (rows, K, K) curvatures positive semi-definite, in a way that does not depend on the predictors' units."""
    if curvatures.shape[1] == 1:
        return np.abs(curvatures)
    typical = np.abs(curvatures).mean(0)
    size = np.sqrt(np.maximum(np.diag(typical), 1e-3 * typical.max(0))) + 1e-150  # a diagonal entry may be 0
    sizes = np.outer(size, size)
    return map_eigenvalues(lambda values: values.clip(0), curvatures / sizes) * sizes
