"""Which file a path means."""

import os
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from spatialgh.errors import InputError

type PathLike = str | os.PathLike[str]
type Identity = tuple[int, int]  # a device and an inode, which all the names of one file share


def expanded(path: PathLike) -> Path:
    """The path with a leading `~` spelt out."""
    try:
        return Path(path).expanduser()
    except RuntimeError as error:
        raise InputError(f"{path} starts with a home folder that is not known. Give the full path.") from error


def resolved(path: PathLike) -> Path:
    """The absolute path, without `~`, `..` or symbolic links. The file need not exist."""
    return expanded(path).resolve()


def is_zarr(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".zarr"


def paths_of(*sources: object) -> tuple[Path, ...]:
    """The files and folders behind a call's arguments: paths, lists of them, and Datasets that were read from files."""
    paths: list[Path] = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            paths.append(resolved(source))
        elif isinstance(source, list | tuple):
            paths += paths_of(*source)
        elif isinstance(source, xr.DataArray):
            paths += paths_of(source.encoding.get("source"))
        elif isinstance(source, xr.Dataset):
            paths += paths_of(source.encoding.get("source"))
            paths += paths_of([variable.encoding.get("source") for variable in source.variables.values()])
    return tuple(dict.fromkeys(paths))


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def members(folder: Path) -> Iterator[Identity]:
    """Every file and folder below a folder, also those that it holds through links."""
    seen = set[Identity]()
    for parent, folders, names in folder.walk(follow_symlinks=True):
        if (key := identity(parent.stat())) in seen:  # a link has led back
            folders.clear()
            continue
        seen.add(key)
        yield key
        yield from (identity(path.stat()) for name in names if (path := parent / name).exists())
