"""One outer parameter's rough marginal posterior, from the heights along its ridge."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.special import ndtri

from spatialgh.inference.funnel import Funnel
from spatialgh.inference.laplace.marginal import Evaluation

FIRST_STEP = 2.2  # in sds
MOST_DEPARTURE = 0.9  # of the log density from a normal's there, which a skewness of 0.5 causes
LOWEST = -6.0  # a log density, against the mode's, at which the ridge ends
FURTHEST = 14.0  # in a raw parameter
MOST_STEPS = 8


class Station(NamedTuple):
    """The ridge at some `distance` from the mode, in sds. `aside` is how far it has bent away from a straight line."""

    distance: float
    height: float
    slope: float
    aside: np.ndarray


class Ridge:
    """The greatest log density for each value of the parameter `index`, of which `covariance` gives a first idea."""

    def __init__(self, objective: Funnel, mode: Evaluation, covariance: np.ndarray, index: int) -> None:
        self.objective, self.mode, self.index = objective, mode, index
        self.direction = covariance[index] / np.sqrt(covariance[index, index])
        self.across = covariance - np.outer(self.direction, self.direction)
        top = self._beside(mode, 0.0, np.zeros(len(covariance)))
        self.sides = [[top, self._at(sign * FIRST_STEP, top.aside)] for sign in (-1, 1)]

    @property
    def is_normal(self) -> bool:
        """Whether it falls on both sides as a normal density would."""
        misses = (end.height - top.height - top.slope * end.distance + FIRST_STEP**2 / 2 for top, end in self.sides)
        return all(abs(miss) < MOST_DEPARTURE for miss in misses)

    def quantiles(self, scores: np.ndarray) -> np.ndarray:
        """Follow the ridge to both ends, and return the raw parameter's quantiles at these normal scores."""
        sd, stations = self.direction[self.index], [self.sides[0][0]]
        for _, end in self.sides:
            stations.append(end)
            for _ in range(MOST_STEPS):
                if (
                    end.height < max(station.height for station in stations) + LOWEST
                    or abs(end.distance) * sd > FURTHEST
                ):
                    break
                step = min(0.8 * abs(end.distance), 4 / max(-end.slope * np.sign(end.distance), 0.1))
                stations.append(end := self._at(end.distance + np.copysign(step, end.distance), end.aside))
        distances, heights, slopes = np.transpose(sorted(station[:3] for station in stations))
        grid = np.interp(np.linspace(0, len(heights) - 1, 400), np.arange(len(heights)), distances)
        piece = np.searchsorted(distances[1:-1], grid)
        ends = heights[piece], heights[piece + 1]
        logs = CubicHermiteSpline(distances, heights, slopes)(grid).clip(np.minimum(*ends), np.maximum(*ends) + 0.3)
        masses = np.exp(logs - logs.max()) * np.gradient(grid)
        found = np.interp(scores, ndtri((np.cumsum(masses) - masses / 2) / masses.sum()).clip(-9, 9), grid)
        return self.mode.outer[self.index] + sd * (found + 1e-3 * scores)

    def _at(self, distance: float, aside: np.ndarray) -> Station:
        """Evaluate near the ridge, and again on it if that was far off. Where nothing exists, the ridge has ended."""
        best = Station(distance, 3 * LOWEST, 0.0, aside)
        for _ in range(2):
            point = self.objective.attempt(self.mode.outer + distance * self.direction + best.aside)
            if point is None:
                break
            found = self._beside(point, distance, best.aside)
            best, gain = found, point.gradient @ self.across @ point.gradient / 2
            if gain < 0.7 or found.height < 2 * LOWEST:
                break
        return best

    def _beside(self, point: Evaluation, distance: float, aside: np.ndarray) -> Station:
        """Take a Newton step of at most two sds across to the ridge."""
        step = self.across @ point.gradient
        length = np.sqrt(max(step @ point.gradient, 1e-12))
        seen = point.value - self.mode.value
        height = min(seen + min(length, 2) ** 2 / 2, max(seen, 0.0))  # a guess must not outdo the mode
        return Station(distance, height, point.gradient @ self.direction, aside + step * min(1, 2 / length))
