"""The joint posterior of each row's linear predictors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spatialgh.compiler.predictors import Predictors
from spatialgh.inference.cubature import cubature
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.sparse import PlacedDesign

MIXED_DRAWS = 256
BANDWIDTH = 0.35  # of the normal kernel on a draw, in sds


@dataclass(frozen=True, eq=False)
class PredictorPosterior:
    """The (rows, L) means and (rows, L, L) covariances of L predictors, and the (rows, J) known values beside them.

    The posterior is Gaussian unless there are (L, rows, m) `draws`.
    """

    mean: np.ndarray
    covariance: np.ndarray
    known: np.ndarray
    draws: np.ndarray | None = None

    @classmethod
    def of(cls, posterior: GaussianPosterior, predictors: Predictors, design: PlacedDesign) -> PredictorPosterior:
        mean = predictors.linear_predictors(posterior.mean, posterior.outer_mean).T
        covariance = np.zeros((*mean.shape, mean.shape[1]))
        inner = np.array(predictors.inner)
        covariance[:, inner[:, None], inner] = design.covariances(posterior.covariance)
        if posterior.outer_root.size:
            root = posterior.outer_root if predictors.latent else np.linalg.cholesky(posterior.marginal_covariance)
            loadings = predictors.changes(posterior.outer_mean, posterior.loadings, root)
            covariance += np.einsum("kid,lid->ikl", loadings, loadings)
        return cls(mean, covariance, predictors.known.T)

    @classmethod
    def of_draws(cls, predictors: Predictors, latent: np.ndarray, outer: np.ndarray) -> PredictorPosterior:
        draws = predictors.linear_predictors(latent, outer)
        centred = (draws - draws.mean(2, keepdims=True)).swapaxes(0, 1)
        return cls(draws.mean(2).T, centred @ centred.swapaxes(1, 2) / draws.shape[2], predictors.known.T, draws)

    @classmethod
    def joined(cls, parts: list[PredictorPosterior]) -> PredictorPosterior:
        return cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in ("mean", "covariance", "known")))

    def take(self, rows: np.ndarray | slice) -> PredictorPosterior:
        return PredictorPosterior(self.mean[rows], self.covariance[rows], self.known[rows])

    def root(self, last: Sequence[int] = ()) -> np.ndarray:
        """Return R with R R' = covariance, whose last columns move the predictors `last` alone."""
        count = self.mean.shape[1]
        rest, columns = self.covariance.copy(), []
        for predictor in [*(k for k in range(count) if k not in last), *last]:
            pivot = rest[:, predictor, predictor]
            alive = pivot > 1e-12 * self.covariance[:, predictor, predictor]
            columns.append(rest[:, predictor] * (alive / np.sqrt(np.where(alive, pivot, 1)))[:, None])
            rest -= columns[-1][:, :, None] * columns[-1][:, None, :]
        return np.stack(columns, axis=-1)

    def mixture(self, last: Sequence[int], count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Write the posterior as a mixture of normals that vary in the predictors `last` alone.

        The results are (L, rows, nodes) centres, their weights, and the normals' (L, rows, len(last)) root.
        A Gaussian gets about `count` nodes. Draws are thinned and given a kernel, with their moments kept.
        """
        root, first = self.root(last), self.mean.shape[1] - len(last)
        spread = root[:, :, first:].swapaxes(0, 1)
        if self.draws is None:
            varying = np.flatnonzero(root[:, :, :first].any((0, 1)))
            nodes, weights = cubature(len(varying), count)
            return (self.mean[:, :, None] + root[:, :, varying] @ nodes.T).swapaxes(0, 1), weights, spread
        thinned = self.draws[..., :: -(-self.draws.shape[2] // MIXED_DRAWS)].swapaxes(0, 1)
        scores = np.linalg.pinv(root) @ (thinned - thinned.mean(2, keepdims=True))
        scores /= np.maximum(scores.std(2, keepdims=True), 1e-3)
        scores[:, first:] *= np.sqrt(1 - BANDWIDTH**2)
        weights = np.full(scores.shape[2], 1 / scores.shape[2])
        return (self.mean[:, :, None] + root @ scores).swapaxes(0, 1), weights, BANDWIDTH * spread
