"""The Royal Netherlands Meteorological Institute's daily data (daggegevens, etmgeg).

TX, TN and TG are in tenths of degC, and an empty cell is missing. Comments above the header may list the stations,
each with its longitude, latitude, elevation in m and name.
"""

import re

import pandas as pd

from spatialgh.stations.contents import Contents
from spatialgh.stations.formats.protocol import Format, has_header
from spatialgh.stations.layout import Dialect
from spatialgh.stations.source import Source, Unrecognised
from spatialgh.stations.tabular import read_text

DIALECT = Dialect("KNMI", (("station_id", "STN"), ("date", "YYYYMMDD")), "0.1degC")
_NUMBER = r"[ \t]+(-?\d+\.\d+)"
_PLACE = re.compile(rf'^"?#? *(\d+):?{_NUMBER}{_NUMBER}{_NUMBER}[ \t]*([^"\t;,\n]*)', re.MULTILINE)


def read_days(source: Source) -> Contents:
    if has_header("HH?", "STN")(source):
        raise Unrecognised(source.name, "has KNMI's hourly data, and daily values are needed")
    rows = _PLACE.findall(source.head[: source.head.upper().rindex("YYYYMMDD")])
    table = pd.DataFrame(rows, columns=["id", "lon", "lat", "elevation", "name"], dtype=str).set_index("id")
    contents = read_text(source, DIALECT)
    contents.places.append(table.drop(columns="name").astype(float).assign(station_name=table["name"].str.strip()))
    return contents


FORMATS = (Format(has_header("YYYYMMDD", "STN"), read_days),)
