"""Lengths and elevations, in whatever unit they are given, as metres."""

import re
from typing import Any

import numpy as np

from spatialgh.errors import InputError

GRAVITY = 9.80665  # m s-2: the standard value, by which geopotential height is defined
SURVEY_FOOT = 1200 / 3937
MISSING_CODES = (-500, -999, -999.9, -9999, -9999.9, -32767, -32768)  # the first is the sea in NOAA's GLOBE

# Spellings are in lower case and in the singular, with "meter" for "metre", and without spaces or punctuation.
_LENGTHS = {
    1.0: "m meter",
    1000.0: "km kilometer",
    100.0: "hm hectometer",
    10.0: "dam decameter dekameter",
    0.1: "dm decimeter",
    0.01: "cm centimeter",
    0.001: "mm millimeter",
    0.3048: "ft foot internationalfoot footinternational",
    SURVEY_FOOT: "ussurveyfoot ussurveyft surveyfoot surveyft usfoot usft ftus footus",
    0.9144: "yd yard internationalyard",
    1609.344: "mi mile internationalmile",
    1852.0: "nmile nauticalmile",
}
_METRES = {spelling: metres for metres, spellings in _LENGTHS.items() for spelling in spellings.split()}
_GEOPOTENTIAL = dict.fromkeys(["m2s-2", "m2/s2", "jkg-1", "j/kg"], 1 / GRAVITY) | {"gpm": 1.0, "geopotentialmeter": 1.0}
_ABOVE_SEA_LEVEL = re.compile(r"(above(mean)?sealevel|abovemsl|a?m?sl|abovegeoid|ü?n?nhn|ünn|üm|snm|oh)$")


def _spelling(unit: str) -> str:
    bare = re.sub(r"[\s_.*^(),]|-(?=\D)", "", unit.lower().replace("²", "2").replace("⁻", "-"))
    return re.sub(r"(meter|yard|mile)s", r"\1", bare.replace("metre", "meter").replace("feet", "foot"))


def metres_in(unit: str) -> float | None:
    """The size of a unit of length, such as "kilometres" or "100 km". It is None if `unit` is no length."""
    multiple, rest = re.fullmatch(r"\s*(\d+\.?\d*(?:e-?\d+)?)?(.*)", unit, re.DOTALL).groups()  # type: ignore[union-attr]
    metres = _METRES.get(_spelling(rest))
    return None if metres is None else metres * float(multiple or 1)


def elevation_factor(unit: str) -> float | None:
    """What an elevation in `unit` is multiplied by to give metres. It is None if no elevation has that unit."""
    if not unit.strip():
        return 1.0
    spelling = _spelling(unit)
    lengths = (metres_in(unit), _METRES.get(_ABOVE_SEA_LEVEL.sub("", spelling)), float(spelling == "msl"))
    datum = re.fullmatch(r"(\S+?)[\s,]+\(?(?:above\b.*|[A-Z]{3,}\s?\d*\)?)", unit.strip())  # such as "ft NAVD88"
    return next(filter(None, lengths), None) or _GEOPOTENTIAL.get(spelling) or (datum and metres_in(datum[1]))


def in_metres(values: Any, unit: str) -> Any:
    """Elevations from a length or a geopotential, with the usual codes for a missing one as NaN."""
    factor = elevation_factor(unit)
    if factor is None:
        raise InputError(f"Elevations are in {unit!r}. Give them in m, km, ft or US_survey_foot, or in m2 s-2.")
    given = np.asarray(values, dtype=float)
    metres = given * factor
    coded = np.isin(given.astype(np.float32), np.array(MISSING_CODES, np.float32))
    return np.where(~coded & (metres > -999) & (metres < 9000), metres, np.nan)
