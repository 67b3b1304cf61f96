"""Independence Metropolis steps, which cross the posterior of a few outer parameters in one move.

A weak field's sd may be near 0 with any range, or large with a long one. NUTS creeps between such parts. These
proposals do not depend on the chain's place: they are a mixture that importance sampling has fitted to the whole.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from spatialgh.errors import ConvergenceError

ROUNDS, POINTS = 3, 100  # of importance sampling
TRIES = 6
FREEDOM = 5.0


class StudentMixture(NamedTuple):
    """Equal parts of Student distributions, with (parts, d) centres and (parts, d, d) roots of their scales."""

    centres: np.ndarray
    roots: np.ndarray

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        part, noise = rng.integers(len(self.centres), size=count), rng.standard_normal((count, self.centres.shape[1]))
        scales = np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (count, 1)))
        return self.centres[part] + np.matvec(self.roots[part], noise) * scales

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density, but for a constant that all such mixtures share."""
        squares = (np.linalg.solve(self.roots, (points - self.centres[:, None]).mT) ** 2).sum(1)
        kernels = -(FREEDOM + points.shape[1]) / 2 * np.log1p(squares / FREEDOM)
        return logsumexp(kernels - np.linalg.slogdet(self.roots)[1][:, None], axis=0) - np.log(len(kernels))


class IndependenceSampler:
    """Fits its proposal to a log density from a rough mean and covariance. `particles` are rough draws from it."""

    def __init__(
        self,
        log_density: Callable[[np.ndarray], float],
        mean: np.ndarray,
        covariance: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.log_density, self.rng = log_density, rng
        broad = StudentMixture(
            np.tile(mean, (8, 1)), np.linalg.cholesky([covariance, covariance + np.eye(len(mean))] * 4)
        )
        mixtures, points, values = [broad], np.zeros((0, len(mean))), list[float]()
        for _ in range(ROUNDS):
            points = np.concatenate([points, mixtures[-1].draws(POINTS, rng)])
            values += map(log_density, points[-POINTS:])
            logs = values - logsumexp([mixture.log_density(points) for mixture in mixtures], axis=0)
            if not np.isfinite(logs).any():
                raise ConvergenceError("The sampler found no point at which all observations have a density.")
            weights = np.exp(logs - logs.max())
            weights = weights.clip(max=np.sqrt(len(logs)) * weights.mean())
            self.particles = rng.choice(points, 200, p=weights / weights.sum())
            root = np.linalg.cholesky(0.12 * np.atleast_2d(np.cov(self.particles.T)) + 0.03 * covariance)
            fitted = StudentMixture(self.particles[:56], np.tile(root, (56, 1, 1)))
            mixtures.append(StudentMixture(*map(np.concatenate, zip(fitted, broad, strict=True))))
        self.proposal = mixtures[-1]

    def moved(self, outer: np.ndarray) -> np.ndarray:
        """Return where a chain at `outer` is after TRIES proposals."""
        points = np.vstack([outer, self.proposal.draws(TRIES, self.rng)])
        log_weights, here = list(map(self.log_density, points)) - self.proposal.log_density(points), 0
        for index in range(1, len(points)):
            if np.log(self.rng.random()) < log_weights[index] - log_weights[here]:
                here = index
        return points[here]
