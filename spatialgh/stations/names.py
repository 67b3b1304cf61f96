"""The names and units that people and publishers give to places and temperatures."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from spatialgh.errors import InputError

TEMPERATURES = ("tmax", "tmin", "tmean")
PLACE = ("station_name", "lon", "lat", "elevation")

SPELLINGS = {
    "tmax": "tmax tasmax tx maxtemp maximumtemperature tempmax maxtemperature temperaturemax",
    "tmin": "tmin tasmin tn mintemp minimumtemperature tempmin mintemperature temperaturemin",
    "tmean": "tmean tas tg tavg meantemp meantemperature tempmean avgtemp",
    "station_id": "stationid id station stid staid stationsid climateid sitenumber siteid",
    "station_name": "stationname name staname sitename",
    "date": "date datum datetime time breakdate",
    **{name: name for name in ("year", "month", "day", "value")},
    "element": "element datatype variable parameter",
    "units": "units unit",
    "lon": "lon longitude long lng",
    "lat": "lat latitude",
    "elevation": "elevation elev altitude alt orog height dem",
}
_STANDARD = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings.split()}
# The offset and factor that give degC.
UNITS = {"degC": (0.0, 1.0), "degF": (-32.0, 5 / 9), "K": (-273.15, 1.0), "0.1degC": (0.0, 0.1)}
_UNIT_NAMES = {"c": "degC", "celsius": "degC", "f": "degF", "fahrenheit": "degF", "k": "K", "kelvin": "K"}


def split_unit(label: Any) -> tuple[str, str]:
    """A label such as "Elevation (ft)" or "elevation_m" as a bare lower-case name and its unit."""
    found = re.fullmatch(
        r"(.+?)(?:\s*[(\[](.*)[)\]]|[_ ](m|km|ft|deg|dd|c|f|k|deg_?[cfk]|celsius|fahrenheit))?",
        str(label).strip().lower(),
    )
    return (re.sub(r"[\W_]", "", found[1]), (found[2] or found[3] or "").strip()) if found else ("", "")


def standard_names(labels: Iterable[Any]) -> dict[str, Any]:
    """The label that stands for each of the package's names. An earlier spelling wins."""
    by_spelling = {split_unit(label)[0]: label for label in reversed(list(labels))}
    return {name: by_spelling[spelling] for spelling, name in reversed(_STANDARD.items()) if spelling in by_spelling}


def station_rows(ids: Iterable[str], wanted: Any) -> np.ndarray:
    """Where each of a column of ids is among `ids`; -1 if it is not. Spreadsheets drop leading zeros."""
    rows, given = {name: row for row, name in enumerate(ids)}, wanted.astype(str)
    loose = {name.lstrip("0").upper(): row for name, row in rows.items()}
    return np.array(
        [rows.get(n, loose.get(n.lstrip("0").upper(), -1)) if n else -1 for n in given.fillna("").tolist()], int
    )


def unit_name(spelling: str) -> str | None:
    """A key of UNITS, or None if `spelling` is not a temperature unit."""
    bare = re.sub(r"degrees?|deg|[°º\ufffd_\s]", "", spelling.lower())
    return "0.1degC" if bare in ("0.1c", "0.1celsius", "tenths") else _UNIT_NAMES.get(bare)


def in_celsius(values: np.ndarray, stated: str | None, given: str | None, source: str) -> np.ndarray:
    """Convert from the units that a file states, or else from those that the user gave."""
    unit = unit_name(stated or "")
    if unit and given and unit != given:
        raise InputError(f"{source} says that it is in {unit}, not {given}. Leave out --units (units= in Python).")
    if not (unit := unit or given):
        raise InputError(f"{source} does not say what units it is in. Give --units degC, degF, K or 0.1degC.")
    offset, factor = UNITS[unit]
    return np.round((np.asarray(values, dtype=float) + offset) * factor, 4)
