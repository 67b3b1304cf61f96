"""Adaptive importance sampling of a density in a few dimensions (Cornuet, Marin, Mira and Robert 2012)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from spatialgh.errors import ConvergenceError

KERNELS = 56


class StudentMixture(NamedTuple):
    """Equal parts of Student distributions, with (parts, d) centres and (parts, d, d) roots of their scales.

    The first few parts were put on the points of a sample that `origins` numbers.
    """

    centres: np.ndarray
    roots: np.ndarray
    freedom: float
    origins: Sequence[int] = ()

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        part = np.resize(rng.permutation(len(self.centres)), count)
        noise = rng.standard_normal((count, self.centres.shape[1]))
        scales = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        return self.centres[part] + np.matvec(self.roots[part], noise) * scales

    def log_density(self, points: np.ndarray, of_sample: bool = False) -> np.ndarray:
        """Return the log density. The points `of_sample` leave out the parts that were put on themselves.

        Those would take most from the weights of lone points, and so thin the tails.
        """
        size, freedom = points.shape[1], self.freedom
        squares = (np.linalg.solve(self.roots, (points - self.centres[:, None]).mT) ** 2).sum(1)
        kernels = -(freedom + size) / 2 * np.log1p(squares / freedom) - np.linalg.slogdet(self.roots)[1][:, None]
        if of_sample:
            kernels[range(len(self.origins)), self.origins] = -np.inf
        constant = gammaln((freedom + size) / 2) - gammaln(freedom / 2) - size / 2 * np.log(np.pi * freedom)
        return logsumexp(kernels, axis=0) - np.log(len(kernels)) + constant


class ImportanceSample:
    """Points from several proposals, each weighted against all of them together.

    `broad` has a few wide parts, which every proposal keeps, so that no weight can be huge. `covariance` is a guess
    at the density's own.
    """

    def __init__(
        self, log_density: Callable[[np.ndarray], float], broad: StudentMixture, covariance: np.ndarray
    ) -> None:
        self.log_density, self.broad, self.covariance = log_density, broad, covariance
        self.points, self.values = np.zeros((0, len(covariance))), list[float]()
        self.proposals: list[tuple[int, StudentMixture]] = []

    def add(self, points: np.ndarray, proposal: StudentMixture) -> None:
        """Evaluate points that were drawn from `proposal`, and weigh all points again."""
        self.points = np.concatenate([self.points, points])
        self.values += map(self.log_density, points)
        self.proposals.append((len(points), proposal))
        densities = [np.log(count) + mixture.log_density(self.points, True) for count, mixture in self.proposals]
        logs = self.values - logsumexp(densities, axis=0)
        if not np.isfinite(logs).any():
            raise ConvergenceError("No point was found at which all observations have a density.")
        self.effective_size = float(1 / (softmax(logs) ** 2).sum())
        self._logs, self.log_total, self.weights = logs, float(logsumexp(logs)), self._truncated(logs)

    def resampled(self, count: int, power: float = 1.0) -> np.ndarray:
        """Return the numbers of points that are equally likely under the density to this `power`."""
        return np.searchsorted(np.cumsum(self._tempered(power)), (np.arange(count) + 0.5) / count)

    def smoothed(self, count: int, bandwidth: float, power: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres and the common root of normal kernels, with the moments of the density to this `power`."""
        weights = self._tempered(power)
        mean, trust = weights @ self.points, 1 / (1 + len(self.covariance) * (weights @ weights))
        seen = (self.points - mean).T * weights @ (self.points - mean)
        root = np.linalg.cholesky(trust * seen + (1 - trust) * self.covariance)
        return mean + np.sqrt(1 - bandwidth**2) * (self.points[self.resampled(count, power)] - mean), bandwidth * root

    def proposal(self, power: float = 1.0) -> StudentMixture:
        """Return a mixture that is fitted to the sample, with Silverman's bandwidth. A `power` below 1 widens it."""
        size = len(self.covariance)
        bandwidth = min((4 / (size + 2) * (self.weights @ self.weights)) ** (1 / (size + 4)), 1)
        centres, root = self.smoothed(KERNELS, bandwidth, power)
        roots = np.concatenate([np.tile(root, (KERNELS, 1, 1)), self.broad.roots])
        origins = self.resampled(KERNELS, power).tolist()
        return StudentMixture(np.concatenate([centres, self.broad.centres]), roots, self.broad.freedom, origins)

    def _tempered(self, power: float) -> np.ndarray:
        return self._truncated(self._logs + (power - 1) * np.where(np.isfinite(self.values), self.values, 0))

    @staticmethod
    def _truncated(logs: np.ndarray) -> np.ndarray:
        """Return weights of which none is huge (Ionides 2008)."""
        weights = softmax(logs).clip(max=len(logs) ** -0.5)
        return weights / weights.sum()
