"""Refusing an output before the work is done: one of the wrong kind, or one that is an input."""

from pathlib import Path

from spatialgh.errors import InputError


def check_output(out: Path, *inputs: Path, zarr: bool = False) -> None:
    if out.suffix.lower() in (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".json", ".tif", *[".zarr"] * (not zarr)):
        raise InputError(f"--out {out}: data are written as NetCDF (.nc), and pictures as .png, .pdf, .svg or .jpg.")
    check_overwrite(out, *inputs)


def check_overwrite(out: Path, *inputs: Path) -> None:
    from spatialgh.files import check_writable

    target = check_writable(out)
    members = (member for path in inputs for member in [path, *path.rglob(target.name)] if member.is_file())
    for member in members if target.exists() else ():
        if member.samefile(target) and (member in inputs or not _is_own_output(member)):
            raise InputError(f"Writing {out} would overwrite an input. Give another name.")


def _is_own_output(path: Path) -> bool:
    """Whether a file inside an input folder is an earlier fit or picture, which is not read."""
    from spatialgh.files import is_netcdf, open_netcdf

    if not is_netcdf(path):
        return path.suffix.lower() in (".png", ".pdf", ".svg", ".jpg")
    with open_netcdf(path) as dataset:
        return "spatialgh_kind" in dataset.attrs
