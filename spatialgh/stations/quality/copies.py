"""Repeated months and years: a stretch of values that stands twice in a station's record."""

import math
from collections.abc import Iterator

import numpy as np

from spatialgh.stations.quality.runs import level_runs, repeat_chance, runs

CHANCE = 1e-15  # of a match. Thirty years hold about 1e8 pairs of stretches.
SEARCH_CHANCE = 1e-8  # of the short matches that the search starts from
SHORTEST = 14  # days
CLEARLY_BETTER = 0.6  # the original's misfit to its neighbours, over the copy's
MULTIPLIER = np.int64(1_000_003)

type Pair = tuple[np.ndarray, np.ndarray]


def matching_stretches(record: np.ndarray) -> list[Pair]:
    """The indices of each pair of stretches that have the same values.

    `record` has one station's variables end to end, so a copy from one variable to another is found too.
    """
    present = np.isfinite(record)
    if present.sum() < 2 * SHORTEST:
        return []
    repeat = repeat_chance(level_runs(record[present], 0)[1])
    # Only changes count as evidence, since two calm spells match easily. This bounds the chance of a given change.
    change = max(min(repeat, (1 - repeat) / 2), 0.01)
    width = min(math.ceil(math.log(SEARCH_CHANCE, change) / (1 - repeat)), 2 * SHORTEST)
    shifts = _shifts(record, width, fewest_changes=math.log(SEARCH_CHANCE, change) / 2)
    return [pair for shift in shifts for pair in _matches(record, shift, math.log(CHANCE, change))]


def _shifts(record: np.ndarray, width: int, fewest_changes: float) -> list[int]:
    """The distances at which some `width` values recur, found by sorting a hash of every window."""
    days = np.flatnonzero(np.isfinite(record))
    codes, count = np.rint(100 * record[days]).astype(np.int64), len(days) - width + 1
    hashes = codes[:count].copy()
    for offset in range(1, width):
        hashes *= MULTIPLIER
        hashes += codes[offset : offset + count]
    ordered = np.sort(hashes)
    recurring = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(recurring):
        return []
    starts = np.flatnonzero(np.isin(hashes, recurring))
    changes = np.count_nonzero(np.diff(codes[starts[:, None] + np.arange(width)]), axis=1)
    starts = starts[changes >= fewest_changes]
    starts = starts[np.argsort(hashes[starts], kind="stable")]
    return np.unique(np.diff(days[starts])[np.diff(hashes[starts]) == 0]).tolist()


def _matches(record: np.ndarray, shift: int, fewest_changes: float) -> Iterator[Pair]:
    differences = record[shift:] - record[:-shift]
    shared = np.flatnonzero(np.isfinite(differences))
    starts, ends = runs(np.abs(differences[shared]) < 0.005)
    long = ends - starts >= SHORTEST
    for start, end in zip(starts[long], ends[long], strict=True):
        days = shared[start:end]
        if np.count_nonzero(np.diff(record[days])) >= fewest_changes:
            yield days, days + shift


def copies(pairs: list[Pair], misfit: np.ndarray) -> np.ndarray:
    """Both stretches of each pair, but for one that the neighbours show to be the original.

    `misfit` is each value's distance from what its neighbours say, and NaN where there are none.
    """
    found = np.zeros(len(misfit), bool)
    for pair in pairs:
        first, second = (_mean(misfit[days]) for days in pair)
        found[pair[0]] |= not first < CLEARLY_BETTER * second
        found[pair[1]] |= not second < CLEARLY_BETTER * first
    return found


def _mean(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return known.mean() if len(known) else math.nan
