"""ECA&D's text files (Klein Tank et al. 2002): series, stations.txt and sources.txt.

A series has TX, TN or TG in tenths of degC, with a code that is 0 for a valid value. Coordinates are in degrees,
minutes and seconds.
"""

import re
from pathlib import PurePath

import numpy as np
import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.contents import Contents
from spatialgh.stations.formats.protocol import HEAD_CHARACTERS, Format, has_header
from spatialgh.stations.heights import in_metres
from spatialgh.stations.layout import Dialect
from spatialgh.stations.source import Source
from spatialgh.stations.tabular import read_text

PUBLISHER = "ECA&D"
_AS_PUBLISHED = str.maketrans(";\t\N{NO-BREAK SPACE}", ",, ", '"')  # from what a spreadsheet saves
_LIST = re.compile(r"^ *STAID *, *(SOUID *, *SOU|STA)NAME *, *CN *, *LAT *, *LON *, *HG", re.MULTILINE | re.IGNORECASE)
_ANGLE = r"(\d+):(\d\d):(\d\d)"
# A name may have commas, so a line is matched as a whole.
_PLACE = re.compile(r" *(\d+),(?: *\d+,)? *(.*?) *, *\w\w[. ]*, *([^,]+), *([^,]+), *(-?\d+)")


def read_series(source: Source) -> Contents:
    found = re.search(r"STAID: *(\d+)", source.head) or re.search(r"STAID(\d+)", PurePath(source.name).name)
    if not found and not has_header("STAID", "SOUID")(source):
        raise InputError(f"{source.name} does not say which station it is of.")
    source.usual_encoding, source.has_names = "latin-1", False
    return read_text(source, Dialect(PUBLISHER, units="0.1degC", station=str(int(found[1])) if found else None))


def read_listing(source: Source) -> Contents:
    """A source may lie some way from the station that it is blended into, so sources.txt is approximate."""
    source.usual_encoding = "latin-1"
    approximate = "SOUNAME" in source.head.upper()
    lines = re.findall(r"^ *\d+,.*", source.text().translate(_AS_PUBLISHED), re.MULTILINE)
    rows = [found.groups() for line in lines if (found := _PLACE.match(line))]
    if len(rows) < len(lines):
        source.note("Lines that are not ECA&D's were passed over", count=len(lines) - len(rows))
    table = pd.DataFrame(rows, columns=["id", "station_name", "lat", "lon", "elevation"], dtype=str)
    for name in ("lat", "lon"):
        parts = table[name].str.extract(_ANGLE).astype(float)
        table[name] = np.where(table[name].str.startswith("-"), -1, 1) * (parts @ [1, 1 / 60, 1 / 3600])
    table["elevation"] = in_metres(table["elevation"].astype(float), "m")
    table = table.drop_duplicates("id") if approximate else table
    return Contents(places=[table.set_index("id")], publisher=PUBLISHER, approximate=approximate)


FORMATS = (
    Format(has_header("SOUID", "DATE", "T[XNG]"), read_series),
    Format(lambda source: _LIST.search(source.head[:HEAD_CHARACTERS].translate(_AS_PUBLISHED)), read_listing),
)
