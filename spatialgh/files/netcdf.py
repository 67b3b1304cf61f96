"""Opening NetCDF files and Zarr stores."""

from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from spatialgh.errors import InputError
from spatialgh.files.paths import PathLike, expanded, resolved
from spatialgh.files.stores import SEAL

KIND = "spatialgh_kind"  # the attribute that marks a fit, or the daily values of one
DAYS = "days"  # the kind of the latter


def is_netcdf(path: PathLike) -> bool:
    if not expanded(path).is_file():
        raise InputError(f"There is no file {path}.")
    with expanded(path).open("rb") as file:
        return file.read(4) in (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def open_netcdf(path: PathLike) -> xr.Dataset:
    if not is_netcdf(path):
        raise InputError(f"{path} is not a NetCDF file.")
    try:
        _check_whole(path)
        return _opened(path, engine="netcdf4")
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as NetCDF. It may be cut short, or of another kind: {error}"
        ) from error


def _check_whole(path: PathLike) -> None:
    """The NetCDF library reads zeros beyond the end of a classic file that was cut short, and reports nothing."""
    with expanded(path).open("rb") as file:
        if file.read(3) != b"CDF":
            return
    with netCDF4.Dataset(expanded(path)) as dataset:
        # In the header, an item takes its name and at least these many bytes.
        least = 32 + sum(len(name) + 8 for name in dataset.dimensions)
        for name, variable in dataset.variables.items():
            least += len(name) + 28 + 4 * variable.ndim + int(variable.size) * variable.dtype.itemsize
        for owner in (dataset, *dataset.variables.values()):
            for name, value in vars(owner).items():
                least += len(name) + 12 + (len(value) if isinstance(value, str) else np.asarray(value).nbytes)
    if (size := expanded(path).stat().st_size) < least:
        raise OSError(f"it has {size:,} bytes, and its header describes at least {least:,}.")


def open_result(path: PathLike) -> xr.Dataset:
    """A Zarr store or a NetCDF file, read as it is needed."""
    if not expanded(path).is_dir():
        return open_netcdf(path)
    dataset = _opened(path, engine="zarr", consolidated=False)
    dataset.attrs.pop(SEAL, None)  # it describes the store, not the data
    return dataset


def _opened(path: PathLike, **options: Any) -> xr.Dataset:
    """Times that xarray cannot decode stay numbers. A grid has no use for them, and a reader can say what is wrong."""
    try:
        return xr.open_dataset(resolved(path), decode_timedelta=False, **options)
    except ValueError, OverflowError:
        return xr.open_dataset(resolved(path), decode_timedelta=False, decode_times=False, **options)


def attributes_of(path: PathLike) -> dict[str, Any]:
    """The global attributes of a NetCDF file. Whatever cannot be read as one has none."""
    try:
        if not is_netcdf(path):
            return {}
        with netCDF4.Dataset(expanded(path)) as file:
            return {name: file.getncattr(name) for name in file.ncattrs()}
    except InputError, OSError:
        return {}
