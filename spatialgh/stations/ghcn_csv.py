"""GHCN-Daily as CSV: NOAA's files by year and by station, and .dly records as R's rnoaa saves them.

NOAA's rows hold an id, a date, an element, a value in tenths of degC, and measurement, quality and source flags.
"""

import io
import re

import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.contents import Contents
from spatialgh.stations.tabular import read_table

# As NOAA writes them; or without a header, as a spreadsheet saves them. Under a header, that may be anyone's table.
ROWS = re.compile(
    rb"^[A-Z0-9_-]{11},\d{8},[A-Z0-9*]{4},-?\d+,[^,]?,[^,]?,"
    rb'|\A"?[A-Z0-9_-]{11}(["\t ,;]+)\d{8}\1[A-Z0-9*]{4}\1-?\d+"?([,;\t][" ]*[A-Z]?"?){3}',
    re.MULTILINE,
)
MONTHS = re.compile(rb'\A"?id"?,"?year"?,"?month"?,"?element"?,"?VALUE1')
_TEMPERATURE = re.compile(
    rb"^([A-Z0-9_-]{11},[^,\n]*,T(?:MAX|MIN|AVG)[^\w,\n]*,[^,\n]*),[^,\n]*(,[^,\r\n]*)", re.MULTILINE | re.IGNORECASE
)


def read_rows(data: bytes, source: str) -> Contents | None:
    data = data.translate(bytes.maketrans(b";\t", b",,"), b'" ')  # as a spreadsheet may have saved it
    lines = b"\n".join(b"".join(parts) for parts in _TEMPERATURE.findall(data))
    return _read(lines, source, names=["id", "date", "element", "value", "qflag"]) if lines else Contents()


def read_months(data: bytes, source: str) -> Contents | None:
    return _read(data, source)


def _read(data: bytes, source: str, names: list[str] | None = None) -> Contents | None:
    try:
        table = pd.read_csv(io.BytesIO(data), names=names, dtype=str, encoding="latin-1")
        if names is None:
            days = [
                table.iloc[:, :4].assign(day=day, value=table[f"VALUE{day}"], qflag=table[f"QFLAG{day}"])
                for day in range(1, 32)
            ]
            table = pd.concat(days, ignore_index=True).query("value != '-9999'")
    except (ValueError, KeyError) as error:
        raise InputError(f"{source} is cut short or damaged: {error}") from error
    return read_table(table, source, "0.1degC")
