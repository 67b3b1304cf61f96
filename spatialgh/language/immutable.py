"""A base class whose subclasses are frozen dataclasses, with no decorator."""

from annotationlib import Format, get_annotations
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType
from typing import Any, dataclass_transform


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class Immutable:
    """A subclass's annotated attributes are its arguments. Its instances never change, and are equal by identity."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in get_annotations(cls, format=Format.FORWARDREF):
            if isinstance(getattr(super(cls, cls), name, None), FunctionType | property | cached_property):
                raise TypeError(f"{cls.__name__} inherits a method or property {name!r}. Rename its attribute.")
        dataclass(frozen=True, eq=False, repr=False)(cls)
