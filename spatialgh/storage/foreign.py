"""Distributions in a stored fit: NumPyro's, our own and the user's. They are kept as their class and its arguments."""

import inspect
import sys
from typing import Any

import numpyro.distributions as dist

from spatialgh.errors import InputError
from spatialgh.storage.kinds import BY_CLASS, BY_TAG

BASES = (dist.Distribution, dist.transforms.Transform, dist.constraints.Constraint)


def name_of(cls: type) -> str:
    """A registered class's tag, or else its module and name."""
    if cls in BY_CLASS:
        return BY_CLASS[cls].tag
    if not issubclass(cls, BASES):
        raise InputError(
            f"A fit that has a {cls.__qualname__} cannot be saved: it is of no kind that can be loaded. If the "
            f'class is yours, put @sg.stored("{cls.__name__.lower()}") above it. If not, keep its contents as arrays.'
        )
    module = "numpyro.distributions" if getattr(dist, cls.__name__, None) is cls else cls.__module__
    if _find(module, cls.__name__) is not cls:
        raise InputError(f"{cls.__qualname__} cannot be saved. Define your own distribution at a module's top level.")
    return f"{module}:{cls.__name__}"


def class_called(name: str, home: str | None = None) -> Any:
    """The class of that name. Nothing is imported, so a file cannot choose code to run."""
    if name in BY_TAG:
        return BY_TAG[name].cls
    module, _, attribute = name.partition(":")
    cls = _find(module, attribute)
    if not (isinstance(cls, type) and issubclass(cls, BASES)):
        raise InputError(f"The fit uses the distribution {home or name}. Import or define it before loading the fit.")
    return cls


def _find(module: str, name: str) -> Any:
    return vars(sys.modules[module]).get(name) if module in sys.modules else None


def arguments_of(value: Any) -> dict[str, Any]:
    """The arguments that build a distribution, a transform or a constraint again."""
    parameters = inspect.signature(type(value)).parameters.values()
    names = [item.name for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]
    attributes = {name: "base_dist" if name == "base_distribution" else name for name in names}
    try:
        return {name: getattr(value, item) for name, item in attributes.items() if name != "validate_args"}
    except AttributeError as error:
        raise InputError(f"A {type(value).__name__} prior cannot be saved: it does not keep its arguments.") from error


def built(cls: type, arguments: dict[str, Any]) -> Any:
    """The arguments were checked when it was first made, and checking them again would compile code."""
    unchecked = {"validate_args": False} if "validate_args" in inspect.signature(cls).parameters else {}
    return cls(**arguments, **unchecked)
