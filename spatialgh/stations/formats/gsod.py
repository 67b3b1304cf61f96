"""NOAA's Global Summary of the Day: CSV files, the older .op files, and the station list isd-history.csv.

TEMP, MAX and MIN are in degF, and 9999.9 is missing. An asterisk marks an extreme that was taken from the hourly
reports, since none was reported. A station's id is its USAF number (6 characters) followed by its WBAN number (5).
"""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.contents import Contents
from spatialgh.stations.delimited import TextTable, find_table
from spatialgh.stations.formats.protocol import Format, has_header, has_text
from spatialgh.stations.layout import Dialect, Piece
from spatialgh.stations.source import Source
from spatialgh.stations.tabular import read_table, read_text

OLDER_HEADER = r"^STN---[ ,]+WBAN[ ,]+YEARMODA"
OLDER_CELLS = 22


def grades(piece: Piece, variable: str) -> np.ndarray:
    """A reported extreme is better than one from the hourly reports."""
    label = {"tmax": "MAX", "tmin": "MIN", "tmean": "TEMP"}[variable]
    return piece.under(f"{label}_ATTRIBUTES", lambda flag: int(flag != "*"))


COLUMNS = (("tmax", "MAX"), ("tmin", "MIN"), ("tmean", "TEMP"))
DIALECT = Dialect("GSOD", COLUMNS, "degF", id_width=11, grades=grades)


def read_older(source: Source) -> Contents:
    def pieces() -> Iterator[pd.DataFrame]:
        passed = 0
        for lines in source.blocks():
            numbered = enumerate(lines, passed + 1)
            rows = {
                k: _row(line, k, source) for k, line in numbered if line.strip() and not re.match(OLDER_HEADER, line)
            }
            yield pd.DataFrame(list(rows.values()), list(rows), range(7), object)
            passed += len(lines)

    labels = ["STATION", "DATE", "TEMP", "MAX", "MAX_ATTRIBUTES", "MIN", "MIN_ATTRIBUTES"]
    return read_table(TextTable(labels, pieces()), source, DIALECT)


def _row(line: str, number: int, source: Source) -> list[str]:
    cells = line.replace(",", " ").split()
    if len(cells) != OLDER_CELLS:
        raise InputError(
            f"Line {number} of {source.name} is cut short or damaged: GSOD has {OLDER_CELLS} values a line."
        )
    return [_id(*cells[:2]), *cells[2:4], *cells[17].partition("*")[:2], *cells[18].partition("*")[:2]]


def _id(usaf: str, wban: str) -> str:
    return usaf.strip().zfill(6) + wban.strip().zfill(5)


def read_listing(source: Source) -> Contents:
    table = find_table(source, lambda header: header.has("lon", "lat"))
    labels = [label.upper() for label in table.labels]
    usaf, wban = labels.index("USAF"), labels.index("WBAN")

    def pieces() -> Iterator[pd.DataFrame]:
        for rows in table.pieces:
            rows[usaf] = [_id(*numbers) for numbers in zip(rows[usaf], rows[wban], strict=True)]
            yield rows

    return read_table(TextTable(table.labels, pieces()), source, Dialect("GSOD", (("station_id", "USAF"),)))


FORMATS = (
    Format(has_header("FRSHTT|M(AX|IN)_ATTRIBUTES", "STATION", "DATE"), partial(read_text, dialect=DIALECT)),
    Format(has_text(OLDER_HEADER), read_older),
    Format(has_header("USAF", "WBAN", "STATION NAME", "LAT", "LON"), read_listing),
)
