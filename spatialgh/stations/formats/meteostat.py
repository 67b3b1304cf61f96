"""Meteostat's files of daily values, in degC. Each is named after its station, with five letters or digits.

The current files have year, month and day, and beside each value its source. `temp` is the day's mean. Meteostat fills
gaps with forecasts, which are not readings. The older bulk files have no header: their columns are the date; the mean,
minimum and maximum; and seven other elements.
"""

import re
from dataclasses import replace

import numpy as np

from spatialgh.stations.contents import Contents
from spatialgh.stations.delimited import headless_table
from spatialgh.stations.formats.protocol import Format, has_header, has_text
from spatialgh.stations.layout import NOT_MEASURED, Dialect, Piece
from spatialgh.stations.source import Source, stem
from spatialgh.stations.tabular import read_table, read_text

PUBLISHER = "Meteostat"
OLDER_LABELS = ("date", "tavg", "tmin", "tmax", "prcp", "snow", "wdir", "wspd", "wpgt", "pres", "tsun")
OLDER_ROW = re.compile(r'\A\s*"?\d{4}-\d\d-\d\d"?([,;\t] ?"?-?[\d.]*"?){10}[,;\t]?$', re.MULTILINE)
PROVIDERS = r"\b(ghcnd|isd_lite|metar|climat|metno_forecast|(dwd|eccc|gsa)_[a-z]+)\b"
FORECASTS = re.compile("mosmix|forecast", re.IGNORECASE)


def grades(piece: Piece, variable: str) -> np.ndarray:
    label = "(temp|tavg)" if variable == "tmean" else variable
    return piece.under(f"{label}[_ ]?source", lambda provider: NOT_MEASURED if FORECASTS.search(provider) else 0)


def _station(source: Source) -> str | None:
    name = stem(source.name)
    return name if re.fullmatch(r"[A-Z0-9]{5}", name) else None


def _dialect(source: Source) -> Dialect:
    """Meteostat's library can convert the units, so the user may name others."""
    return Dialect(PUBLISHER, (("tmean", "temp"),), usual_units="degC", station=_station(source), grades=grades)


def read_headed(source: Source) -> Contents:
    return read_text(source, _dialect(source))


def read_export(source: Source) -> Contents:
    """What Meteostat's library or web page saves has no sources, and any ids in it are the user's own."""
    return read_text(source, replace(_dialect(source), publisher="", grades=None))


def read_older(source: Source) -> Contents:
    return read_table(headless_table(source, OLDER_LABELS, OLDER_ROW), source, _dialect(source))


_has_sources, _has_providers = has_header("(temp|tavg|tmin|tmax)[_ ]?source"), has_text(PROVIDERS)
FORMATS = (
    Format(lambda source: _has_sources(source) and _has_providers(source), read_headed),
    Format(has_text(r"\A[^\n]*(tavg[,;]tmin[,;]tmax[,;]prcp|temp[,;]tmin[,;]tmax[,;]rhum)"), read_export),
    # Eleven columns under any other name may be anything.
    Format(lambda source: _station(source) and OLDER_ROW.match(source.head), read_older),
)
