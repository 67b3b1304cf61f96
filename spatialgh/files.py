"""Files in and out: atomic writes, and the header that marks a stored fit."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import xarray as xr

from spatialgh.errors import InputError

FORMAT_VERSION = 3
type PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> Path:
    """Refuse an output path now that would fail after the work is done."""
    target = Path(path).expanduser()
    if target.is_dir() and not (is_zarr(target) and (target / "zarr.json").is_file()):
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that replaces `path` once it is written whole."""
    target = check_writable(path).resolve()
    draft = target.with_name(f".{target.stem}.{uuid.uuid4().hex[:8]}{target.suffix}")
    old = draft.with_suffix(".old")
    try:
        yield draft
        if draft.is_dir():  # a folder cannot replace another, so the old one steps aside
            if target.exists():
                target.rename(old)
        else:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(target)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


def is_zarr(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".zarr"


def open_result(path: PathLike) -> xr.Dataset:
    """A Zarr store or a NetCDF file, read as it is needed."""
    if Path(path).expanduser().is_dir():
        return xr.open_zarr(Path(path).expanduser(), chunks=None, consolidated=False, decode_timedelta=False)
    return open_netcdf(path)


def write_netcdf(dataset: xr.Dataset, path: PathLike) -> None:
    if is_zarr(path):
        raise InputError(f"{path}: this is written as NetCDF (.nc). Climatologies and weather may be Zarr.")
    packed = {name: {"zlib": True, "complevel": 1} for name, v in dataset.data_vars.items() if v.dtype.kind in "fiu"}
    with replacing(path) as draft:
        dataset.drop_encoding().to_netcdf(draft, engine="netcdf4", encoding=packed)


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    with replacing(path) as draft:
        table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True).to_csv(draft, index=False, float_format="%.4f")


def is_netcdf(path: PathLike) -> bool:
    if not Path(path).expanduser().is_file():
        raise InputError(f"There is no file {path}.")
    with Path(path).expanduser().open("rb") as file:
        return file.read(4) in (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def open_netcdf(path: PathLike) -> xr.Dataset:
    if not is_netcdf(path):
        raise InputError(f"{path} is not a NetCDF file.")
    try:
        return xr.open_dataset(path, engine="netcdf4", decode_timedelta=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as NetCDF. It may be cut short, or of another kind: {error}"
        ) from error


def save_fit(dataset: xr.Dataset, kind: str, path: PathLike) -> None:
    header = {"spatialgh_kind": kind, "spatialgh_format": FORMAT_VERSION, "source": f"spatialgh {version('spatialgh')}"}
    write_netcdf(dataset.assign_attrs(header), path)


def open_fit(path: PathLike) -> tuple[str, xr.Dataset]:
    """The kind and the contents of a stored fit."""
    with open_netcdf(path) as dataset:
        if "spatialgh_kind" not in dataset.attrs:
            raise InputError(f"{path} is not a fit. Write one with `spatialgh fit` or fit.save().")
        if dataset.attrs["spatialgh_format"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer release ({dataset.attrs['source']}). Upgrade to open it.")
        return dataset.attrs["spatialgh_kind"], dataset.load()
