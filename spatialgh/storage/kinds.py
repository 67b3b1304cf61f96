"""The registry of the kinds of value that a stored fit may hold.

A value is stored as its kind's tag and version, and its state. So a class may be renamed or moved, and loading builds
only what is registered here. It sets the state as it was, and runs no constructor, which could consult a default.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from spatialgh.errors import InputError

type State = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """One registered class. `stored` describes the attributes."""

    tag: str
    version: int
    cls: type
    state: Callable[[Any], State]
    restore: Callable[[State], Any]
    upgrade: Callable[[State, int], State] | None

    def load(self, state: State, version: int) -> Any:
        if version > self.version:
            raise InputError(f"The fit has a {self.tag} that a newer release wrote. Upgrade to open it.")
        if version < self.version:
            assert self.upgrade
            state = self.upgrade(state, version)
        return self.restore(state)


BY_TAG: dict[str, Kind] = {}
BY_CLASS: dict[type, Kind] = {}


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("spatialgh.")


def home_of(cls: type) -> str:
    """Return where a class is defined, in words."""
    return f"{cls.__qualname__} of the module {cls.__module__}"


def stored[Class: type](
    tag: str,
    version: int = 1,
    *,
    fields: Sequence[str] | None = None,
    state: Callable[[Any], State] | None = None,
    restore: Callable[[State], Any] | None = None,
    upgrade: Callable[[State, int], State] | None = None,
) -> Callable[[Class], Class]:
    """Register a class, so that its instances can be part of a stored fit.

    Parameters
    ----------
    tag
        The name that files know it by. It never changes.
    version
        Raise it whenever the state, or what the state means, changes after a release.
    fields
        The attributes that are its state. Default: the fields of a dataclass.
    state, restore
        In place of `fields`: a function from an instance to its state, and one back.
    upgrade
        A function from the state of an earlier version, and that version's number, to the present state.

    Notes
    -----
    A state is made of numbers, text, arrays, sparse matrices, pandas tables and indexes, NumPyro distributions,
    registered values, and lists, tuples and dicts of these. Loading imports nothing, so the class must be defined
    first. Defining it again, as in a notebook, replaces it.

    Examples
    --------
    >>> @sg.stored("example.yearly")
    ... class Yearly(sg.IID):
    ...     column: str = "year"
    """
    if not isinstance(tag, str):
        raise TypeError('Give the name that files will know the class by, as in @sg.stored("my_term").')
    if version > 1 and upgrade is None:
        raise TypeError(f"Version {version} of {tag!r} needs an upgrade from the earlier ones.")

    def register(cls: Class) -> Class:
        taken = BY_TAG[tag].cls if tag in BY_TAG else cls
        if taken.__name__ != cls.__name__ or is_built_in(taken) != is_built_in(cls):  # a cell may run again
            raise TypeError(f"The tag {tag!r} is taken by {home_of(taken)}. Choose another.")
        declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        names = fields or [field.name for field in declared]

        def attributes(value: Any) -> State:
            return {name: getattr(value, name) for name in names}

        def with_attributes(found: State) -> Any:
            if not is_built_in(cls) and (new := [name for name in names if name not in found]):
                raise InputError(
                    f"{home_of(cls)} had no attribute {new[0]!r} when the fit was saved. Define the class as it was, "
                    "or give `sg.stored` a higher version and an upgrade."
                )
            value: Any = object.__new__(cls)
            vars(value).update({name: found[name] for name in names})
            return value

        BY_TAG[tag] = BY_CLASS[cls] = Kind(tag, version, cls, state or attributes, restore or with_attributes, upgrade)
        return cls

    return register
