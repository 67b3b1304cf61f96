"""Delimited text as people save it: any separator, title lines, empty rows and decimal commas."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from spatialgh.errors import InputError, listed
from spatialgh.stations.names import standard_names, unit_name

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "m"}
MOST_TITLE_LINES = 100
EITHER_MARK = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
SPACES = "^\\s+|\\s+$|(?<=\\d)[ \xa0\u202f](?=\\d{3})"


def read_spreadsheet(data: bytes, source: str, needed: Sequence[str]) -> pd.DataFrame:
    """The table under the first line that names the `needed` columns, as text, indexed by line number."""
    if (table := find_table(data, source, [needed])) is None:
        raise InputError(f"{source} has no header line that names the columns {listed(needed)}. Save it as UTF-8 CSV.")
    return table


def find_table(data: bytes, source: str, choices: Sequence[Sequence[str]]) -> pd.DataFrame | None:
    """The same, for a line that names any one set of columns; None if there is none."""
    lines = io.StringIO(data.decode("utf-8-sig", "replace"), newline=None).readlines()
    starts = [start for start, line in enumerate(lines[:MOST_TITLE_LINES]) if len(line) < csv.field_size_limit()]
    # Spaces come last, since a title may well have the word "date" in it.
    for start, separator in [*product(starts, "\t;,|"), *product(starts, " ")]:
        header = next(csv.reader([lines[start].strip("# \n")], delimiter=separator, skipinitialspace=True))
        names = set(standard_names(header))
        prose = separator == " " and not re.search(r"\d", "".join(lines[start + 1 : start + 4]))
        if len(header) > 1 and not prose and any(set(needed) <= names for needed in choices):
            if separator == " " and not (len(names) > len(header) / 2 or len(names) > 2):
                continue
            try:
                return _table(lines, start, [name.strip() for name in header], separator, source)
            except csv.Error as error:
                raise InputError(f"{source} is not a table of text: {error}") from error
    return None


def _table(lines: list[str], start: int, header: list[str], separator: str, source: str) -> pd.DataFrame:
    reader = csv.reader(
        (line.strip(" \n") + "\n" for line in lines[start + 1 :]), delimiter=separator, skipinitialspace=True
    )
    rows = {}
    for row in reader:
        cells, number = [cell.strip() for cell in row], start + 1 + reader.line_num
        if any(cells[len(header) :]):
            raise InputError(f"Line {number} of {source} has {len(cells)} values under {len(header)} column names.")
        if any(cells) and not re.match(r"#|(total|sum)s?$", cells[0], re.IGNORECASE) and cells != header:
            rows[number] = (cells + [""] * len(header))[: len(header)]
    # A line of units under the header, or a remark at the end, holds no digit.
    for end in (min, max):
        if rows and not re.search(r"\d|ft|feet|km", "".join(rows[end(rows)])):
            units = rows.pop(end(rows))
            header = [
                f"{name} ({unit.strip('()[]')})" if unit_name(unit.strip("()[]")) else name
                for name, unit in zip(header, units, strict=True)
            ]
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{source} has more than one column called {listed(repeated)}.")
    return pd.DataFrame(list(rows.values()), list(rows), header, dtype=str).drop(columns="", errors="ignore")


def to_numbers(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """Floats, with NaN where a value is missing.

    In 1,524 or 1.524 the mark may be for decimals or for thousands. The table's other numbers decide.
    """
    given = {name: column.fillna("").astype(str) for name, column in table.items() if column.dtype.kind not in "fiub"}
    distinct = {name: column.drop_duplicates() for name, column in given.items()}
    texts = {
        name: own.str.replace("\N{MINUS SIGN}", "-").str.replace(SPACES, "", regex=True)
        for name, own in distinct.items()
    }
    clear = pd.concat([pd.Series(dtype=str), *(text[~text.str.fullmatch(EITHER_MARK)] for text in texts.values())])
    commas, points = (clear.str.fullmatch(rf".*{mark}\d+").any() for mark in (",", r"\."))
    numbers = {}
    for name, text in texts.items():
        doubtful = text.str.fullmatch(EITHER_MARK)
        if commas == points:
            _refuse(doubtful & text.str.contains(","), text, source, "has a comma for a decimal mark or for thousands")
        by_comma = text.str.fullmatch(r".*,\d+").where(~doubtful, commas and not points)
        with_points = text.str.replace(r",(?=\d{3})", "", regex=True)
        with_commas = text.str.replace(r"\.(?=\d{3})", "", regex=True).str.replace(",", ".")
        numbers[name] = pd.to_numeric(with_commas.where(by_comma, with_points), errors="coerce")
        _refuse(numbers[name].isna() & ~text.str.lower().isin(MISSING), text, source, "is not a number")
        numbers[name] = given[name].map(numbers[name].set_axis(distinct[name]))
    return pd.DataFrame({name: numbers.get(name, table[name]).to_numpy(float, na_value=np.nan) for name in table})


def _refuse(bad: pd.Series, text: pd.Series, source: str, fault: str) -> None:
    if bad.any():
        raise InputError(f"In {source}, {text.name} {fault} in row {listed(text.index[bad])}: {text[bad].iloc[0]!r}.")
