"""One way in for station files, whatever holds them."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from spatialgh.errors import InputError, check_choice, listed, warn
from spatialgh.files import paths_of
from spatialgh.progress import working
from spatialgh.stations.assemble import assemble
from spatialgh.stations.columns import REMEDY, Columns, parse_columns
from spatialgh.stations.containers import contents_of
from spatialgh.stations.contents import SIMULATED, Contents, Note, day_numbers, if_daily
from spatialgh.stations.file_names import name_after_files
from spatialgh.stations.identity import identify
from spatialgh.stations.quality import clean
from spatialgh.stations.report import MOST_NAMED, ReadingWarning, described, heavy_losses
from spatialgh.stations.source import OTHER_ENCODING, Options
from spatialgh.stations.units import unit_name
from spatialgh.stations.variables import TEMPERATURES, Variable, recorded_for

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


def read_stations(
    *sources: Any,
    units: str | None = None,
    years: Years = None,
    columns: Columns = None,
    encoding: str | None = None,
    quality_control: bool = True,
    variable: Variable | None = None,
) -> xr.Dataset:
    """Read daily temperatures into a Dataset on (station, time), in degC, with doubtful values masked.

    Every file, column, row and station is either used, or named with the reason in the attribute `notes`. The notes
    that may change a result are also warnings.

    Parameters
    ----------
    *sources
        Files, folders, archives, Zarr stores, DataFrames or Datasets: GHCN-Daily, NCEI, GSOD, ECA&D, DWD, KNMI, BoM,
        Meteostat, RClimDex, climatol, CF NetCDF, and your own CSV, Excel or Parquet tables. A table of stations gives
        their coordinates.
    units
        "degC", "degF", "K" or "0.1degC", for files that do not state theirs.
    years
        Keeps only a period, such as "1981-2010".
    columns
        What your files call each of our names, such as {"date": "fecha", "tmax": "MAX"}. The names are `date` (or
        `year`, `month` and `day`), `tmax`, `tmin`, `tmean`, `station_id`, `station_name`, `lon`, `lat`, `elevation`,
        `element`, `value` and `units`. Give a list where the files differ.
    encoding
        That of the text files, such as "cp1252" or "utf-16". Default: UTF-8, or that of a publisher's format.
    quality_control
        Whether to mask stuck sensors, zeros that stand for missing values, repeated months, isolated values and those
        that the neighbours contradict. If false, fits of the result also take each station's elevation and place on
        trust. Flagged and impossible values, and a minimum above its maximum, are always masked.
    variable
        A `Variable` to read in place of the temperatures. `units` and `columns` are then about it, and of quality
        control only its limits apply.

    Returns
    -------
    xarray.Dataset
        `tmax`, `tmin` and `tmean`, where there are any, with `station_id`, `station_name`, `lon`, `lat` and
        `elevation`. `masked` counts what was masked, by reason and station.

    Examples
    --------
    >>> table = pd.DataFrame({"fecha": ["2001-01-30", "2001-01-31"], "MAX": [41, 50]})
    >>> sg.read_stations(table, units="degF", columns={"date": "fecha", "tmax": "MAX"})["tmax"].values
    array([[ 5., 10.]])
    """
    variables = recorded_for(variable)
    stations = clean(*gather(sources, units, years, columns, encoding, variables), variables, screen=quality_control)
    for line in heavy_losses(stations):
        warn(line, ReadingWarning)
    stations.encoding["source"] = paths_of(sources)  # so that nothing made from them is written over them
    return stations


def gather(
    sources: Iterable[Any],
    units: str | None,
    years: Years,
    columns: Columns = None,
    encoding: str | None = None,
    variables: Mapping[str, Variable] = TEMPERATURES,
) -> tuple[xr.Dataset, dict[str, np.ndarray], set[str]]:
    """The stations before quality control.

    With them come, by reason, how many values of each the reading has masked, and the ids of those whose values have
    all been through quality control before.
    """
    period = parse_years(years)
    options = _options(variables, units, period, columns, encoding)
    flat = [source for item in sources for source in (item if isinstance(item, list | tuple) else [item])]
    files, ends = [], []
    with working("Reading"):
        for contents in contents_of(flat, options):
            ends += _keep_period(contents, options)
            files.append(contents)
    notes = [note for contents in files for note in contents.notes]
    if not ends:
        raise _nothing_found(flat, options, notes)
    _check_mapping(options, files, notes)
    if period and not any(len(series.days) for contents in files for series in contents.series):
        first, last = np.array([min(ends), max(ends)], "datetime64[D]")
        raise InputError(f"There are no data in {period[0]}-{period[1]}. The records run from {first} to {last}.")
    notes += name_after_files(files)
    notes += identify(files)
    met = {series.station for contents in files for series in contents.series}
    screened = met - {record.station for file in files for record in file.series if record.station not in file.screened}
    notes += [
        Note("Stations had been through quality control, and were not screened again", file.source, True, count)
        for file in files
        if (count := len(file.screened & screened))
    ]
    stations, counts, decided = assemble(files, variables)
    notes += decided
    for line in described((note for note in notes if not note.minor), MOST_NAMED):
        warn(line, ReadingWarning)
    attributes = {
        "comment": SIMULATED * any(contents.simulated for contents in files),
        "stations_without_data": "\n".join(sorted(met - set(stations["station_id"].to_numpy().tolist()))),
        "notes": "\n".join(described(notes)),
    }
    return stations.assign_attrs({name: text for name, text in attributes.items() if text}), counts, screened


def _options(
    variables: Mapping[str, Variable],
    units: str | None,
    period: tuple[int, int] | None,
    columns: Columns,
    encoding: str | None,
) -> Options:
    if units is not None:
        variable = next(iter(variables.values()))
        check_choice("units", units := unit_name(units, variable) or units, [variable.units, *variable.conversions])
    try:
        "a".encode(encoding or "utf-8")
    except LookupError as error:
        raise InputError(f"There is no encoding called {encoding!r}. Excel's are utf-8, cp1252 and utf-16.") from error
    days = tuple(day_range(period).tolist()) if period else Options.days
    return Options(units, (*parse_columns(columns, variables), *_spellings(variables)), encoding, days, variables)


def _spellings(variables: Mapping[str, Variable]) -> list[tuple[str, str]]:
    """A variable of the user's is found as if each of its names had been given in `columns`."""
    others = [variable for name, variable in variables.items() if name not in TEMPERATURES]
    return [(variable.name, label) for variable in others for label in (variable.name, *variable.spellings)]


def _keep_period(contents: Contents, options: Options) -> list[int]:
    """Drop a file's unwanted variables and days, and return the first and last day of each series that it had."""
    (start, end), ends = options.days, []
    if others := {series.variable for series in contents.series} - set(options.variables):
        contents.notes.append(
            Note("Other variables were not used", f"{listed(sorted(others))} in {contents.source}", True)
        )
        contents.series = [series for series in contents.series if series.variable not in others]
    for index, series in enumerate(contents.series):
        series = if_daily(series, f"station {series.station} in {contents.source}", contents.notes)
        ends += [series.days.min(), series.days.max()] if len(series.days) else []
        kept = (series.days >= start) & (series.days < end)
        contents.series[index] = series.take(kept)
        if outside := int((~kept).sum()):
            contents.notes.append(Note("Values outside the years were left out", series.variable, True, outside))
    return ends


def _nothing_found(sources: list[Any], options: Options, notes: list[Note]) -> InputError:
    named = listed(
        source if isinstance(source, str | os.PathLike) else f"the {type(source).__name__}" for source in sources
    )
    what = "temperatures" if options.variables == TEMPERATURES else f"values of {options.wanted}"
    lines = [
        f"No daily {what} were found in {named or 'the empty list of files'}.",
        *described(notes, MOST_NAMED),
    ]
    if any("olumns" in line or "elements" in line for line in lines):
        lines.append(REMEDY)
    if any("the encoding" in line for line in lines):
        lines.append(OTHER_ENCODING)
    return InputError("\n".join(lines))


def _check_mapping(options: Options, files: list[Contents], notes: list[Note]) -> None:
    """A mistyped header must not leave another column to stand in for the one that was meant."""
    found = {pair for contents in files for pair in contents.mapped} | set(_spellings(options.variables))
    if missing := [f"{label!r} for {name}" for name, label in options.columns if (name, label) not in found]:
        lines = [f"No file that was read has the column {listed(missing)}.", *described(notes, MOST_NAMED)]
        raise InputError("\n".join(lines))
