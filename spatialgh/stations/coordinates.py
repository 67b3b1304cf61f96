"""Longitudes, latitudes and elevations, in the sense that a table's header gives them."""

import re

import numpy as np

from spatialgh.errors import InputError
from spatialgh.stations.heights import in_metres
from spatialgh.stations.layout import Piece
from spatialgh.stations.names import label_words, parse_label

_DIRECTIONS = {"lon": ("w|west", "e|east"), "lat": ("s|south", "n|north")}  # the negative one first
_SIGNS = re.compile(r"(?:\+|positive|plus)(?!\d)|(?P<minus>[-\N{MINUS SIGN}]|negative|minus)(?!\d)")
_MISSING_ELEVATIONS = (-99.9, -99.99)


def with_hemispheres(values: np.ndarray, role: str, position: int, piece: Piece) -> np.ndarray:
    """The coordinates in the column at `position`, with the signs that a column of E and W, or of N and S, gives.

    That column comes next, or has a label such as "E/W", "lon_dir" or "hemisphere". Others may hold a source's letter.
    """
    if role not in _DIRECTIONS:
        return values
    back, forth = _DIRECTIONS[role]
    named = rf"{role}\w*[\W_]\w+|.*hemis.*|({back}|{forth})[\W_]*({back}|{forth})"
    for other, label in enumerate(piece.labels):
        if other == position + 1 or re.fullmatch(named, label, re.IGNORECASE):
            cells = piece.rows[other].drop_duplicates().dropna().astype(str).str.strip()
            if cells.str.fullmatch(f"{back}|{forth}|", case=False).all() and cells.astype(bool).any():
                backward = piece.lookup(other, lambda text: bool(re.fullmatch(back, text, re.IGNORECASE)))
                return np.where(backward, -np.abs(values), values)
    return values


def in_our_units(values: np.ndarray, role: str, label: str, source: str) -> np.ndarray:
    """A column of `lon`, `lat` or `elevation`, as degrees east, degrees north or metres."""
    remark, words = parse_label(label).remark, label_words(label)
    if role == "elevation":
        unit = remark or "ft" * bool(re.search(r"(?<![a-z])(ft|feet)(?![a-z])", words))
        return in_metres(np.where(np.isin(values, _MISSING_ELEVATIONS), np.nan, values), unit)
    # A hyphen between words is no sign, and the s after an apostrophe is no direction.
    words = re.sub(r"(?<=[\w°])(-| - )(?=\w)|\w['\N{RIGHT SINGLE QUOTATION MARK}]s|_", " ", f"{words}; {remark}")
    words = re.sub(r"deg(rees?)?", " ", words)
    directions = list(re.finditer(r"\b(?:(?P<back>{})|{})\b".format(*_DIRECTIONS[role]), words))
    if directions and (signs := list(_SIGNS.finditer(words))):
        nearest = min(
            directions,
            key=lambda direction: max(direction.start() - signs[0].end(), signs[0].start() - direction.end()),
        )
        signed = directions[0] if len(directions) == len(signs) else nearest
        return values if bool(signed["back"]) == bool(signs[0]["minus"]) else 0.0 - values
    if not directions or not all(direction["back"] for direction in directions):  # "E/W" describes the usual signs
        return values
    known = values[np.abs(values) <= 360]
    if (known < 0).any() and not (known > 0).any():
        raise InputError(
            f"In {source}, the values under {label!r} are negative, so the direction may be given twice. "
            "Take it out of the header, or the signs out of the values."
        )
    return 0.0 - values
