"""Results that are computed a slab at a time, and gathered in memory or written to a file by region.

xarray writes the coordinates. It cannot write a region of a NetCDF file, nor start an empty array without Dask, so
the slabs go straight into the arrays of netCDF4 or Zarr.
"""

import math
import shutil
import warnings
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import psutil
import xarray as xr

from spatialgh import files
from spatialgh.errors import InputError

CHUNK_PERIODS = 12

type Slab = tuple[str, tuple[Any, ...], np.ndarray]
"""A slab is an output's name, an index into it, and the values there."""


class Output(NamedTuple):
    """One array of a result. The result's `skeleton` has the sizes of its dimensions, and all the coordinates."""

    dims: tuple[str, ...]
    attributes: dict[str, Any]

    def shape(self, skeleton: xr.Dataset) -> tuple[int, ...]:
        return tuple(skeleton.sizes[dim] for dim in self.dims)

    def described(self, skeleton: xr.Dataset, in_file: bool = True) -> dict[str, Any]:
        """Return its attributes, with its grid mapping. In a file they also name its auxiliary coordinates."""
        coords = skeleton.coords.items() if in_file else ()
        auxiliary = [str(name) for name, c in coords if name not in self.dims and set(c.dims) <= set(self.dims)]
        links = {"grid_mapping": skeleton["computed"].attrs.get("grid_mapping"), "coordinates": " ".join(auxiliary)}
        return self.attributes | {key: names for key, names in links.items() if names}


def gather(skeleton: xr.Dataset, outputs: Mapping[str, Output], slabs: Iterable[Slab]) -> xr.Dataset:
    """Return the result in memory."""
    if (needed := _bytes(skeleton, outputs)) > psutil.virtual_memory().available / 2:
        raise InputError(f"This result takes {needed / 1e9:,.0f} GB. Give out= to write it to a file in pieces.")
    arrays = {name: np.full(output.shape(skeleton), np.nan, np.float32) for name, output in outputs.items()}
    for name, index, values in slabs:
        arrays[name][index] = values
    return skeleton.assign({n: (o.dims, arrays[n], o.described(skeleton, in_file=False)) for n, o in outputs.items()})


def write(
    skeleton: xr.Dataset, outputs: Mapping[str, Output], slabs: Iterable[Slab], out: files.PathLike, *inputs: object
) -> None:
    """Write the result as NetCDF or Zarr. It replaces `out` once it is whole, unless that is one of the `inputs`."""
    with files.replacing(out, *inputs) as draft:
        if (needed := _bytes(skeleton, outputs)) > shutil.disk_usage(draft).free:
            raise InputError(f"This result takes {needed / 1e9:,.0f} GB, and the disk has less room. Ask for less.")
        (_write_zarr if files.is_zarr(out) else _write_netcdf)(skeleton, outputs, slabs, draft)


def _bytes(skeleton: xr.Dataset, outputs: Mapping[str, Output]) -> int:
    return 4 * sum(math.prod(output.shape(skeleton)) for output in outputs.values())


def _write_zarr(skeleton: xr.Dataset, outputs: Mapping[str, Output], slabs: Iterable[Slab], path: Path) -> None:
    import zarr

    with warnings.catch_warnings(action="ignore", category=zarr.errors.UnstableSpecificationWarning):
        skeleton.to_zarr(path, consolidated=False)
        store, arrays = zarr.open_group(path), {}
        for name, index, values in slabs:
            if name not in arrays:
                output, shape = outputs[name], outputs[name].shape(skeleton)
                chunks = (*[1] * (len(shape) - values.ndim), *values.shape)  # A chunk is as large as a slab.
                about: dict[str, Any] = {"dimension_names": output.dims, "attributes": output.described(skeleton)}
                arrays[name] = store.create_array(
                    name, shape=shape, chunks=chunks, dtype="f4", fill_value=np.nan, **about
                )
            arrays[name][index] = values


def _write_netcdf(skeleton: xr.Dataset, outputs: Mapping[str, Output], slabs: Iterable[Slab], path: Path) -> None:
    slabs, whole = iter(slabs), skeleton["computed"].shape
    first = next(slabs)
    block = first[2].shape[-len(whole) :]  # of places
    skeleton.to_netcdf(path, engine="netcdf4")
    with netCDF4.Dataset(path, "a") as file:
        for name, output in outputs.items():
            # A chunk is written whole, so it needs no cache. An unlimited axis needs chunks, and parts of maps are
            # written three times as fast in them.
            *leading, periods = output.shape(skeleton)[: -len(whole)]
            chunk = *[1] * len(leading), 1 if block == whole else min(periods, CHUNK_PERIODS), *block
            chunks = chunk if block != whole or skeleton.encoding.get("unlimited_dims") else None
            array = file.createVariable(name, "f4", output.dims, fill_value=np.float32("nan"), chunksizes=chunks)
            array.set_var_chunk_cache(0)
            array.setncatts(output.described(skeleton))
        for name, index, values in chain([first], slabs):
            file[name][index] = values
