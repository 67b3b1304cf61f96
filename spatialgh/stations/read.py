"""One way in for station files, whatever holds them."""

import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from spatialgh.errors import InputError, check_choice, listed
from spatialgh.progress import working
from spatialgh.stations.contents import SIMULATED, Contents, assemble, day_numbers
from spatialgh.stations.names import UNITS, unit_name
from spatialgh.stations.quality import clean
from spatialgh.stations.sources import contents_of

type Years = str | int | tuple[int, int] | None


def parse_years(years: Years) -> tuple[int, int] | None:
    """The first and last year of "1981-2010", (1981, 2010) or 1995."""
    if years is None:
        return None
    found = re.fullmatch(
        r"\W*(\d{4})(?:(?:\W+|\s*to\s*)(\d{4}))?\W*",
        years if isinstance(years, str) else " ".join(map(str, np.ravel(years))),
    )
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise InputError(f"Give years as first-last, such as 1981-2010, not {years!r}.")
    return int(found[1]), int(found[2] or found[1])


def day_range(years: tuple[int, int]) -> np.ndarray:
    """The first day of the period, and the first after it."""
    return day_numbers(np.array([years[0] - 1970, years[1] - 1969], "datetime64[Y]"))


def read_stations(*sources: Any, units: str | None = None, years: Years = None) -> xr.Dataset:
    """Read daily temperatures into a Dataset on (station, time), in degC, with doubtful values masked.

    Parameters
    ----------
    *sources
        Files, folders, archives, Zarr stores, DataFrames or Datasets: GHCN-Daily, NCEI, ECA&D, DWD, Meteostat, CF
        NetCDF, and your own CSV or Excel tables. A table of stations gives their coordinates.
    units
        "degC", "degF", "K" or "0.1degC", for files that do not state theirs.
    years
        Keeps only a period, such as "1981-2010".

    Returns
    -------
    xarray.Dataset
        `tmax`, `tmin` and `tmean`, where there are any, with `station_id`, `station_name`, `lon`, `lat` and
        `elevation`. `masked` counts what was masked, by reason and station.
    """
    return clean(*gather(sources, units, years))


def gather(sources: Iterable[Any], units: str | None, years: Years) -> tuple[xr.Dataset, dict[str, np.ndarray]]:
    """The stations before quality control, and by reason how many values of each the reading has masked."""
    if units is not None:
        check_choice("units", units := unit_name(units) or units, UNITS)
    period, whole, unread, seen = parse_years(years), Contents(), list[str](), []
    met = set[str]()
    start, end = day_range(period) if period else (-np.inf, np.inf)
    flat = [source for item in sources for source in (item if isinstance(item, list | tuple) else [item])]
    with working("Reading"):
        for contents in (found for source in flat for found in contents_of(source, units, unread)):
            whole.places += contents.places
            whole.rough_places += contents.rough_places
            met |= {series.station for series in contents.series}
            whole.simulated |= contents.simulated
            for series in contents.series:
                seen += [series.days.min(), series.days.max()] if len(series.days) else []
                _check_daily(series.days, series.station)
                if len((kept := series.take((series.days >= start) & (series.days < end))).days):
                    whole.series.append(kept)
    if seen and period and not whole.series:
        first, last = np.array([min(seen), max(seen)], "datetime64[D]")
        raise InputError(f"There are no data in {period[0]}-{period[1]}. The records run from {first} to {last}.")
    if not whole.series:
        passed = f" These files are of no known format: {listed(unread)}." if unread else ""
        named = listed(
            source if isinstance(source, str | os.PathLike) else f"the {type(source).__name__}" for source in flat
        )
        raise InputError(f"No daily temperatures were found in {named or 'the empty list of files'}.{passed}")
    empty = sorted(met - {series.station for series in whole.series})
    attributes = {"comment": SIMULATED * whole.simulated, "stations_without_data": "\n".join(empty)}
    stations, counts = assemble(whole)
    return stations.assign_attrs({name: text for name, text in attributes.items() if text}), counts


def _check_daily(days: np.ndarray, station: str) -> None:
    gaps = np.diff(np.sort(days))
    if len(gaps) > 10 and gaps.min() >= 28 and (np.median(gaps) <= 31 or gaps.min() >= 365):
        raise InputError(
            f"Station {station} has {'monthly' if gaps.min() < 365 else 'yearly'} data, and daily values are needed."
        )
