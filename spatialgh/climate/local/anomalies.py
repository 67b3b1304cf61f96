"""The weather that stations share, which tells how a short record's years differed from the whole period."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist

from spatialgh.climate.daily import longest_first

FEWEST_DAYS = 15  # for a month to have an anomaly
NEIGHBOURS = 8
MOST_COMPARED = 400


@dataclass(frozen=True)
class Correlation:
    """The correlation of two stations' monthly anomalies is near * exp(-distance / reach_km)."""

    near: float
    reach_km: float

    def __call__(self, distance: np.ndarray) -> np.ndarray:
        return self.near * np.exp(-distance / self.reach_km)

    @classmethod
    def of(cls, points: np.ndarray, anomalies: np.ndarray) -> Correlation:
        longest = longest_first(anomalies)[:MOST_COMPARED]
        series = anomalies[longest].reshape(len(longest), -1)
        present, values = np.isfinite(series).astype(float), np.nan_to_num(series)
        squares, pairs = values**2 @ present.T, np.triu_indices(len(longest), 1)
        seen = (values @ values.T / np.sqrt(squares * squares.T + 1e-12))[pairs]
        distance = cdist(points[longest], points[longest])[pairs]
        # Near pairs matter most, and a weak prior serves a network with hardly any overlap.
        weights = np.sqrt(np.maximum((present @ present.T)[pairs] - 12, 0)) / (1 + distance / 150)

        def residuals(raw: np.ndarray) -> np.ndarray:
            misfit = weights * (cls(raw[0], np.exp(raw[1]))(distance) - seen)
            return np.append(misfit, [3 * (raw[0] - 0.7), raw[1] - np.log(600)])

        near, log_reach = least_squares(residuals, [0.7, np.log(600)], bounds=([0, 2], [0.97, 9])).x
        return cls(near, np.exp(log_reach))


def kriged(points: np.ndarray, anomalies: np.ndarray, correlation: Correlation) -> tuple[np.ndarray, np.ndarray]:
    """Return each station's monthly anomalies from the whole period, as longer records nearby predict them.

    The (stations, years, 12) `anomalies` are about each station's own mean. Going from the longest record to
    the shortest, each is kriged from those already done, moved onto the kriged level, and filled in.
    The second result is the share of each station's monthly variance that is explained.
    """
    order = longest_first(anomalies)
    filled, predicted, explained = np.zeros_like(anomalies), np.zeros_like(anomalies), np.zeros(len(order))
    for rank, station in enumerate(order):
        distance = np.linalg.norm(points[order[:rank]] - points[station], axis=1)
        nearest = np.argsort(distance)[:NEIGHBOURS]
        others = order[nearest]
        between = correlation(cdist(points[others], points[others])) + (1 - correlation.near) * np.eye(len(others))
        weights = np.linalg.solve(between, correlation(distance[nearest]))
        predicted[station] = np.tensordot(weights, filled[others], 1)
        explained[station] = weights @ correlation(distance[nearest])
        present = np.isfinite(anomalies[station])
        level = np.where(present, predicted[station] - anomalies[station], 0).sum(0) / np.maximum(present.sum(0), 1)
        filled[station] = np.where(present, anomalies[station] + level, predicted[station])
    return predicted, explained
