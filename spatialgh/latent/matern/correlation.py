"""The exact Matern correlation between pairs of places, with any anisotropy and a range at each place.

Between places with the ranges a and b it is 2ab / (a^2 + b^2) times the usual one at the range sqrt((a^2 + b^2) / 2),
which is a valid correlation (Paciorek and Schervish 2006).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gamma, k0, k1, kv

from spatialgh.latent.matern.precision import LocalScales, metric, metric_slopes

type Curve = Callable[[np.ndarray], np.ndarray]

# The usual smoothnesses have forms that are several times as quick as the general one.
CURVES: dict[float, tuple[Curve, Curve]] = {
    0.5: (lambda r: np.exp(-r), lambda r: -r * np.exp(-r)),
    1.0: (lambda r: r * k1(r), lambda r: -(r**2) * k0(r)),
    1.5: (lambda r: (1 + r) * np.exp(-r), lambda r: -(r**2) * np.exp(-r)),
    2.0: (lambda r: r * k1(r) + r**2 * k0(r) / 2, lambda r: -(r**3) * k1(r) / 2),
    2.5: (lambda r: (1 + r + r**2 / 3) * np.exp(-r), lambda r: -(r**2) * (1 + r) * np.exp(-r) / 3),
}


def curves(smoothness: float) -> tuple[Curve, Curve]:
    """Return the correlation at the distance r / kappa, and its derivative in log r."""
    factor = 2 ** (1 - smoothness) / gamma(smoothness)
    return CURVES.get(smoothness) or (
        lambda r: factor * r**smoothness * kv(smoothness, r),
        lambda r: -factor * r ** (smoothness + 1) * kv(smoothness - 1, r),
    )


def separations(points: np.ndarray, pairs: tuple[np.ndarray, np.ndarray], axes: np.ndarray) -> np.ndarray:
    """Return each pair's squared distance, x^2 - y^2 and 2xy, with x and y along the (2, 3) `axes`."""
    steps = points[pairs[0]] - points[pairs[1]]
    x, y = axes @ steps.T
    return np.array([np.vecdot(steps, steps), x * x - y * y, 2 * x * y])


@dataclass(frozen=True, eq=False)
class Correlations:
    """Those of some `pairs` of places, which have these `separations`. The `scales` have a value for each place."""

    smoothness: float
    pairs: tuple[np.ndarray, np.ndarray]
    separations: np.ndarray
    scales: LocalScales

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.maximum(metric(-self.scales.stretch) @ self.separations, 1e-200)

    @cached_property
    def _logs(self) -> tuple[np.ndarray, np.ndarray]:
        """The sum and the difference of each pair's log ranges."""
        logs = self.scales.log_range
        first, second = (logs[ends] if np.ptp(logs) else logs[:1] for ends in self.pairs)
        return first + second, first - second

    @cached_property
    def _distances(self) -> np.ndarray:
        total, difference = self._logs
        return np.sqrt(8 * self.smoothness * self._squares / (np.exp(total) * np.cosh(difference))).clip(1e-50, 100)

    @cached_property
    def values(self) -> np.ndarray:
        return curves(self.smoothness)[0](self._distances) / np.cosh(self._logs[1])

    def gradient(self, cotangent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient of cotangent . values in each place's log range, and in the stretch."""
        by_log_distance = cotangent * curves(self.smoothness)[1](self._distances) / np.cosh(self._logs[1])
        by_difference = -np.tanh(self._logs[1]) * (cotangent * self.values + by_log_distance / 2)
        count = len(self.scales.log_range)
        first = np.bincount(self.pairs[0], by_difference - by_log_distance / 2, count)
        second = np.bincount(self.pairs[1], -by_difference - by_log_distance / 2, count)
        by_metric = self.separations @ (by_log_distance / (2 * self._squares))
        return first + second, -metric_slopes(-self.scales.stretch) @ by_metric
