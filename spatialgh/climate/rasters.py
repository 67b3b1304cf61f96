"""Grids in a projection: GeoTIFF, and NetCDF with a CF grid mapping."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import xarray as xr

from spatialgh.errors import InputError
from spatialgh.files import PathLike

MOST_PLACES = 50_000_000


def check_place_count(size: int, source: str) -> None:
    if not 0 < size <= MOST_PLACES:
        raise InputError(f"{source} has {size:,} places. It needs at least one, and the limit is {MOST_PLACES:,}.")


def is_tiff(path: PathLike) -> bool:
    with Path(path).expanduser().open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_geotiff(path: PathLike) -> xr.Dataset:
    """Its first band, as the elevation."""
    import rasterio

    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(Path(path).expanduser(), driver="GTiff") as file:
            check_place_count(file.width * file.height, str(path))
            if file.crs is None or file.transform.b or file.transform.d:
                raise InputError(f"{path} has no coordinate system, or is rotated. Export it as a north-up GeoTIFF.")
            values = file.read(1, masked=True).astype(float).filled(np.nan) * file.scales[0] + file.offsets[0]
            x = file.transform.c + file.transform.a * (np.arange(file.width) + 0.5)
            y = file.transform.f + file.transform.e * (np.arange(file.height) + 0.5)
            grid = xr.Dataset({"elevation": (("y", "x"), values, {"units": file.units[0] or "m"})}, {"x": x, "y": y})
            return _located(grid, pyproj.CRS(file.crs.to_wkt()), "x", "y", 1.0)
    except rasterio.RasterioIOError as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from error


def unprojected(grid: xr.Dataset) -> xr.Dataset:
    """With `lon` and `lat` from its grid mapping, if it has one."""
    mappings = [
        v.attrs for v in grid.variables.values() if {"grid_mapping_name", "crs_wkt", "spatial_ref"} & set(v.attrs)
    ]
    axes = {
        axis: dim
        for dim in grid.dims
        for axis, names in (("x", ("x", "easting", "rlon")), ("y", ("y", "northing", "rlat")))
        if dim in grid.coords and (str(dim).lower() in names or grid[dim].attrs.get("axis", "").lower() == axis)
    }
    if not mappings or len(axes) < 2:
        return grid
    check_place_count(grid.sizes[axes["x"]] * grid.sizes[axes["y"]], "The grid")
    try:
        crs = pyproj.CRS.from_cf(mappings[0])
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise InputError(f"The grid's projection cannot be read: {error}") from error
    return _located(grid, crs, axes["x"], axes["y"], 1000.0 if grid[axes["x"]].attrs.get("units") == "km" else 1.0)


def _located(grid: xr.Dataset, crs: pyproj.CRS, x: Any, y: Any, unit: float) -> xr.Dataset:
    if crs.is_geographic and not crs.is_derived:
        return grid.rename({x: "lon", y: "lat"})
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    lon, lat = np.nan_to_num(
        to_degrees.transform(*np.meshgrid(unit * grid[x], unit * grid[y])), nan=np.nan, posinf=np.nan
    )
    return grid.assign_coords(lon=((y, x), lon), lat=((y, x), lat))
