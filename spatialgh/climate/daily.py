"""The daily variable that is fitted, with the rounding of each value."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from spatialgh.climate.seasons import PENTADS, pentad_numbers
from spatialgh.errors import InputError, listed
from spatialgh.stations.contents import day_numbers
from spatialgh.stations.variables import Variable

UNROUNDED = 0.01  # The step that stands for unrounded values is this share of a variable's finest.
LEVELS = 2**40  # The number of steps that a cell's key can tell apart.


def combined(stations: xr.Dataset, variable: Variable) -> np.ndarray:
    """A variable's (stations, days) values, from those of its sources."""
    total, *others = (weight * stations[name].to_numpy() for name, weight in variable.sources.items())
    for other in others:
        total += other
    return np.clip(total, *variable.support, out=total)


@dataclass(frozen=True, eq=False)
class Daily:
    """(stations, days) values of one variable, and (stations, years) steps of the lattice that they lie on."""

    variable: Variable
    days: np.ndarray
    values: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, stations: xr.Dataset, variable: Variable) -> Daily:
        if missing := [name for name in variable.sources if name not in stations]:
            present = [name for name, values in stations.items() if values.dims == ("station", "time")]
            raise InputError(
                f"The {variable.description} needs {missing[0]}, and the data have only {listed(present)}."
            )
        days = day_numbers(stations["time"].to_numpy())
        starts = np.unique(_year_index(days), return_index=True)[1]
        steps = [
            abs(weight) * np.array([_steps(line, starts, variable) for line in stations[name].to_numpy()])
            for name, weight in variable.sources.items()
        ]
        return cls(variable, days, combined(stations, variable), np.min(steps, axis=0))

    def take(self, stations: np.ndarray) -> Daily:
        if np.array_equal(stations, np.arange(len(self.values))):
            return self
        return Daily(self.variable, self.days, self.values[stations], self.steps[stations])

    def usual_steps(self) -> np.ndarray:
        """The step that most of each station's values have."""
        year, choices = _year_index(self.days), np.unique(self.steps)
        counts = np.array([np.bincount(year, np.isfinite(line)) for line in self.values])
        return choices[np.argmax([(counts * (self.steps == step)).sum(1) for step in choices], axis=0)]

    def cells(self, station: int, widest: float = 0.0) -> Cells:
        """A station's days, grouped by pentad and interval. Intervals are joined up to the width `widest`."""
        present = np.flatnonzero(np.isfinite(self.values[station]))
        choices, choice = np.unique(self.steps[station], return_inverse=True)
        choice = choice[_year_index(self.days)[present]]
        joined = np.maximum(widest // choices, 1).astype(int)
        index = np.rint(self.values[station, present] / choices[choice]).astype(int) // joined[choice]
        keys = (pentad_numbers(self.days[present]) % PENTADS * len(choices) + choice) * LEVELS + index + LEVELS // 2
        _, first, cell_of, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        step, size = choices[choice[first]], joined[choice[first]]
        low = (index[first] * size - 0.5) * step
        high, (least, most) = low + size * step, self.variable.support
        middle = (np.maximum(low, least) + np.minimum(high, most)) / 2
        ends = np.where(low < least, -np.inf, low), np.where(high > most, np.inf, high)
        pentad = keys[first] // (LEVELS * len(choices))
        return Cells(pentad, *ends, middle, size * step, counts, present, cell_of.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Cells:
    """Intervals that hold values, sorted by pentad. The day `present[i]` is in the cell `cell_of[i]`.

    An interval that holds an end of the support is infinite there. Its `middle` and `width` are still finite.
    """

    pentad: np.ndarray
    low: np.ndarray
    high: np.ndarray
    middle: np.ndarray
    width: np.ndarray
    counts: np.ndarray
    present: np.ndarray
    cell_of: np.ndarray


def _year_index(days: np.ndarray) -> np.ndarray:
    years = days.astype("datetime64[D]").astype("datetime64[Y]").astype(int)
    return years - years[0]


def years_with_data(days: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(stations, years): whether a station has a month's worth of values, or else has its most, in each year."""
    year = _year_index(days)
    counts = np.array([np.bincount(year, np.isfinite(line)) for line in values])
    return counts >= np.minimum(counts.max(1, keepdims=True), 30)


def _slack(steps: np.ndarray, variable: Variable) -> np.ndarray:
    """How far a value that was rounded to each step may lie from a multiple of it.

    Readings in other units are rounded twice: whole degF, for example, are mostly stored in tenths of degC.
    """
    finest = variable.steps[-1]
    converted = [step for step in variable.steps if not np.isclose(step / finest, round(step / finest))]
    return np.where(
        np.isclose(steps[:, None], converted).any(1), 0.51 * finest, np.minimum(UNROUNDED * finest, steps / 100)
    )


def _steps(line: np.ndarray, starts: np.ndarray, variable: Variable) -> np.ndarray:
    """For each year, the coarsest lattice that nine in ten of its values lie on."""
    steps = np.array(variable.steps)
    off = np.abs(line - np.rint(line / steps[:, None]) * steps[:, None]) > _slack(steps, variable)[:, None]
    counts = np.add.reduceat(np.isfinite(line), starts, dtype=int)
    fitting = np.add.reduceat(off, starts, axis=1, dtype=int) <= 0.1 * counts
    return np.where(fitting.any(0), steps[fitting.argmax(0)], UNROUNDED * steps[-1])


def lattice_cut(threshold: float, steps: np.ndarray, variable: Variable, above: bool) -> np.ndarray:
    """The true values at which values rounded to `steps` start to lie strictly above, or below, `threshold`."""
    sign = 1 if above else -1
    return sign * (np.floor((sign * threshold + _slack(steps, variable)) / steps) + 0.5) * steps
