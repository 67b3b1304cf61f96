"""Stations as the fitting functions take them: paths, or a Dataset that the user may have changed."""

from typing import Any

import xarray as xr

from spatialgh.stations import cf
from spatialgh.stations.names import TEMPERATURES, station_rows
from spatialgh.stations.read import Years, read_stations
from spatialgh.stations.report import without_data


def as_stations(stations: Any, years: Years) -> xr.Dataset:
    """Paths or a user's Dataset, through the same checks. A Dataset without units is in degC.

    A Dataset keeps its other numbers for each station, which may be covariates.
    """
    if not isinstance(stations, xr.Dataset):
        return read_stations(stations, years=years)
    names = cf.roles(stations)
    bare = {
        names[n]: stations[names[n]] for n in TEMPERATURES if n in names and "units" not in stations[names[n]].attrs
    }
    read = read_stations(stations.assign({n: v.assign_attrs(units="degC") for n, v in bare.items()}), years=years)
    for own in (own for own in TEMPERATURES if own in read and own in stations):
        if read[own].variable.equals(stations[own].variable) and stations[own].dtype == float:
            read[own].data = stations[own].to_numpy()  # as a rule nothing changed, and one copy is enough
    if "station_id" in stations.variables and stations["station_id"].ndim == 1:
        ids = stations["station_id"]
        rows = station_rows(ids.to_numpy().astype(str), read["station_id"].to_series())
        for name, variable in stations.variables.items():
            if (
                variable.dims == ids.dims
                and name not in read.variables
                and name not in ids.dims
                and variable.dtype.kind in "fiub"
            ):
                read.coords[name] = "station", variable.to_numpy()[rows]
    empty = "\n".join([*without_data(stations), *without_data(read)])
    return read.assign_attrs(stations_without_data=empty) if empty else read
