"""Values that a gap cuts off from all the others of their station and calendar month."""

import numpy as np

from spatialgh.stations.quality.expected import NeighbourCheck
from spatialgh.stations.quality.spells import in_spell

GAP = 10.0  # degC
FEWEST = 100  # values of a calendar month
SHARE = 0.02  # of them, the most that a gap may cut off
CONFIRMED = 6.0  # degC: a value that goes less far beyond its neighbours is a real record
LARGEST_WAVE = 30.0  # degC from the season's mean. Lytton's maximum in June 2021 was about 25 above it.


def month_table(months: np.ndarray) -> np.ndarray:
    """(12, days) indices of each calendar month's days, padded with the index after the last day."""
    table = np.full((12, np.bincount(months).max()), len(months))
    for month, row in enumerate(table, 1):
        days = np.flatnonzero(months == month)
        row[: len(days)] = days
    return table


def isolated(line: np.ndarray, table: np.ndarray, comparison: NeighbourCheck, partner: np.ndarray | None) -> np.ndarray:
    """The isolated values of one record, but for those that neighbours confirm or that are part of a spell."""
    days = table[_beyond_gaps(np.append(line, np.nan)[table])]
    found = np.zeros(len(line), bool)
    if len(days):
        departure, _, excess = comparison
        weather = in_spell(days, departure[days], departure, partner, LARGEST_WAVE)
        found[days[~weather & ~(excess[days] < CONFIRMED)]] = True
    return found


def _beyond_gaps(values: np.ndarray) -> np.ndarray:
    """The few values that a gap cuts off from the rest of their row."""
    ordered, count = np.sort(values), np.isfinite(values).sum(1, keepdims=True)
    gap = (np.diff(ordered) > GAP) & (count >= FEWEST)
    if not gap.any():
        return np.zeros(values.shape, bool)
    rank = np.arange(1, values.shape[1])
    floor = np.where(gap & (rank <= SHARE * count), ordered[:, 1:], -np.inf).max(1, keepdims=True)
    ceiling = np.where(gap & (rank >= (1 - SHARE) * count), ordered[:, :-1], np.inf).min(1, keepdims=True)
    return (values < floor) | (values > ceiling)
