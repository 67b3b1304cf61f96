"""A station fit's daily values on disk. They are kept apart from the fit, because station data are often licensed."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.records import Records
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.errors import InputError
from spatialgh.files import PathLike, open_netcdf, save_fit
from spatialgh.files.companions import NAME, TOKEN, Companion
from spatialgh.stations.read import day_range

ABOUT = "The daily station values of a spatialgh fit. Hand this file on only as the data's licence allows."
SAVED_APART = (
    "The daily values are in %s. Keep it beside the fit for changes, weather and left-out scores. "
    "%s holds none, and can be handed on alone."
)
logger = logging.getLogger("spatialgh")


def save(fit: xr.Dataset, path: PathLike, records: Mapping[str, Records], parts: Mapping[str, Surfaces]) -> Path | None:
    """Write a fit's Dataset, with any `records` in a companion file, and return the companion's path."""
    if isinstance(records, AbsentRecords):  # Its companion may yet turn up.
        absent = records.companion
        logger.warning("%s is saved without its daily values, since %s could not be read.", path, absent.name)
        return save_fit(fit.assign_attrs({TOKEN: absent.token, NAME: absent.name}), "stations", path)
    if not records:
        return save_fit(fit, "stations", path)
    companion = save_fit(fit, "stations", path, _to_dataset(records, parts))
    logger.warning(SAVED_APART, companion, path)
    return companion


def _to_dataset(records: Mapping[str, Records], parts: Mapping[str, Surfaces]) -> xr.Dataset:
    """Return a companion's contents. Its token is a digest of the fit and one of the values, so a save repeats it."""
    days = xr.Dataset(coords={"day": next(iter(records.values())).days.astype("datetime64[D]").astype("datetime64[s]")})
    for name, record in records.items():
        days[f"{name}_values"] = (f"{name}_station", "day"), record.values
        days.coords[f"{name}_station_id"] = f"{name}_station", record.ids
    of_fit = _digest(part.pseudo_observations.information_vector for part in parts.values())
    of_values = _digest(record.values for record in records.values())
    return days.assign_attrs({"title": ABOUT, TOKEN: f"{of_fit}-{of_values}"})


def from_dataset(
    dataset: xr.Dataset, parts: Mapping[str, Surfaces], years: tuple[int, int], breaks: pd.DataFrame
) -> dict[str, Records]:
    """Return the records in a companion, or in a fit of formats 2 and 3, which held them itself."""
    records, days = {}, np.arange(*day_range(years))
    for variable, part in parts.items():
        if (values := dataset.get(f"{variable}_values")) is not None:
            ids = part.network.stations["station_id"].to_numpy(str)
            records[variable] = Records(part.variable, ids, days, values.to_numpy(), breaks)
    return records


def read(
    companion: Companion, parts: Mapping[str, Surfaces], years: tuple[int, int], breaks: pd.DataFrame
) -> Mapping[str, Records]:
    """Read all the records in a fit's companion at once, since the file may be replaced while the fit is used."""
    try:
        path = companion.locate()
    except InputError as error:
        return AbsentRecords(companion, tuple(parts), str(error))
    with suppress(InputError, RuntimeError), open_netcdf(path) as dataset:  # the latter is NetCDF's for a bad chunk
        records = from_dataset(dataset, parts, years, breaks)
        if companion.token.endswith(_digest(record.values for record in records.values())):
            return records
    cause = f"{path} was changed or damaged after it was written. Restore it and load the fit again, or fit again."
    return AbsentRecords(companion, tuple(parts), cause)


@dataclass(frozen=True, eq=False)
class AbsentRecords(Mapping[str, Records]):
    """This stands for the records of a companion that could not be read. Any use is an error that says why."""

    companion: Companion
    variables: tuple[str, ...]
    cause: str

    def __getitem__(self, variable: str) -> Records:
        raise InputError(self.cause)

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)


def _digest(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        # NaN has many bit patterns, and a file need not keep them apart.
        digest.update(np.where(np.isnan(array), np.inf, array).astype("<f4", order="C").data)
    return digest.hexdigest()[:32]
