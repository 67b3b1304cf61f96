"""Station series in CF NetCDF or Zarr, or in a Dataset: on (station, time), or as ragged arrays."""

from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.stations.contents import SIMULATED, Contents, Series, check_size, day_numbers
from spatialgh.stations.heights import in_metres
from spatialgh.stations.names import TEMPERATURES, in_celsius, standard_names

CELL_METHODS = {"maximum": "tmax", "minimum": "tmin", "mean": "tmean"}
STANDARD_NAMES = {
    "longitude": "lon",
    "latitude": "lat",
    "surface_altitude": "elevation",
    "platform_name": "station_name",
}
FLAG_ENDINGS = ("_qflag", "_qc", "_flag")
NO_DATE = np.iinfo(np.int64).min  # what NaT becomes
NO_SUCH_DAY = NO_DATE + 1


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
        v
        for v in dataset.variables.values()
        if v.ndim and v.size and set(v.dims) <= set(first.dims) and _holds_dates(v)
    ]
    if not times or first.ndim > 2 or any(set(v.dims) != set(first.dims) for v in variables.values()):
        raise InputError(
            f"{source}: {first.name} is on {first.dims}, and station series on (station, time) are needed."
        )
    check_size(first.size, f"The {first.size:,} values of {source}", "Split it by time, or")
    time = max(times, key=lambda variable: variable.size)
    dimension, pieces = _pieces(dataset, first, time, names)
    places = _places(dataset, names, dimension, source)
    order = sorted(first.dims, key=lambda dim: dim != dimension)

    def flat(variable: Any) -> np.ndarray:
        return variable.transpose(*order).to_numpy().ravel()

    days, stamps = (np.reshape(values, time.shape) for values in _days(time.to_numpy().ravel(), source))
    days, stamps = (
        xr.Variable(time.dims, v).set_dims(first.sizes).transpose(*order).to_numpy() for v in (days, stamps)
    )
    contents = Contents(places=[places], simulated=dataset.attrs.get("comment") == SIMULATED)
    for role, variable in variables.items():
        readings, failed = flat(variable), np.zeros(variable.size, bool)
        for name in (name for end in FLAG_ENDINGS if (name := f"{variable.name}{end}") in dataset):
            failed |= failed_checks(flat(dataset[name]))
        for station, piece in zip(places.index, pieces, strict=True):
            own = days.flat[piece]
            kept = ~np.isnan(readings[piece]) & (own != NO_SUCH_DAY)
            if (own[kept] == NO_DATE).any():
                raise InputError(f"{source} has values without a time, at station {station}.")
            if len(own) > 2 and np.mean((np.diff(own) == 0) & (np.diff(stamps.flat[piece]) != 0)) > 1 / 3:
                raise InputError(
                    f"{source} has several values a day. Reduce them to a daily maximum and minimum first."
                )
            values = in_celsius(readings[piece], variable.attrs.get("units"), units, f"{variable.name} in {source}")
            contents.series.append(Series(station, role, own, values, failed[piece]).take(kept))
    return contents


def _holds_dates(variable: xr.Variable) -> bool:
    return variable.dtype.kind == "M" or (variable.dtype == object and hasattr(variable.values.flat[0], "calendar"))


def _pieces(
    dataset: xr.Dataset, values: xr.DataArray, time: xr.Variable, names: dict[str, str]
) -> tuple[Any, list[Any]]:
    """The stations' dimension, and where each station's values are once that is put first and they are flattened."""
    for variable in dataset.variables.values() if values.ndim == 1 else ():
        if variable.attrs.get("sample_dimension") == values.dims[0]:
            return variable.dims[0], list(starmap(slice, pairwise([0, *np.cumsum(variable.to_numpy(), dtype=int)])))
        if (dimension := variable.attrs.get("instance_dimension")) in dataset.sizes and variable.dims == values.dims:
            rows = pd.Series(variable.to_numpy()).groupby(variable.to_numpy()).indices
            return dimension, [rows.get(station, slice(0)) for station in range(dataset.sizes[dimension])]
    placed = [dim for role in ("station_id", "lon") if role in names for dim in dataset[names[role]].dims]
    others = [dim for dim in values.dims if dim not in time.dims]
    if not others and values.ndim > 1:  # each station has its own times
        others = placed or [values.dims[0]]
    count = values.sizes[others[0]] if others else 1
    edges = np.arange(count + 1) * (values.size // max(count, 1))
    return next(iter(others), None), list(starmap(slice, pairwise(edges)))


def failed_checks(flags: np.ndarray) -> np.ndarray:
    """0, a blank or no flag is a pass."""
    if flags.dtype.kind in "SUO":
        return ~(pd.isna(flags) | np.isin(np.strings.strip(flags.astype(str)), ["", "0", "0.0", "nan", "False"]))
    return np.nan_to_num(flags) != 0


def _days(times: np.ndarray, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Day numbers, and numbers that differ between the times of one day.

    A 360-day year is spread over the real one. A 29 February that the real year lacks is dropped.
    """
    if times.dtype.kind == "M":
        return day_numbers(times), times.astype("datetime64[s]").astype(np.int64)
    try:
        year, month, day, hour, number = np.array([(t.year, t.month, t.day, t.hour, t.dayofyr) for t in times]).T
    except AttributeError as error:
        raise InputError(f"{source} has missing times.") from error
    if times[0].calendar == "360_day":
        start, end = (day_numbers((year - 1970 + k).astype("datetime64[Y]")) for k in (0, 1))
        return start + ((number - 0.5) * (end - start) / 360).astype(int), hour
    start, end = (day_numbers((12 * (year - 1970) + month - 1 + k).astype("datetime64[M]")) for k in (0, 1))
    return np.where(start + day <= end, start + day - 1, NO_SUCH_DAY), hour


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
