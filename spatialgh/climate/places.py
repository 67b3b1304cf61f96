"""The sites or the grid at which a climatology is wanted, or from which covariates are taken."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from spatialgh.climate.rasters import check_place_count, is_tiff, read_geotiff, unprojected
from spatialgh.climate.sites import sites_dataset
from spatialgh.errors import InputError, listed
from spatialgh.files import is_netcdf, open_netcdf
from spatialgh.mesh.geometry import nearest_turn
from spatialgh.stations.cf import roles
from spatialgh.stations.contents import ATTRIBUTES
from spatialgh.stations.delimited import read_spreadsheet
from spatialgh.stations.heights import in_metres

INSIDE = "inside_mask"  # a variable that is NaN at the places to leave out
LEAST_SEA = 25  # cells
LABELS = ("station_id", "station_name")


def read_places(source: Any, covariates: Sequence[str] | None = None) -> xr.Dataset:
    """A Dataset with `lon`, `lat` and the covariates (by default all), on (lat, lon), a grid's own axes or `site`."""
    name = Path(source).name if isinstance(source, str | os.PathLike) else "The table of places"
    if isinstance(source, str | os.PathLike) and is_netcdf(source):
        with open_netcdf(source) as opened:
            return _standard(opened, covariates, name).load()
    if isinstance(source, str | os.PathLike) and is_tiff(source):
        return _standard(read_geotiff(source), covariates, name)
    if isinstance(source, str | os.PathLike):
        source = read_spreadsheet(source, ["lon", "lat"])
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "elevation")
    if isinstance(source, pd.DataFrame | dict):
        source = sites_dataset(pd.DataFrame(source), ["elevation"] if covariates is None else covariates, name)
    if not isinstance(source, xr.Dataset):
        raise InputError(f"Places are a file, a DataFrame or a Dataset, not a {type(source).__name__}.")
    return _standard(source, covariates, "The grid" if "site" not in source.dims else name)


def _standard(dataset: xr.Dataset, covariates: Sequence[str] | None, source: str) -> xr.Dataset:
    dataset = dataset if {"lon", "lat"} <= set(roles(dataset)) else unprojected(dataset)
    names, covariates = _variable_names(dataset, covariates, source)
    dims = _place_dims(dataset[names["lon"]], dataset[names["lat"]], source)
    labels = [label for label in LABELS if label in names and len(dims) == 1]
    variables = {
        role: _place_variable(dataset[names[role]], role, dims, source) for role in ("lon", "lat", *covariates, *labels)
    }
    own = [dim for dim in dims.values() if dim not in ("lon", "lat", "site")]  # of a projected grid
    axes = {dim: dataset[dim].variable for dim in own if dim in dataset.coords}
    return xr.Dataset(variables, axes).set_coords([name for name in variables if name not in covariates])


def _variable_names(
    dataset: xr.Dataset, covariates: Sequence[str] | None, source: str
) -> tuple[dict[str, str], list[str]]:
    """What the Dataset calls each coordinate, label and covariate; and the covariates."""
    wanted = [*(covariates or ()), *([INSIDE] if INSIDE in dataset else [])]
    names = roles(dataset) | {name: name for name in wanted if name in dataset.variables}
    plain = [str(name) for name in dataset.data_vars if str(name).lower() in ("z", "band1", "band_data")]
    if "elevation" not in names and plain:
        names["elevation"] = plain[0]
    if covariates is None:
        space = {dim for role in ("lon", "lat") if role in names for dim in dataset[names[role]].dims}
        layers = [n for n, v in dataset.data_vars.items() if set(v.squeeze().dims) == space and v.dtype.kind in "fiu"]
        names |= {str(name): str(name) for name in layers if name not in names.values()}
        wanted = [role for role, name in names.items() if name in layers and role not in ("lon", "lat")]
    for needed in ("lon", "lat", *wanted):
        if needed not in names:
            use = "" if needed in ("lon", "lat") else ", which the fit uses as a covariate"
            raise InputError(
                f"{source} has no {needed}{use}. It has: {listed(dataset.variables, 12) or 'nothing usable'}."
            )
    return names, wanted


def _place_dims(lon: xr.DataArray, lat: xr.DataArray, source: str) -> dict[Any, Any]:
    """The places' dimensions, each with the name that it gets."""
    sizes = {**lat.sizes, **lon.sizes}
    if len(sizes) not in (1, 2):
        raise InputError(f"{source} has its places on the axes {list(sizes)}. Give a list or a grid.")
    check_place_count(math.prod(sizes.values()), source)
    if (np.abs(lat) > 90).any() or (np.abs(lon) > 360).any():
        raise InputError(f"{source} has lon or lat beyond the range of degrees. Are they swapped, or projected?")
    if len(sizes) == 1:
        return dict.fromkeys(sizes, "site")
    return dict(zip(sizes, ("lat", "lon") if lat.ndim == lon.ndim == 1 else sizes, strict=True))


def _place_variable(given: xr.DataArray, role: str, dims: dict[Any, Any], source: str) -> tuple[Any, ...]:
    variable = given.variable.squeeze([dim for dim, size in given.sizes.items() if dim not in dims and size == 1])
    if not set(variable.dims) <= set(dims):
        raise InputError(f"{source}: {given.name} is on {variable.dims}, and must have one value for each place.")
    variable = variable.transpose(*dims, missing_dims="ignore")
    values = variable.values
    if role == "elevation":
        values = _on_land(in_metres(values, variable.attrs.get("units", "m")))
    attributes = ATTRIBUTES.get(role, {"units": variable.attrs.get("units", "1")})
    return [dims[dim] for dim in variable.dims], values, attributes


def _on_land(elevation: np.ndarray) -> np.ndarray:
    """Elevation models often give the sea as 0 m. A wide patch of exactly that, in a grid with relief, is missing."""
    if elevation.ndim != 2 or not (np.abs(elevation) > 0).any():
        return elevation
    patches = ndimage.label(elevation == 0)[0]
    return np.where((patches > 0) & (np.bincount(patches.ravel())[patches] >= LEAST_SEA), np.nan, elevation)


def station_table(stations: xr.Dataset, covariates: Sequence[str]) -> pd.DataFrame:
    for name in covariates:
        if name not in stations.variables or stations[name].dims != ("station",):
            raise InputError(
                f"The stations have no {name}. Add it with stations.assign_coords({name}=('station', values))."
            )
    return pd.DataFrame({name: stations[name].to_numpy() for name in (*LABELS, "lon", "lat", *covariates)})


def sampled(grid: xr.Dataset, stations: pd.DataFrame) -> pd.DataFrame:
    """Each of a grid's variables in the cell that is nearest to each station; NaN if that is over a cell away."""
    if set(grid.dims) != {"lon", "lat"}:
        raise InputError("Covariates must be on a grid with the axes lon and lat. sg.grid(..., spacing=) makes one.")
    grid = grid.drop_vars(INSIDE, errors="ignore").sortby(["lon", "lat"])
    lon = nearest_turn(stations["lon"].to_numpy(), float(grid["lon"][[0, -1]].mean()))
    wanted = {"lon": lon, "lat": stations["lat"].to_numpy()}
    cells = grid.sel({axis: xr.Variable("station", np.nan_to_num(v)) for axis, v in wanted.items()}, method="nearest")
    inside = np.all([np.abs(cells[a].values - v) <= np.diff(grid[a]).max(initial=0) for a, v in wanted.items()], axis=0)
    return pd.DataFrame({name: np.where(inside, cells[name], np.nan) for name in grid.data_vars}, stations.index)
