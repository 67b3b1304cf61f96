"""Writing a Dataset or a table that is held in memory."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from spatialgh.errors import InputError
from spatialgh.files.drafts import replacing
from spatialgh.files.paths import PathLike, is_zarr


def write_netcdf(dataset: xr.Dataset, path: PathLike) -> None:
    check_not_zarr(path)
    with replacing(path) as draft:
        fill_netcdf(dataset, draft)


def fill_netcdf(dataset: xr.Dataset, draft: Path) -> None:
    """Write a Dataset, compressed, into a draft."""
    packed: dict[Any, dict[str, Any]] = {
        name: {"zlib": True, "complevel": 1} for name, v in dataset.data_vars.items() if v.dtype.kind in "fiu"
    }
    # CF allows no missing data in a coordinate, and xarray would give each a fill value.
    whole = [name for name, v in dataset.coords.items() if v.dtype.kind == "f" and not v.isnull().any()]
    encoding = packed | {name: {"_FillValue": None} for name in whole}
    dataset.drop_encoding().to_netcdf(draft, engine="netcdf4", encoding=encoding)


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    check_not_zarr(path)
    with replacing(path) as draft:
        table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True).to_csv(draft, index=False, float_format="%.4f")


def check_not_zarr(path: PathLike) -> None:
    if is_zarr(path):
        raise InputError(f"{path}: this is written as one file, such as NetCDF. Climatologies and weather may be Zarr.")
