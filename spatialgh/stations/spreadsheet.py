"""Delimited text as people save it: any separator, title lines, empty rows and decimal commas."""

import csv
import io
from collections.abc import Sequence

import numpy as np
import pandas as pd

from spatialgh.errors import InputError, listed
from spatialgh.stations.names import standard_names

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "m"}
MOST_TITLE_LINES = 100


def read_spreadsheet(data: bytes, source: str, needed: Sequence[str]) -> pd.DataFrame:
    """The table under the first line that names the `needed` columns, as text, indexed by line number."""
    lines = io.StringIO(data.decode("utf-8-sig", "replace"), newline=None).readlines()
    try:
        for start, line in enumerate(lines[:MOST_TITLE_LINES]):
            for separator in "\t;,| ":
                header = next(csv.reader([line.strip("# \n")], delimiter=separator, skipinitialspace=True))
                if set(needed) <= set(standard_names(header)):
                    return _table(lines, start, [name.strip() for name in header], separator, source)
    except csv.Error as error:
        raise InputError(f"{source} is not a table of text: {error}") from error
    raise InputError(f"{source} has no header line that names the columns {listed(needed)}. Save it as UTF-8 CSV.")


def _table(lines: list[str], start: int, header: list[str], separator: str, source: str) -> pd.DataFrame:
    reader = csv.reader(
        (line.strip(" \n") + "\n" for line in lines[start + 1 :]), delimiter=separator, skipinitialspace=True
    )
    rows = {}
    for row in reader:
        cells, number = [cell.strip() for cell in row], start + 1 + reader.line_num
        if any(cells[len(header) :]):
            raise InputError(f"Line {number} of {source} has {len(cells)} values under {len(header)} column names.")
        if any(cells) and not cells[0].startswith("#") and cells != header:
            rows[number] = (cells + [""] * len(header))[: len(header)]
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{source} has more than one column called {listed(repeated)}.")
    return pd.DataFrame(list(rows.values()), list(rows), header, dtype=str).drop(columns="", errors="ignore")


def to_numbers(column: pd.Series, source: str) -> np.ndarray:
    """Floats, with NaN where a value is missing. A comma is a decimal mark, unless it may be for thousands."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    text = column.fillna("").astype(str).str.strip().str.replace("\N{MINUS SIGN}", "-")
    commas = text[text.str.contains(",")]
    if len(commas) and commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all() and not (commas.str.len() > 5).any():
        raise InputError(
            f"In {source}, {column.name} is {commas.iloc[0]} in row {commas.index[0]}: is the comma a decimal mark, "
            "or for thousands? Save the numbers without it."
        )
    grouped = text.str.fullmatch(r"-?\d{1,3}(,\d{3})+\.\d*")
    plain = text.str.replace(",", ".").mask(grouped, text.str.replace(",", ""))
    values = pd.to_numeric(plain, errors="coerce")
    if (bad := values.isna() & ~text.str.lower().isin(MISSING)).any():
        raise InputError(
            f"In {source}, {column.name} is not a number in row {listed(text.index[bad])}: {text[bad].iloc[0]!r}."
        )
    return values.to_numpy(float, na_value=np.nan)
