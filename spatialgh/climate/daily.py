"""The daily variable that is fitted, with the rounding of each value."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from spatialgh.climate.months import Calendar
from spatialgh.climate.seasons import PENTADS, pentad_numbers
from spatialgh.errors import InputError, listed
from spatialgh.stations.contents import day_numbers
from spatialgh.stations.variables import Variable, recorded_for

UNROUNDED = 0.01  # The step that stands for unrounded values is this share of a variable's finest.
LEVELS = 2**40  # The number of steps that a cell's key can tell apart.


def combined(stations: xr.Dataset, variable: Variable) -> np.ndarray:
    """Return a variable's (stations, days) values, as the weighted sum of its sources."""
    total, *others = (weight * stations[name].to_numpy() for name, weight in variable.sources.items())
    for other in others:
        total += other
    return np.clip(total, *variable.support, out=total)


@dataclass(frozen=True, eq=False)
class Daily:
    """One variable's (stations, days) `values`, and the (stations, years) steps that they were rounded to."""

    variable: Variable
    days: np.ndarray
    values: np.ndarray
    rounding: np.ndarray

    @classmethod
    def of(cls, stations: xr.Dataset, variable: Variable) -> Daily:
        if missing := [name for name in variable.sources if name not in stations]:
            present = [name for name, values in stations.items() if values.dims == ("station", "time")]
            raise InputError(
                f"The {variable.description} needs {missing[0]}, and the data have only {listed(present)}."
            )
        days = day_numbers(stations["time"].to_numpy())
        starts = np.unique(year_index(days), return_index=True)[1]
        recorded = recorded_for(variable)
        steps = [
            abs(weight) * np.array([_steps(line, starts, recorded[name]) for line in stations[name].to_numpy()])
            for name, weight in variable.sources.items()
        ]
        return cls(variable, days, combined(stations, variable), np.min(steps, axis=0))

    def take(self, stations: np.ndarray) -> Daily:
        if np.array_equal(stations, np.arange(len(self.values))):
            return self
        return Daily(self.variable, self.days, self.values[stations], self.rounding[stations])

    def usual_rounding(self) -> np.ndarray:
        """Return the step that most of each station's values were rounded to."""
        counts, choices = _yearly_counts(self.days, self.values), np.unique(self.rounding)
        return choices[np.argmax([(counts * (self.rounding == step)).sum(1) for step in choices], axis=0)]

    def cells(self, station: int, widest: float = 0.0) -> Cells:
        """Group a station's days by pentad and rounding interval. Intervals are joined up to the width `widest`."""
        present = np.flatnonzero(np.isfinite(self.values[station]))
        choices, choice = np.unique(self.rounding[station], return_inverse=True)
        choice = choice[year_index(self.days)[present]]
        joined = np.maximum(widest // choices, 1).astype(int)
        index = np.rint(self.values[station, present] / choices[choice]).astype(int) // joined[choice]
        keys = (pentad_numbers(self.days[present]) % PENTADS * len(choices) + choice) * LEVELS + index + LEVELS // 2
        _, first, cell_of, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        step, size = choices[choice[first]], joined[choice[first]]
        low, high = (((index[first] + end) * size - 0.5) * step for end in (0, 1))
        least, most = self.variable.support
        means = np.bincount(cell_of, self.values[station, present]) / counts
        middle = np.where((low < least) | (high > most), means, (low + high) / 2)
        ends = np.where(low < least, -np.inf, low), np.where(high > most, np.inf, high)
        pentad = keys[first] // (LEVELS * len(choices))
        return Cells(pentad, *ends, middle, size * step, counts, present, cell_of.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Cells:
    """Intervals that hold values, sorted by pentad. The day `present[i]` is in the cell `cell_of[i]`.

    An interval that holds an end of the support is infinite there. Its `width` is still finite, and its `middle` is the
    mean of its values, since most of them may be in an atom.
    """

    pentad: np.ndarray
    low: np.ndarray
    high: np.ndarray
    middle: np.ndarray
    width: np.ndarray
    counts: np.ndarray
    present: np.ndarray
    cell_of: np.ndarray


def year_index(days: np.ndarray) -> np.ndarray:
    """Return each day's calendar year, counted from that of the first."""
    return Calendar(days).month // 12


def _yearly_counts(days: np.ndarray, values: np.ndarray) -> np.ndarray:
    year = year_index(days)
    return np.array([np.bincount(year, np.isfinite(line)) for line in values])


def years_with_data(days: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return whether each station has a month's worth of values in each year, or else has its most in that year."""
    counts = _yearly_counts(days, values)
    return counts >= np.minimum(counts.max(1, keepdims=True), 30)


def longest_first(values: np.ndarray) -> np.ndarray:
    """Return the rows of the stations, from the one with the fewest missing values to the one with the most."""
    return np.argsort(np.isnan(values).reshape(len(values), -1).sum(1), kind="stable")


def _slack(steps: np.ndarray, variable: Variable) -> np.ndarray:
    """Return how far a value that was rounded to each step may lie from a multiple of it.

    Readings in other units are rounded twice: whole degF, for example, are mostly stored in tenths of degC.
    """
    finest = variable.steps[-1]
    converted = [step for step in variable.steps if not np.isclose(step / finest, round(step / finest))]
    rounded_twice = np.isclose(steps[:, None], converted).any(1)
    return np.where(rounded_twice, 0.51 * finest, np.minimum(UNROUNDED * finest, steps / 100))


def _steps(line: np.ndarray, starts: np.ndarray, variable: Variable) -> np.ndarray:
    """Return, for each year, the coarsest step that nine in ten of its values are a multiple of."""
    steps = np.array(variable.steps)
    off = np.abs(line - np.rint(line / steps[:, None]) * steps[:, None]) > _slack(steps, variable)[:, None]
    counts = np.add.reduceat(np.isfinite(line), starts, dtype=int)
    fitting = np.add.reduceat(off, starts, axis=1, dtype=int) <= 0.1 * counts
    return np.where(fitting.any(0), steps[fitting.argmax(0)], UNROUNDED * steps[-1])


def lattice_cut(threshold: float, steps: np.ndarray, variable: Variable, above: bool) -> np.ndarray:
    """Return the true values at which readings in `steps` start to lie strictly above, or below, `threshold`."""
    sign = 1 if above else -1
    return sign * (np.floor((sign * threshold + _slack(steps, variable)) / steps) + 0.5) * steps
