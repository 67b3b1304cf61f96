"""One way in for station files, whatever holds them."""

import codecs
import gzip
import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from spatialgh.errors import InputError, check_choice, listed
from spatialgh.files import is_netcdf, open_netcdf
from spatialgh.progress import working
from spatialgh.stations import cf, ghcn
from spatialgh.stations.contents import SIMULATED, Contents, assemble, day_numbers
from spatialgh.stations.names import TEMPERATURES, UNITS, unit_name
from spatialgh.stations.quality import clean, without_data

MOST_BYTES = 2_000_000_000  # of one unpacked file
Years = str | int | tuple[int, int] | None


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
        Files, folders, tar archives or Datasets: GHCN-Daily .dly records with ghcnd-stations.txt, plain or
        gzipped, and CF station NetCDF.
    units
        "degC", "degF", "K" or "0.1degC", for files that do not state theirs.
    years
        Keeps only a period, such as "1981-2010".

    Returns
    -------
    `tmax`, `tmin` and `tmean`, where there are any, with `station_id`, `station_name`, `lon`, `lat` and
    `elevation`. `masked` counts what was masked, by reason and station.
    """
    if units is not None:
        check_choice("units", units := unit_name(units) or units, UNITS)
    period, whole, unread, seen = parse_years(years), Contents(), list[str](), []
    met = set[str]()
    start, end = day_range(period) if period else (-np.inf, np.inf)
    flat = [source for item in sources for source in (item if isinstance(item, list | tuple) else [item])]
    with working("Reading"):
        for contents in (found for source in flat for found in _contents(source, units, unread)):
            whole.places += contents.places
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
        named = listed(source if isinstance(source, str | os.PathLike) else "the Dataset" for source in flat)
        raise InputError(f"No daily temperatures were found in {named or 'the empty list of files'}.{passed}")
    empty = sorted(met - {series.station for series in whole.series})
    attributes = {"comment": SIMULATED * whole.simulated, "stations_without_data": "\n".join(empty)}
    return clean(*assemble(whole)).assign_attrs({name: text for name, text in attributes.items() if text})


def as_stations(stations: Any, years: Years) -> xr.Dataset:
    """Paths or a user's Dataset, through the same checks. A Dataset without units is in degC.

    A Dataset keeps its other numbers for each station, which may be covariates.
    """
    if not isinstance(stations, xr.Dataset):
        return read_stations(stations, years=years)
    names = cf.roles(stations)
    bare = {
        names[n]: stations[names[n]] for n in TEMPERATURES if n in names and "units" not in stations[names[n]].attrs
    }
    read = read_stations(stations.assign({n: v.assign_attrs(units="degC") for n, v in bare.items()}), years=years)
    if "station_id" in stations.variables and stations["station_id"].ndim == 1:
        ids = stations["station_id"]
        rows = [np.argmax(ids.to_numpy().astype(str) == station) for station in read["station_id"].to_numpy()]
        for name, variable in stations.variables.items():
            if (
                variable.dims == ids.dims
                and name not in read.variables
                and name not in ids.dims
                and variable.dtype.kind in "fiub"
            ):
                read.coords[name] = "station", variable.to_numpy()[rows]
    empty = "\n".join([*without_data(stations), *without_data(read)])
    return read.assign_attrs(stations_without_data=empty) if empty else read


def _check_daily(days: np.ndarray, station: str) -> None:
    gaps = np.diff(np.sort(days))
    if len(gaps) > 10 and gaps.min() >= 28 and np.median(gaps) <= 31:
        raise InputError(f"Station {station} has monthly data, and daily values are needed.")


def _contents(source: Any, units: str | None, unread: list[str]) -> Iterator[Contents]:
    if isinstance(source, xr.Dataset):
        yield cf.read_dataset(source, "the Dataset", units)
        return
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Stations come from files or a Dataset, not from a {type(source).__name__}.")
    root = Path(source).expanduser()
    if not root.exists():
        raise InputError(f"There is no file or folder {source}.")
    inside = (path for path in sorted(root.rglob("*")) if not re.search(r"(^|/)\.", path.relative_to(root).as_posix()))
    for path in filter(Path.is_file, inside) if root.is_dir() else [root]:
        for name, contents in _file_contents(path, units, named=path == root):
            if contents is not None:
                yield contents
            elif (path == root and name == str(path)) or re.search(r"\.dly(\.gz)?$", name, re.IGNORECASE):
                raise InputError(f"{name} is not a GHCN-Daily .dly file, a GHCN station list or a NetCDF file.")
            else:
                unread.append(name)


def _file_contents(path: Path, units: str | None, named: bool) -> Iterator[tuple[str, Contents | None]]:
    """What a file or each member of an archive holds; None where it is not station data."""
    if is_netcdf(path):
        with open_netcdf(path) as dataset:
            # A folder may also hold a grid or an earlier fit.
            wanted = named or set(TEMPERATURES) & set(cf.roles(dataset))
            yield str(path), cf.read_dataset(dataset, path.name, units) if wanted else None
        return
    try:
        if re.search(r"\.(tar(\.\w+)?|tgz)$", path.name, re.IGNORECASE):
            with tarfile.open(path, "r|*") as archive:
                for member in archive:
                    if member.isfile() and not Path(member.name).name.startswith("."):
                        yield _parsed(archive.extractfile(member), f"{member.name} in {path}")
        else:
            with path.open("rb") as file:
                yield _parsed(file, str(path))
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from error


def _parsed(file: Any, name: str) -> tuple[str, Contents | None]:
    data = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(f"{name} unpacks to more than the limit of {MOST_BYTES / 1e9:g} GB. Split it.")
    data = data.removeprefix(codecs.BOM_UTF8)
    for pattern, read in ((ghcn.RECORD, ghcn.read_records), (ghcn.LISTING, ghcn.read_listing)):
        if pattern.search(data[:5000]):
            return name, read(data, name)
    return name, None
