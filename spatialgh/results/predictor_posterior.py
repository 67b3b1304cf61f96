"""The joint posterior of each row's linear predictors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spatialgh.compiler.predictors import Predictors
from spatialgh.inference.cubature import cubature, mirrored
from spatialgh.inference.mixture import MixturePosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.results.normal_mixtures import quantiles_at_scores
from spatialgh.sparse import PlacedDesign

MIXED_DRAWS = 256
BANDWIDTH = 0.35  # of the normal kernel on a draw, in sds
SPREAD_DRAWS = 1024  # that stand for a mixture in several predictors


@dataclass(frozen=True, eq=False)
class PredictorPosterior:
    """The (rows, L) means and (rows, L, L) covariances of L predictors, and the (rows, J) known values beside them.

    The posterior is Gaussian unless there are (L, rows, m) `draws`, or Gaussian `components` with their `weights`.
    """

    mean: np.ndarray
    covariance: np.ndarray
    known: np.ndarray
    draws: np.ndarray | None = None
    components: Sequence[PredictorPosterior] = ()
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, posterior: GaussianPosterior, predictors: Predictors, design: PlacedDesign) -> PredictorPosterior:
        """Return the Gaussian that has the posterior's mean and covariance."""
        found = cls._given(posterior.mean, posterior.outer_mean, posterior.covariance, predictors, design)
        if posterior.outer_root.size:
            root = posterior.outer_root if predictors.latent else np.linalg.cholesky(posterior.marginal_covariance)
            loadings = predictors.changes(posterior.outer_mean, posterior.loadings, root)
            return replace(found, covariance=found.covariance + np.einsum("kid,lid->ikl", loadings, loadings))
        return found

    @classmethod
    def _given(
        cls, latent: np.ndarray, outer: np.ndarray, spread: np.ndarray, predictors: Predictors, design: PlacedDesign
    ) -> PredictorPosterior:
        """Return the posterior given the outer parameters. `spread` is the latent covariance on the pattern."""
        mean, inner = predictors.linear_predictors(latent, outer).T, np.array(predictors.inner)
        covariance = np.zeros((*mean.shape, mean.shape[1]))
        covariance[:, inner[:, None], inner] = design.covariances(spread)
        return cls(mean, covariance, predictors.known.T)

    @classmethod
    def of_mixture(
        cls, posterior: MixturePosterior, predictors_at: Callable[[np.ndarray], tuple[Predictors, PlacedDesign]]
    ) -> PredictorPosterior:
        """Return the mixture. `predictors_at` gives the rows' predictors for some raw outer parameters."""
        rows = zip(posterior.means, posterior.points, posterior.covariances, strict=True)
        parts, weights = (
            [cls._given(x, outer, spread, *predictors_at(outer)) for x, outer, spread in rows],
            posterior.weights,
        )
        mean = np.average([part.mean for part in parts], 0, weights)
        about = (part.covariance + (part.mean - mean)[:, :, None] * (part.mean - mean)[:, None] for part in parts)
        return cls(mean, np.average(list(about), 0, weights), parts[0].known, None, parts, weights)

    @classmethod
    def of_draws(cls, draws: np.ndarray, known: np.ndarray) -> PredictorPosterior:
        centred = (draws - draws.mean(2, keepdims=True)).swapaxes(0, 1)
        return cls(draws.mean(2).T, centred @ centred.swapaxes(1, 2) / draws.shape[2], known.T, draws)

    @classmethod
    def joined(cls, parts: list[PredictorPosterior]) -> PredictorPosterior:
        names = ("mean", "covariance", "known")
        mean, covariance, known = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
        return cls(mean, covariance, known)

    def take(self, rows: np.ndarray | slice) -> PredictorPosterior:
        return PredictorPosterior(self.mean[rows], self.covariance[rows], self.known[rows])

    def at_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the (rows, m) quantiles of the only predictor at these normal scores. It must have no draws."""
        if self.weights is None:
            return self.mean + np.sqrt(self.covariance[:, 0]) * scores
        means, variances = np.array([(part.mean[:, 0], part.covariance[:, 0, 0]) for part in self.components]).swapaxes(
            0, 1
        )
        return quantiles_at_scores(self.weights, means, variances, scores)

    def as_draws(self) -> PredictorPosterior:
        """Return a mixture as evenly spread draws."""
        assert self.weights is not None
        nodes = mirrored(self.mean.shape[1], SPREAD_DRAWS)
        owner = np.searchsorted(np.cumsum(self.weights), (np.arange(len(nodes)) // 2 * 2 + 1) / len(nodes))
        parts = [part.mean[:, :, None] + part.root() @ nodes[owner == k].T for k, part in enumerate(self.components)]
        return PredictorPosterior(self.mean, self.covariance, self.known, np.concatenate(parts, 2).swapaxes(0, 1))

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

        The results are (L, rows, nodes) centres, their weights, and the normals' (L, rows, nodes, len(last)) roots,
        which have one node if all share it.
        A Gaussian gets about `count` nodes. Draws are thinned and given a kernel, with their moments kept.
        """
        if self.weights is not None:
            return self._by_component(last, self.weights)
        root, first = self.root(last), self.mean.shape[1] - len(last)
        spread = root[:, :, None, first:].swapaxes(0, 1)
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

    def _by_component(self, last: Sequence[int], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each component one node, or a mirrored pair of its own if other predictors vary within it."""
        first = self.mean.shape[1] - len(last)
        means = np.stack([part.mean.T for part in self.components], axis=2)
        roots = np.stack([part.root(last).swapaxes(0, 1) for part in self.components], axis=2)
        if not len(varying := np.flatnonzero(roots[..., :first].any((0, 1, 2)))):
            return means, weights, roots[..., first:]
        nodes = mirrored(len(varying), 2 * len(weights))[: 2 * len(weights) : 2]
        steps = np.vecdot(roots[..., varying], nodes / np.sqrt(weights @ nodes**2))
        return (
            np.concatenate([means + steps, means - steps], 2),
            np.tile(weights / 2, 2),
            np.tile(roots[..., first:], (2, 1)),
        )
