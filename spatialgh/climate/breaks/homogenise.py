"""Taking breaks out of daily records. Steps add to a temperature and multiply a range."""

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
from spatialgh.climate.spatial.network import on_sphere
from spatialgh.errors import InputError
from spatialgh.geo.places import station_table
from spatialgh.stations.contents import day_numbers
from spatialgh.stations.conventions.writing import DIFFERENCE, NUMBER, ON_SCALE, file_attributes, with_cf_encoding
from spatialgh.stations.datasets import as_stations
from spatialgh.stations.quality.marks import is_off, marked
from spatialgh.stations.read import Years
from spatialgh.stations.variables import BUILT_IN, MIDRANGE, RANGE, TMAX, TMEAN, TMIN, Variable


def label_of(variable: Variable) -> str:
    """How the names of a variable's steps and adjustments begin."""
    return "log_" * variable.multiplicative + ("mean" if variable.name == MIDRANGE.name else variable.name)


@dataclass(frozen=True, eq=False)
class History:
    """The breaks of some stations' daily variables."""

    ids: np.ndarray
    calendar: Calendar
    breaks: Breaks
    variables: list[Variable]

    @classmethod
    def of(
        cls, values: Mapping[Variable, np.ndarray], days: np.ndarray, places: pd.DataFrame, known: Any, detect: bool
    ) -> History:
        """From each variable's (stations, days) values, and any table of `known` dates."""
        ids, calendar, given = places["station_id"].to_numpy(str), Calendar(days), NO_BREAKS
        if known is not None and len(table := read_breaks(known)):
            inside = inside_records(table, ids, days, np.any([np.isfinite(own) for own in values.values()], axis=0))
            given = pd.DataFrame({"station": inside["station"], "at": calendar.in_months(inside["day"])})
        anomalies = {variable.name: calendar.anomalies(own, variable) for variable, own in values.items()}
        if not (anomalies := {name: own for name, own in anomalies.items() if np.isfinite(own).any()}):
            raise InputError("Breaks are found in monthly means, and no station has a month with 20 days of data.")
        first, *others = variables = [variable for variable in values if variable.name in anomalies]
        alike = [variable.name for variable in others if variable.breaks == first.breaks]
        breaks = Breaks.of(anomalies, on_sphere(places), given, LEAST_PROBABILITY if detect else None, alike)
        return cls(ids, calendar, breaks, variables)

    @classmethod
    def of_stations(cls, stations: xr.Dataset, known: Any, detect: bool, wanted: Variable = TMEAN) -> History:
        """The breaks of the `wanted` variable. All temperatures share their breaks, so they are searched together."""
        variables = [wanted]
        if wanted.name in BUILT_IN:
            paired = "tmax" in stations and "tmin" in stations
            lone = [extreme for extreme in (TMAX, TMIN) if not paired or _lone(stations, extreme.name).any()]
            variables = [MIDRANGE, RANGE, *lone, TMEAN, BUILT_IN[wanted.name]]
        values = {v: combined(stations, v) for v in variables if all(source in stations for source in v.sources)}
        history = cls.of(values, day_numbers(stations["time"].to_numpy()), station_table(stations, []), known, detect)
        warn_unchecked(history.ids[history.breaks.unchecked])
        return history

    def applied(self, daily: Daily) -> Daily:
        """With the steps taken out. Values are first spread over their rounding intervals, so that rounding them
        again does not undo a small step."""
        values, rng, row_of = daily.values.copy(), np.random.default_rng(0), self.breaks.table["station"].unique()
        for row in row_of:
            added, steps = self.adjustment(daily.variable.name, row)[0], daily.steps[row][self.calendar.month // 12]
            spread = values[row] + (added != 0) * steps * rng.uniform(-0.5, 0.5, len(added))
            values[row] = daily.variable.adjusted(spread, added)
        return replace(daily, values=values)

    def table(self) -> pd.DataFrame:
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

    def adjustment(self, quantity: str, station: int) -> tuple[np.ndarray, np.ndarray]:
        """On each day, what is added to the quantity or to the log of the range, and its sd."""
        days, breaks = self.calendar.days, self._days(station)
        if quantity not in self.breaks.sizes or not len(breaks):
            return np.zeros(len(days)), np.zeros(len(days))
        covariance = self.breaks.sizes[quantity].covariance(station)
        sds = np.sqrt([covariance[k:, k:].sum() for k in range(len(breaks) + 1)])
        return later_sums(breaks, days, self.breaks.sizes[quantity].steps(station)), sds[
            np.searchsorted(breaks, days, "right")
        ]

    def level_variance(self, quantity: str, station: int, present: np.ndarray) -> float:
        """Of the adjustment's mean over the days that are `present`."""
        shares = (self.calendar.days[present, None] < self._days(station)).mean(0)
        return (
            float(shares @ self.breaks.sizes[quantity].covariance(station) @ shares)
            if quantity in self.breaks.sizes
            else 0.0
        )


def _lone(stations: xr.Dataset, name: str) -> np.ndarray:
    """The stations that mostly report this extreme without the other."""
    return stations[name].count("time").to_numpy() > 2 * np.isfinite(combined(stations, RANGE)).sum(1)


def homogenise(
    stations: Any, breaks: Any = None, *, detect: bool = True, years: Years = None, quality_control: bool = True
) -> xr.Dataset:
    """Find each station's breaks, and adjust its record to its latest segment.

    Parameters
    ----------
    stations
        A Dataset from `read_stations`, or what that function takes.
    breaks
        Known dates: a DataFrame or a CSV file with `station_id` and `date`. A new segment starts on its date.
    detect
        Whether to look for other breaks too.
    years, quality_control
        As for `read_stations`.

    Returns
    -------
    xarray.Dataset
        The stations, adjusted, with `tmax_original` and the like. `mean_adjustment` was added to (max + min)/2, and
        `log_range_adjustment` to the log of the range; each has its `_sd`. `break_table` gives the table of breaks.
    """
    if breaks is None and not detect:
        raise InputError("Without detection, homogenising needs a table of breaks.")
    stations = as_stations(stations, years, quality_control)
    history, result = History.of_stations(stations, breaks, detect), stations.copy()
    dims, rows, added = ("station", "time"), range(stations.sizes["station"]), dict[str, Any]()
    for variable in history.variables:
        name, label = variable.name, f"{label_of(variable)}_adjustment"
        added[name], sd = np.array([history.adjustment(name, row) for row in rows], np.float32).swapaxes(0, 1)
        what, units = ("log of the ", NUMBER) if variable.multiplicative else ("", DIFFERENCE)
        about = {"long_name": f"added to the {what}{variable.description}", **units}
        result[label] = dims, added[name], about
        result[f"{label}_sd"] = dims, sd, about | {"long_name": "its standard deviation"}
    if "range" in added:
        # On a day with one extreme only, the season's usual range stands in.
        ranges = np.array(
            [np.where(np.isnan(line), history.calendar.cycle(line), line) for line in combined(stations, RANGE)]
        )
        half = (RANGE.adjusted(ranges, added["range"]) - ranges) / 2
        for name, sign in (("tmax", 1), ("tmin", -1)):
            added[name] = np.where(_lone(stations, name)[:, None], added.get(name, 0), added["midrange"] + sign * half)
    for name in ("tmax", "tmin", "tmean"):
        if name in stations:
            result[f"{name}_original"] = (
                dims,
                stations[name].to_numpy().copy(),
                {"long_name": f"{BUILT_IN[name].description}, as read", **ON_SCALE},
            )
            result[name] = stations[name].copy(data=(stations[name].to_numpy() + added.get(name, 0)).round(4))
    result["checked"] = (
        "station",
        ~np.isin(rows, history.breaks.unchecked),
        {"long_name": "it has neighbours to compare with"},
    )
    result.attrs |= file_attributes("Homogenised daily station temperatures", "homogenise", result.attrs.get("history"))
    result = marked(result, not is_off(stations))  # the adjusted values need no second screening
    return with_cf_encoding(result.assign(table_variables(history.table())))


def table_variables(table: pd.DataFrame) -> xr.Dataset:
    columns = {name: own.to_numpy(None if own.dtype.kind in "fM" else str) for name, own in table.items()}
    return xr.Dataset({f"break_{name}": ("break", values, _about(str(name))) for name, values in columns.items()})


def _about(column: str) -> dict[str, str]:
    """The attributes of a column of the table of breaks."""
    about = {"long_name": f"{column.replace('_', ' ')} of the break"}
    if column == "probability" or column.startswith("log_"):
        return about | NUMBER
    return about | DIFFERENCE if "step" in column.split("_") else about


def break_table(homogenised: xr.Dataset) -> pd.DataFrame:
    """The breaks of a result of `homogenise`, as a table."""
    if "break_date" not in homogenised:
        raise InputError("These stations have no table of breaks. Homogenise them first.")
    own = {str(name): values.to_numpy() for name, values in homogenised.items() if values.dims == ("break",)}
    return pd.DataFrame({name.removeprefix("break_"): values for name, values in own.items()})
