"""A variable's values as its attributes define them: missing data, text, degrees and elevations."""

import re
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.errors import InputError
from spatialgh.stations.heights import GRAVITY, in_metres
from spatialgh.stations.names import parse_label

type Array = xr.DataArray | xr.Variable

GEOPOTENTIALS = ("geopotential", "surface_geopotential")


def attribute(variable: Array, name: str) -> str:
    """A text attribute, or "" if there is none. xarray moves some attributes into the encoding."""
    value = variable.attrs.get(name, variable.encoding.get(name))
    return "" if value is None else str(value).strip()


def stated_units(variable: Array) -> str:
    """Its `units`, or else those at the end of its name, as in `elevation_ft`."""
    label = parse_label(getattr(variable, "name", ""))
    return attribute(variable, "units") or ("" if label.has_other_words else label.remark)


def unpacked(dataset: xr.Dataset) -> xr.Dataset:
    """With its packing and fill values applied, in case it was opened without."""
    pending = {"scale_factor", "add_offset", "_FillValue", "missing_value"}
    if any(pending & set(variable.attrs) for variable in dataset.variables.values()):
        return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)
    return dataset


def valid_values(variable: Array) -> tuple[np.ndarray, int]:
    """The numbers with NaN for missing ones, and how many of those lay outside the valid range.

    xarray applies `_FillValue`, `missing_value` and the packing. This adds the rest of section 2.5.1 of CF: the valid
    range, and NetCDF's default fill value, which stands wherever nothing was written.
    """
    values = variable.to_numpy()
    if values.dtype.kind != "f":
        values = values.astype(float)
    stored = np.dtype(variable.encoding.get("dtype", variable.dtype))
    scale, offset = variable.encoding.get("scale_factor", 1), variable.encoding.get("add_offset", 0)
    slack = abs(scale) / 2 if stored.kind in "iu" else 0  # unpacking rounds

    if stored.kind in "fiu" and stored.itemsize > 1 and np.isnan(variable.encoding.get("_FillValue") or np.nan):
        fill = float(netCDF4.default_fillvals[stored.str[1:]]) * float(scale) + float(offset)
        margin = slack or 1e-6 * abs(fill)
        unwritten = (values > fill - margin) & (values < fill + margin)
        values = np.where(unwritten, np.nan, values) if unwritten.any() else values

    limits = _valid_range(variable, stored)
    if limits is None:
        return values, 0
    outside = (values < limits[0]) | (values > limits[1])
    return np.where(outside, np.nan, values), int(outside.sum())


def _valid_range(variable: Array, stored: np.dtype) -> np.ndarray | None:
    """The least and the greatest valid value, in the units of the unpacked data."""
    given = variable.attrs.get("valid_range", [variable.attrs.get("valid_min"), variable.attrs.get("valid_max")])
    ends = re.findall(r"[-+.\deE]+", given) if isinstance(given, str) else list(np.ravel(given))
    if len(ends) != 2 or all(end is None for end in ends):
        return None
    limits = pd.to_numeric(pd.Series(ends, dtype=object), errors="coerce").to_numpy(float, copy=True)
    if variable.encoding.get("_Unsigned") == "true":
        limits[limits < 0] += 2 ** (8 * stored.itemsize)
    limits = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
    scale, offset = variable.encoding.get("scale_factor", 1), variable.encoding.get("add_offset", 0)
    # CF gives the range in packed values. Many files give floats for packed integers, and mean unpacked values.
    floats = any(isinstance(end, float | np.floating) for end in ends)
    if not (stored.kind in "iu" and floats):
        limits = np.sort(limits * scale + offset)
    slack = abs(scale) / 2 if stored.kind in "iu" and not floats else 1e-6 * np.abs(limits)
    return limits + slack * np.array([-1, 1])


def compass_point(variable: Array) -> str | None:
    """The direction of units such as degrees_east or degreeN: "e", "w", "n" or "s"."""
    found = re.fullmatch(r"(?:degrees?|deg|°)[ _]?([ewns])(?:ast|est|orth|outh)?", attribute(variable, "units").lower())
    return found[1] if found else None


def degrees(variable: Array) -> np.ndarray:
    """Longitudes as degrees east, or latitudes as degrees north."""
    values = valid_values(variable)[0]
    if attribute(variable, "units").lower() in ("rad", "radian", "radians"):
        return np.degrees(values)
    direction = compass_point(variable) or stated_units(variable).lower()
    return -values if direction in ("w", "s", "west", "south") else values


def elevations(variable: Array) -> np.ndarray:
    """Metres above sea level, from a height, a depth or a geopotential."""
    values, unit = valid_values(variable)[0], stated_units(variable)
    if not unit and attribute(variable, "standard_name") in GEOPOTENTIALS:
        values = values / GRAVITY
    if attribute(variable, "positive").lower() == "down":
        values = np.where(np.isin(values, [-999, -9999]), np.nan, 0 - values)
    return in_metres(values, unit)


def texts(variable: Array) -> tuple[list[str], bool]:
    """Labels as text, with "" for a missing one, and whether they had to be read as Latin-1."""
    if variable.dtype.kind in "fiu":
        numbers = zip(variable.to_numpy().ravel().tolist(), valid_values(variable)[0].ravel(), strict=True)
        return ["" if np.isnan(valid) else str(number).removesuffix(".0") for number, valid in numbers], False
    labels = variable.to_numpy().ravel().tolist()
    try:
        return [_text(label, "utf-8") for label in labels], False
    except UnicodeDecodeError:
        return [_text(label, "latin-1") for label in labels], True


def _text(label: Any, encoding: str) -> str:
    if isinstance(label, bytes):
        label = label.decode(encoding)
    return "" if pd.isna(label) else str(label).partition("\0")[0].strip()


def without_repeats(variable: xr.DataArray, dims: Any, source: str) -> xr.DataArray:
    """The variable on `dims` alone. Along any other axis it must only repeat itself, as ERA5's orography does."""
    others = [dim for dim in variable.dims if dim not in dims]
    first = variable.isel(dict.fromkeys(others, 0), drop=True) if variable.size else variable
    if others and not (variable.size and first.variable.broadcast_equals(variable.variable)):
        raise InputError(
            f"{source}: {variable.name} is on {variable.dims}, and must have one value for each place. "
            f"Select one {others[0]}."
        )
    return first
