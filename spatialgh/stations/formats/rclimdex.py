"""The input files of RClimDex and Climpact: one station a file, without a header.

The six columns are the year, month and day, the precipitation in mm, and the maximum and minimum in degC. -99.9 is
missing.
"""

import re

import numpy as np
import pandas as pd

from spatialgh.stations.contents import Contents
from spatialgh.stations.delimited import headless_table
from spatialgh.stations.formats.protocol import HEAD_CHARACTERS, Format
from spatialgh.stations.layout import Dialect
from spatialgh.stations.source import Source, Unrecognised
from spatialgh.stations.tabular import read_table

LABELS = ("year", "month", "day", "precipitation", "tmax", "tmin")
_GAP, _NUMBER = r'"?(?: *[,;\t] *| +)"?', r"(?:[-\u2212]?\d+(?:[.,]\d*)?|NA|)"
_DATE = rf"[12]\d{{3}}{_GAP}[01]?\d{_GAP}[0-3]?\d"
ROW = re.compile(rf'^[ "]*{_DATE}{_GAP}({_NUMBER}){_GAP}({_NUMBER}){_GAP}{_NUMBER}[ ",;\t]*$', re.MULTILINE)
LONGEST_WET_SPELL = 200  # days


def recognises(source: Source) -> bool:
    """Rows of six cells come first, or under a title that cannot be their header."""
    head = source.head[:HEAD_CHARACTERS]
    if not (first := ROW.search(head)):
        return False
    above = head[: first.start()].rstrip().split("\n")
    gap = next((mark for mark in "\t;," if mark in first[0]), None)
    titled = len(above) < 10 and all(len([cell for cell in line.split(gap) if cell]) < 4 for line in above)
    return titled and len(cells := first[0].split(gap)) >= 6 and not "".join(cells[6:]).strip(' "')


def read_days(source: Source) -> Contents:
    if not _could_be_precipitation(source):
        cause = "has no header, and its fourth column cannot be the precipitation of RClimDex's six"
        raise Unrecognised(source.name, cause, "Give it a header, such as year,month,day,tmax,tmin,rain.")
    source.note(f"Files of six columns without a header were read as RClimDex's {', '.join(LABELS)}")
    return read_table(headless_table(source, LABELS, ROW), source, Dialect(usual_units="degC"))


def _could_be_precipitation(source: Source) -> bool:
    """The fourth column is not if it is ever negative, never dry, or above the fifth as a maximum is."""
    cells = pd.DataFrame(ROW.findall(source.head[:HEAD_CHARACTERS].replace("\N{MINUS SIGN}", "-")))
    numbers = cells.apply(lambda column: pd.to_numeric(column.str.replace(",", "."), errors="coerce"))
    fourth, fifth = numbers.where(numbers.abs() < 999).where(numbers > -99).dropna(subset=0).to_numpy().T
    never_dry = len(fourth) > LONGEST_WET_SPELL and fourth.min() >= 1
    above = np.count_nonzero((fourth > fifth) & (fourth != 0)) > 0.9 * np.isfinite(fifth).sum()
    return not ((fourth < 0).any() or never_dry or above)


FORMATS = (Format(recognises, read_days),)
