"""Expressions: arithmetic on terms, data columns and numbers, kept as data."""

import numbers
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from spatialgh.errors import InputError
from spatialgh.language.immutable import Immutable
from spatialgh.language.operations import operate
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

if TYPE_CHECKING:
    from spatialgh.language.context import TermContext
    from spatialgh.mesh import Mesh


class Expression:
    """A value for each row of data. Expressions combine with + - * / **, `exp` and `log`."""

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the methods below

    def __add__(self, other: Expression | float) -> Expression:
        return apply("add", self, other)

    def __radd__(self, other: Expression | float) -> Expression:
        return apply("add", other, self)

    def __neg__(self) -> Expression:
        return apply("multiply", -1, self)

    def __sub__(self, other: Expression | float) -> Expression:
        return self + -expression(other)

    def __rsub__(self, other: Expression | float) -> Expression:
        return other + -self

    def __mul__(self, other: Expression | float) -> Expression:
        return apply("multiply", self, other)

    def __rmul__(self, other: Expression | float) -> Expression:
        return apply("multiply", other, self)

    def __truediv__(self, other: Expression | float) -> Expression:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Expression | float) -> Expression:
        return apply("divide", other, self)

    def __pow__(self, other: Expression | float) -> Expression:
        return apply("power", self, other)

    def __rpow__(self, other: Expression | float) -> Expression:
        return apply("power", other, self)

    def parts(self) -> Iterator[Expression]:
        """Yield the expression and every expression in it, from left to right."""
        yield self

    def terms(self) -> list[Term]:
        return list({part.key: part for part in self.parts() if isinstance(part, Term)}.values())

    def columns(self) -> list[str]:
        """Return the data columns that it reads."""
        return []

    def meshes(self) -> list[Mesh]:
        """Return the meshes of the fields in it."""
        return [mesh for term in self.terms() for mesh in term.meshes()]


@stored("number")
@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float

    def __repr__(self) -> str:
        return f"{self.value:g}"


@stored("column")
@dataclass(frozen=True, eq=False)
class Column(Expression):
    """A numeric data column, taken as it is: an offset, a known scale, or a factor on a term.

    Parameters
    ----------
    name
        The name of the column.

    Examples
    --------
    >>> sg.Column("depth") * sg.IID("site")
    Column('depth') * IID(site)
    """

    name: str

    def columns(self) -> list[str]:
        return [self.name]

    def __repr__(self) -> str:
        return f"Column({self.name!r})"


@stored("operation")
@dataclass(frozen=True, eq=False)
class Operation(Expression):
    name: str
    arguments: tuple[Expression, ...]

    def parts(self) -> Iterator[Expression]:
        yield self
        for argument in self.arguments:
            yield from argument.parts()

    def columns(self) -> list[str]:
        return columns_of(self.arguments)

    def __repr__(self) -> str:
        if self.name == "add":
            return " + ".join(map(repr, self.arguments))
        if sign := {"multiply": " * ", "divide": " / ", "power": " ** "}.get(self.name):
            return sign.join(f"({a!r})" if isinstance(a, Operation) else repr(a) for a in self.arguments)
        return f"{self.name}({', '.join(map(repr, self.arguments))})"


class Term(Expression, Immutable):
    """Something unknown. A term used twice is the same random variable, also after saving and loading."""

    _: KW_ONLY
    name: str | None = None
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    latent: ClassVar[bool] = False  # whether it has many values that share a standard deviation
    smooth: ClassVar[bool] = False  # whether it is a latent term that is a smooth function of its columns
    level_priority: ClassVar[int] = 0  # in a sum, the term with the highest one above 0 sets the level

    def resolve(self, table: Table, context: TermContext) -> Any:
        """Return the term with every prior, level and knot that it takes from the data and the defaults."""
        raise NotImplementedError

    def meshes(self) -> list[Mesh]:
        return []

    def nested_terms(self) -> list[Term]:
        """Return the terms in its own parameters, which can stand nowhere else."""
        return []

    def __repr__(self) -> str:
        return self.name or f"{type(self).__name__}({', '.join(self.columns())})"


def expression(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, numbers.Real) or (getattr(value, "shape", None) == () and not isinstance(value, str)):
        return Number(float(value))
    if isinstance(value, str):
        raise InputError(f"Write sg.Column({value!r}) to use a column as it is, or sg.Linear({value!r}).")
    if isinstance(value, type) and issubclass(value, Term):
        raise InputError(f"sg.{value.__name__} needs its brackets: sg.{value.__name__}(...).")
    if hasattr(value, "log_prob"):
        raise InputError("A prior cannot be added to a term. Write sg.Constant(prior=...), on the scale of the sum.")
    raise InputError(f"Expressions are made of terms, sg.Column and numbers, not {type(value).__name__}.")


def apply(name: str, *arguments: Any) -> Expression:
    return Operation(name, tuple(map(expression, arguments)))


def exp(value: Expression | float) -> Expression:
    """Return the exponential of an expression.

    Parameters
    ----------
    value
        An expression or a number.

    Examples
    --------
    >>> sg.exp(sg.Linear("depth"))
    exp(Linear(depth))
    """
    return apply("exp", value)


def log(value: Expression | float) -> Expression:
    """Return the natural logarithm of an expression.

    Parameters
    ----------
    value
        An expression or a number.

    Examples
    --------
    >>> sg.log(sg.Column("area"))
    log(Column('area'))
    """
    return apply("log", value)


def summands(total: Expression) -> list[Expression]:
    if isinstance(total, Operation) and total.name == "add":
        return [part for argument in total.arguments for part in summands(argument)]
    return [total]


def as_names(columns: str | Sequence[str]) -> tuple[str, ...]:
    names = (columns,) if isinstance(columns, str) else tuple(columns) if isinstance(columns, Sequence) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"Terms take the name of a column, or a list of names, not {type(columns).__name__}.")
    return names


def one_name(column: str) -> str:
    if not isinstance(column, str):
        raise InputError(f"This term takes the name of one column, not {column!r}. Add a term for each.")
    return column


def columns_of(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for part in expressions for name in part.columns()))


def known_values(expression: Expression, table: Table) -> np.ndarray:
    """Return the value at each row of an expression without terms."""
    if isinstance(expression, Operation):
        with np.errstate(all="ignore"):
            return operate(expression.name, *(known_values(a, table) for a in expression.arguments), plain=True)
    if isinstance(expression, Column):
        table.require([expression.name])
        return table.numbers(expression.name)
    assert isinstance(expression, Number)
    return np.full(len(table), expression.value)
