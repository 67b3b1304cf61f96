"""The publishers' formats of text, one file for each. A file that is in none of them is the user's own table."""

from spatialgh.stations.contents import Contents
from spatialgh.stations.formats import bom, climatol, dwd, ecad, ghcn, ghcn_csv, gsod, knmi, meteostat, ncei, rclimdex
from spatialgh.stations.source import Source
from spatialgh.stations.tabular import read_text

PUBLISHERS = (ghcn, ghcn_csv, gsod, ncei, ecad, dwd, knmi, bom, meteostat, rclimdex, climatol)
FORMATS = [entry for publisher in PUBLISHERS for entry in publisher.FORMATS]


def read(source: Source) -> Contents:
    reader = next((entry.read for entry in FORMATS if entry.recognises(source)), read_text)
    return reader(source)
