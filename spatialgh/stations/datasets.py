"""Stations as the fitting functions take them: paths, or a Dataset that the user may have changed."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import xarray as xr

from spatialgh.errors import warn
from spatialgh.files import PathLike, paths_of
from spatialgh.stations.cf import wanted_variables
from spatialgh.stations.conventions.roles import roles
from spatialgh.stations.names import PLACE, station_rows
from spatialgh.stations.quality import REASONS, clean, marks
from spatialgh.stations.read import Years, gather, read_stations
from spatialgh.stations.report import report, without_data
from spatialgh.stations.source import Options
from spatialgh.stations.variables import Variable, recorded_for

type Stations = xr.Dataset | pd.DataFrame | PathLike | Sequence[PathLike]


def as_stations(
    stations: Any, years: Years, quality_control: bool = True, variable: Variable | None = None
) -> xr.Dataset:
    """Paths or a user's Dataset, through the same checks. A Dataset without units is in the variable's.

    Only those of a Dataset's stations are screened that are new or were changed, and `masked` counts only what this
    masks. One that was read without quality control stays so. A Dataset keeps its other numbers for each station,
    which may be covariates.
    """
    if not isinstance(stations, xr.Dataset):
        return read_stations(stations, years=years, quality_control=quality_control, variable=variable)
    extras = _station_numbers(stations)
    # Where the place is complete, a covariate called "y" or "height" must not be taken for a part of it.
    core = stations.drop_vars(extras) if {"lon", "lat", "elevation"} <= set(stations.variables) else stations
    variables = recorded_for(variable)
    gathered = gather([_with_units(core, variables)], None, years, variables=variables)
    read = clean(*gathered, variables, screen=quality_control and not marks.is_off(stations))
    read.encoding["source"] = paths_of(stations)
    if text := _newly_masked(read):
        warn(text)

    for recorded in (recorded for recorded in variables if recorded in read and recorded in stations):
        if read[recorded].variable.equals(stations[recorded].variable) and stations[recorded].dtype == float:
            read[recorded].data = stations[recorded].to_numpy()  # as a rule nothing changed, and one copy is enough
    for name in (name for name in extras if name not in read.variables):
        rows = station_rows(stations["station_id"].to_numpy().astype(str), read["station_id"].to_series())
        read.coords[name] = "station", stations[name].to_numpy()[rows]
    empty = "\n".join([*without_data(stations), *without_data(read)])
    return read.assign_attrs(stations_without_data=empty) if empty else read


def account(given: Any, read: xr.Dataset) -> str:
    """What was read and masked, when `given` was first read and when `as_stations` made `read` of it."""
    if isinstance(given, xr.Dataset) and "masked" in given and given["masked"].dims == ("reason", "station"):
        return f"{report(given)}\n{_newly_masked(read)}".strip()
    return report(read)


def _newly_masked(read: xr.Dataset) -> str:
    totals = read["masked"].sum("station").to_series()
    parts = [f"{count:,} that {REASONS[reason]}" for reason, count in totals.items() if count]
    return f"Of the Dataset's new or changed values, quality control masked {'; '.join(parts)}." if parts else ""


def _with_units(stations: xr.Dataset, variables: dict[str, Variable]) -> xr.Dataset:
    found = wanted_variables(stations, roles(stations), Options(variables=variables))
    bare = {name: variables[role].units for role, name in found.items() if "units" not in stations[name].attrs}
    return stations.assign({name: stations[name].assign_attrs(units=units) for name, units in bare.items()})


def _station_numbers(stations: xr.Dataset) -> list[Any]:
    """The names of the variables that give a number for each station, other than its id and place."""
    if "station_id" not in stations.variables or stations["station_id"].ndim != 1:
        return []
    dims = stations["station_id"].dims
    return [
        name
        for name, variable in stations.variables.items()
        if variable.dims == dims
        and variable.dtype.kind in "fiub"
        and name not in (*dims, "station_id", *PLACE)
        and "sample_dimension" not in variable.attrs
    ]
