"""A base class whose subclasses are frozen dataclasses, with no decorator."""

from dataclasses import dataclass, field
from typing import Any, dataclass_transform


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class Immutable:
    """A subclass's annotated attributes are its arguments. Its instances never change, and are equal by identity."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(frozen=True, eq=False, repr=False)(cls)
