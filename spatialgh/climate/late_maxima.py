"""Maxima that are booked a day late, as they are where the thermometer is read in the morning."""

import numpy as np

from spatialgh.climate.daily import year_index
from spatialgh.climate.neighbours import nearest_others

NEIGHBOURS = 8
FEWEST_DAYS = 100


def late_maxima(maxima: np.ndarray, days: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Mark the (stations, days) of the years in which a station's maxima follow its neighbours' by a day.

    The labels make the neighbours' day-to-day changes agree best. A habit that all stations share cannot be seen.
    """
    years, late = year_index(days), np.zeros(maxima.shape, bool)
    near = nearest_others(points, NEIGHBOURS)[1]
    for year in np.unique(years) if near.size else ():
        changes = np.diff(maxima[:, years == year])
        enough = np.isfinite(changes).sum(1) >= FEWEST_DAYS
        scores = np.nan_to_num(changes / np.sqrt(np.nansum(changes**2, 1) + 1e-9)[:, None]) * enough[:, None]
        # Each pair's agreement if the first is a day earlier than the second, on the same day, or a day later.
        agreement = np.array([np.vecdot(np.roll(scores, -lag, 1)[:, None], scores[near]) for lag in (-1, 0, 1)])
        candidates = [_improved(np.full(len(near), start), near, agreement) for start in (0, 1)]
        labels = max(candidates, key=lambda candidate: candidate[0])[1].astype(bool)
        late[:, years == year] = (labels & enough & ~labels[enough].all())[:, None]
    return late


def _improved(labels: np.ndarray, near: np.ndarray, agreement: np.ndarray) -> tuple[float, np.ndarray]:
    """Give each station in turn its better label, and return the total agreement and the labels."""

    def total(station: int, label: int) -> float:
        return agreement[1 + label - labels[near[station]], station, np.arange(near.shape[1])].sum()

    for _ in range(5):
        for station in range(len(labels)):
            labels[station] = total(station, 1) > total(station, 0)
    return sum(total(station, label) for station, label in enumerate(labels)), labels
