"""The daily variable that is fitted, with the rounding of each value."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from spatialgh.climate.seasons import PENTADS, pentad_numbers
from spatialgh.errors import InputError
from spatialgh.stations.contents import day_numbers

FAHRENHEIT = 5 / 9
# Whole degF are mostly stored in tenths of degC. The last step stands for unrounded values.
STEPS = np.array([1.0, FAHRENHEIT, 0.5, 0.1, 0.001])
SLACK = np.array([1e-3, 0.051, 1e-3, 1e-3, 1.0])

# What each variable is computed from, with the weight of each source.
SOURCES = {
    "range": {"tmax": 1.0, "tmin": -1.0},
    "midrange": {"tmax": 0.5, "tmin": 0.5},
    "tmean": {"tmean": 1.0},
    "tmax": {"tmax": 1.0},
    "tmin": {"tmin": 1.0},
}
DESCRIPTIONS = {
    "range": "daily temperature range",
    "midrange": "daily mean temperature, (max + min)/2",
    "tmean": "daily mean temperature, as measured",
    "tmax": "daily maximum temperature",
    "tmin": "daily minimum temperature",
}


def combined(stations: xr.Dataset, quantity: str) -> np.ndarray:
    first, *others = (weight * stations[name].to_numpy() for name, weight in SOURCES[quantity].items())
    return np.add(first, others[0], out=first) if others else first


@dataclass(frozen=True, eq=False)
class Daily:
    """(stations, days) values of one quantity, and (stations, years) steps of the lattice that they lie on."""

    quantity: str
    days: np.ndarray
    values: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, stations: xr.Dataset, quantity: str) -> Daily:
        weights = SOURCES[quantity]
        if missing := [name for name in weights if name not in stations]:
            present = [name for name in ("tmax", "tmin", "tmean") if name in stations]
            raise InputError(
                f"The {DESCRIPTIONS[quantity]} needs {missing[0]}, and the data have only {', '.join(present)}."
            )
        days = day_numbers(stations["time"].to_numpy())
        starts = np.unique(_year_index(days), return_index=True)[1]
        steps = [
            abs(w) * np.array([_steps(line, starts) for line in stations[n].to_numpy()]) for n, w in weights.items()
        ]
        return cls(quantity, days, combined(stations, quantity), np.min(steps, axis=0))

    def take(self, stations: np.ndarray) -> Daily:
        if np.array_equal(stations, np.arange(len(self.values))):
            return self
        return Daily(self.quantity, self.days, self.values[stations], self.steps[stations])

    @property
    def positive(self) -> bool:
        return self.quantity == "range"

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
        keys = (pentad_numbers(self.days[present]) % PENTADS * len(choices) + choice) * 2**20 + index + 2**19
        _, first, cell_of, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        step, size = choices[choice[first]], joined[choice[first]]
        low = (index[first] * size - 0.5) * step
        ends = np.where(self.positive & (low < 0), -np.inf, low), low + size * step
        return Cells(keys[first] // (2**20 * len(choices)), *ends, counts, present, cell_of.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Cells:
    """Intervals that hold values, sorted by pentad. The day `present[i]` is in the cell `cell_of[i]`."""

    pentad: np.ndarray
    low: np.ndarray
    high: np.ndarray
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


def _steps(line: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each year, the coarsest lattice that nine in ten of its values lie on."""
    off = np.abs(line - np.rint(line / STEPS[:, None]) * STEPS[:, None]) > SLACK[:, None]
    counts = np.add.reduceat(np.isfinite(line), starts, dtype=int)
    return STEPS[(np.add.reduceat(off, starts, axis=1, dtype=int) <= 0.1 * counts).argmax(0)]


def lattice_cut(threshold: float, step: np.ndarray, above: bool) -> np.ndarray:
    """The true value at which a value rounded to `step` starts to lie strictly above, or below, `threshold`."""
    sign = 1 if above else -1
    slack = np.where(np.isclose(step, FAHRENHEIT), 0.051, 1e-3 * step)
    return sign * (np.floor((sign * threshold + slack) / step) + 0.5) * step
