"""Files in and out. Every output passes the guard, and is written as a draft that then takes its place."""

from spatialgh.files.drafts import WriteError, replacing
from spatialgh.files.fits import FORMAT_VERSION, open_fit, save_fit
from spatialgh.files.guard import check_folder, check_outputs, check_writable, make_folder
from spatialgh.files.netcdf import attributes_of, is_netcdf, open_netcdf, open_result
from spatialgh.files.paths import PathLike, is_zarr, paths_of, resolved
from spatialgh.files.writers import write_csv, write_netcdf

__all__ = [
    "FORMAT_VERSION",
    "PathLike",
    "WriteError",
    "attributes_of",
    "check_folder",
    "check_outputs",
    "check_writable",
    "is_netcdf",
    "is_zarr",
    "make_folder",
    "open_fit",
    "open_netcdf",
    "open_result",
    "paths_of",
    "replacing",
    "resolved",
    "save_fit",
    "write_csv",
    "write_netcdf",
]
