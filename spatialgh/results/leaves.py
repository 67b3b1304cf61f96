"""The joint Gaussian posterior of each row's linear predictors, and rules for integrating over it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from spatialgh.inference.posterior import Posterior
from spatialgh.sparse import PlacedDesign
from spatialgh.terms.predictors import Predictors


@dataclass(frozen=True, eq=False)
class Leaves:
    """(rows, L) means, (rows, L, L) covariances, and the (rows, J) known values beside them."""

    mean: np.ndarray
    covariance: np.ndarray
    known: np.ndarray

    @classmethod
    def of(cls, posterior: Posterior, predictors: Predictors, design: PlacedDesign) -> "Leaves":
        mean = predictors.leaves(posterior.mean, posterior.outer_mean).T
        covariance = np.zeros((*mean.shape, mean.shape[1]))
        inner = np.array(predictors.inner)
        covariance[:, inner[:, None], inner] = design.covariances(posterior.covariance)
        if posterior.outer_root.size:
            loadings = predictors.leaves(posterior.loadings, posterior.outer_root, one=0.0)
            covariance += np.einsum("kid,lid->ikl", loadings, loadings)
        return cls(mean, covariance, predictors.known.T)

    @classmethod
    def joined(cls, parts: list["Leaves"]) -> "Leaves":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))

    def take(self, rows: np.ndarray | slice) -> "Leaves":
        return Leaves(self.mean[rows], self.covariance[rows], self.known[rows])

    def root(self, last: int) -> np.ndarray:
        """R with R R' = covariance, whose last column moves the leaf `last` alone."""
        count = self.mean.shape[1]
        rest, columns = self.covariance.copy(), []
        for leaf in [*(k for k in range(count) if k != last), last]:
            pivot = rest[:, leaf, leaf]
            alive = pivot > 1e-12 * self.covariance[:, leaf, leaf]
            columns.append(rest[:, leaf] * (alive / np.sqrt(np.where(alive, pivot, 1)))[:, None])
            rest -= columns[-1][:, :, None] * columns[-1][:, None, :]
        return np.stack(columns, axis=-1)


def trapezoid(step: float, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for a standard normal. The error falls as exp(-2 pi^2 / step^2)."""
    nodes = np.arange(-reach, reach + step / 2, step)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


@cache
def cubature(dimension: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """About `count` nodes, (nodes, dimension), and weights that have a standard normal's first three moments."""
    if dimension == 0:
        return np.zeros((1, 0)), np.ones(1)
    if dimension == 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count // 4 + 1)
        return nodes[:, None], weights / weights.sum()
    pairs = 2 ** int(np.ceil(np.log2(max(count / 2, 1.5 * dimension))))
    cube = qmc.Sobol(dimension, seed=0).random(pairs)
    cube[:, 0] /= 2  # the mirrored half fills the rest
    half = ndtri(cube)
    values, vectors = np.linalg.eigh(half.T @ half / pairs)
    half = half @ (vectors / np.sqrt(values)) @ vectors.T
    return np.concatenate([half, -half]), np.full(2 * pairs, 0.5 / pairs)
