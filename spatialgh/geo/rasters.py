"""A GeoTIFF as a Dataset that follows the CF conventions."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from spatialgh.errors import InputError, listed, warn
from spatialgh.files import PathLike
from spatialgh.stations.names import standard_names

MOST_PLACES = 50_000_000


def check_place_count(size: int, source: str) -> None:
    if not 0 < size <= MOST_PLACES:
        raise InputError(f"{source} has {size:,} places. It needs at least one, and the limit is {MOST_PLACES:,}.")


def is_tiff(path: PathLike) -> bool:
    with Path(path).expanduser().open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_geotiff(path: PathLike, covariates: Sequence[str] | None) -> xr.Dataset:
    """Its bands, unpacked and masked, at the centres of their cells. GDAL allows for a file that gives points."""
    import rasterio

    try:
        with (
            warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
            rasterio.Env(GTIFF_REPORT_COMPD_CS=True),  # or else older files hide their vertical unit
            rasterio.open(Path(path).expanduser(), driver="GTiff") as file,
        ):
            check_place_count(file.width * file.height, str(path))
            if not file.crs or file.transform.is_identity or file.transform.b or file.transform.d:
                raise InputError(f"{path} has no coordinate system, or is rotated. Export it as a north-up GeoTIFF.")
            x = file.transform.c + file.transform.a * (np.arange(file.width) + 0.5)
            y = file.transform.f + file.transform.e * (np.arange(file.height) + 0.5)
            layers = {name: _layer(file, band) for name, band in _bands(file, covariates, path).items()}
            mapping = xr.Variable((), 0, {"crs_wkt": file.crs.to_wkt(version="WKT2_2019")})
    except rasterio.RasterioIOError as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from error
    axes = {name: (name, values, {"axis": name.upper()}) for name, values in (("x", x), ("y", y))}
    return xr.Dataset(layers, {**axes, "spatial_ref": mapping})


def _bands(file: Any, covariates: Sequence[str] | None, path: PathLike) -> dict[str, int]:
    """The band of each variable, from 0. Descriptions name them, and a lone or nameless first one is the elevation."""
    colours = [colour.name for colour in file.colorinterp]
    if {"red", "green", "blue"} <= set(colours) and file.dtypes[0] == "uint8":
        raise InputError(f"{path} is a picture in red, green and blue. Give a GeoTIFF of the elevations themselves.")
    bands = [band for band, colour in enumerate(colours) if colour != "alpha"]
    descriptions = [file.descriptions[band] for band in bands]
    if len(bands) == 1:
        return {descriptions[0] if descriptions[0] in (covariates or ()) else "elevation": bands[0]}
    named = {name: band for name, band in zip(descriptions, bands, strict=True) if name}
    if len(named) < sum(map(bool, descriptions)):
        raise InputError(f"{path} has several bands of one name: {listed(descriptions)}. Give each its own.")
    unnamed = [band for band in bands if band not in named.values()]
    others = [name for name in named if name == "elevation" or name not in (covariates or ())]
    if bands[0] in unnamed and "elevation" not in standard_names(others):
        named["elevation"] = unnamed.pop(0)
    if unnamed:
        numbers = listed(band + 1 for band in unnamed)
        warn(f"These bands of {path} have no description, and were not used: {numbers}.")
    return named


def _layer(file: Any, band: int) -> xr.Variable:
    stored = file.read(band + 1, masked=True).astype(float).filled(np.nan)
    tags = {name.lower(): value for name, value in file.tags(band + 1).items()}
    unit = file.units[band] or tags.get("units")
    return xr.Variable(("y", "x"), stored * file.scales[band] + file.offsets[band], {"units": unit} if unit else {})
