"""NCEI's files of GHCN-Daily for direct access, whose values are padded whole numbers in tenths of degC.

Its other exports, and those of Climate Data Online, are in the units that were ordered. They are read as the user's
own tables are, with their flags.
"""

from functools import partial

from spatialgh.stations.formats.ghcn_csv import DIALECT
from spatialgh.stations.formats.protocol import Format, has_text
from spatialgh.stations.tabular import read_text

PADDED = r'^"STATION","DATE","LATITUDE","LONGITUDE","ELEVATION","NAME"(?![^\n]*FRSHTT)[\s\S]*"  [ \d-]{2}\d"'

FORMATS = (Format(has_text(PADDED), partial(read_text, dialect=DIALECT)),)
