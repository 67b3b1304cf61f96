"""GHCN-Daily's fixed-width files (Menne et al. 2012): .dly records and the station list.

A .dly line holds an id (11 characters), year (4), month (2) and element (4), then 31 days, each a value
in tenths of degC (5) and a measurement, quality and source flag. -9999 is a missing value.
"""

import io
import re

import numpy as np
import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.contents import Contents, Series, day_numbers
from spatialgh.stations.heights import in_metres

ELEMENTS = {b"TMAX": "tmax", b"TMIN": "tmin", b"TAVG": "tmean"}
WIDTH = 269
RECORD = re.compile(rb"^[A-Z0-9_-]{11}\d{6}[A-Z0-9*]{4}[ \d-]{4}\d", re.MULTILINE)
LISTING = re.compile(rb"^[A-Z0-9_-]{11} [ \d.-]{8} [ \d.-]{9} [ \d.-]{6}", re.MULTILINE)


def read_records(data: bytes, source: str) -> Contents:
    lines = data[next(RECORD.finditer(data)).start() :].splitlines()
    lines = [line for line in lines if line[17:21] in ELEMENTS]
    characters = np.array(lines, f"S{WIDTH}").view(np.uint8).reshape(-1, WIDTH)
    fields = characters[:, 21:].reshape(-1, 31, 8)
    values, readable = _integers(fields[..., :5])
    stamps, dated = _integers(characters[:, 11:17])
    year, month = np.divmod(stamps, 100)
    if (broken := ~(readable.all(1) & dated & (month >= 1) & (month <= 12))).any():
        raise InputError(
            f"{source} has a line that is cut short or damaged: {lines[broken.argmax()][:21].decode('latin-1')}..."
        )
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = day_numbers(months)[:, None] + np.arange(31)
    present = (values != -9999) & (days < day_numbers(months + np.timedelta64(1, "M"))[:, None])
    keys, key_of = np.unique(np.array([line[:11] + line[17:21] for line in lines], "S15"), return_inverse=True)
    contents = Contents()
    for index, key in enumerate(keys.tolist()):
        rows = np.flatnonzero(key_of == index)
        kept = present[rows]
        columns = days[rows][kept], values[rows][kept] / 10, fields[rows, :, 6][kept] > ord(" ")
        contents.series.append(Series(key[:11].decode("latin-1"), ELEMENTS[key[11:]], *columns))
    return contents


def _integers(characters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Right-aligned whole numbers along the last axis, and whether each is well formed."""
    value = np.zeros(characters.shape[:-1], np.int32)
    negative, begun, readable = (np.zeros_like(value, bool), np.zeros_like(value, bool), np.ones_like(value, bool))
    for column in np.ascontiguousarray(np.moveaxis(characters, -1, 0)):
        digit = column - np.uint8(ord("0"))
        numeric, minus = digit < 10, column == ord("-")
        readable &= numeric | (~begun & (minus | (column == ord(" "))))
        value = value * 10 + digit * numeric
        negative |= minus
        begun |= numeric | minus
    return np.where(negative, -value, value), readable & numeric


def read_listing(data: bytes, source: str) -> Contents:
    spans = {"id": (0, 11), "lat": (12, 20), "lon": (21, 30), "elevation": (31, 37), "station_name": (41, 71)}
    lines = b"\n".join(line for line in data.splitlines() if LISTING.match(line))
    table = pd.read_fwf(
        io.BytesIO(lines), colspecs=list(spans.values()), names=list(spans), dtype=str, encoding_errors="replace"
    )
    numbers = table[["lat", "lon", "elevation"]].apply(pd.to_numeric, errors="coerce")
    table = table.assign(lat=numbers["lat"], lon=numbers["lon"], elevation=in_metres(numbers["elevation"], "m"))
    return Contents(places=[table.set_index("id")])
