"""The units of temperature, as headers and attributes spell them."""

import re
import unicodedata

import numpy as np

from spatialgh.errors import InputError

# The factor and then the offset that give degC.
UNITS = {
    "degC": (1.0, 0.0),
    "degF": (5 / 9, -160 / 9),
    "K": (1.0, -273.15),
    "0.1degC": (0.1, 0.0),
    "0.1degF": (0.5 / 9, -160 / 9),
    "0.1K": (0.1, -273.15),
}
_SCALE = re.compile(r"(?<![a-z])(?:deg(?:ree)?s?|o)?(c|f|k|celsius|centigrade|fahrenheit|kelvins?)(?![a-z])")
_TENTHS = re.compile(r"0[.,]1(?!\d)|tenth|[x*/] ?10(?!\d)|(?<!\d)10 ?[x*]")
_FINER = re.compile(r"0[.,]0+1|hundredth|100")


def unit_name(spelling: str) -> str | None:
    """The key of UNITS that these words name, or None if they name no unit of temperature."""
    words = unicodedata.normalize("NFKC", spelling).lower().replace("\N{MULTIPLICATION SIGN}", "x")
    scales = {{"c": "degC", "f": "degF", "k": "K"}[word[0]] for word in _SCALE.findall(words.replace(" of ", " "))}
    if words.strip() == "tenths":
        return "0.1degC"
    if len(scales) != 1 or _FINER.search(words):
        return None
    return "0.1" * bool(_TENTHS.search(words)) + scales.pop()


def in_celsius(values: np.ndarray, stated: str | None, given: str | None, source: str) -> np.ndarray:
    """Convert from the units that a file states, or else from those that the user gave."""
    if not (unit := unit_name(stated or "") or given):
        raise InputError(f"{source} does not say what units it is in. Give --units degC, degF, K or 0.1degC.")
    factor, offset = UNITS[unit]
    return np.round(np.asarray(values, dtype=float) * factor + offset, 4) + 0.0  # never -0.0
