"""A fit on disk: one NetCDF file with a header, and for a station fit a companion with the daily values."""

from importlib.metadata import version
from pathlib import Path

import xarray as xr

from spatialgh.errors import InputError
from spatialgh.files import permissions
from spatialgh.files.companions import NAME, TOKEN, Companion, is_spare, place_for
from spatialgh.files.drafts import drafting, explained, publish, replacing
from spatialgh.files.guard import check_replaceable, check_writable
from spatialgh.files.netcdf import DAYS, KIND, attributes_of, open_netcdf
from spatialgh.files.paths import PathLike
from spatialgh.files.writers import check_not_zarr, fill_netcdf

FORMAT_VERSION = 4


def save_fit(dataset: xr.Dataset, kind: str, path: PathLike, days: xr.Dataset | None = None) -> Path | None:
    """Write a fit, and any `days`, which have a token among their attributes. The result is the path of the days.

    The companion of a fit that this one replaces goes with that fit.
    """
    check_not_zarr(path)
    target, dataset = check_writable(path), _with_header(dataset, kind)
    earlier = Companion.of(target, attributes_of(target))
    if days is None:
        companion = None
        with replacing(path) as draft:
            fill_netcdf(dataset, draft)
    else:
        companion = place_for(target, days.attrs[TOKEN])
        dataset = dataset.assign_attrs({TOKEN: days.attrs[TOKEN], NAME: companion.name})
        with explained(path):
            _write_pair(dataset, target, _with_header(days, DAYS), check_replaceable(companion))
    if earlier and earlier.token != dataset.attrs.get(TOKEN):
        outdated = earlier.folders[0] / earlier.name
        if attributes_of(outdated).get(TOKEN) == earlier.token and is_spare(outdated, target):
            outdated.unlink()
    return companion


def open_fit(path: PathLike) -> tuple[str, xr.Dataset]:
    """The kind and the contents of a stored fit."""
    with open_netcdf(path) as dataset:
        if KIND not in dataset.attrs:
            raise InputError(f"{path} is not a fit. Write one with `spatialgh fit` or fit.save().")
        if dataset.attrs["spatialgh_format"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer release ({dataset.attrs['source']}). Upgrade to open it.")
        if dataset.attrs[KIND] == DAYS:
            raise InputError(f"{path} is not a fit, but the daily values of one. Name the fit that is beside it.")
        return dataset.attrs[KIND], dataset.load()


def _with_header(dataset: xr.Dataset, kind: str) -> xr.Dataset:
    header = {KIND: kind, "spatialgh_format": FORMAT_VERSION, "source": f"spatialgh {version('spatialgh')}"}
    return dataset.assign_attrs(header)


def _write_pair(fit: xr.Dataset, fit_path: Path, days: xr.Dataset, days_path: Path) -> None:
    """Neither file is replaced until both are whole. The days are never more open than the fit."""
    with (
        drafting(fit_path, ".nc", private=fit_path.exists()) as fit_draft,
        drafting(days_path, ".nc", private=True) as days_draft,
    ):
        fill_netcdf(fit, fit_draft.path)
        fill_netcdf(days, days_draft.path)
        fit_draft.finish()
        days_draft.finish()
        if days_path.exists():
            permissions.narrow(days_draft.path, fit_draft.path)
        else:
            permissions.inherit(days_draft.path, fit_draft.path)
        publish([days_draft, fit_draft])
