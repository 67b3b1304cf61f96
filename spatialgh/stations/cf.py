"""Station series in CF NetCDF, or in a Dataset, on the dimensions (station, time)."""

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.stations.contents import SIMULATED, Contents, Series, day_numbers
from spatialgh.stations.names import TEMPERATURES, in_celsius, in_metres, standard_names

CELL_METHODS = {"maximum": "tmax", "minimum": "tmin", "mean": "tmean"}
STANDARD_NAMES = {
    "longitude": "lon",
    "latitude": "lat",
    "surface_altitude": "elevation",
    "platform_name": "station_name",
}
FLAG_ENDINGS = ("_qflag", "_qc", "_flag")


def roles(dataset: xr.Dataset) -> dict[str, str]:
    """The variable behind each of the package's names: by its own name, or else by its CF attributes."""
    found = {}
    for name, variable in dataset.variables.items():
        standard = variable.attrs.get("standard_name")
        if variable.attrs.get("cf_role") == "timeseries_id":
            found["station_id"] = name
        elif standard in STANDARD_NAMES:
            found[STANDARD_NAMES[standard]] = name
        elif standard == "air_temperature":
            found |= {
                v: name for k, v in CELL_METHODS.items() if f"time: {k}" in variable.attrs.get("cell_methods", "")
            }
    # In CF, "height" is that of the instrument above the ground.
    named = standard_names(n for n, v in dataset.variables.items() if v.attrs.get("standard_name") != "height")
    return {role: name for role, name in named.items() if name not in found.values()} | found  # type: ignore[return-value]


def read_dataset(dataset: xr.Dataset, source: str, units: str | None) -> Contents:
    names = roles(dataset)
    variables = {role: dataset[names[role]] for role in TEMPERATURES if role in names}
    if not variables:
        raise InputError(f"{source} has no tmax, tmin or tmean. Its variables are: {listed(dataset.data_vars, 12)}.")
    first = next(iter(variables.values()))
    times = [
        c for c in first.coords.values() if c.ndim == 1 and (c.dtype.kind == "M" or hasattr(c.values[0], "calendar"))
    ]
    if not times or first.ndim > 2 or any(set(v.dims) != set(first.dims) for v in variables.values()):
        raise InputError(
            f"{source}: {first.name} is on {first.dims}, and station series on (station, time) are needed."
        )
    days, along = _days(times[0], source), times[0].dims[0]
    places = _places(dataset, names, next((dim for dim in first.dims if dim != along), None), source)
    contents = Contents(places=[places], simulated=dataset.attrs.get("comment") == SIMULATED)
    for role, variable in variables.items():
        flags = [dataset[name] for end in FLAG_ENDINGS if (name := f"{variable.name}{end}") in dataset]
        readings = variable.transpose(..., along).to_numpy().reshape(len(places), -1)
        failed = np.zeros(readings.shape, bool)
        for flag in flags:
            failed |= _failed(flag.transpose(..., along).to_numpy().reshape(readings.shape))
        for station, line, line_failed in zip(places.index, readings, failed, strict=True):
            kept = ~np.isnan(line)
            values = in_celsius(line[kept], variable.attrs.get("units"), units, f"{variable.name} in {source}")
            contents.series.append(Series(station, role, days[kept], values, line_failed[kept]))
    return contents


def _failed(flags: np.ndarray) -> np.ndarray:
    """0, a blank or no flag is a pass."""
    if flags.dtype.kind in "SUO":
        return ~np.isin(np.strings.strip(flags.astype(str)), ["", "0", "nan"])
    return np.nan_to_num(flags) != 0


def _days(time: xr.DataArray, source: str) -> np.ndarray:
    try:
        dates = time.to_numpy() if time.dtype.kind == "M" else np.array(time.dt.strftime("%Y-%m-%d"), "datetime64[D]")
    except ValueError as error:
        raise InputError(f"{source} has dates that no real calendar has: {error}") from error
    if np.isnat(dates).any():
        raise InputError(f"{source} has missing values in {time.name}.")
    days = day_numbers(dates)
    if len(np.unique(dates)) > 1.5 * len(np.unique(days)):
        raise InputError(f"{source} has several values a day. Reduce them to a daily maximum and minimum first.")
    return days


def _places(dataset: xr.Dataset, names: dict[str, str], dimension: object, source: str) -> pd.DataFrame:
    def column(name: object) -> np.ndarray:
        if not set(dataset[name].dims) <= {dimension}:
            raise InputError(
                f"{source}: {name} must have one value for each station, but it is on {dataset[name].dims}."
            )
        return np.broadcast_to(dataset[name].to_numpy(), dataset.sizes.get(dimension, 1))

    def texts(name: object) -> list[str]:
        return [(v.decode(errors="replace") if isinstance(v, bytes) else str(v)).strip() for v in column(name).tolist()]

    label = names.get("station_id") or names.get("station_name") or (dimension if dimension in dataset.coords else None)
    ids = texts(label) if label else [f"{source}:{index}" for index in range(dataset.sizes.get(dimension, 1))]
    table = pd.DataFrame({role: column(names[role]).astype(float) for role in ("lon", "lat") if role in names}, ids)
    if "elevation" in names:
        table["elevation"] = in_metres(column(names["elevation"]), dataset[names["elevation"]].attrs.get("units", "m"))
    return table.assign(station_name=texts(names["station_name"])) if "station_name" in names else table
