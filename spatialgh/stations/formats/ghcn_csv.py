"""GHCN-Daily as CSV: NOAA's files by year and by station, and .dly records as R's rnoaa saves them.

NOAA's rows hold an id, a date, an element, a value in tenths of degC, and measurement, quality and source flags.
"""

import re
from collections.abc import Iterator

import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.contents import Contents
from spatialgh.stations.delimited import TextTable, find_table, headless_table
from spatialgh.stations.formats.ghcn import PUBLISHER
from spatialgh.stations.formats.protocol import Format, has_header, has_text
from spatialgh.stations.layout import Dialect
from spatialgh.stations.source import Source
from spatialgh.stations.tabular import read_table

DIALECT = Dialect(PUBLISHER, units="0.1degC")
LABELS = ("station_id", "date", "element", "value", "mflag", "qflag", "sflag", "obs_time")
# As NOAA writes them; or without a header, as a spreadsheet saves them. Under a header, that may be anyone's table.
ROWS = re.compile(
    r"^[A-Z0-9_-]{11},\d{8},[A-Z0-9*]{4},-?\d+,[^,]?,[^,]?,"
    r'|\A"?[A-Z0-9_-]{11}(["\t ,;]+)\d{8}\1[A-Z0-9*]{4}\1-?\d+"?([,;\t][" ]*[A-Z]?"?){3}',
    re.MULTILINE,
)
_ANY_ROW = re.compile(r'^[" ]*[\w-]{11}["\t ,;]+\d', re.MULTILINE)


def read_rows(source: Source) -> Contents:
    return read_table(headless_table(source, LABELS, _ANY_ROW), source, DIALECT)


def read_months(source: Source) -> Contents:
    table = find_table(source, lambda header: header.has("year", "month", "element"))
    labels = [label.lower() for label in table.labels]
    columns = [["id", "year", "month", "element", f"value{day}", f"qflag{day}"] for day in range(1, 32)]
    if missing := [label for group in columns for label in group if label not in labels]:
        raise InputError(f"{source.name} is cut short or damaged: it has no column {missing[0]}.")

    def days() -> Iterator[pd.DataFrame]:
        for rows in table.pieces:
            parts = [rows[list(map(labels.index, group))].set_axis(range(6), axis=1) for group in columns]
            yield pd.concat(part.assign(day=day) for day, part in enumerate(parts, 1)).rename(columns={"day": 6})

    return read_table(TextTable(["id", "year", "month", "element", "value", "qflag", "day"], days()), source, DIALECT)


FORMATS = (Format(has_text(ROWS), read_rows), Format(has_header("VALUE1", "element", "year", "month"), read_months))
