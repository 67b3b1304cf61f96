"""ECA&D's text files (Klein Tank et al. 2002): series, stations.txt and sources.txt.

A series has TX, TN or TG in tenths of degC, with a code that is 0 for a valid value. Coordinates are in degrees,
minutes and seconds.
"""

import re

import numpy as np
import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.contents import Contents
from spatialgh.stations.heights import in_metres
from spatialgh.stations.spreadsheet import read_spreadsheet
from spatialgh.stations.tabular import read_table

SERIES = re.compile(rb"^ *(STAID, *)?SOUID, *DATE, *T[XNG], *Q_T[XNG]", re.MULTILINE)
STATIONS = re.compile(rb"^ *STAID,( *SOUID,SOU|STA)NAME *,CN, *LAT, *LON,HG", re.MULTILINE)
_PLACE = re.compile(r"^ *(\d+),(?: *\d+,)?(.*?) *,\w\w,(\S+),(\S+), *(-?\d+)", re.MULTILINE)


def read_series(data: bytes, source: str) -> Contents | None:
    table = read_spreadsheet(data[next(SERIES.finditer(data)).start() :], source, ["date"])
    if "STAID" not in table:
        if not (found := re.search(rb"STAID: *(\d+)", data[:5000]) or re.search(r"STAID0*(\d+)", source)):
            raise InputError(f"{source} does not say which station it is of.")
        table["STAID"] = str(int(found[1]))
    return read_table(table, source, "0.1degC")


def read_listing(data: bytes, source: str) -> Contents:
    """A source may lie some way from the station that it is blended into, so sources.txt comes last."""
    rows = _PLACE.findall(data.decode("latin-1"))
    table = pd.DataFrame(rows, columns=["id", "station_name", "lat", "lon", "elevation"]).drop_duplicates("id")
    for name in ("lat", "lon"):
        parts = table[name].str.extract(r"^[-+]?(\d+):(\d\d):(\d\d)$").astype(float)
        table[name] = np.where(table[name].str.startswith("-"), -1, 1) * (parts @ [1, 1 / 60, 1 / 3600])
    table = table.assign(elevation=in_metres(table["elevation"].astype(float), "m")).set_index("id")
    return Contents(rough_places=[table]) if b"SOUNAME" in data[:5000] else Contents(places=[table])
