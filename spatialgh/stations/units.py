"""Units, as headers and attributes spell them."""

import re
import unicodedata

import numpy as np

from spatialgh.errors import InputError, either
from spatialgh.stations.variables import TMEAN, Variable

_SCALE = re.compile(r"(?<![a-z])(?:deg(?:ree)?s?|o)?(c|f|k|celsius|centigrade|fahrenheit|kelvins?)(?![a-z])")
_TENTHS = re.compile(r"0[.,]1(?!\d)|tenth|[x*/] ?10(?!\d)|(?<!\d)10 ?[x*]")
_FINER = re.compile(r"0[.,]0+1|hundredth|100")


def unit_name(spelling: str, variable: Variable = TMEAN) -> str | None:
    """The unit of `variable` that these words name, or None. A temperature's has many spellings."""
    known = [variable.units, *variable.conversions]
    same = [unit for unit in known if _plain(unit) == _plain(spelling)]
    return next((unit for unit in [*same, _temperature_unit(spelling)] if unit in known), None)


def _plain(unit: str) -> str:
    """One spelling for "m s-1", "m/s", "m s**-1" and "m.s^-1"."""
    powers = re.sub(r"\*\*|\^", "", unicodedata.normalize("NFKC", unit).casefold().replace("\N{MINUS SIGN}", "-"))
    products = re.sub(r"\s*/\s*([a-z]+)(\d?)", lambda found: f" {found[1]}-{found[2] or 1}", powers)
    return re.sub(r"(?:\s|[.·](?!\d))+", " ", products).strip()


def choices(variable: Variable) -> str:
    """The units in which `variable` can be read, for a message."""
    return either([variable.units, *variable.conversions][:4])


def _temperature_unit(spelling: str) -> str | None:
    words = unicodedata.normalize("NFKC", spelling).lower().replace("\N{MULTIPLICATION SIGN}", "x")
    scales = {{"c": "degC", "f": "degF", "k": "K"}[word[0]] for word in _SCALE.findall(words.replace(" of ", " "))}
    if words.strip() == "tenths":
        return "0.1degC"
    if len(scales) != 1 or _FINER.search(words):
        return None
    return "0.1" * bool(_TENTHS.search(words)) + scales.pop()


def converted(values: np.ndarray, unit: str | None, variable: Variable, source: str) -> np.ndarray:
    """Values in the variable's own units, from those in `unit`."""
    if not unit:
        raise InputError(f"{source} does not say what units it is in. Give --units {choices(variable)}.")
    factor, offset = variable.conversions.get(unit, (1.0, 0.0))
    return np.round(np.asarray(values, dtype=float) * factor + offset, 4) + 0.0  # never -0.0
