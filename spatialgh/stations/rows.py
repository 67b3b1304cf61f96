"""A table's rows, reduced a piece at a time to a few bytes each, so that a long table fits in memory."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.columns import matching
from spatialgh.stations.contents import HUGE, check_size
from spatialgh.stations.coordinates import in_our_units, with_hemispheres
from spatialgh.stations.flags import flagged_rows
from spatialgh.stations.layout import FAILED, Dialect, Piece, Reading, TableLayout, variable_of
from spatialgh.stations.names import PLACE, parse_label, unit_words
from spatialgh.stations.numbers import to_numbers
from spatialgh.stations.source import Source
from spatialgh.stations.units import unit_name
from spatialgh.stations.variables import TEMPERATURES

type Key = tuple[str, str | None]  # a variable, and the station whose own column holds it


@dataclass
class Rows:
    """What the pieces so far have held. Each list has an entry for each piece.

    The order of day and month, and the meaning of an empty id, show only in the whole table. So a row keeps just the
    number of its site and of its date's spelling, which are looked up at the end.

    Attributes
    ----------
    sites
        The distinct ids, names and coordinates. `site_of` gives each row's position among all of them.
    dates
        The distinct spellings, each indexed by the row where it first stands. `date_of` is like `site_of`.
    units
        The units that labels and cells state for each column of values.
    mapped
        The pairs of the user's mapping that were found among the elements.
    """

    source: Source
    layout: TableLayout
    dialect: Dialect
    sites: list[pd.DataFrame] = field(default_factory=list)
    site_of: list[np.ndarray] = field(default_factory=list)
    dates: list[pd.Series] = field(default_factory=list)
    date_of: list[np.ndarray] = field(default_factory=list)
    values: dict[Key, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    grades: dict[Key, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    units: dict[Key, set[str]] = field(default_factory=lambda: defaultdict(set))
    mapped: set[tuple[str, str]] = field(default_factory=set)

    def add(self, piece: Piece) -> None:
        variables = self._variables(piece)
        numbers = self._numbers(piece, variables)
        self._add_sites(piece, numbers)
        if self.layout.dates:
            self._add_dates(piece)
        for reading, values in zip(self.layout.readings, numbers.T, strict=False):
            if reading.variable:
                self._add_values(piece, reading, values)
                continue
            for name in self.source.options.variables:
                if name not in self.layout.header:
                    self._add_values(
                        piece, reading._replace(variable=name), np.where(variables == name, values, np.nan)
                    )
        count = sum(map(len, self.site_of)) * len({station for _, station in self.values})
        check_size(
            count // len(self.source.options.variables), f"The rows of {self.source.name}", "Split it by time, or"
        )

    def _position(self, name: str) -> int:
        return self.layout.header.position(name, self.source.name)

    def _variables(self, piece: Piece) -> np.ndarray:
        """The temperature that each row's element names, or "". The other elements are counted."""
        if all(reading.variable for reading in self.layout.readings):
            return np.zeros(0, str)
        columns = self.source.options.columns
        codes, elements = piece.distinct(self._position("element"))
        variables = [variable_of(element, self.source.options) or "" for element in elements]
        self.mapped |= {pair for pair in columns if matching(pair[1], elements)}
        for element, variable, count in zip(elements, variables, np.bincount(codes), strict=True):
            if not variable or variable in self.layout.header:
                reason = "Rows of other elements were not used"
                self.source.note(reason, element or "(empty)", minor=True, count=count)
        return np.array(variables, str)[codes]

    def _numbers(self, piece: Piece, variables: np.ndarray) -> np.ndarray:
        """The (rows, columns) readings and then coordinates, together, since they share their decimal mark."""
        positions = [reading.position for reading in self.layout.readings]
        positions += [self.layout.places[name] for name in self._coordinates]
        piece.used.update(positions)
        cells = piece.rows[positions]
        if len(variables):  # other elements may have words for values
            position = self._position("value")
            cells[position] = cells[position].where(variables != "")
        return to_numbers(cells.set_axis([piece.labels[k] for k in positions], axis=1), self.source.name)

    @property
    def _coordinates(self) -> list[str]:
        return [name for name in PLACE[1:] if name in self.layout.places]

    def _add_sites(self, piece: Piece, numbers: np.ndarray) -> None:
        texts = {name: piece.distinct(k) for name, k in self.layout.places.items() if name not in self._coordinates}
        coordinates = {
            name: with_hemispheres(values, name, self.layout.places[name], piece)
            for name, values in zip(self._coordinates, numbers.T[len(self.layout.readings) :], strict=True)
        }
        keys = [codes for codes, _ in texts.values()]
        keys += [pd.factorize(values, use_na_sentinel=False)[0] for values in coordinates.values()]
        codes, first = _combined(keys, len(piece.rows))
        columns = {
            name: np.array(distinct, object)[cell_codes[first]] for name, (cell_codes, distinct) in texts.items()
        }
        columns |= {name: values[first] for name, values in coordinates.items()}
        self.site_of.append(codes + sum(map(len, self.sites)))
        self.sites.append(pd.DataFrame(columns, piece.rows.index[first]))

    def _add_dates(self, piece: Piece) -> None:
        parts = [piece.distinct(position) for position in self.layout.dates]
        codes, first = _combined([part_codes for part_codes, _ in parts], len(piece.rows))
        spelt = [
            np.array([text.removesuffix(".0") for text in texts], object)[part_codes[first]]
            for part_codes, texts in parts
        ]
        joined = reduce(lambda left, right: left + "-" + right, spelt)
        self.date_of.append(codes + sum(map(len, self.dates)))
        self.dates.append(pd.Series(joined, piece.rows.index[first], object))

    def _add_values(self, piece: Piece, reading: Reading, values: np.ndarray) -> None:
        key, present = (str(reading.variable), reading.station), ~np.isnan(values)
        grades = np.zeros(len(values), np.int8)
        if self.dialect.grades and key[0] in TEMPERATURES:
            grades[:] = self.dialect.grades(piece, key[0])
        grades[flagged_rows(piece, reading, self.source.name)] = FAILED
        self.values[key].append(values.clip(-HUGE, HUGE).astype(np.float32))
        self.grades[key].append(grades)
        label = piece.labels[reading.position]
        spellings = {label.removeprefix(reading.station) if reading.station else unit_words(label)}
        if "units" in self.layout.header:
            spellings |= _texts_at(piece, self._position("units"), present)
        if self.layout.header.has("element", "value") and reading.position == self._position("value"):
            spellings |= {parse_label(text).remark for text in _texts_at(piece, self._position("element"), present)}
        variable = self.source.options.variables[key[0]]
        self.units[key] |= {unit for spelling in spellings if (unit := unit_name(spelling, variable))}
        if variable.name not in TEMPERATURES and not self.units[key] and parse_label(label).remark:
            self.source.note(f"These headers name no known unit of {variable.name}, so the given one was used", label)

    def all_sites(self) -> pd.DataFrame:
        """The sites of all pieces in our own units, with the `station_id` "" where a row has none."""
        sites = pd.concat(self.sites)
        for name in self._coordinates:
            label = self.layout.header.labels[self.layout.places[name]]
            sites[name] = in_our_units(sites[name].to_numpy(float), name, label, self.source.name)
        if (ids := sites.get("station_id", sites.get("station_name"))) is not None:
            cleaned = {text: _clean_id(text, self.dialect.id_width, self.source.name) for text in ids.unique()}
            sites["station_id"] = ids.map(cleaned)
        return sites


def _combined(keys: list[np.ndarray], length: int) -> tuple[np.ndarray, np.ndarray]:
    """One code for each distinct combination of codes, and the row where each first stands."""
    codes = np.zeros(length, np.int64)
    for key in keys:
        codes = pd.factorize(codes * (key.max(initial=0) + 1) + key)[0]
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return codes.astype(np.int32), first


def _texts_at(piece: Piece, position: int, rows: np.ndarray) -> set[str]:
    codes, texts = piece.distinct(position)
    return {texts[code] for code in pd.unique(codes[rows])}


def _clean_id(text: str, width: int, source: str) -> str:
    if re.fullmatch(r"\d([.,]\d+)?[Ee]\+\d\d", text):
        raise InputError(
            f"In {source}, a spreadsheet has rounded a station's id to {text}, so stations cannot be told apart. "
            "Export the column as text."
        )
    bare = re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFC", text).removeprefix("GHCND:"))
    return bare and bare.zfill(width)
