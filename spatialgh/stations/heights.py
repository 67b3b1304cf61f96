"""Elevations, in whatever unit they are given, as metres."""

from typing import Any

import numpy as np

from spatialgh.errors import InputError

_METRES = {"m": 1.0, "meter": 1.0, "meters": 1.0, "metre": 1.0, "metres": 1.0, "km": 1e3, "ft": 0.3048, "feet": 0.3048}


def in_metres(values: Any, unit: str) -> Any:
    """Elevations, with the usual codes for a missing one as NaN."""
    word = next(iter(unit.lower().split()), "m").rstrip(".")
    if word not in _METRES and word not in ("masl", "m.a.s.l"):
        raise InputError(f"Elevations are in {unit!r}. Give them in m, km or ft.")
    metres = np.asarray(values, dtype=float) * _METRES.get(word, 1.0)
    return np.where((np.asarray(values) > -999) & (metres < 9000), metres, np.nan)
