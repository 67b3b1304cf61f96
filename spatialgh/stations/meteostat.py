"""Meteostat's older bulk files of daily values, which have no header. A file is named after its station.

Its columns are the date; the mean, minimum and maximum in degC; and seven other elements.
"""

import re
from pathlib import PurePath

from spatialgh.stations.contents import Contents
from spatialgh.stations.tabular import read_text

ROWS = re.compile(rb"\A\d{4}-\d\d-\d\d(,-?[\d.]*){10}\r?$", re.MULTILINE)
HEADER = b"date,tavg,tmin,tmax,prcp,snow,wdir,wspd,wpgt,pres,tsun\n"


def read_rows(data: bytes, source: str) -> Contents | None:
    """A table of eleven columns under any other name may be anything, so it is not read."""
    named = re.fullmatch(r"[A-Z0-9]{5}\.csv(\.gz)?", PurePath(source).name)
    return read_text(HEADER + data, source, None) if named else None
