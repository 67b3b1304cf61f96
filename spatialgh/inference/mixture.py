"""The posterior as a mixture over values of the outer parameters, each with its own Gaussian for the latent vector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from spatialgh.compiled import chunks
from spatialgh.inference.cubature import mirrored
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.posterior import GaussianPosterior, stacked

OUTER_DRAWS = 2048
FEWEST_EFFECTIVE = 15  # points, below which an integration cannot be trusted


@dataclass(frozen=True, eq=False, kw_only=True)
class MixturePosterior(GaussianPosterior):
    """With the probability weights[k], psi = points[k] and x is normal around means[k].

    It stays right where x depends on psi along a curve. What it inherits describes its mean and covariance.

    Attributes
    ----------
    outer_draws
        (OUTER_DRAWS, outer) equally likely values, which give finer quantiles of what depends on psi alone.
    evaluated, effective, log_evidence
        If psi was integrated by importance sampling: the number of points, their effective number, and log p(y).
    known_covariances
        Those of the `covariances` that the fit has kept, and empty arrays for the rest.
    """

    weights: np.ndarray
    outer_draws: np.ndarray
    evaluated: int = 0
    effective: float = 0.0
    log_evidence: float | None = None
    known_covariances: Sequence[np.ndarray] = field(default=(), repr=False)

    @classmethod
    def of(cls, gaussian: GaussianPosterior, points: list[Evaluation], weights: np.ndarray, draws: np.ndarray) -> Self:
        """Return the mixture over these points that takes the place of a Gaussian fit."""
        state: dict[str, Any] = {item.name: getattr(gaussian, item.name) for item in fields(GaussianPosterior)}
        state |= stacked(points) | {"widened": None, "known_covariance": None, "outer_mean": draws.mean(0)}
        state["outer_covariance"] = np.atleast_2d(np.cov(draws.T, ddof=0))
        return cls(**state, weights=weights, outer_draws=draws, known_covariances=[p.covariance for p in points])

    @classmethod
    def of_equal_points(cls, gaussian: GaussianPosterior, points: list[Evaluation]) -> Self:
        """Return the mixture over a Gaussian fit's own points."""
        spread = mirrored(len(gaussian.outer_mean), OUTER_DRAWS) @ np.linalg.cholesky(gaussian.marginal_covariance).T
        mixture = cls.of(gaussian, points, np.full(len(points), 1 / len(points)), gaussian.outer_mean + spread)
        return replace(mixture, log_evidence=gaussian.log_marginal_likelihood)

    @cached_property
    def covariances(self) -> Sequence[np.ndarray]:
        """Each component's covariance of x, on the model's pattern."""
        known = self.known_covariances or [np.zeros(0)] * len(self.points)
        return [part if len(part) else self.factor(point).selected_inverse() for point, part in enumerate(known)]

    @cached_property
    def covariance(self) -> np.ndarray:
        return sum((w * part for w, part in zip(self.weights, self.covariances, strict=True)), np.zeros(1))

    @cached_property
    def mean(self) -> np.ndarray:
        return self.weights @ self.means

    @cached_property
    def outer_root(self) -> np.ndarray:
        return (self.points - self.weights @ self.points).T * np.sqrt(self.weights)

    @cached_property
    def loadings(self) -> np.ndarray:
        return (self.means - self.mean).T * np.sqrt(self.weights)

    @property
    def log_marginal_likelihood(self) -> float:
        return super().log_marginal_likelihood if self.log_evidence is None else self.log_evidence

    def draws(self, count: int, rng: np.random.Generator, most: int) -> Iterator[tuple[np.ndarray, ...]]:
        choice = rng.choice(len(self.points), count, p=self.weights)
        for point in np.unique(choice):
            factor = self.factor(point)
            for batch in chunks(np.flatnonzero(choice == point), most):
                latent = self.means[point, :, None] + factor.colour(rng.standard_normal((len(self.mean), len(batch))))
                yield batch, latent, np.tile(self.points[point, :, None], len(batch))

    def without_covariances(self) -> Self:
        return replace(self, known_covariances=())

    def _with_covariances(self, covariances: Iterator[np.ndarray]) -> Self:
        return replace(self, known_covariances=list(covariances))
