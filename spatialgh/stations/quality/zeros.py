"""Zeros that were typed for missing values, in degC or in degF."""

import numpy as np

from spatialgh.stations.quality.expected import Comparison
from spatialgh.stations.quality.runs import runs
from spatialgh.stations.quality.spells import in_spell

FAHRENHEIT_ZERO = -17.79  # in degC, between its exact value and that in tenths
LEAST_DEPARTURE, FEWEST_SDS = 5.0, 4.5  # that make a zero clearly false
HABIT_COUNT, HABIT_SHARE = 5, 0.1  # of a record's zeros: so many clearly false ones show a habit
HABIT_SDS = 1.5  # the least departure of a false zero then
STEP = 0.5  # degC: the usual width of the values that are rounded to zero
SHORTEST_RUN, RUN_SDS = 3, 2.5  # days of zeros in a row, and their mean departure


def is_zero(values: np.ndarray) -> np.ndarray:
    """Where a value is 0 degC or 0 degF."""
    return (values == 0) | ((values > FAHRENHEIT_ZERO - 0.02) & (values < FAHRENHEIT_ZERO + 0.02))


def zero_pairs(tmax: np.ndarray, tmin: np.ndarray) -> np.ndarray:
    """The days on which both extremes are zero, unless the station's extremes are often equal at other values too."""
    equal = tmax == tmin
    pairs = equal & is_zero(tmax)
    return pairs & (pairs.sum() > (equal & ~pairs).sum() / 3)


def false_zeros(line: np.ndarray, comparison: Comparison, partner: np.ndarray | None) -> np.ndarray:
    """The zeros of one record that the season and the neighbours speak against.

    A zero needs less against it than another value does, and less still where the observer has the habit.
    """
    departure, sd, excess = comparison
    zeros, found = is_zero(line), np.zeros(len(line), bool)
    others = np.where(zeros, np.nan, departure)
    for zero in (zeros & (line == 0), zeros & (line != 0)):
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
