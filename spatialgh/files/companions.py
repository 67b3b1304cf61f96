"""The file beside a fit that holds its daily values. A token in both, and not their names, ties the two together."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from spatialgh.errors import InputError
from spatialgh.files.guard import check_replaceable
from spatialgh.files.netcdf import DAYS, KIND, attributes_of
from spatialgh.files.paths import PathLike, expanded, resolved

TOKEN = "spatialgh_days_token"  # an attribute of both files
NAME = "spatialgh_days_file"  # an attribute of the fit: what its companion was first called


@dataclass(frozen=True)
class Companion:
    """What a fit's file says of its companion, and the `folders` in which to look for it."""

    token: str
    name: str
    folders: tuple[Path, ...]

    @classmethod
    def of(cls, fit: PathLike, attributes: dict[str, Any]) -> Companion | None:
        """That of the fit at this path, if it has one. It may lie beside the file, or beside a link to the file."""
        if TOKEN not in attributes or attributes.get(KIND) == DAYS:
            return None
        folders = dict.fromkeys([resolved(fit).parent, expanded(fit).parent.resolve()])
        return cls(str(attributes[TOKEN]), Path(str(attributes.get(NAME))).name, tuple(folders))

    def copies(self) -> Iterator[Path]:
        """The files that hold these days, under the first name or another."""
        for folder in self.folders:
            for path in _netcdf_files(folder, first=self.name):
                attributes = attributes_of(path)
                if attributes.get(KIND) == DAYS and attributes.get(TOKEN) == self.token:
                    yield path

    def locate(self) -> Path:
        """Where it is now. If it is nowhere, the error says which file is wanted."""
        if path := next(self.copies(), None):
            return path
        expected = self.folders[0] / self.name
        fault = "belongs to another fit, or cannot be read" if expected.exists() else "is missing"
        raise InputError(
            f"This needs the fit's daily values, and {expected} {fault}. Put the {self.name} that was written with "
            "the fit beside it and load the fit again, or fit again."
        )


def place_for(fit: Path, token: str) -> Path:
    """Where the days of the fit at this resolved path go: `fit.days.nc`, or `fit.days2.nc` if that is taken."""
    stem = fit.name.removesuffix(".nc")
    paths = (fit.with_name(f"{stem}.days{number if number > 1 else ''}.nc") for number in count(1))
    return next(path for path in paths if not path.exists(follow_symlinks=False) or is_spare(path, fit, token))


def is_spare(path: Path, fit: Path, token: str | None = None) -> bool:
    """Whether it is a companion that can go when `fit` is written, with the days of this token or with none.

    A renamed or copied fit in the same folder may still rely on it.
    """
    attributes = attributes_of(path)
    if attributes.get(KIND) != DAYS:
        return False
    try:
        folder = check_replaceable(path).parent
    except InputError:
        return False
    if attributes.get(TOKEN) == token:
        return True
    for other in _netcdf_files(folder):
        theirs = Companion.of(other, attributes_of(other))
        if theirs is None or theirs.token != attributes.get(TOKEN) or other.resolve() == fit:
            continue
        if all(copy.resolve() == path.resolve() for copy in theirs.copies()):
            return False
    return True


def _netcdf_files(folder: Path, first: str | None = None) -> Iterator[Path]:
    if first:
        yield folder / first
    yield from sorted(folder.glob("[!.]*.nc*", case_sensitive=False))
