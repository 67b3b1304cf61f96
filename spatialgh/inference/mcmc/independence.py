"""Metropolis jumps across the posterior of a few outer parameters, given a Gaussian latent vector.

A weak field's sd may be near 0 with any range, or large with a long one. NUTS creeps between such parts. These
proposals do not depend on the chain's place: they are a mixture that importance sampling has fitted to the whole.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace.marginal import LatentConditional
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.sparse import NotPositiveDefiniteError

MOST_PARAMETERS = 4  # with more, few jumps would be accepted
ROUNDS, POINTS, TRIES = 3, 100, 6
FREEDOM = 5.0


class StudentMixture(NamedTuple):
    """Equal parts of Student distributions, with (parts, d) centres and (parts, d, d) roots of their scales."""

    centres: np.ndarray
    roots: np.ndarray

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        part, noise = rng.integers(len(self.centres), size=count), rng.standard_normal((count, self.centres.shape[1]))
        return self.centres[part] + np.matvec(self.roots[part], noise) * np.sqrt(
            FREEDOM / rng.chisquare(FREEDOM, (count, 1))
        )

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """But for a constant that all such mixtures share."""
        squares = (np.linalg.solve(self.roots, (points - self.centres[:, None]).swapaxes(1, 2)) ** 2).sum(1)
        parts = (
            -(FREEDOM + points.shape[1]) / 2 * np.log1p(squares / FREEDOM) - np.linalg.slogdet(self.roots)[1][:, None]
        )
        return logsumexp(parts, axis=0) - np.log(len(parts))


class IndependenceSampler:
    """`particles` are rough draws from the posterior."""

    def __init__(self, guide: GaussianPosterior, rng: np.random.Generator) -> None:
        self.guide, self.rng = guide, rng
        near, size = guide.own_covariance, len(guide.outer_mean)
        first = StudentMixture(np.tile(guide.outer_mean, (8, 1)), np.linalg.cholesky([near, near + np.eye(size)] * 4))
        mixtures, points, values = [first], np.zeros((0, size)), list[float]()
        for _ in range(ROUNDS):
            points = np.concatenate([points, mixtures[-1].draws(POINTS, rng)])
            values += map(self._log_density, points[-POINTS:])
            logs = values - logsumexp([mixture.log_density(points) for mixture in mixtures], axis=0)
            if not np.isfinite(logs).any():
                raise ConvergenceError("The sampler found no point at which all observations have a density.")
            weights = np.minimum(weights := np.exp(logs - logs.max()), np.sqrt(len(logs)) * weights.mean())
            self.particles = rng.choice(points, 200, p=weights / weights.sum())
            root = np.linalg.cholesky(0.12 * np.atleast_2d(np.cov(self.particles.T)) + 0.03 * near)
            own = StudentMixture(self.particles[:56], np.tile(root, (56, 1, 1)))
            mixtures.append(StudentMixture(*map(np.concatenate, zip(own, first, strict=True))))
        self.proposal = mixtures[-1]

    def _log_density(self, outer: np.ndarray) -> float:
        """The latent vector's log density is quadratic, so any expansion gives its peak."""
        try:
            conditional = LatentConditional(self.guide.resolved, outer)
            at = conditional.expand(self.guide.mean)
            factor = conditional.factor(at.curvatures)
        except NotPositiveDefiniteError, ArithmeticError:
            return -np.inf
        value = conditional.log_marginal(at.value + (factor.whiten(at.gradient) ** 2).sum() / 2, factor)
        return value if np.isfinite(value) else -np.inf

    def __call__(self, outer: np.ndarray) -> np.ndarray:
        """Where a chain at `outer` is after TRIES jumps."""
        points = np.vstack([outer, self.proposal.draws(TRIES, self.rng)])
        weights, here = list(map(self._log_density, points)) - self.proposal.log_density(points), 0
        for index in range(1, len(points)):
            if np.log(self.rng.random()) < weights[index] - weights[here]:
                here = index
        return points[here]
