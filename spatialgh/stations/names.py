"""The names that people and publishers give to the columns of station data."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from spatialgh.stations.variables import TEMPERATURES

PLACE = ("station_name", "lon", "lat", "elevation")

# Of two spellings in one header, the earlier wins. Other languages are served by the user's own mapping.
SPELLINGS = {
    **{name: " ".join([name, *variable.spellings]) for name, variable in TEMPERATURES.items()},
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
_ROLES = {word: (role, order) for role, words in SPELLINGS.items() for order, word in enumerate(words.split())}

_DEGREES = r"(?:°|deg(?:rees?)?)"
_UNITS = {
    **dict.fromkeys(TEMPERATURES, rf"(?:0\.1|tenths)?[_ ]?{_DEGREES}?[_ ]?(?:[cfk]|celsius|fahrenheit|kelvin)|tenths"),
    "lon": rf"{_DEGREES}?[_ ]?(?:[ew]|east|west)|{_DEGREES}|dd",
    "lat": rf"{_DEGREES}?[_ ]?(?:[ns]|north|south)|{_DEGREES}|dd",
    "elevation": r"k?m|ft|feet|met(?:er|re)s|m[_ ]?asl",
}
_BRACKETS = re.compile(r"[(\[]([^)\]]*)[)\]]")
_JOINED_UNIT = re.compile(r"(.{3,}?)((?:deg)?[cf]|ft|feet|m)")  # as in TMAXF and ELEVFT
_TRAILING_UNIT = re.compile(rf"(.+?)(?:[_ ,./]+(?:in )?|(?=°))({'|'.join(dict.fromkeys(_UNITS.values()))})")


class Label(NamedTuple):
    """What a column's label says. "Elevation (ft)" has the `name` "elevation" and the `remark` "ft"."""

    name: str
    remark: str
    role: str | None  # the package's own name for such a column

    @property
    def has_other_words(self) -> bool:
        """Whether the remark is more than a unit, as that of "tmax (raw)" is."""
        return bool(self.remark) and not re.fullmatch(_UNITS.get(self.role or "", ""), self.remark)

    @property
    def rank(self) -> tuple[bool, int, bool]:
        """Among the labels with one role, the lowest wins."""
        return self.has_other_words, _ROLES[self.name][1], bool(self.remark)


def folded(text: Any) -> str:
    """Text without its letter case, its outer spaces, or Unicode's other forms of the same characters."""
    return unicodedata.normalize("NFKC", str(text).replace("º", "°")).strip().casefold()


@lru_cache(2**16)
def parse_label(label: Any) -> Label:
    """Split a label into its name and its remark, which is in brackets or is a unit at the end."""
    remarks = [remark.strip() for remark in _BRACKETS.findall(folded(label))]
    words = label_words(label)
    if (found := _JOINED_UNIT.fullmatch(words)) and re.fullmatch(_UNITS.get(_role(found[1]) or "", ""), found[2]):
        words = f"{found[1]} {found[2]}"
    if found := _TRAILING_UNIT.fullmatch(words):
        role = _role(found[1])
        # In "tmax_n" the letter is no unit of a temperature, so that column is something else.
        if role is None or re.fullmatch(_UNITS.get(role, ""), found[2]):
            words, remarks = found[1], [found[2], *remarks]
    return Label(_letters(words), " ".join(remarks), _role(words))


def label_words(label: Any) -> str:
    """What stands outside a label's brackets, folded, and with a space where a capital starts a word."""
    return _BRACKETS.sub("", folded(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", str(label)))).strip()


def unit_words(label: str) -> str:
    """The part of a temperature's label that may name its unit: the remark, unless other words spell a unit out."""
    spelt = re.search(rf"{_DEGREES}[_ ]?[cfk](?![a-z])|celsius|fahrenheit|kelvin", words := label_words(label))
    return " ".join([words, *_BRACKETS.findall(label)]) if spelt else parse_label(label).remark


def _letters(words: str) -> str:
    return re.sub(r"[\W_]", "", words)


def _role(words: str) -> str | None:
    return _ROLES.get(_letters(words), (None,))[0]


def standard_names(labels: Iterable[Any]) -> dict[str, Any]:
    """The label that stands for each of the package's names."""
    known = [label for label in labels if parse_label(label).role]
    best_last = sorted(known, key=lambda label: parse_label(label).rank)[::-1]
    return {str(parse_label(label).role): label for label in best_last}


def loose_id(station: str) -> str:
    """What is left of an id once a spreadsheet has dropped its leading zeros, or a typist has changed its case."""
    return folded(station).lstrip("0")


def station_rows(ids: Iterable[str], wanted: Any) -> np.ndarray:
    """Where each of a column of ids is among `ids`; -1 if it is not, or if it loosely matches several."""
    rows, loose = {name: row for row, name in enumerate(ids)}, dict[str, int]()
    for name, row in rows.items():
        loose[loose_id(name)] = -1 if loose_id(name) in loose else row
    given = wanted.astype(str).fillna("").tolist()
    return np.array([rows.get(name, loose.get(loose_id(name), -1)) if name else -1 for name in given], int)
