"""Maxima that are booked a day late, as they are where the thermometer is read in the morning."""

import numpy as np
from scipy.spatial import KDTree

from spatialgh.climate.months import Calendar

NEIGHBOURS = 8
FEWEST_DAYS = 100


def late_maxima(maxima: np.ndarray, days: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(stations, days): true in the years in which a station's maxima follow its neighbours' by a day.

    The labels make the neighbours' day-to-day changes agree best. A habit that all stations share cannot be seen.
    """
    calendar, late = Calendar(days), np.zeros(maxima.shape, bool)
    near = KDTree(points).query(points, list(range(1, min(NEIGHBOURS + 1, len(points)) + 1)))[1][:, 1:]
    for year in np.unique(calendar.month // 12) if near.size else ():
        changes = np.diff(maxima[:, calendar.month // 12 == year])
        counts = np.isfinite(changes).sum(1)
        scores = (
            np.nan_to_num(changes / np.sqrt(np.nansum(changes**2, 1) + 1e-9)[:, None])
            * (counts >= FEWEST_DAYS)[:, None]
        )
        # Each pair's agreement if the first is a day earlier than the second, on the same day, or a day later.
        agreement = np.array([np.vecdot(np.roll(scores, -lag, 1)[:, None], scores[near]) for lag in (-1, 0, 1)])
        best = max(
            (_improved(np.full(len(near), start), near, agreement) for start in (0, 1)), key=lambda pair: pair[0]
        )[1]
        late[:, calendar.month // 12 == year] = (
            best.astype(bool) & (counts >= FEWEST_DAYS) & ~best[counts >= FEWEST_DAYS].all()
        )[:, None]
    return late


def _improved(labels: np.ndarray, near: np.ndarray, agreement: np.ndarray) -> tuple[float, np.ndarray]:
    def total(station: int, label: int) -> float:
        return agreement[1 + label - labels[near[station]], station, np.arange(near.shape[1])].sum()

    for _ in range(5):
        for station in range(len(labels)):
            labels[station] = total(station, 1) > total(station, 0)
    return sum(total(station, label) for station, label in enumerate(labels)), labels
