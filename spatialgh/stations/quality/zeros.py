"""Zeros that were typed for missing values, in degC or in degF, and a record's own codes such as -9.9."""

import numpy as np
from scipy import ndimage

from spatialgh.stations.quality.expected import NeighbourCheck
from spatialgh.stations.quality.runs import runs
from spatialgh.stations.quality.spells import in_spell

FAHRENHEIT_ZERO = -17.79  # in degC, between its exact value and that in tenths
LEAST_DEPARTURE, FEWEST_SDS = 5.0, 4.5  # that make a zero clearly false
HABIT_COUNT, HABIT_SHARE = 5, 0.1  # of a record's zeros: so many clearly false ones show a habit
HABIT_SDS = 1.5  # the least departure of a false zero then
STEP = 0.5  # degC: the usual width of the values that are rounded to zero
SHORTEST_RUN, RUN_SDS = 3, 2.5  # days of zeros in a row, and their mean departure
CODE_COUNT, CODE_RATIO = 5, 3  # a code stands on so many days, and so many times as often as any value around it
CODE_AROUND, CODE_DISTANCE = 3.0, 8.0  # degC: what is around it, and its least distance from the record's mean


def is_zero(values: np.ndarray) -> np.ndarray:
    """Where a value is 0 degC or 0 degF."""
    return (values == 0) | ((values > FAHRENHEIT_ZERO - 0.02) & (values < FAHRENHEIT_ZERO + 0.02))


def codes(line: np.ndarray) -> list[np.ndarray]:
    """Where a record has each value that may stand for a missing one: the zeros, and any that is oddly frequent."""
    zeros, known = is_zero(line), line[np.isfinite(line)]
    found = [zeros & (line == 0), zeros & (line != 0)]
    if len(known):
        tenths = np.rint(10 * known).astype(int)
        counts = np.bincount(tenths - (lowest := tenths.min()))
        around = np.arange(-10 * CODE_AROUND, 10 * CODE_AROUND + 1) != 0
        rivals = ndimage.maximum_filter(counts, footprint=around, mode="constant")
        for code in lowest + np.flatnonzero((counts >= CODE_COUNT) & (counts > CODE_RATIO * rivals)):
            if abs(code / 10 - known.mean()) > CODE_DISTANCE:
                found.append((np.rint(10 * line) == code) & ~zeros)
    return found


def is_code(line: np.ndarray) -> np.ndarray:
    return np.any(codes(line), axis=0)


def zero_pairs(tmax: np.ndarray, tmin: np.ndarray) -> np.ndarray:
    """The days on which both extremes are one code, unless they are often equal at other values too."""
    equal = tmax == tmin
    pairs = equal & (is_code(tmax) | is_code(tmin))
    return pairs & (pairs.sum() > (equal & ~pairs).sum() / 3)


def false_zeros(line: np.ndarray, comparison: NeighbourCheck, partner: np.ndarray | None) -> np.ndarray:
    """The zeros and other codes of one record that the season and the neighbours speak against.

    A zero needs less against it than another value does, and less still where the observer has the habit.
    """
    departure, sd, excess = comparison
    suspects, found = codes(line), np.zeros(len(line), bool)
    others = np.where(np.any(suspects, axis=0), np.nan, departure)
    for zero in suspects:
        days = np.flatnonzero(zero)
        sizes = np.abs(departure[days])
        confirmed = excess[days] < LEAST_DEPARTURE / 2
        clear = days[(sizes > np.maximum(LEAST_DEPARTURE, FEWEST_SDS * sd[days])) & ~confirmed]
        clear = clear[~in_spell(clear, departure[clear], others, partner)]
        found[clear] = True
        if len(clear) >= max(HABIT_COUNT, HABIT_SHARE * len(days)):
            scores = sizes / sd[days]
            chance_if_real = STEP * np.exp(-(scores**2) / 2) / (np.sqrt(2 * np.pi) * sd[days])
            found[days[(scores > HABIT_SDS) & (chance_if_real < len(clear) / np.isfinite(line).sum())]] = True
        starts, ends = runs(zero)
        for run in map(slice, starts[ends - starts > 1], ends[ends - starts > 1], strict=True):
            # A gap is filled as a whole, also on days when a zero happens to be plausible.
            unlikely = run.stop - run.start >= SHORTEST_RUN and np.mean(np.abs(departure[run]) / sd[run]) > RUN_SDS
            found[run] = unlikely or found[run].any()
    return found
