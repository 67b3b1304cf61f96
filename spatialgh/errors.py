"""The errors and warnings that users are meant to read."""

from collections.abc import Iterable


class InputError(ValueError):
    """The input cannot be used as given. The message names the cause and a remedy."""


class ConvergenceError(RuntimeError):
    """A numerical method did not reach its answer."""


class DataWarning(UserWarning):
    """Part of the input was left out, or part of the result is less certain than the rest."""


def listed(items: Iterable[object], most: int = 6) -> str:
    """Name the first few items, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse an option that is not one of `choices`."""
    allowed = list(choices)
    if value not in allowed:
        raise InputError(f"{name} must be one of {listed(allowed, 20)}, not {value!r}.")
