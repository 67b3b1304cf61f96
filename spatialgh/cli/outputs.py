"""Refusing a command's output before the work is done. The guard is imported late, which keeps --help quick."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from spatialgh.errors import InputError

OTHER_FORMATS = (
    ".csv",
    ".tsv",
    ".txt",
    ".xls",
    ".xlsx",
    ".parquet",
    ".json",
    ".html",
    ".tif",
    ".tiff",
    ".grib",
    ".zip",
)


def check_output(out: Path, *inputs: Path, zarr: bool = False, picture: bool = False) -> None:
    """For data or a picture: its name must not promise another format."""
    from spatialgh.files.guard import PICTURES

    if out.suffix.lower() in (*OTHER_FORMATS, *PICTURES * (not picture), *[".zarr"] * (not zarr)):
        raise InputError(f"--out {out}: data are written as NetCDF (.nc), and pictures as .png, .pdf, .svg or .jpg.")
    check_overwrite(out, *inputs)


def check_overwrite(out: Path, *inputs: Path) -> None:
    from spatialgh.files import check_writable

    check_writable(out, *inputs)


def plot_paths(folder: Path, station_ids: Iterable[str]) -> dict[str, Path]:
    """A picture for each station. Ids that differ only in case are numbered, since many disks would merge them."""
    paths, uses = {}, Counter[str]()
    for station_id in station_ids:
        name = quote(station_id, safe="")
        uses[name.lower()] += 1
        number = f" ({uses[name.lower()]})" if uses[name.lower()] > 1 else ""
        paths[station_id] = folder / f"{name}{number}.png"
    return paths


def check_own_pictures(paths: Iterable[Path]) -> None:
    """The user named only their folder, so these may replace nothing but earlier pictures of ours."""
    for path in filter(Path.exists, paths):
        from spatialgh.plot.saving import is_own_png

        if not is_own_png(path):
            raise InputError(f"{path} is not marked as drawn by spatialgh. Move it, or give another folder.")
