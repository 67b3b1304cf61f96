"""What readers find in files, and the layout of the Dataset that it becomes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.errors import InputError
from spatialgh.stations.conventions.writing import TIME, file_attributes, with_cf_encoding
from spatialgh.stations.names import PLACE
from spatialgh.stations.variables import TEMPERATURES, Variable

SIMULATED = "Simulated data: these are not real stations or a real climate."
MOST_STATION_DAYS = 500_000_000
HUGE = 1e15  # Readings are held within this, so that single precision does not overflow.
ATTRIBUTES = {
    "station_id": {"cf_role": "timeseries_id", "long_name": "station id"},
    "station_name": {"standard_name": "platform_name"},
    "lon": {"units": "degrees_east", "standard_name": "longitude"},
    "lat": {"units": "degrees_north", "standard_name": "latitude"},
    "elevation": {"units": "m", "standard_name": "surface_altitude"},
}


class Series(NamedTuple):
    """The values of one variable at one station. `days` count from 1970, and `flagged` ones failed a check.

    Some publishers say how far each value has been checked. Of two values for one day, that of higher `grade` wins.
    """

    station: str
    variable: str
    days: np.ndarray
    values: np.ndarray
    flagged: np.ndarray
    grade: np.ndarray | None = None

    def take(self, kept: np.ndarray) -> Series:
        """In half the memory: single precision holds a temperature's four decimals."""
        if kept.all() and self.values.dtype == np.float32:
            return self
        return self._replace(
            days=self.days[kept].astype(np.int32),
            values=self.values[kept].clip(-HUGE, HUGE).astype(np.float32),
            flagged=self.flagged[kept],
            grade=None if self.grade is None else self.grade[kept],
        )


@dataclass(frozen=True)
class Note:
    """One entry in the account of a reading: `name` was left out or decided upon for `reason`.

    The report prints each reason once, followed by a colon and its names, each with its `count` of rows or values.
    A note that is not `minor` is also a warning.
    """

    reason: str
    name: str
    minor: bool = False
    count: int = 0


class FileName(NamedTuple):
    """What the path of a file says about the one station in it, which has no id.

    Attributes
    ----------
    whole
        The file's name, without any word that names its one variable. If only years are left, it is its folder's.
    parts
        Its folders and its name, also without the words that are the years of its data.
    column
        The label of its one column of values, if that may be the station's name.
    bare
        Whether the file's name has only a variable and numbers.
    """

    whole: str
    parts: tuple[str, ...]
    column: str | None = None
    bare: bool = False


@dataclass
class Contents:
    """What one file holds.

    Attributes
    ----------
    places
        Tables that are indexed by station, with any of the columns in PLACE, and optionally the number of `days` that
        were recorded at each site.
    publisher
        Whose numbering the ids follow, if the format tells.
    approximate
        Whether the places serve only for stations that have no other.
    converted
        Whether the file is one that this package wrote from other station files.
    nameless
        For a file of one station without an id, which is for now called by the file's path or its one column.
    mapped
        The pairs of the user's mapping of columns that were found here.
    screened
        The stations that stand in the file as quality control left them.
    """

    series: list[Series] = field(default_factory=list)
    places: list[pd.DataFrame] = field(default_factory=list)
    simulated: bool = False
    notes: list[Note] = field(default_factory=list)
    source: str = ""
    publisher: str = ""
    approximate: bool = False
    converted: bool = False
    nameless: FileName | None = None
    mapped: set[tuple[str, str]] = field(default_factory=set)
    screened: set[str] = field(default_factory=set)

    def rename(self, ids: Mapping[str, str]) -> None:
        self.series = [series._replace(station=ids.get(series.station, series.station)) for series in self.series]
        self.places = [table.rename(index=ids) for table in self.places]
        self.screened = {ids.get(station, station) for station in self.screened}


def day_numbers(dates: np.ndarray) -> np.ndarray:
    return np.asarray(dates).astype("datetime64[D]").astype(np.int64)


def in_box(box: Any, lon: Any, lat: Any) -> Any:
    """A west that is larger than the east crosses the dateline."""
    return ((lon - box[0]) % 360 <= ((box[1] - box[0]) % 360 or 360)) & (box[2] <= lat) & (lat <= box[3])


def station_dataset(
    values: dict[str, np.ndarray],
    first_day: int,
    places: pd.DataFrame,
    variables: Mapping[str, Variable] = TEMPERATURES,
) -> xr.Dataset:
    """The package's layout, from (station, day) arrays in the units of their `variables`."""
    days = first_day + np.arange(next(iter(values.values())).shape[1])
    columns = {
        "station_id": places.index.to_numpy(str),
        "station_name": places["station_name"].astype(object).fillna("").to_numpy(str),
    }
    columns |= {name: places[name].to_numpy(float) for name in PLACE[1:]}
    coords = {name: ("station", column, ATTRIBUTES[name]) for name, column in columns.items()}
    arrays = {
        name: (("station", "time"), values[name], {"units": variable.units, **variable.attributes})
        for name, variable in variables.items()
        if name in values
    }
    time = days.astype("datetime64[D]").astype("datetime64[s]")
    about = file_attributes("Daily station values", "read") | {"featureType": "timeSeries"}
    return with_cf_encoding(xr.Dataset(arrays, {"time": ("time", time, TIME), **coords}, about))


def check_size(count: int, what: str, remedy: str) -> None:
    if count > MOST_STATION_DAYS:
        raise InputError(f"{what} pass the limit of {MOST_STATION_DAYS:,} station-days. {remedy} take fewer stations.")


def if_daily(series: Series, name: str, notes: list[Note]) -> Series:
    """The series, but without its values if they lie a month or a year apart. That is added to the `notes`."""
    gaps = np.diff(np.sort(series.days))
    if len(gaps) < 5 or gaps.min() < 28 or not (np.median(gaps) <= 31 or np.isin(gaps, [365, 366]).all()):
        return series
    step = "monthly" if gaps.min() < 365 else "yearly"
    notes.append(Note(f"Daily values are needed, so {step} ones were left out", name, count=len(series.days)))
    return series.take(np.zeros(len(series.days), bool))
