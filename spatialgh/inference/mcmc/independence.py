"""Independence Metropolis steps, which cross the posterior of a few outer parameters in one move.

A weak field's sd may be near 0 with any range, or large with a long one. NUTS creeps between such parts. These
proposals do not depend on the chain's place: they are a mixture that importance sampling has fitted to the whole.
"""

from collections.abc import Callable

import numpy as np

from spatialgh.inference.adaptive_importance import ImportanceSample, StudentMixture

ROUNDS, POINTS = 3, 100  # of importance sampling
TRIES = 6
FREEDOM = 5.0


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
        roots = np.linalg.cholesky([covariance, covariance + np.eye(len(mean))] * 4)
        self.proposal = StudentMixture(np.tile(mean, (8, 1)), roots, FREEDOM)
        sample = ImportanceSample(log_density, self.proposal, covariance)
        for _ in range(ROUNDS):
            sample.add(self.proposal.draws(POINTS, rng), self.proposal)
            self.proposal = sample.proposal()
        self.particles = sample.points[rng.permutation(sample.resampled(200))]

    def moved(self, outer: np.ndarray) -> np.ndarray:
        """Return where a chain at `outer` is after TRIES proposals."""
        points = np.vstack([outer, self.proposal.draws(TRIES, self.rng)])
        log_weights, here = list(map(self.log_density, points)) - self.proposal.log_density(points), 0
        for index in range(1, len(points)):
            if np.log(self.rng.random()) < log_weights[index] - log_weights[here]:
                here = index
        return points[here]
