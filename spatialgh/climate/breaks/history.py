"""The breaks of daily records, and the adjustments that bring each record to its latest segment."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.breaks.detection import LEAST_PROBABILITY, NO_BREAKS, Breaks, warn_unchecked
from spatialgh.climate.breaks.known import inside_records, read_breaks
from spatialgh.climate.daily import Daily, combined
from spatialgh.climate.months import Calendar, later_sums
from spatialgh.climate.neighbours import on_sphere
from spatialgh.errors import InputError
from spatialgh.geo.places import station_table
from spatialgh.stations.contents import day_numbers
from spatialgh.stations.variables import BUILT_IN, MIDRANGE, RANGE, TMAX, TMEAN, TMIN, Variable


def label_of(variable: Variable) -> str:
    """Return how the names of a variable's steps and adjustments begin."""
    return "log_" * variable.multiplicative + ("mean" if variable.name == MIDRANGE.name else variable.name)


@dataclass(frozen=True, eq=False)
class StationHistory:
    """The breaks of some stations' daily variables."""

    ids: np.ndarray
    calendar: Calendar
    breaks: Breaks
    variables: list[Variable]

    @classmethod
    def of(
        cls, values: Mapping[Variable, np.ndarray], days: np.ndarray, places: pd.DataFrame, known: Any, detect: bool
    ) -> StationHistory:
        """Find the breaks in each variable's (stations, days) values, beside those of any table of `known` dates."""
        ids, calendar, given = places["station_id"].to_numpy(str), Calendar(days), NO_BREAKS
        if known is not None and len(table := read_breaks(known)):
            inside = inside_records(table, ids, days, np.any(list(map(np.isfinite, values.values())), axis=0))
            given = pd.DataFrame({"station": inside["station"], "at": calendar.in_months(inside["day"])})
        anomalies = {variable.name: calendar.anomalies(lines, variable) for variable, lines in values.items()}
        if not (anomalies := {name: months for name, months in anomalies.items() if np.isfinite(months).any()}):
            raise InputError("Breaks are found in monthly means, and no station has a month with 20 days of data.")
        first, *others = variables = [variable for variable in values if variable.name in anomalies]
        alike = [variable.name for variable in others if variable.breaks == first.breaks]
        breaks = Breaks.of(anomalies, on_sphere(places), given, LEAST_PROBABILITY if detect else None, alike)
        return cls(ids, calendar, breaks, variables)

    @classmethod
    def of_stations(cls, stations: xr.Dataset, known: Any, detect: bool, wanted: Variable = TMEAN) -> StationHistory:
        """Find the breaks of the `wanted` variable. The temperatures share theirs, so they are searched together."""
        variables = [wanted]
        if wanted.name in BUILT_IN:
            paired = "tmax" in stations and "tmin" in stations
            extremes = [extreme for extreme in (TMAX, TMIN) if not paired or lone(stations, extreme).any()]
            variables = [MIDRANGE, RANGE, *extremes, TMEAN, BUILT_IN[wanted.name]]
        values = {v: combined(stations, v) for v in variables if all(source in stations for source in v.sources)}
        history = cls.of(values, day_numbers(stations["time"].to_numpy()), station_table(stations, []), known, detect)
        warn_unchecked(history.ids[history.breaks.unchecked])
        return history

    def applied(self, daily: Daily) -> Daily:
        """Take the steps out of the daily values."""
        values, rng = daily.values.copy(), np.random.default_rng(0)
        for row in self.breaks.table["station"].unique():
            added, steps = self.adjustment(daily.variable.name, row)[0], daily.rounding[row][self.calendar.month // 12]
            # Values are spread over their rounding intervals, so that rounding them again does not undo a small step.
            spread = values[row] + (added != 0) * steps * rng.uniform(-0.5, 0.5, len(added))
            values[row] = daily.variable.adjusted(spread, added)
        return replace(daily, values=values)

    def table(self) -> pd.DataFrame:
        """Return the breaks with their steps, as `break_table` gives them."""
        found = self.breaks.table
        columns = {
            "station_id": self.ids[found["station"]],
            "date": self.calendar.in_days(found["at"]).astype("datetime64[D]").astype("datetime64[s]"),
            "source": np.where(found["probability"].isna(), "table", "detected"),
            "probability": found["probability"].to_numpy(),
        }
        for variable in self.variables:
            columns |= self.breaks.columns(variable.name, f"{label_of(variable)}_step")
        return pd.DataFrame(columns)

    def _days(self, station: int) -> np.ndarray:
        return self.calendar.in_days(self.breaks.table["at"][self.breaks.table["station"] == station])

    def adjustment(self, name: str, station: int) -> tuple[np.ndarray, np.ndarray]:
        """Return what is added on each day to a variable, or to its log if breaks multiply it, and the sd of that."""
        days, breaks = self.calendar.days, self._days(station)
        if name not in self.breaks.sizes or not len(breaks):
            return np.zeros(len(days)), np.zeros(len(days))
        steps, covariance = self.breaks.sizes[name].steps(station), self.breaks.sizes[name].covariance(station)
        sds = np.sqrt([covariance[k:, k:].sum() for k in range(len(breaks) + 1)])
        return later_sums(breaks, days, steps), sds[np.searchsorted(breaks, days, "right")]

    def level_variance(self, name: str, station: int, present: np.ndarray) -> float:
        """Return the variance of the adjustment's mean over the days that are `present`."""
        if name not in self.breaks.sizes:
            return 0.0
        shares = (self.calendar.days[present, None] < self._days(station)).mean(0)
        return float(shares @ self.breaks.sizes[name].covariance(station) @ shares)


def lone(stations: xr.Dataset, extreme: Variable) -> np.ndarray:
    """Mark the stations that mostly report this extreme without the other."""
    return stations[extreme.name].count("time").to_numpy() > 2 * np.isfinite(combined(stations, RANGE)).sum(1)
