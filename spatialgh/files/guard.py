"""Refusing an output that would do harm, or that would fail once the work is done."""

import os
import stat
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from spatialgh.errors import InputError
from spatialgh.files import stores
from spatialgh.files.netcdf import DAYS, KIND, attributes_of, open_netcdf
from spatialgh.files.paths import Identity, PathLike, expanded, identity, is_zarr, members, paths_of, resolved

PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
SIGNATURES = (b"\x89PNG", b"%PDF", b"<?xml", b"\xff\xd8", b"<!doctype html>")


def check_writable(path: PathLike, *inputs: object) -> Path:
    """The resolved path of an output that is safe to write.

    Parameters
    ----------
    path
        A file, or a Zarr store if its name ends in `.zarr`.
    *inputs
        What the work reads, as `paths_of` takes it. A folder stands for all that is in it.
    """
    return _check_writable(path, _Inputs(inputs))


def _check_writable(path: PathLike, inputs: _Inputs) -> Path:
    target = check_replaceable(path)
    if target.exists():
        inputs.check_not_among(path, target)
    if attributes_of(target).get(KIND) == DAYS:
        raise InputError(f"Writing {path} would overwrite an input: the daily values of a fit. Give another name.")
    return target


def check_outputs(paths: Sequence[PathLike], *inputs: object, folder: PathLike | None = None) -> None:
    """Check the outputs of one job, which must also differ from each other. `folder` is one that the job will make."""
    names: dict[object, PathLike] = {}
    for path in [*paths, *([folder] if folder else [])]:
        for name in _names(resolved(path)):
            if name in names:
                raise InputError(f"Two outputs would be one file: {names[name]} and {path}. Give each its own name.")
            names[name] = path
    to_make = check_folder(folder) if folder else None
    read = _Inputs(inputs)
    for path in paths:
        if resolved(path).parent != to_make or resolved(path).parent.exists():
            _check_writable(path, read)


def check_replaceable(path: PathLike) -> Path:
    """The resolved path, if there is nothing there or what we may replace, in a folder that we can write to."""
    target = resolved(path)
    with _explained(path):
        # A link to a pipe has a status of its own, but no name to resolve to.
        status = _status(expanded(path)) or _status(target)
    if status is not None:
        _check_kind(path, target, status)
        # The bits count even for root, to whom the system denies nothing.
        if not (status.st_mode & 0o222 and os.access(target, os.W_OK)):
            raise InputError(f"{path} is read-only. Give another name, or make it writable.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    _check_open(path, target.parent)
    return target


def check_folder(path: PathLike) -> Path:
    """The resolved path of a folder that files can be added to, once it is made."""
    folder = resolved(path)
    with _explained(path):
        nearest = next(place for place in (folder, *folder.parents) if _status(place))
    if not nearest.is_dir():
        raise InputError(f"Cannot make the folder {path}: {nearest} is a file. Give another name.")
    _check_open(path, nearest)
    return folder


def make_folder(path: PathLike, mode: int = 0o777) -> Path:
    """Make a folder for outputs, unless it is there."""
    folder = check_folder(path)
    with _explained(path):
        folder.mkdir(mode, parents=True, exist_ok=True)
    return folder


def _check_kind(path: PathLike, target: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        if not (is_zarr(path) and stores.is_store(target)):
            raise InputError(f"{path} is a folder. Name a file to write.")
        if not stores.is_untouched(target):
            raise InputError(
                f"{path} is a Zarr store that spatialgh did not write, or that was changed since. Replacing it would "
                "delete all that it holds. Give another name, or remove it yourself."
            )
    elif not stat.S_ISREG(status.st_mode) or _is_printed_to(status):
        raise InputError(f"{path} is a special file, such as a device, a pipe or the printed output. Name a file.")


def _is_printed_to(status: os.stat_result) -> bool:
    """Whether it is this process's standard output or error, which look like plain files when they are redirected."""
    for descriptor in (1, 2):
        with suppress(OSError):  # it may be closed
            if os.path.samestat(status, os.fstat(descriptor)):
                return True
    return False


def _check_open(path: PathLike, folder: Path) -> None:
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: there is no permission to write in {folder}. Choose another folder.")
    for parent in (folder, *folder.parents):
        if stores.is_store(parent):
            raise InputError(f"{path} lies inside the Zarr store {parent}. Choose a place outside it.")


@dataclass
class _Inputs:
    """What a job reads. It is listed once for all of the job's outputs, and only if one of those exists."""

    sources: tuple[object, ...]

    @cached_property
    def named(self) -> dict[Identity, Path]:
        return {identity(path.stat()): path for path in paths_of(*self.sources) if path.exists()}

    @cached_property
    def in_folders(self) -> dict[Identity, Path]:
        return {member: path for path in self.named.values() if path.is_dir() for member in members(path)}

    def check_not_among(self, path: PathLike, target: Path) -> None:
        if (key := identity(target.stat())) in self.named:
            raise InputError(f"Writing {path} would overwrite an input. Give another name.")
        if key in self.in_folders and not _is_passed_over(target):
            folder = self.in_folders[key]
            raise InputError(f"Writing {path} would overwrite an input, in the folder {folder}. Give another name.")


def _is_passed_over(target: Path) -> bool:
    """Whether it is a fit, a result, a picture or a page, none of which is read from a folder of stations."""
    if target.is_dir():
        return all((target / name).is_dir() for name in stores.MASKS)
    if target.suffix.lower() in (*PICTURES, ".html"):
        with target.open("rb") as file:
            return file.read(20).startswith(SIGNATURES)
    if not (attributes := attributes_of(target)):
        return False
    with open_netcdf(target) as dataset:
        return KIND in attributes or set(dataset.variables) >= stores.MASKS


def _names(target: Path) -> Iterator[object]:
    """What two outputs must not share. Many disks ignore case, and the way that an accent is encoded."""
    yield unicodedata.normalize("NFD", str(target)).casefold()
    if target.exists():
        yield identity(target.stat())


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another name or folder.") from error
