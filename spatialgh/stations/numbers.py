"""Numbers as people and spreadsheets write them."""

import numpy as np
import pandas as pd

from spatialgh.errors import InputError, listed
from spatialgh.stations.names import parse_label

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "--", "m"}
_EITHER_MARK = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_THOUSANDS_SPACE = r"(?<=\d)\s(?=\d{3})"


def to_numbers(table: pd.DataFrame, source: str) -> np.ndarray:
    """A table's cells as a (rows, columns) array of floats, with NaN where a value is missing.

    In 1,524 or 1.524 the mark may be for decimals or for thousands. The table's other numbers decide, and degrees of
    longitude or latitude have no thousands.
    """
    typed = np.array([dtype.kind in "fiub" for dtype in table.dtypes], bool)
    numbers = np.empty(table.shape)
    numbers[:, typed] = table.iloc[:, typed].to_numpy(float, na_value=np.nan)
    written = table.iloc[:, ~typed]
    codes, distinct = pd.factorize(written.to_numpy(object).ravel())
    codes = codes.reshape(written.shape)
    in_degrees = np.array([parse_label(label).role in ("lon", "lat") for label in written.columns], bool)
    small = np.isin(np.arange(len(distinct)), codes[:, in_degrees])
    values, faults = _parsed(pd.Series(distinct, dtype=object), small)
    for fault, bad in faults.items():
        if bad.any():
            cells = np.append(bad, False)[codes]
            column = cells.any(axis=0).argmax()
            rows = cells[:, column]
            raise InputError(
                f"In {source}, {written.columns[column]} {fault} in row {listed(table.index[rows])}: "
                f"{str(written.iloc[rows.argmax(), column]).strip()!r}."
            )
    numbers[:, ~typed] = np.append(values, np.nan)[codes]  # an empty cell has the code -1
    return numbers


def _parsed(cells: pd.Series, small: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The numbers in distinct cells, and for each fault the cells that have it. The `small` ones are under 1,000."""
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, copy=True)
    odd = np.isnan(values)
    odd[odd] = [str(cell).strip().lower() not in MISSING for cell in cells[odd]]
    if not odd.any():
        return values, {}
    texts = cells.map(str).astype(object).str.strip().str.replace("\N{MINUS SIGN}", "-")
    texts = texts.str.replace(_THOUSANDS_SPACE, "", regex=True)
    doubtful = texts.str.fullmatch(_EITHER_MARK) & ~small
    commas, points = (texts[~doubtful].str.fullmatch(rf".*{mark}\d+").any() for mark in (",", r"\."))
    by_comma = texts.str.fullmatch(r".*,\d+").where(~doubtful, commas and not points)
    with_points = texts.str.replace(r",(?=\d{3})", "", regex=True)
    with_commas = texts.str.replace(r"\.(?=\d{3})", "", regex=True).str.replace(",", ".")
    values = pd.to_numeric(with_commas.where(by_comma, with_points), errors="coerce").to_numpy(float)
    undecided = (doubtful & texts.str.contains(",")).to_numpy(bool) & (commas == points)
    return values, {
        "has a comma for a decimal mark or for thousands": undecided,
        "is not a number": odd & np.isnan(values),
    }
