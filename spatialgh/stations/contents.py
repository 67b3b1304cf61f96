"""What readers find in files, and the one Dataset that is assembled from it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.stations.names import PLACE, TEMPERATURES, station_rows

SIMULATED = "Simulated data: these are not real stations or a real climate."
MOST_STATION_DAYS = 500_000_000
ATTRIBUTES = {
    "tmax": {"units": "degC", "standard_name": "air_temperature", "cell_methods": "time: maximum"},
    "tmin": {"units": "degC", "standard_name": "air_temperature", "cell_methods": "time: minimum"},
    "tmean": {"units": "degC", "standard_name": "air_temperature", "cell_methods": "time: mean"},
    "station_id": {"cf_role": "timeseries_id"},
    "station_name": {"standard_name": "platform_name"},
    "lon": {"units": "degrees_east", "standard_name": "longitude"},
    "lat": {"units": "degrees_north", "standard_name": "latitude"},
    "elevation": {"units": "m", "standard_name": "surface_altitude"},
}


class Series(NamedTuple):
    """The values of one variable at one station. `days` count from 1970, and `flagged` ones failed a check."""

    station: str
    variable: str
    days: np.ndarray
    values: np.ndarray
    flagged: np.ndarray

    def take(self, kept: np.ndarray) -> Series:
        """In half the memory: single precision holds a temperature's four decimals."""
        if kept.all() and self.values.dtype == np.float32:
            return self
        values = self.values[kept].clip(-1e6, 1e6).astype(np.float32)
        return Series(self.station, self.variable, self.days[kept].astype(np.int32), values, self.flagged[kept])


class Note(NamedTuple):
    """One entry in the account of a reading: `name` was left out or decided upon for `reason`.

    The report prints each reason once, followed by a colon and its names. A note that is not `minor` is also a warning.
    """

    reason: str
    name: str
    minor: bool = False


@dataclass
class Contents:
    """Series, and tables of places that are indexed by station and have any of the columns in PLACE."""

    series: list[Series] = field(default_factory=list)
    places: list[pd.DataFrame] = field(default_factory=list)
    simulated: bool = False
    rough_places: list[pd.DataFrame] = field(default_factory=list)  # for the stations that `places` lack
    notes: list[Note] = field(default_factory=list)


def day_numbers(dates: np.ndarray) -> np.ndarray:
    return np.asarray(dates).astype("datetime64[D]").astype(np.int64)


def in_box(box: Any, lon: Any, lat: Any) -> Any:
    """A west that is larger than the east crosses the dateline."""
    return ((lon - box[0]) % 360 <= ((box[1] - box[0]) % 360 or 360)) & (box[2] <= lat) & (lat <= box[3])


def station_dataset(values: dict[str, np.ndarray], first_day: int, places: pd.DataFrame) -> xr.Dataset:
    """The package's layout, from (station, day) arrays in degC."""
    days = first_day + np.arange(next(iter(values.values())).shape[1])
    columns = {
        "station_id": places.index.to_numpy(str),
        "station_name": places["station_name"].astype(object).fillna("").to_numpy(str),
    }
    columns |= {name: places[name].to_numpy(float) for name in PLACE[1:]}
    coords = {name: ("station", column, ATTRIBUTES[name]) for name, column in columns.items()}
    variables = {name: (("station", "time"), values[name], ATTRIBUTES[name]) for name in TEMPERATURES if name in values}
    time = days.astype("datetime64[D]").astype("datetime64[s]")
    return xr.Dataset(variables, {"time": time, **coords}, {"Conventions": "CF-1.11", "featureType": "timeSeries"})


def check_size(count: int, what: str, remedy: str) -> None:
    if count > MOST_STATION_DAYS:
        raise InputError(f"{what} pass the limit of {MOST_STATION_DAYS:,} station-days. {remedy} take fewer stations.")


def assemble(contents: Contents) -> tuple[xr.Dataset, dict[str, np.ndarray]]:
    """The Dataset, and how many values of each station were masked as flagged or as contradictory."""
    stations = pd.Index(list(dict.fromkeys(series.station for series in contents.series)))
    first = min(int(series.days.min()) for series in contents.series)
    length = max(int(series.days.max()) for series in contents.series) - first + 1
    check_size(
        len(stations) * length, f"{len(stations):,} stations over {length / 365.25:.0f} years", "Give --years, or"
    )
    groups: dict[tuple[str, str], list[Series]] = {}
    for series in contents.series:
        groups.setdefault((series.variable, series.station), []).append(series)
    values = {name: np.full((len(stations), length), np.nan) for name in {variable for variable, _ in groups}}
    flagged, contradictory = np.zeros((2, len(stations)), int)
    for (variable, station), parts in groups.items():
        row = stations.get_loc(station)
        days, readings, failed = (np.concatenate(column) for column in list(zip(*parts, strict=True))[2:])
        line, days = values[variable][row], days - first
        line[days] = readings = readings.astype(float).round(4)
        differing = np.unique(days[np.abs(line[days] - readings) > 0.051])
        line[differing] = line[days[failed]] = np.nan
        flagged[row] += len(np.unique(days[failed]))
        contradictory[row] += len(differing)
    return station_dataset(values, first, _places(contents, stations)), {"flagged": flagged, "repeated": contradictory}


def _places(contents: Contents, stations: pd.Index) -> pd.DataFrame:
    def matched(table: pd.DataFrame) -> pd.DataFrame:
        rows = station_rows(stations, table.index.to_series())
        exact = table.index.isin(stations)
        kept = exact | ((rows >= 0) & ~np.isin(rows, rows[exact]))
        return table[kept].set_axis(stations[rows[kept]]).reindex(columns=list(PLACE))

    tables = [matched(table) for table in contents.places]
    placed = [name for table in tables for name in table.index[table["lon"].notna()]]
    tables += [matched(table).drop(placed, errors="ignore") for table in contents.rough_places]
    known = pd.concat([*tables, pd.DataFrame(np.nan, stations, list(PLACE))])
    known["lon"] = known["lon"].mask(known["lon"].between(180, 360, "right"), known["lon"] - 360)
    known.loc[(known["lon"].abs() > 180) | (known["lat"].abs() > 90), ["lon", "lat"]] = np.nan
    groups = known.groupby(level=0)
    spans = groups[["lon", "lat"]].max() - groups[["lon", "lat"]].min()
    if len(moved := spans.index[(spans > 0.5).any(axis=1)]):
        raise InputError(f"The files put these stations in more than one place: {listed(moved)}. Give each its own id.")
    return groups.first().reindex(stations)
