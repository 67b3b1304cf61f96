"""Longitudes, latitudes and elevations, in the sense that a table's header gives them."""

import re

import numpy as np

from spatialgh.errors import InputError
from spatialgh.stations.heights import in_metres
from spatialgh.stations.names import parse_label

_DIRECTIONS = {"lon": ("w|west", "e|east"), "lat": ("s|south", "n|north")}  # the negative one first
_MISSING_ELEVATIONS = (-99.9, -99.99)


def in_our_units(values: np.ndarray, role: str, label: str, source: str) -> np.ndarray:
    """A column of `lon`, `lat` or `elevation`, as degrees east, degrees north or metres."""
    remark = parse_label(label).remark
    if role == "elevation":
        return in_metres(np.where(np.isin(values, _MISSING_ELEVATIONS), np.nan, values), remark)
    words = re.sub(r"deg(rees?)?|_", " ", remark)
    backwards, forwards = (bool(re.search(rf"\b({names})\b", words)) for names in _DIRECTIONS[role])
    # "West negative" and "E/W" describe the usual signs.
    if not backwards or forwards or re.search(r"negative|minus|-", words):
        return values
    known = values[np.abs(values) <= 360]
    if (known < 0).any() and not (known > 0).any():
        raise InputError(
            f"In {source}, the values under {label!r} are negative, so the direction may be given twice. "
            "Take it out of the header, or the signs out of the values."
        )
    return 0.0 - values
