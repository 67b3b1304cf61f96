"""From a table of daily values or of stations, the user's own or a publisher's, to series and places."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from spatialgh.errors import InputError, listed
from spatialgh.stations.columns import REMEDY, Header, matching
from spatialgh.stations.contents import Contents, Series, day_numbers, if_daily
from spatialgh.stations.dates import check_daily_dates, parse_dates
from spatialgh.stations.delimited import TextTable, find_table
from spatialgh.stations.file_names import file_name, name_after_places
from spatialgh.stations.layout import FAILED, NOT_MEASURED, Dialect, Piece, TableLayout, suitability, words_of
from spatialgh.stations.names import parse_label
from spatialgh.stations.rows import Key, Rows
from spatialgh.stations.source import Source, stem
from spatialgh.stations.units import converted
from spatialgh.stations.variables import TEMPERATURES, Variable

OWN = Dialect()
MISSING_CODES = np.array([-9999, -9999.9, -999, -999.9, -99.9, -99.99, 999, 999.9, 9999, 9999.9], np.float32)
MISSING_DEGREES = -99  # in tenths, this is a real value
MOST_FLAGGED = 0.75  # of a table's values. Beyond it the flags mean something else, such as 1 for "validated".
PIECE_CELLS = 2_000_000


def read_text(source: Source, dialect: Dialect = OWN) -> Contents:
    table = find_table(source, suitability, source.options.columns + dialect.columns)
    return read_table(table, source, dialect)


def table_of(frames: Iterable[pd.DataFrame]) -> TextTable:
    """DataFrames with the same columns as one table. An index with a name, or of dates, counts as columns."""
    flat = map(_with_index_as_columns, frames)
    first = next(flat)
    step = max(PIECE_CELLS // max(first.shape[1], 1), 1)
    pieces = (
        frame.iloc[start : start + step].set_axis(range(frame.shape[1]), axis=1)
        for frame in chain([first], flat)
        for start in range(0, max(len(frame), 1), step)
    )
    return TextTable([str(label).strip() for label in first.columns], pieces)


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    if any(frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        return frame.reset_index(names="date", allow_duplicates=True)
    return frame


def read_table(table: TextTable, source: Source, dialect: Dialect = OWN) -> Contents:
    columns, used = source.options.columns + dialect.columns, set[int]()
    layout = TableLayout.of(Header.of(table.labels, columns), source)
    first = next(table.pieces)
    if _numbers_its_rows(first, layout):
        layout = TableLayout.of(Header.of(table.labels, columns, [layout.places["station_id"]]), source)
    rows, filled = Rows(source, layout, dialect), set[int]()
    for cells in chain([first], table.pieces):
        rows.add(Piece(table.labels, cells, used))
        filled |= {k for k, label in enumerate(table.labels) if label or cells[k].fillna("").to_numpy(bool).any()}
    if not dialect.publisher:  # the manual says what is read of a publisher's format
        _note_labels(source, layout)
        if table.titles:
            source.note("Lines above a header were passed over", minor=True, count=table.titles)
    for position in sorted(filled - used):
        source.note("Columns were not used", table.labels[position] or f"column {position + 1}", minor=True)
    contents = _daily_values(rows) if layout.dates else Contents(places=[_listed_places(rows)])
    in_name = [stem(source.name), *words_of(stem(source.name))]
    contents.mapped = {*layout.header.mapped, *rows.mapped, *(pair for pair in columns if matching(pair[1], in_name))}
    contents.publisher = dialect.publisher
    return contents


def _numbers_its_rows(first: pd.DataFrame, layout: TableLayout) -> bool:
    """Whether a column called "id" is a database's key, which would make a station of each day."""
    position = layout.places.get("station_id")
    if position is None or not layout.dates or layout.header.is_mapped("station_id") or len(first) < 3:
        return False
    if parse_label(layout.header.labels[position]).name != "id" or not first[position].is_unique:
        return False
    return len(first[layout.dates].drop_duplicates()) > 1


def _note_labels(source: Source, layout: TableLayout) -> None:
    """Tell which columns were taken for a variable on less than its exact name."""
    for reading in layout.readings:
        label = layout.header.labels[reading.position]
        if reading.variable and reading.variable not in layout.header:
            source.note(f"By their names, these files or sheets were taken for {reading.variable}", minor=True)
        elif reading.variable and parse_label(label).has_other_words and not layout.header.is_mapped(reading.variable):
            source.note(f"For lack of a plainer name, these columns were taken for {reading.variable}", label)


def _listed_places(rows: Rows) -> pd.DataFrame:
    sites = rows.all_sites()
    if (nameless := sites["station_id"] == "").any():
        rows.source.note(
            "Rows without a station were left out", f"{rows.source.name} (row {listed(sites.index[nameless])})"
        )
    return sites[~nameless].set_index("station_id")


def _daily_values(rows: Rows) -> Contents:
    source, sites = rows.source, rows.all_sites()
    by_column = rows.layout.readings[0].station is not None
    site_of, date_of = _joined(rows.site_of), _joined(rows.date_of)
    nameless = len(rows.layout.readings) == 1 if by_column else _give_ids(sites, rows, site_of, date_of)
    values = {key: _joined(parts) for key, parts in rows.values.items()}
    grades = {key: _joined(parts) for key, parts in rows.grades.items()}
    used = _rows_with_values(values, grades, source, len(site_of))
    days, spellings = _days(rows, date_of[used])
    groups = {None: np.flatnonzero(used)} if by_column else _rows_of_stations(sites, site_of, used, source)
    contents = Contents()
    for key in values:
        found = []
        for station, station_rows in groups.items():
            station_rows = station_rows[~np.isnan(values[key][station_rows])]
            grade = grades[key][station_rows]
            series = Series(
                str(key[1] or station), key[0], days[date_of[station_rows]], values[key][station_rows], grade == FAILED
            )
            _check_one_a_day(series, spellings[date_of[station_rows]], rows)
            name = source.name if station == source.name else f"station {series.station} in {source.name}"
            found.append(if_daily(series._replace(grade=grade) if rows.dialect.grades else series, name, source.notes))
        values[key] = grades[key] = np.zeros(0)  # frees their memory
        contents.series += _converted(found, key, rows)
    if not by_column:
        start, end = source.options.days
        wanted = used & ((days >= start) & (days < end))[date_of]
        sites["days"] = np.bincount(site_of[wanted], minlength=len(sites))
        contents.places.append(sites[sites["station_id"] != ""].set_index("station_id"))
    if nameless and any(len(series.days) for series in contents.series):
        contents.nameless = file_name(source, contents.series, rows.layout.readings[0].station)
    return contents


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """The parts as one array. The list is emptied, so that the two are not held for long."""
    whole = np.concatenate(parts)
    parts.clear()
    return whole


def _give_ids(sites: pd.DataFrame, rows: Rows, site_of: np.ndarray, date_of: np.ndarray) -> bool:
    """Call the stations of a table without ids after their coordinates; or after the file, and then return True."""
    if "station_id" in sites and (sites["station_id"] != "").any():
        return False
    located = sites.reindex(columns=["lon", "lat"])
    if rows.dialect.station is None and len(located.dropna().drop_duplicates()) > 1:
        sites["station_id"] = name_after_places(located, site_of, pd.factorize(pd.concat(rows.dates))[0][date_of])
        if len(set(sites["station_id"]) - {""}) > 1:
            return False
    sites["station_id"] = rows.dialect.station or rows.source.name
    return rows.dialect.station is None


def _rows_with_values(
    values: dict[Key, np.ndarray], grades: dict[Key, np.ndarray], source: Source, length: int
) -> np.ndarray:
    """Blank the codes for a missing value, and what was not measured. Return the rows that still have a value."""
    used = np.zeros(length, bool)
    for key, column in values.items():
        coded = np.isin(column, _codes_among(column, MISSING_CODES, source.options.variables[key[0]]))
        unmeasured = (grades[key] == NOT_MEASURED) & ~coded & ~np.isnan(column)
        column[coded | unmeasured] = np.nan
        used |= ~np.isnan(column)
        if coded.any():
            source.note(
                "Codes for a missing value, such as -9999, were left out", key[0], minor=True, count=coded.sum()
            )
        if unmeasured.any():
            source.note("Forecasts, and extremes over several days, were left out", key[0], count=unmeasured.sum())
    if not length:
        source.note("Files were passed over for having no rows under their header")
    elif not used.all() and not any(note.reason.startswith("Rows of other") for note in source.notes):
        source.note("Rows have no value", minor=True, count=length - used.sum())
    return used


def _codes_among(values: np.ndarray, codes: Iterable[float], variable: Variable) -> list[float]:
    """The codes that are not values, as 999.9 hPa is.

    A user's variable may lack limits, or have them in other units than the file. So a code that other values lie near
    is a value too.
    """
    low, high = variable.limits
    beyond = [code for code in codes if not low <= code <= high or np.isinf(high if code > 0 else low)]
    if variable.name in TEMPERATURES:
        return beyond
    others = values[~np.isin(values, [*MISSING_CODES, MISSING_DEGREES])]
    return [code for code in beyond if not (np.abs(others - code) < 0.05 * abs(code)).any()]


def _days(rows: Rows, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The day number of each distinct date that is `wanted`, and a code that tells its spellings and hours apart."""
    dates = pd.concat(rows.dates).rename(listed(rows.layout.header.labels[k] for k in rows.layout.dates))
    kept, days = np.zeros(len(dates), bool), np.zeros(len(dates), np.int32)
    kept[wanted] = True
    parsed = parse_dates(dates[kept], rows.source.name, daily=True)
    check_daily_dates(parsed, rows.source.name)
    days[kept] = day_numbers(parsed.to_numpy())
    return days, pd.factorize(dates)[0]


def _rows_of_stations(
    sites: pd.DataFrame, site_of: np.ndarray, used: np.ndarray, source: Source
) -> dict[str | None, np.ndarray]:
    """The rows of each station that has a name, and of those the ones that are `used`."""
    codes, ids = pd.factorize(sites["station_id"].mask(sites["station_id"] == ""))
    station_of = codes.astype(np.int32)[site_of]
    if (blank := station_of < 0).any() and (len(ids) == 1 or _heads_blocks(station_of)):
        station_of = station_of[np.maximum.accumulate(np.where(blank, 0, np.arange(len(blank))))]
    if count := np.count_nonzero(used & (station_of < 0)):
        source.note("Rows without a station were left out", count=count)
    station_of[~used] = -1
    order = np.argsort(station_of, kind="stable").astype(np.int32)
    edges = np.searchsorted(station_of[order], np.arange(len(ids) + 1))
    return {name: order[start:end] for name, (start, end) in zip(ids, pairwise(edges), strict=True)}


def _heads_blocks(station_of: np.ndarray) -> bool:
    """Whether an id holds for the empty cells below it, which have -1, as in merged cells.

    It does if each id is written once; or if none is written on two rows running, and half of the rows have none.
    """
    named = station_of >= 0
    repeats = (named[1:] & (np.diff(station_of) == 0)).any()
    return bool(np.bincount(station_of[named]).max() == 1 or (named.mean() <= 0.5 and not repeats))


def _check_one_a_day(series: Series, spellings: np.ndarray, rows: Rows) -> None:
    name = rows.source.name
    if (np.diff(series.days) > 0).all():
        return
    distinct = len(np.unique(spellings + 1j * series.values))
    if distinct > 1.5 * len(np.unique(series.days)) + 1:
        raise InputError(
            f"{name} has several values a day. If they are hourly, reduce them to a daily maximum and minimum first. "
            f"If they are of several stations, a column must be station_id. {rows.layout.header.found} {REMEDY}"
        )


def _converted(found: list[Series], key: Key, rows: Rows) -> Iterator[Series]:
    """A header's units come first, then the format's, then the user's, and last those that the format usually has."""
    source, given, variable = rows.source, rows.source.options.units, rows.source.options.variables[key[0]]
    dialect = rows.dialect if variable.name in TEMPERATURES else OWN  # A format's units are those of its temperatures.
    if len(stated := sorted(rows.units[key])) > 1:
        raise InputError(f"{source.name} mixes the units {' and '.join(stated)} in {key[0]}. Convert them to one.")
    units = next(iter(stated), None) or dialect.units or given or dialect.usual_units
    count, flagged = sum(len(series.days) for series in found), sum(series.flagged.sum() for series in found)
    if count and given and units != given:
        reason = f"These files are in {units} by their own account, so --units {given} was not applied to them"
        source.note(reason, minor=not stated)
    if count and not (stated or dialect.units or given) and units:
        source.note(f"These files were taken to be in {units}, as their format usually is", minor=True)
    if count > 20 and flagged > MOST_FLAGGED * count and not dialect.publisher:
        raise InputError(
            f"In {source.name}, {flagged / count:.0%} of {key[0]} is flagged as having failed a check. A column of "
            "flags must be 0 or empty where a value passed. Rename the column if it means something else."
        )
    while found:
        series = found.pop(0)
        codes = _codes_among(series.values, [MISSING_DEGREES], variable)
        kept = ~np.isin(series.values, codes) | (units or "").startswith("0.1")
        if not kept.all():
            source.note(
                "Codes for a missing value, such as -9999, were left out", key[0], minor=True, count=(~kept).sum()
            )
        values = converted(series.values, units, variable, source.name) if kept.any() else series.values
        yield series._replace(values=values).take(kept)
