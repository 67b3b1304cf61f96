"""An expression as a NumPy function of its coefficients, for many sets of them at once."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import numpyro.distributions as dist

from spatialgh.language.effects import Linear
from spatialgh.language.expressions import Expression, Operation, Term, known_values, summands
from spatialgh.language.operations import operate
from spatialgh.language.priors import bounds, moments
from spatialgh.language.transformed import Transformed
from spatialgh.tables import Table

NO_PRIOR = (np.nan, np.inf, -np.inf, np.inf)

type Values = Mapping[str, np.ndarray]
"""The (sets, k) values of each effect's coefficients, by its key."""


def arguments(part: Expression, *names: str) -> tuple[Expression, ...]:
    """Return the arguments of any operation, or of one with these names. A transformed field is not opened."""
    opened = isinstance(part, Operation) and not isinstance(part, Transformed)
    return part.arguments if isinstance(part, Operation) and opened and (not names or part.name in names) else ()


def pieces(part: Expression) -> Iterator[Expression]:
    """Yield each use of a term or of a transformed field."""
    if isinstance(part, Term | Transformed):
        yield part
    for argument in arguments(part):
        yield from pieces(argument)


def factors(part: Expression, power: int = 1) -> list[tuple[Expression, int]]:
    """Return the factors of a product, each with the power 1, or -1 if it divides."""
    if not (pair := arguments(part, "multiply", "divide")):
        return [(part, power)]
    return factors(pair[0], power) + factors(pair[1], -power if arguments(part, "divide") else power)


def is_linear(part: Expression) -> bool:
    """Say whether an expression is linear in its terms and transformed fields."""
    if arguments(part, "add"):
        return all(map(is_linear, summands(part)))
    if arguments(part, "multiply", "divide"):
        unknown = [(factor, power) for factor, power in factors(part) if factor.terms()]
        return len(unknown) < 2 and all(power == 1 and is_linear(factor) for factor, power in unknown)
    return not (arguments(part) and part.terms())


def identity(part: Expression) -> tuple[str, ...]:
    """Return what tells a term, or a transformed field, from the others."""
    return tuple(term.key for term in part.terms())


def rms(values: np.ndarray) -> np.ndarray:
    """Return the root mean square along the last axis, without overflow."""
    largest = np.abs(values).max(-1, keepdims=True) + np.finfo(float).tiny
    return largest * np.sqrt(((values / largest) ** 2).mean(-1, keepdims=True))


class Curve:
    """An expression at some rows, with its random terms at zero.

    The terms with the keys `plain` have coefficients. A categorical one has a single coefficient here, for all levels.
    """

    def __init__(self, expression: Expression, table: Table, plain: Collection[str]) -> None:
        self.expression, self.table, self.plain = expression, table, plain
        self.known = {part: known_values(part, table)[None] for part in expression.parts() if not part.terms()}
        self.effects = {term.key: term for term in self.effects_in(expression)}
        self.bases = {key: self._basis(term) for key, term in self.effects.items()}

    def _basis(self, term: Term) -> np.ndarray:
        if isinstance(term, Linear):
            return term._values(self.table).T
        return np.ones((1, len(self.table)))

    def prior(self, key: str) -> np.ndarray:
        """Return the mean, the sd and the two bounds of the user's prior, with a column for each coefficient."""
        prior, count = self.effects[key].prior, len(self.bases[key])
        given = (*moments(prior), *bounds(prior)) if isinstance(prior, dist.Distribution) else NO_PRIOR
        return np.array([value if np.shape(value) == (count,) else np.full(count, np.mean(value)) for value in given])

    def effects_in(self, part: Expression) -> list[Any]:
        return [piece for piece in pieces(part) if isinstance(piece, Term) and piece.key in self.plain]

    def is_random(self, part: Expression) -> bool:
        """Say whether a part vanishes with the random terms."""
        if arguments(part, "add"):
            return all(map(self.is_random, summands(part)))
        if arguments(part, "multiply", "divide"):
            return any(power == 1 and self.is_random(factor) for factor, power in factors(part))
        return isinstance(part, Term | Transformed) and not self.effects_in(part)

    def random_parts(self, part: Expression, exponent: bool = False) -> Iterator[tuple[Expression, bool]]:
        """Yield the largest random parts that are not sums, and whether each is a summand of an exponent."""
        if self.is_random(part) and not arguments(part, "add"):
            yield part, exponent
            return
        for argument in arguments(part):
            yield from self.random_parts(argument, bool(arguments(part, "exp") or exponent * arguments(part, "add")))

    def at(self, values: Values, part: Expression | None = None, random: Any = None) -> np.ndarray:
        """Return the (sets, rows) values of the whole or of a part. `random` gives some random parts other values."""
        part = part or self.expression
        if random and (given := random(part)) is not None:
            return given
        if inner := arguments(part):
            assert isinstance(part, Operation)
            if part not in self.known:
                return operate(part.name, *(self.at(values, argument, random) for argument in inner), plain=True)
        if isinstance(part, Term | Transformed):
            if isinstance(part, Term) and part.key in values and part.key in self.bases:
                return values[part.key] @ self.bases[part.key]
            return np.zeros((1, len(self.table)))
        return self.known[part]

    def slope(self, values: Values, part: Expression) -> float:
        """Return the typical size of the derivative in a random part, by a complex step."""
        step = np.full((1, len(self.table)), 1e-40j)
        return rms(self.at(values, random=lambda other: step if other is part else None).imag).item() * 1e40
