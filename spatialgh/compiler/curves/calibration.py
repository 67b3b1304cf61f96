"""Giving the terms of a model that is not linear their sizes.

Each parameter's expression is fitted roughly, with its random terms at zero. The derivatives there size those terms.
Last, a factor on a random term gets the ratio of the size that is wanted to that of the term.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from spatialgh.compiler.curves.curve import Curve, arguments, factors, identity, is_linear, pieces, rms
from spatialgh.compiler.curves.dimensions import Size, Starts
from spatialgh.compiler.curves.estimates import fitted_estimates, plain_estimates
from spatialgh.compiler.curves.least_squares import Coefficients
from spatialgh.compiler.curves.targets import ADDITIVE, Target, location_target, scale_target
from spatialgh.language.context import Estimate, TermContext
from spatialgh.language.effects import Constant, Effect, Linear
from spatialgh.language.expressions import Expression, Term, known_values, summands
from spatialgh.language.observed import Observed
from spatialgh.language.priors import OnLink, moments
from spatialgh.tables import Table

MOST_ROWS = 2000  # in a rough fit
FIRST_ROWS = 250  # on which all starts are tried
FINALISTS = 8
MOST_BENDING = 12  # slopes of one term that are made outer parameters
REDUNDANT_WIDTH = 0.1  # of a factor that only repeats its term's sd


@dataclass(frozen=True, eq=False)
class Place:
    """One parameter of one observed column, with the context of its whole expression."""

    column: str
    observed: Observed
    parameter: str
    context: TermContext

    @property
    def expression(self) -> Expression:
        return self.observed.parameters[self.parameter]


def calibrated(
    places: list[Place], tables: Mapping[str, Table], contexts: Mapping[str, TermContext]
) -> dict[str, TermContext]:
    """Return the terms' contexts, with sizes and starts that suit the data."""
    calibration = _Calibration(places, tables, contexts)
    with np.errstate(all="ignore"):
        for place in sorted(places, key=lambda p: (p.parameter != p.observed.location, not is_linear(p.expression))):
            calibration.fit(place)
        for curve, part, spread in calibration.products:
            calibration.size(curve, part, spread)
    return calibration.contexts


class _Calibration:
    """What has been settled so far: coefficients' `values`, random terms' `sizes` and locations' `residuals`."""

    def __init__(self, places: list[Place], tables: Mapping[str, Table], contexts: Mapping[str, TermContext]) -> None:
        self.contexts = dict(contexts)
        self.tables = {place.column: _sample(tables[place.column], place.column, place.observed) for place in places}
        used: list[Any] = [piece for place in places for piece in pieces(place.expression)]
        effects = [term for term in used if isinstance(term, Effect)]
        self.uses = Counter(term.key for term in effects)
        self.plain = {t.key for t in effects if isinstance(t, Constant | Linear) or not contexts[t.key].has_level}
        self.values: dict[str, np.ndarray] = {}
        self.sizes = {
            identity(term): 2.0 * term.sd for term in used if isinstance(getattr(term, "sd", None), int | float)
        }
        self.residuals: dict[str, np.ndarray] = {}
        self.products: list[tuple[Curve, Expression, float]] = []

    def fit(self, place: Place) -> None:
        """Settle the coefficients that do not vanish with the random terms, and size the terms that have no factor."""
        whole, table, context = place.expression, self.tables[place.column], place.context
        curve = Curve(whole, table, self.plain)
        fixed = [part for part in summands(whole) if not curve.is_random(part)]
        bent = [part for part in fixed if not is_linear(part)]
        if any(map(_has_own_level, (piece for part in bent for piece in pieces(part)))):
            return
        if any(map(_has_own_level, summands(whole))) and not any(isinstance(part, Constant) for part in fixed):
            fixed.append(stand_in := Constant())
            self.plain.add(stand_in.key)
        unexplained, target = context.unexplained, self._target(place)
        if fixed:
            mean = Curve(sum(fixed[1:], fixed[0]), table, self.plain)
            self._settle(mean, target, context)
        if target and target.noise is ADDITIVE:
            standard = target.y - target.mean(mean.at(self.values)[0] if fixed else 0 * target.y)
            unit = 1 / target.factor.mean()
            self.residuals[place.column] = standard * unit
            if bent and target.link.name == "identity" and 0 < (left := standard.std()) < 1:
                unexplained = min(unexplained, left * unit)
                self._shrink_scale(place.observed, left)
        for part, exponent in curve.random_parts(whole):
            spread = float(np.divide(context.spread, curve.slope(self.values, part)))
            spread = min(spread, 2 * unexplained if part in summands(whole) else 1.0 if exponent else math.inf)
            if is_linear(part):
                self.size(curve, part, spread)
            else:
                self.products.append((curve, part, spread))

    def _target(self, place: Place) -> Target | None:
        observed, table = place.observed, self.tables[place.column]
        if place.column not in table or np.isnan(y := table.numbers(place.column)).any():
            return None
        if place.parameter == observed.location:
            return location_target(observed, y, table, place.context)
        if place.parameter != "scale" or observed.location not in ("loc", "median"):
            return None
        if not (location := observed.parameters[observed.location]).terms():
            y = np.log(y) if observed.family is dist.LogNormal else y
            self.residuals[place.column] = y - known_values(location, table)
        residuals = self.residuals.get(place.column)
        return None if residuals is None else scale_target(observed, residuals, table, place.context)

    def _settle(self, curve: Curve, target: Target | None, context: TermContext) -> None:
        if not (keys := [key for key in curve.effects if key not in self.values]):
            return
        linear = is_linear(curve.expression)
        skew = -1 if target and target.noise is ADDITIVE and target.y.mean() < np.median(target.y) else 1
        starts = Starts(curve, self.values, self.sizes, context.defaults.starts, skew)
        has_level = starts.level(summands(curve.expression)) is not None
        starts.draw(curve.expression, Size(context.centre, context.spread))
        best = Coefficients(starts, keys)
        estimates = plain_estimates(starts, best)
        if target and _search(best, curve, target, 1 if linear else starts.count):
            estimates = fitted_estimates(starts, best, target, context, has_level)
        self.values |= {key: estimate.value[None] for key, estimate in estimates.items()}
        if linear:
            return
        inner = {key for key, whole in starts.carriers.items() if self._is_amplitude(key, whole, curve)}
        outer = set(_bending(curve, curve.expression)) - inner
        self._record(curve, estimates)
        for key in inner | outer:
            self.contexts[key] = replace(self.contexts[key], outer=context.outer or key in outer)

    def _is_amplitude(self, key: str, product: Expression, curve: Curve) -> bool:
        """Say whether the curve is linear in a factor, which can then be integrated out."""
        first = (curve.effects[key], 1) in factors(product) and product in summands(curve.expression)
        return first and self.uses[key] == 1 and all(isinstance(term, Constant | Linear) for term in product.terms())

    def _record(self, curve: Curve, estimates: dict[str, Estimate]) -> None:
        estimates = {key: estimate for key, estimate in estimates.items() if key in self.contexts}
        for key, term in curve.effects.items():
            centred = isinstance(term, Linear) and np.isinf(curve.prior(key)[2:]).all()
            if centred and key in self.values and (level := self.contexts[key].centred_by or "") in estimates:
                at_means = estimates[level].value + self.values[key][0] @ curve.bases[key].mean(1)
                estimates[level] = replace(estimates[level], value=at_means)
        for key, estimate in estimates.items():
            if np.isfinite([estimate.value, estimate.width, estimate.step]).all() and estimate.step.all():
                self.contexts[key] = replace(self.contexts[key], estimate=estimate)

    def _shrink_scale(self, observed: Observed, share: float) -> None:
        """Start the noise at the share of the data's spread that the curve leaves."""
        for term in summands(observed.parameters["scale"]) if "scale" in observed.parameters else ():
            if isinstance(term, Effect):
                link, context = observed.link("scale"), self.contexts[term.key]
                centre = link.raw(max(share, 1e-6) * link.value(float(context.centre)))
                self.contexts[term.key] = replace(context, centre=centre if math.isfinite(centre) else context.centre)

    def size(self, curve: Curve, part: Expression, spread: float) -> None:
        """Give a random part this spread, through its terms' sds if they are not yet settled, or else its factors."""
        if not 0 < spread < math.inf:
            return
        if arguments(part, "add"):
            for summand in summands(part):
                self.size(curve, summand, spread)
        elif arguments(part):
            self._size_product(curve, part, spread)
        elif identity(part) not in self.sizes:
            self.sizes[identity(part)] = spread
            if isinstance(part, Term) and not _has_own_level(part):
                old = self.contexts[part.key]
                width = old.width * spread / old.spread
                self.contexts[part.key] = replace(old, spread=spread, width=width, unexplained=math.inf)

    def _size_product(self, curve: Curve, product: Expression, spread: float) -> None:
        parts = factors(product)
        random = [part for part, power in parts if power == 1 and curve.is_random(part)]
        rest = [(part, power) for part, power in parts if part not in random]
        for part in random if not is_linear(product) else ():
            if size := _prior_size(part):
                self.size(curve, part, size)
        sizes = [self._known_size(curve, part) for part in random]
        unsized = [part for part, size in zip(random, sizes, strict=True) if not size]
        spread /= math.prod(filter(None, sizes))
        starts = Starts(curve, self.values, {}, 64)
        starts.product(rest, None if unsized else Size(spread, 0.0), product)
        if keys := [key for key in starts.values if key not in self.values]:
            starts.origins |= {key: 0 * starts.ones for key in starts.carriers if key not in starts.origins}
            starts.amplitudes |= {part.key for part, power in rest if isinstance(part, Term) and power == 1}
            estimates = plain_estimates(starts, Coefficients(starts, keys))
            self.values |= {key: estimate.value[None] for key, estimate in estimates.items()}
            if unsized:  # slopes and categories are then of size 1, as they were told
                estimates = {key: e for key, e in estimates.items() if isinstance(curve.effects[key], Constant)}
                for key in (part.key for part, _ in rest if isinstance(part, Term) and part.key in estimates):
                    value = estimates[key].value
                    estimates[key] = Estimate(value, REDUNDANT_WIDTH * abs(value), abs(value) / 2)
            self._record(curve, estimates)
        if len(unsized) == 1:
            factor = math.prod((curve.at(self.values, part) ** power for part, power in rest), start=np.ones((1, 1)))
            self.size(curve, unsized[0], float(spread / rms(factor).item()))

    def _known_size(self, curve: Curve, part: Expression) -> float:
        """Return the spread of a random part, or 0 if none of its terms has been sized."""
        ones = np.ones((1, len(curve.table)))

        def sized(other: Expression) -> np.ndarray | None:
            return None if arguments(other) or identity(other) not in self.sizes else ones * self.sizes[identity(other)]

        values = curve.at(self.values, part, sized)
        return rms(values).item() if values.any() else 0.0


def _search(best: Coefficients, curve: Curve, target: Target, count: int) -> bool:
    """Leave the best fit from `count` starts in `best`, and say whether the curve exists there."""
    best.keep(np.arange(count))
    if count > FINALISTS:
        rows = np.arange(0, len(target.y), math.ceil(len(target.y) / FIRST_ROWS))
        best.improve(Curve(curve.expression, curve.table.take(rows), curve.plain), target.take(rows), 15, count // 4)
        best.improve(curve, target, 4, FINALISTS)
    return math.isfinite(best.improve(curve, target, 100, 1))


def _bending(curve: Curve, part: Expression, top: bool = True) -> Iterator[str]:
    """Yield the few coefficients that bend a curve. Beside a random term they keep its role."""
    parts = summands(part)
    for summand in parts:
        if isinstance(summand, Constant | Linear):
            few = len(summand.columns()) <= MOST_BENDING
            yield from [summand.key] * (few and not top and not any(map(curve.is_random, parts)))
        elif not (top and is_linear(summand)):
            for argument in arguments(summand):
                yield from _bending(curve, argument, top=False)


def _has_own_level(part: Expression) -> bool:
    """Say whether a part is a network or a transformed field, which need not average to zero."""
    return not (isinstance(part, Effect) or getattr(part, "latent", False)) and list(pieces(part)) == [part]


def _prior_size(part: Expression) -> float:
    """Return the spread that the user's prior on a term's sd suggests, or 0."""
    prior = getattr(part, "sd", None)
    if not isinstance(prior, OnLink | dist.Distribution):
        return 0.0
    mean = np.exp(moments(prior.prior)[0]) if isinstance(prior, OnLink) else moments(prior)[0]
    return 2 * float(mean) if 0 < mean < math.inf else 0.0


def _sample(table: Table, column: str, observed: Observed) -> Table:
    """Return some observed rows, in an order of their own, among them each column's least and greatest."""
    if column in table and (seen := ~np.isnan(table.numbers(column))).any():
        table = table.take(np.flatnonzero(seen))
    names = [
        name for name in (*observed.columns(), column) if name in table and table.frame[name].dtype.kind in "biufM"
    ]
    keys = [table.numbers(name) for name in names] or [np.zeros(len(table))]
    order = np.lexsort(keys[::-1])
    extremes = [find(key[order]) for key in keys for find in (np.argmin, np.argmax)]
    return table.take(order[np.union1d(np.arange(0, len(order), math.ceil(len(order) / MOST_ROWS)), extremes)])
