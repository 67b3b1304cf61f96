"""The German Weather Service's daily climate files: produkt_klima_tag, the station list and a station's geography.

TXK, TNK and TMK are in degC, and -999 is missing. QN_4 tells how far they have been checked, from 1 (formally) to 10
(finally). Text is Latin-1. Ids have five digits.
"""

import re
from functools import partial

import numpy as np
import pandas as pd

from spatialgh.stations.contents import Contents
from spatialgh.stations.formats.protocol import Format, has_header, has_text
from spatialgh.stations.layout import Dialect, Piece
from spatialgh.stations.source import Source
from spatialgh.stations.tabular import read_text

PUBLISHER = "DWD"
_NUMBER = r" *(-?\d+(?:\.\d+)?)"
_LISTED = re.compile(rf" *(\d+) \d{{8}} \d{{8}} {_NUMBER} {_NUMBER} {_NUMBER} (.{{1,40}})")


def grades(piece: Piece, _: str) -> np.ndarray:
    return piece.under("QN_4", lambda level: int(found[1]) if (found := re.fullmatch(r"(\d\d?)(\.0)?", level)) else 0)


DAYS = (("date", "MESS_DATUM"), ("tmax", "TXK"), ("tmin", "TNK"), ("tmean", "TMK"))
SITES = (
    ("elevation", "Stationshoehe"),
    ("lat", "Geogr.Breite"),
    ("lon", "Geogr.Laenge"),
    ("station_name", "Stationsname"),
)


def read_geography(source: Source) -> Contents:
    source.usual_encoding = "latin-1"
    return read_text(source, Dialect(PUBLISHER, SITES, id_width=5))


def read_listing(source: Source) -> Contents:
    source.usual_encoding = "latin-1"
    lines = [line for line in source.text().split("\n") if re.search(r"\d", line)]
    rows = [found.groups() for line in lines if (found := _LISTED.match(line))]
    if len(rows) < len(lines):
        source.note("Lines that are not DWD's were passed over", count=len(lines) - len(rows))
    table = pd.DataFrame(rows, columns=["id", "elevation", "lat", "lon", "name"], dtype=str)
    places = table[["elevation", "lat", "lon"]].astype(float).assign(station_name=table["name"].str.strip())
    return Contents(places=[places.set_axis(table["id"].str.zfill(5))], publisher=PUBLISHER)


FORMATS = (
    Format(
        has_header("MESS_DATUM", "STATIONS_ID", "T[XNM]K"),
        partial(read_text, dialect=Dialect(PUBLISHER, DAYS, "degC", id_width=5, grades=grades)),
    ),
    Format(has_header("Geogr.Breite", "Geogr.Laenge", "Stations_id", "Stationshoehe"), read_geography),
    Format(has_text(r"^Stations_id von_datum bis_datum Stationshoehe"), read_listing),
)
