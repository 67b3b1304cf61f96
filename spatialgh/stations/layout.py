"""The layout of a table: where its stations, dates and temperatures are.

Daily values have a date, or a year, month and day. Then come a column for each variable; or an element and a value; or
a column for each station, with the variable in the table's name. A table of stations has ids and coordinates.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from spatialgh.errors import InputError, listed
from spatialgh.stations.columns import REMEDY, Header, Pairs, matching
from spatialgh.stations.names import PLACE, SPELLINGS, folded, parse_label
from spatialgh.stations.source import NotDaily, Options, Source, Unrecognised, stem
from spatialgh.stations.variables import TEMPERATURES

FAILED = -1  # the grade of a value that failed its publisher's checks
NOT_MEASURED = -2  # and of one that is no reading of that day, such as a forecast
DATE_PARTS = ("year", "month", "day")
NEEDED = (
    "A table of your own needs a date, and tmax, tmin or tmean; or a column for each station, and the variable in its "
    "file's or sheet's name. A table of stations needs station_id, lon and lat."
)


@dataclass
class Piece:
    """Some rows of a table. `used` gathers the positions of the columns that have been looked at."""

    labels: list[str]
    rows: pd.DataFrame
    used: set[int]

    def distinct(self, position: int) -> tuple[np.ndarray, list[str]]:
        """A column as codes into its distinct texts, which have no outer spaces. An empty cell is ""."""
        self.used.add(position)
        codes, cells = pd.factorize(self.rows[position], use_na_sentinel=False)
        return codes, [cell.strip() if isinstance(cell, str) else _text(cell) for cell in cells.tolist()]

    def lookup(self, position: int, meaning: Callable[[str], object]) -> np.ndarray:
        """The `meaning` of each cell in a column."""
        codes, texts = self.distinct(position)
        return np.array([meaning(text) for text in texts or [""]])[codes]

    def under(self, pattern: str, meaning: Callable[[str], object]) -> np.ndarray:
        """The same for the first column whose label matches a pattern in any case. Without one, all cells are ""."""
        for position, label in enumerate(self.labels):
            if re.fullmatch(pattern, label, re.IGNORECASE):
                return self.lookup(position, meaning)
        return np.full(len(self.rows), meaning(""))


def _text(cell: object) -> str:
    if pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


@dataclass(frozen=True)
class Dialect:
    """What a publisher's description of its tables adds to their headers.

    Attributes
    ----------
    units
        Those of the format. `usual_units` hold only if the user gives none.
    id_width
        Ids are padded to this with zeros.
    station
        The id, for a file that has it elsewhere than in a column.
    grades
        Gives, for a piece and a variable, how well each value was checked: FAILED, NOT_MEASURED, or from 0 up.
    """

    publisher: str = ""
    columns: Pairs = ()
    units: str | None = None
    usual_units: str | None = None
    id_width: int = 0
    station: str | None = None
    grades: Callable[[Piece, str], np.ndarray] | None = None


class Reading(NamedTuple):
    """A column of temperatures. Its `variable` is None if each row names one. It may be one `station`'s own.

    `flags` are the positions of the columns of flags for such a station.
    """

    position: int
    variable: str | None
    station: str | None = None
    flags: tuple[int, ...] = ()


@dataclass(frozen=True)
class TableLayout:
    """The positions of a table's columns. A table of stations has no `dates` and no `readings`."""

    header: Header
    places: dict[str, int]
    dates: list[int] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)

    @classmethod
    def of(cls, header: Header, source: Source) -> TableLayout:
        def position(name: str) -> int:
            return header.position(name, source.name)

        if not _has_dates(header):
            if not _lists_stations(header) or _has_values(header):
                raise _refusal(header, source)
            return cls(header, {name: position(name) for name in _place_names(header)})
        by_parts = header.has(*DATE_PARTS) and not header.is_mapped("date")
        dates = [position(name) for name in (DATE_PARTS if by_parts else ["date"])]
        readings = [Reading(position(name), name) for name in source.options.variables if name in header]
        if header.has("element", "value"):
            readings.append(Reading(position("value"), None))
        readings = readings or _named_by_file(header, source)
        if not readings:
            raise _refusal(header, source)
        by_station = readings[0].station is not None
        places = {name: position(name) for name in _place_names(header) if not by_station}
        return cls(header, places, dates, readings)


def suitability(header: Header) -> int:
    """How well a line would do as the header of a table of days or of stations; 0 if not at all."""
    if _has_values(header):
        return 3 if _has_dates(header) else 1
    return 2 * (_has_dates(header) or _lists_stations(header))


def variable_of(word: str, options: Options) -> str | None:
    """The wanted variable that an element, or a word in a file's name, stands for."""
    role = next((name for name, label in options.columns if matching(label, [word])), parse_label(word).role)
    return role if role in options.variables else None


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def _has_dates(header: Header) -> bool:
    return "date" in header or header.has(*DATE_PARTS)


def _has_values(header: Header) -> bool:
    return any(name in TEMPERATURES or name not in SPELLINGS for name in header.candidates) or header.has(
        "element", "value"
    )


def _place_names(header: Header) -> list[str]:
    """What a table says of its stations. Away from coordinates, a "height" may well be that of a sensor."""
    names = [name for name in ("station_id", *PLACE) if name in header]
    if "elevation" in header and not (header.has("lon", "lat") or header.is_mapped("elevation")):
        label = parse_label(header.labels[header.candidates["elevation"][0]])
        if label.name == "height" and not re.search(r"sea|sl\b", label.remark):
            names.remove("elevation")
    return names


def _lists_stations(header: Header) -> bool:
    placed = header.has("lon", "lat") or "elevation" in _place_names(header)
    return placed and ("station_id" in header or "station_name" in header)


def _named_by_file(header: Header, source: Source) -> list[Reading]:
    """The columns of a table whose variable is in its name.

    TX, TN and TAS are also states, so a short name counts only if it stands alone or with numbers.
    """
    columns = source.options.columns
    words = [word for word in words_of(stem(source.name)) if not word.isdigit()]
    mapped = {folded(label) for _, label in columns}
    sure = [word for word in words if len(word) > 3 or len(words) == 1 or folded(word) in mapped]
    variables = {variable for word in [*sure, stem(source.name)] if (variable := variable_of(word, source.options))}
    if len(variables) != 1:
        return []
    variable = variables.pop()
    if "value" in header:
        return [Reading(header.position("value", source.name), variable)]
    if "station_id" in header or "station_name" in header or "lon" in header:
        return []
    times = {position for name in ("date", *DATE_PARTS, "units") for position in header.candidates.get(name, [])}
    labels = {position: label for position, label in enumerate(header.labels) if label and position not in times}
    if len(plain := [k for k, label in labels.items() if parse_label(label).name in ("temp", "temperature")]) == 1:
        return [Reading(plain[0], variable)]
    return _station_columns({k: _without_unit(label) for k, label in labels.items()}, variable, source)


def _station_columns(names: dict[int, str], variable: str, source: Source) -> list[Reading]:
    """A reading for each column, but for those that are named as the flags of another, such as A_qc and q_A."""
    if twins := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"{source.name} has more than one column for {listed(twins)}. Give each station its own id.")
    positions, flags = {folded(name): k for k, name in names.items()}, defaultdict(list)
    for position, name in names.items():
        found = re.fullmatch(r"(.+?)[\W_]*(?:qflag|qc|flag)\W*|q[\W_](.+)", folded(name))
        if found and (owner := positions.get(found[1] or found[2])) is not None:
            flags[owner].append(position)
    taken = {position for columns in flags.values() for position in columns}
    return [Reading(k, variable, name, tuple(flags[k])) for k, name in names.items() if k not in taken]


def _without_unit(label: str) -> str:
    """A station's name keeps its brackets, as in "Portland (OR)", unless they hold a unit."""
    return re.sub(r"(?i)\s*[(\[](0\.1 ?)?(°|º|deg(rees?)?)?[_ ]?([cfk]|celsius|fahrenheit|kelvin)[)\]]$", "", label)


def _refusal(header: Header, source: Source) -> InputError:
    if "\ufffd" in "".join(header.labels):
        return source.undecodable()
    kind = Unrecognised
    names = {parse_label(label).name for label in header.labels}
    if not _has_dates(header) and "year" in header and names & {"doy", "dayofyear", "yday", "jday", "julianday"}:
        cause = "counts the days of the year, and needs a column of dates in their place"
    elif not _has_dates(header) and {"1", "28"} <= {re.sub(r"^\D*0?", "", name) for name in names}:
        cause = "has a column for each day of the month, and needs a row for each day"
    elif not _has_dates(header) and "year" in header and (_has_values(header) or "month" in header):
        cause = "has no column for the day, so it looks like monthly or yearly data, and daily values are needed"
        kind = NotDaily
    elif _has_dates(header):
        cause = f"has no column that is known as {source.options.wanted}"
    else:
        cause = "has no column that is known as a date"
    return kind(source.name, f"{cause}. {header.found.removesuffix('.')}", f"{NEEDED} {REMEDY}")
