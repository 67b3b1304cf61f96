"""A climatology or weather in the layout that CDO reads: time first, then at most one more axis, then the places."""

import itertools
import math
import re
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import xarray as xr

from spatialgh import files
from spatialgh.climate.products.axes import BOUNDS, PERIOD_NAMES, period_axes
from spatialgh.climate.products.slabs import Output, Slab, write
from spatialgh.climate.seasons import PERIODS
from spatialgh.errors import InputError
from spatialgh.geo.georeferencing import unused_name, with_crs
from spatialgh.progress import each
from spatialgh.stations.conventions.writing import DIFFERENCE, ON_SCALE, TIME, TREND, file_attributes, with_cf_encoding
from spatialgh.stations.variables import RANGE

SLAB = 4_000_000  # values that are read at once
PREFIXES = {"mean": "tmean", "range": "range"}
IN_UNITS = re.compile(r"\((?P<centre>.+) and (?P<spread>.+) in (?P<units>.+)\)")  # in the parameters' long name


def export(result: files.PathLike | xr.Dataset, out: files.PathLike) -> None:
    """Rewrite a climatology or weather for CDO and programs like it, in bounded memory.

    Each variable is on (time, lat, lon) or (time, site), or has one more axis after time, which CDO takes for levels:
    `probability`, `below`, `above`, `draw` or `member`. Any other axis is split into variables, each with its units.

    Parameters
    ----------
    result
        What `fit.climatology` or `fit.simulate` returned, or the NetCDF file or Zarr store that they wrote.
    out
        The NetCDF file to write.

    Examples
    --------
    >>> sg.export(station_fit.climatology(by="season"), "for_cdo.nc")
    """
    if files.is_zarr(out):
        raise InputError(f"{out}: an export is written as NetCDF (.nc).")
    with nullcontext(result) if isinstance(result, xr.Dataset) else files.open_result(result) as dataset:
        along, places = _time_axis(dataset), list(dataset["computed"].dims)
        skeleton, outputs, arrays = _skeleton(dataset, along, places), dict[str, Output](), {}
        for whole in (array for array in dataset.values() if {along, *places} <= set(array.dims)):
            for name, part, attributes in _split(whole, dataset.attrs.get("quantity", "").split("; ")):
                name = unused_name(name, {*skeleton.variables, *outputs})
                arrays[name] = part.variable.transpose(..., along, *places)  # As it is stored, so it is read lazily.
                outputs[name] = Output(("time", *(str(dim) for dim in arrays[name].dims if dim != along)), attributes)
        write(skeleton, outputs, _slabs(arrays, len(places)), out, result)


def _slabs(arrays: dict[str, xr.Variable], place_axes: int) -> Iterator[Slab]:
    """Read a few times of one level at once."""
    for name, array in each(list(arrays.items()), "Exporting"):
        *levels, length = array.shape[:-place_axes]
        step = max(1, SLAB // math.prod(array.shape[-place_axes:]))
        for level, start in itertools.product(np.ndindex(*levels), range(0, length, step)):
            times = slice(start, min(start + step, length))
            yield name, (times, *level), array[*level, times].to_numpy()


def _time_axis(dataset: xr.Dataset) -> str:
    found = [dim for dim in (*PERIOD_NAMES, "time") if dim in dataset.dims]
    if not found or "computed" not in dataset or "station_lon" not in dataset:
        raise InputError(
            "This is not a whole climatology or weather. Export what `spatialgh climatology` or `spatialgh simulate` "
            "wrote, with its axis of time."
        )
    return found[0]


def _skeleton(dataset: xr.Dataset, along: str, places: list[Any]) -> xr.Dataset:
    """Return the coordinates, and the variables that do not change with time. An older file gains those it lacks."""
    wanted = [name for name, array in dataset.variables.items() if set(array.dims) <= set(places) and name != "time"]
    levels = [name for name in ("probability", "below", "above", "draw", "member") if name in dataset.dims]
    skeleton = dataset.drop_vars(set(dataset.variables) - {*wanted, *levels}).compute()
    if len(places) == 2 and "grid_mapping" not in skeleton["computed"].attrs:
        skeleton = with_crs(skeleton, None)
    for name in levels:
        skeleton[name] = skeleton[name].assign_attrs(axis="Z", positive="up")  # as CDO will take it
    if along == "time":
        days = dataset["time"].to_numpy()
        time = xr.Variable("time", days, TIME | {"bounds": "time_bounds"})
        bounds = {"time_bounds": (("time", "bounds"), np.column_stack([days, days + np.timedelta64(1, "D")]))}
    else:
        periods = next(periods for periods in PERIODS.values() if periods.dimension == along)
        axes = xr.Dataset(coords=period_axes(periods, *map(int, dataset.attrs["years"].split("-"))))
        axes = axes.sel({along: dataset[along].to_numpy()})
        time = xr.Variable("time", axes["time"].to_numpy(), axes["time"].attrs | TIME)
        bounds = {BOUNDS: (("time", "bounds"), axes[BOUNDS].to_numpy())}
    skeleton = skeleton.assign_coords({"time": time, **bounds})
    # CDO warns of any coordinate that it has no use for.
    needed = {*skeleton.dims, *bounds, "lon", "lat"}
    skeleton = skeleton.reset_coords([name for name in skeleton.coords if name not in needed])
    kept = {name: value for name, value in dataset.attrs.items() if value != "" and not name.startswith("spatialgh_")}
    title = kept.get("title", "Climatology")
    skeleton.attrs = kept | file_attributes(title, "export", kept.get("history"))
    skeleton = with_cf_encoding(skeleton)
    skeleton.encoding["unlimited_dims"] = {"time"}
    return skeleton


def _split(whole: xr.DataArray, descriptions: list[str]) -> Iterator[tuple[str, xr.DataArray, dict[str, Any]]]:
    """Split a result into variables, and yield each one's name, its values and its attributes."""
    dims = whole.dims
    split = [dim for dim in dims if dim in ("variable", "parameter") or (dim == "probability" and "draw" in dims)]
    for positions in np.ndindex(*(whole.sizes[dim] for dim in split)):
        part, name = whole.isel(dict(zip(split, positions, strict=True))), str(whole.name)
        labels = {dim: label.item() for dim, label in part.coords.items() if not label.ndim}
        is_range = RANGE.name in (name, labels.get("variable")) or descriptions == [RANGE.description]
        about = {key: value for key, value in part.attrs.items() if key not in ("ancillary_variables", "coordinates")}
        is_spread = False
        if "parameter" in labels and (found := IN_UNITS.search(about.get("long_name", ""))):
            is_spread = labels["parameter"] == found["spread"]
            if labels["parameter"] in (found["centre"], found["spread"]):
                about["units"] = found["units"]
        about |= _units(name, about, is_range or is_spread)
        if "parameter" in split:
            name = name.replace("parameter", labels["parameter"])
            about["long_name"] = about["long_name"].partition("parameter")[0] + labels["parameter"].replace("_", " ")
        if "probability" in split:
            name += f"_{100 * labels['probability']:.10g}".replace(".", "_")
            about["long_name"] += f" at probability {labels['probability']:.10g}"
        if "variable" in split:
            name = f"{PREFIXES[labels['variable']]}_{name}"
            about["long_name"] = f"{descriptions[is_range]}: {about['long_name']}"
        yield name, part, about


def _units(name: str, stated: dict[str, Any], is_difference: bool) -> dict[str, str]:
    """Return the units of a result, now that it is of one variable and one parameter. Any that the user set stay."""
    words, units, metadata = set(name.split("_")), stated.get("units"), stated.get("units_metadata")
    if units == "K / (10 year)":  # as release 0.4.0 wrote a trend
        return TREND
    if units == "K" and "change" in words:
        return DIFFERENCE
    if units != DIFFERENCE["units"] or metadata == DIFFERENCE["units_metadata"]:
        return {}
    return DIFFERENCE if is_difference or words & {"sd", "change"} else ON_SCALE
