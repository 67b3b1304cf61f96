"""The German Weather Service's daily climate files: produkt_klima_tag, the station list and a station's geography.

TXK, TNK and TMK are in degC, and -999 is missing. Text is Latin-1. Ids are given their five digits.
"""

import re

import pandas as pd

from spatialgh.stations.contents import Contents
from spatialgh.stations.spreadsheet import read_spreadsheet
from spatialgh.stations.tabular import read_table

PRODUCT = re.compile(rb"^(?=.*\bSTATIONS_ID\b)(?=.*\bMESS_DATUM\b).*\bT[XNM]K\b", re.MULTILINE | re.IGNORECASE)
STATIONS = re.compile(rb"\AStations_id( von_datum bis_datum Stationshoehe|;Stationshoehe;Geogr)")
_COLUMNS = {"STATIONS_ID": "id", "MESS_DATUM": "date", "TXK": "tmax", "TNK": "tmin", "TMK": "tmean"}
_NUMBER = r" *(-?\d+(?:\.\d+)?)"
_LISTED = re.compile(rf"^ *(\d+) \d{{8}} \d{{8}} {_NUMBER} {_NUMBER} {_NUMBER} (.{{1,40}})", re.MULTILINE)
_SITED = re.compile(rf"^ *(\d+);{_NUMBER};{_NUMBER};{_NUMBER};[^;]*;[^;]*;(.*)", re.MULTILINE)


def read_product(data: bytes, source: str) -> Contents | None:
    table = read_spreadsheet(data.rstrip(b"\x1a\r\n"), source, ["station_id"])
    table = table.rename(columns=str.upper).filter(_COLUMNS).rename(columns=_COLUMNS)
    return read_table(table.assign(id=table["id"].str.zfill(5)), source, "degC")


def read_listing(data: bytes, source: str) -> Contents:
    """Of a station's sites, the latest counts."""
    text = data.decode("latin-1")
    table = pd.DataFrame(
        _LISTED.findall(text) + _SITED.findall(text), columns=["id", "elevation", "lat", "lon", "name"]
    )
    places = table[["elevation", "lat", "lon"]].astype(float).assign(station_name=table["name"].str.strip())
    return Contents(places=[places.set_axis(table["id"].str.zfill(5))[~table["id"].duplicated(keep="last").to_numpy()]])
