"""The errors and warnings that users are meant to read."""

import math
import numbers
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """The input cannot be used as given. The message names the cause and a remedy."""


class NewLevelError(InputError):
    """A `column` has `levels` that the fit has not seen."""

    column: str
    levels: list[str]


class ConvergenceError(RuntimeError):
    """A numerical method did not reach its answer."""


class DataWarning(UserWarning):
    """Part of the input was left out, or part of the result is less certain than the rest."""


def listed(items: Iterable[object], most: int = 6) -> str:
    """Name the first few items, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def either(items: Iterable[object]) -> str:
    """Name alternatives, as in "a, b or c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} or {last}" if others else last


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse an option that is not one of `choices`."""
    allowed = list(choices)
    if value not in allowed:
        raise InputError(f"{name} must be one of {listed(allowed, 20)}, not {value!r}.")


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Refuse what is not a whole number from `least` to `most`."""
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        span = f"from {least:,} up" if most == math.inf else f"from {least:,} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def check_probabilities(name: str, values: Any) -> list[float]:
    """One probability or several, as a list."""
    try:
        levels = [float(value) for value in (values if hasattr(values, "__len__") else [values])]
    except TypeError, ValueError:
        levels = []
    if not levels or not all(0 < level < 1 for level in levels):
        raise InputError(f"{name} must lie strictly between 0 and 1, such as 0.95 for 95%, not {values}.")
    return levels


def check_box(box: Any) -> None:
    """Refuse what is not None or west, east, south and north."""
    if box is not None and not (len(box) == 4 and max(map(abs, box[:2])) <= 360 and -90 <= box[2] < box[3] <= 90):
        raise InputError(f"A box is west, east, south and north, in degrees, not {box}.")


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's line, however deep in the package the call is."""
    warnings.warn(message, category, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))
