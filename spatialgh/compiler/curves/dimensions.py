"""Dimensional analysis: many sets of coefficients that give an expression about the size that is wanted of it.

A constant that is added to a column takes that column's size. What is inside `exp`, or in an exponent, is of size 1.
One factor of a product carries the units: its size is the wanted one over that of the other factors.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from spatialgh.compiler.curves.curve import Curve, Values, arguments, factors, identity, rms
from spatialgh.language.effects import Constant, Effect, Linear
from spatialgh.language.expressions import Expression, Number, Term, summands


class Size(NamedTuple):
    """The level that is wanted of a part, or None if another part sets it; and how much it varies between rows."""

    centre: Any
    spread: Any


class Starts:
    """Random sets of a curve's coefficients. The first set is the plain one, in which nothing is random.

    `sizes` are those of random terms, where they are known, and `skew` is the sign of the data's skewness.

    Attributes
    ----------
    values
        The (sets, k) coefficients, and those that were given.
    origins
        For coefficients that are best moved by factors, the value that each set keeps to one side of.
    amplitudes
        Those among them that could as well cross that value.
    carriers
        The coefficients that carry the units of a product, with that product.
    """

    def __init__(self, curve: Curve, given: Values, sizes: Mapping[Any, float], count: int, skew: float = 1) -> None:
        self.curve, self.sizes, self.count, self.skew = curve, sizes, count, skew
        self.values = dict(given)
        self.origins: dict[str, np.ndarray] = {}
        self.amplitudes: set[str] = set()
        self.carriers: dict[str, Expression] = {}
        self.rng = np.random.default_rng(0)
        self.ones = np.ones((count, 1))

    def draw(self, part: Expression, size: Size | None, one_signed: bool = False) -> None:
        """Draw the coefficients in a part. Without a `size` it takes its natural one. `one_signed` keeps it from 0."""
        if not self._is_open(part):
            return
        if isinstance(part, Effect):
            self._effect(part, size or (Size(None, 1.0) if isinstance(part, Linear) else Size(1.0, 0.3)))
        elif arguments(part, "add"):
            self._sum(summands(part), size, one_signed)
        elif arguments(part, "multiply", "divide"):
            self.product(factors(part), size, part)
        elif pair := arguments(part, "power"):
            self._power(pair[0], pair[1], size)
        elif arguments(part, "exp"):
            level = np.log(self._magnitude(size)) if size and self._carries(part) else self._normal()
            self.draw(arguments(part)[0], Size(level if self._carries(part) else None, 2 * self._factor()))
        else:
            level = np.exp(size.centre) if size and size.centre is not None else self.ones
            self.draw(arguments(part)[0], Size(level, level / 3) if self._carries(arguments(part)[0]) else None, True)

    def at(self, part: Expression) -> np.ndarray:
        """Return a part's (sets, rows) values, in which random terms of a known size vary by that much."""
        signs = (-1.0) ** np.arange(len(self.curve.table))[None]

        def varying(other: Expression) -> np.ndarray | None:
            return (
                None if arguments(other) or identity(other) not in self.sizes else signs * self.sizes[identity(other)]
            )

        return self.ones * self.curve.at(self.values, part, varying)

    def product(self, parts: list[tuple[Expression, int]], size: Size | None, whole: Expression) -> None:
        """Draw the factors of a product. The simplest one that can carries the units."""
        able = [pair for pair in parts if self._carries(pair[0])]
        carrier = min(able, key=lambda pair: (not isinstance(pair[0], Term), -pair[1]), default=None)
        others = [pair for pair in parts if pair is not carrier]
        size = size or Size(1.0, 0.5)
        if carrier and set(identity(carrier[0])) & {key for other, _ in others for key in identity(other)}:
            self.draw(carrier[0], size)  # the others depend on it, so it cannot wait for them
        rest = np.ones((self.count, len(self.curve.table)))
        for other, power in others:
            self.draw(other, None, power < 0)
            rest = rest * self.at(other) ** power
        if not carrier or not self._is_open(carrier[0]):
            return
        (part, power), wanted = carrier, self._ratio(size, rest)
        if isinstance(part, Term) and not isinstance(part, Linear):
            growing = any(arguments(o, "exp", "power") and o.terms() for o, _ in others)
            if size.centre is None and self._is_lognormal([other for other, _ in others]):
                self.origins[part.key] = 0 * self.ones
                wanted = self.skew * np.sign(_mean(rest)) * np.abs(wanted)
            elif power < 0 or growing or any(term.latent for other, _ in others for term in other.terms()):
                self.origins[part.key] = 0 * self.ones
                self.amplitudes |= {part.key} if power > 0 else set()
            self.carriers[part.key] = whole
        self.draw(part, Size(wanted**power, np.abs(wanted) ** power / 4), power < 0)

    def _is_lognormal(self, parts: list[Expression]) -> bool:
        """Say whether a product is just the exponential of random terms. Beside a level, only skewness signs it."""
        varying = [part for part in parts if not isinstance(part, Number)]
        return bool(varying) and all(any(map(self.curve.is_random, arguments(part, "exp"))) for part in varying)

    def _ratio(self, size: Size, rest: np.ndarray) -> np.ndarray:
        """Return the factor that gives these values the wanted size. Its sign is a guess."""
        if size.centre is None:
            return self._sign(0.5) * size.spread / _variation(rest)
        sign = np.where(size.centre * rest.mean(1, keepdims=True) < 0, -1, 1)
        return self._sign(0.25) * sign * self._magnitude(size) / rms(rest)

    def _sum(self, parts: list[Expression], size: Size | None, one_signed: bool) -> None:
        level = self.level(parts)
        flexible = [part for part in parts if part is not level and self._carries(part)]
        rigid = [part for part in parts if part is not level and not self._carries(part)]
        for part in rigid:
            self.draw(part, size and Size(None if level else size.centre, size.spread))
        fixed = sum(map(self.at, rigid), np.zeros((self.count, len(self.curve.table))))
        if size is None and not fixed.any():
            size = Size(1.0, 0.3)
        elif size is None and one_signed and level and not flexible:
            return self._beyond(
                level, fixed, known=all(p in self.curve.known or self.curve.is_random(p) for p in rigid)
            )
        elif size is None and one_signed:
            size = Size(2 * _mean(fixed), _variation(fixed))
        elif size is None:
            size = Size(_mean(fixed) - self._among(fixed) if level else None, _variation(fixed))
        for part in flexible:
            share = None if level or size.centre is None else (size.centre - _mean(fixed)) / len(flexible)
            self.draw(part, Size(share, size.spread))
        if level:
            others = _mean(fixed + sum(map(self.at, flexible)))
            term, number = self._multiple(level)
            centre = (0 if size.centre is None else size.centre) - others
            self.draw(term, Size(centre / number, size.spread / 2 / abs(number)))
        return None

    def _beyond(self, level: Expression, fixed: np.ndarray, known: bool) -> None:
        """Draw a constant whose sum with these values must not cross zero."""
        term, number = self._multiple(level)
        side = self._sign(0.3) if known else np.sign(_mean(fixed))
        edge = side * (side * fixed).min(1, keepdims=True) if known else 0 * side
        distance = (np.abs(self._among(fixed) - edge) + _variation(fixed) / 100) * self._factor()
        self.origins[term.key] = -edge / number
        self.draw(term, Size((side * distance - edge) / number, 0.0))

    def _power(self, base: Expression, exponent: Expression, size: Size | None) -> None:
        self.draw(exponent, Size(self._sign(0.3) * 1.5 * self._factor(0.5), 0.3))
        powers = self.at(exponent)
        if not self._carries(base):
            return self.draw(base, None, one_signed=bool((powers % 1).any() or (powers < 0).any()))
        if np.ptp(powers, axis=1).any():
            wanted = np.exp(self._normal() / _variation(powers))
        else:
            wanted = self._magnitude(size or Size(1.0, 0.0)) ** (1 / powers[:, :1])
        if isinstance(base, Constant):
            self.origins[base.key] = 0 * self.ones
            return self.draw(base, Size(wanted, 0.0))
        return self.draw(base, Size(wanted * self._factor(), wanted / 3), one_signed=True)

    def _effect(self, term: Effect, size: Size) -> None:
        basis = self.curve.bases[term.key]
        noise = size.spread * self._normal(len(basis)) / np.sqrt(len(basis))
        if size.centre is None:
            values = noise / _variation(basis).T
        else:
            values = (size.centre * (_mean(basis) / rms(basis)).T / len(basis) + noise) / rms(basis).T
        if term.prior is not None:
            mean, sd, low, high = self.curve.prior(term.key)
            allowed = (values > low) & (values < high) & ~(np.abs(values - mean) > 2 * sd)
            usual = np.where(np.isfinite(sd), mean + sd * self._normal(len(basis)) / 2, np.abs(values))
            values = np.where(allowed, values, usual).clip(low, high)
        self.values[term.key] = values

    def level(self, parts: list[Expression]) -> Expression | None:
        """Return the summand that sets a sum's level: an undrawn constant, perhaps times a number."""
        for part in parts:
            unknown = [(factor, power) for factor, power in factors(part) if factor.terms()]
            if len(unknown) == 1 and unknown[0][1] == 1 and self._is_open(part):
                term = unknown[0][0]
                if isinstance(term, Effect) and term.level_priority and part.columns() == term.columns():
                    return part
        return None

    def _multiple(self, level: Expression) -> tuple[Term, float]:
        (term,) = level.terms()
        return term, self.curve.at({term.key: np.ones((1, 1))}, level)[0, 0]

    def _is_open(self, part: Expression) -> bool:
        return any(term.key not in self.values for term in self.curve.effects_in(part))

    def _carries(self, part: Expression) -> bool:
        """Say whether a part can take any size."""
        if not self._is_open(part) or self.curve.is_random(part):
            return False
        if arguments(part, "add"):
            return all(self._carries(summand) or self.curve.is_random(summand) for summand in summands(part))
        if arguments(part, "exp"):
            return self.level(summands(arguments(part)[0])) is not None
        if arguments(part, "power"):
            return self._carries(arguments(part)[0])
        return isinstance(part, Term) or any(map(self._carries, arguments(part, "multiply", "divide")))

    def _magnitude(self, size: Size) -> np.ndarray:
        return self.ones * np.hypot(0 if size.centre is None else size.centre, size.spread)

    def _normal(self, columns: int = 1) -> np.ndarray:
        return self.rng.standard_normal((self.count, columns)) * (np.arange(self.count) > 0)[:, None]

    def _factor(self, sd: float = 1.0) -> np.ndarray:
        return np.exp(sd * self._normal())

    def _sign(self, negative: float) -> np.ndarray:
        return np.where((self.rng.random((self.count, 1)) < negative) & (self._normal() != 0), -1.0, 1.0)

    def _among(self, values: np.ndarray) -> np.ndarray:
        """Return a random one of each set's values, and the median for the first set."""
        ranks = self.rng.integers(values.shape[1], size=(self.count, 1))
        ranks[0] = values.shape[1] // 2
        return np.take_along_axis(np.sort(values), ranks, axis=1)


def _mean(values: np.ndarray) -> np.ndarray:
    return values.mean(1, keepdims=True)


def _variation(values: np.ndarray) -> np.ndarray:
    """Return each set's sd, or its size if it is constant."""
    sd, size = rms(values - _mean(values)), rms(values)
    return np.where(sd > 1e-10 * size, sd, size)
