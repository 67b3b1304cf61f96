"""GHCN-Daily's fixed-width files (Menne et al. 2012): .dly records and the station list.

A .dly line holds an id (11 characters), year (4), month (2) and element (4), then 31 days, each a value
in tenths of degC (5) and a measurement, quality and source flag. -9999 is a missing value.
"""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.contents import Contents, Series, day_numbers
from spatialgh.stations.formats.protocol import Format, has_text
from spatialgh.stations.heights import in_metres
from spatialgh.stations.source import Source

PUBLISHER = "GHCN"
ELEMENTS = {"TMAX": "tmax", "TMIN": "tmin", "TAVG": "tmean"}
WIDTH = 269
RECORD = re.compile(r"^[\w-]{11}\d{6}[A-Z0-9*]{4}[ \d-]{4}\d", re.MULTILINE)
LISTING = re.compile(r"^[\w-]{11} [ \d-]{3}\.[ \d]{4} [ \d-]{4}\.[ \d]{4} [ \d.-]{6}", re.MULTILINE)


def read_records(source: Source) -> Contents:
    contents = Contents(publisher=PUBLISHER)
    for lines in source.blocks():
        records = [line for line in lines if line[17:21] in ELEMENTS]
        others = [line for line in lines if line[17:21] not in ELEMENTS and not line.isspace()]
        elements = Counter(line[17:21] for line in others if RECORD.match(line))
        for element, count in elements.items():
            source.note("Months of other elements were not used", element, minor=True, count=count)
        if count := len(others) - elements.total():
            source.note("Lines that are not GHCN-Daily's were passed over", count=count)
        contents.series += _series(records, source.name)
    if not contents.series:
        source.note("Files have no temperatures", minor=True)
    return contents


def _series(lines: list[str], source: str) -> Iterator[Series]:
    encoded = [line.rstrip().encode() for line in lines]
    characters = np.array(encoded, f"S{WIDTH}").view(np.uint8).reshape(-1, WIDTH)
    fields = characters[:, 21:].reshape(-1, 31, 8)
    values, readable = _integers(fields[..., :5])
    stamps, dated = _integers(characters[:, 11:17])
    year, month = np.divmod(stamps, 100)
    overlong = np.array([len(line) > WIDTH for line in encoded], bool)
    if (broken := overlong | ~(readable.all(1) & dated & (month >= 1) & (month <= 12))).any():
        raise InputError(f"{source} has a line that is cut short or damaged: {lines[broken.argmax()][:21]}...")
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = day_numbers(months)[:, None] + np.arange(31)
    present = (values != -9999) & (days < day_numbers(months + np.timedelta64(1, "M"))[:, None])
    keys = pd.Series([line[:11] + line[17:21] for line in lines], dtype=object)
    for key, rows in keys.groupby(keys, sort=False).indices.items():
        kept = present[rows]
        flagged = fields[rows, :, 6][kept] > ord(" ")
        yield Series(key[:11], ELEMENTS[key[11:]], days[rows][kept], values[rows][kept] / 10, flagged)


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


def read_listing(source: Source) -> Contents:
    lines = [line for line in source.text().replace("\N{NO-BREAK SPACE}", " ").split("\n") if line.strip()]
    listed = [line for line in lines if LISTING.match(line)]
    if len(listed) < len(lines):
        source.note("Lines that are not GHCN-Daily's were passed over", count=len(lines) - len(listed))
    spans = {"lat": slice(12, 20), "lon": slice(21, 30), "elevation": slice(31, 37)}
    table = pd.DataFrame(
        {name: pd.to_numeric([line[span] for line in listed], errors="coerce") for name, span in spans.items()},
        [line[:11] for line in listed],
    )
    table["elevation"] = in_metres(table["elevation"], "m")
    table["station_name"] = [line[41:71].strip() for line in listed]
    return Contents(places=[table], publisher=PUBLISHER)


def pass_over_inventory(source: Source) -> Contents:
    source.note("NOAA's inventory is not needed", minor=True)
    return Contents()


FORMATS = (
    Format(has_text(RECORD), read_records),
    Format(has_text(LISTING), read_listing),
    Format(has_text(r"\A[\w-]{11} +[\d.-]+ +[\d.-]+ \w{4} \d{4} \d{4}$"), pass_over_inventory),
)
