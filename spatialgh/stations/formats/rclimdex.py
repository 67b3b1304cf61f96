"""The input files of RClimDex and Climpact: one station a file, without a header.

The six columns are the year, month and day, the precipitation in mm, and the maximum and minimum in degC. -99.9 is
missing.
"""

import re

from spatialgh.stations.contents import Contents
from spatialgh.stations.delimited import headless_table
from spatialgh.stations.formats.protocol import HEAD_CHARACTERS, Format
from spatialgh.stations.layout import Dialect
from spatialgh.stations.source import Source
from spatialgh.stations.tabular import read_table

LABELS = ("year", "month", "day", "precipitation", "tmax", "tmin")
_GAP, _NUMBER = r'"?(?: *[,;\t] *| +)"?', r"(?:[-\u2212]?\d+(?:[.,]\d*)?|NA|)"
_DATE = rf"[12]\d{{3}}{_GAP}[01]?\d{_GAP}[0-3]?\d"
ROW = re.compile(rf'^[ "]*{_DATE}{_GAP}({_NUMBER}){_GAP}{_NUMBER}{_GAP}{_NUMBER}[ ",;\t]*$', re.MULTILINE)


def recognises(source: Source) -> bool:
    """Such rows come first, or under a title that cannot be their header. The fourth column could be precipitation."""
    head = source.head[:HEAD_CHARACTERS]
    if not (first := ROW.search(head)) or any(re.match(r"[-\u2212](?!99)", amount) for amount in ROW.findall(head)):
        return False
    above = head[: first.start()].rstrip().split("\n")
    gap = next((mark for mark in "\t;," if mark in first[0]), None)
    return len(above) < 10 and all(len([cell for cell in line.split(gap) if cell]) < 4 for line in above)


def read_days(source: Source) -> Contents:
    source.note(f"Files of six columns were read as RClimDex's {', '.join(LABELS)}", minor=True)
    return read_table(headless_table(source, LABELS, ROW), source, Dialect(usual_units="degC"))


FORMATS = (Format(recognises, read_days),)
