"""A climatology or weather in the layout that CDO reads: time first, then at most one more axis, then the places."""

import itertools
import math
import re
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import xarray as xr

from spatialgh import files
from spatialgh.climate.products.axes import BOUNDS, PERIOD_NAMES, period_axes
from spatialgh.climate.seasons import PERIODS
from spatialgh.errors import InputError
from spatialgh.geo.georeferencing import unused_name, with_crs
from spatialgh.progress import each
from spatialgh.stations.conventions.writing import DIFFERENCE, ON_SCALE, TIME, TREND, file_attributes, with_cf_encoding

SLAB = 4_000_000  # values that are read at once
PREFIXES = {"mean": "tmean", "range": "range"}


class Field(NamedTuple):
    """One variable of the export, whose `values` are not yet read."""

    name: str
    values: xr.Variable
    attributes: dict[str, Any]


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
    >>> sg.export("climatology.nc", "for_cdo.nc")  # doctest: +SKIP
    """
    if files.is_zarr(out):
        raise InputError(f"{out}: an export is written as NetCDF (.nc).")
    with nullcontext(result) if isinstance(result, xr.Dataset) else files.open_result(result) as dataset:
        along = _time_axis(dataset)
        places = list(dataset["computed"].dims)
        skeleton = _skeleton(dataset, along, places)
        fields = [
            field
            for name, variable in dataset.data_vars.items()
            if {along, *places} <= set(variable.dims)
            for field in _fields(dataset, str(name), along, places)
        ]
        with files.replacing(out, result) as draft:
            skeleton.to_netcdf(draft, engine="netcdf4", unlimited_dims=["time"])
            with netCDF4.Dataset(draft, "a") as file:
                for field in each(fields, "Exporting"):
                    _write(file, field, skeleton, len(places))


def _time_axis(dataset: xr.Dataset) -> str:
    found = [dim for dim in (*PERIOD_NAMES, "time") if dim in dataset.dims]
    if not found or "computed" not in dataset or "station_lon" not in dataset:
        raise InputError(
            "This is not a whole climatology or weather. Export what `spatialgh climatology` or `spatialgh simulate` "
            "wrote, with its axis of time."
        )
    return found[0]


def _skeleton(dataset: xr.Dataset, along: str, places: list[Any]) -> xr.Dataset:
    """The coordinates, and the variables that do not change with time. A file of an earlier release gains its own."""
    wanted = [name for name, own in dataset.variables.items() if set(own.dims) <= set(places) and name != "time"]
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
        periods = next(own for own in PERIODS.values() if own.dimension == along)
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
    return with_cf_encoding(skeleton)


def _fields(dataset: xr.Dataset, name: str, along: str, places: list[Any]) -> Iterator[Field]:
    """The variables that one result is split into."""
    dims = dataset[name].dims
    split = [dim for dim in dims if dim in ("variable", "parameter") or (dim == "probability" and "draw" in dims)]
    for positions in itertools.product(*(range(dataset.sizes[dim]) for dim in split)):
        part = dataset[name].isel(dict(zip(split, positions, strict=True)))
        labels = {dim: part[dim].item() for dim in split}
        quantities = dataset.attrs.get("quantity", "").split("; ")
        variable = part["variable"].item() if "variable" in part.coords else "range" * ("range" in quantities[0])
        about = {key: value for key, value in part.attrs.items() if key not in ("ancillary_variables", "coordinates")}
        parameter = part["parameter"].item() if "parameter" in part.coords else None
        if "parameter" in labels and (found := re.search(r"\((\w+) and (\w+) in (.+)\)", about["long_name"])):
            about["units"] = found[3] if labels["parameter"] in found.groups()[:2] else about["units"]
        about |= _units(name, variable or name, parameter, about.get("units"))
        new = name
        if "parameter" in labels:
            new = name.replace("parameter", labels["parameter"])
            about["long_name"] = about["long_name"].partition("parameter")[0] + labels["parameter"].replace("_", " ")
        if "probability" in labels:
            new += f"_{100 * labels['probability']:.10g}".replace(".", "_")
            about["long_name"] += f" at probability {labels['probability']:.10g}"
        if "variable" in labels:
            new = f"{PREFIXES[variable]}_{new}"
            about["long_name"] = f"{quantities[variable == 'range']}: {about['long_name']}"
        yield Field(new, part.variable.transpose(..., along, *places), about)


def _units(name: str, variable: str, parameter: str | None, stated: str | None) -> dict[str, str]:
    """The units of a result, now that it is of one variable and one parameter. Any that the user set are kept."""
    words = name.split("_")
    if stated == "K / (10 year)":  # as release 0.4.0 wrote a trend
        return TREND
    if stated == "K" and "change" in words:
        return DIFFERENCE
    if stated != DIFFERENCE["units"]:
        return {}
    return DIFFERENCE if {"sd", "change"} & set(words) or parameter == "scale" or variable == "range" else ON_SCALE


def _write(file: netCDF4.Dataset, field: Field, skeleton: xr.Dataset, place_axes: int) -> None:
    """Copy a few times of one level at once."""
    *levels, along = field.values.dims[:-place_axes]
    places, shape = field.values.dims[-place_axes:], field.values.shape[-place_axes:]
    dims = ("time", *map(str, levels), *map(str, places))
    chunk = (*[1] * (len(levels) + 1), *shape)
    name = unused_name(field.name, file.variables)
    target = file.createVariable(name, "f4", dims, fill_value=np.float32("nan"), chunksizes=chunk)
    target.set_var_chunk_cache(0)  # each variable would keep its own, and whole chunks need none
    auxiliary = [str(own) for own in ("lat", "lon") if own not in skeleton.dims]
    links = {"coordinates": " ".join(auxiliary), "grid_mapping": skeleton["computed"].attrs.get("grid_mapping")}
    target.setncatts(field.attributes | {key: names for key, names in links.items() if names})
    step = max(1, SLAB // math.prod(shape))
    for level in np.ndindex(field.values.shape[: len(levels)]):
        for start in range(0, field.values.sizes[along], step):
            times = slice(start, min(start + step, field.values.sizes[along]))
            target[(times, *level)] = field.values[(*level, times)].to_numpy()
