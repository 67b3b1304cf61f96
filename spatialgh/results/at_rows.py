"""Carrying a posterior to new rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from operator import add
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from spatialgh.compiled import chunks
from spatialgh.compiler.layout import Layout
from spatialgh.compiler.new_places import NewPlaces
from spatialgh.compiler.predictors import Predictors
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.compiler.trees import Tree
from spatialgh.errors import InputError, warn
from spatialgh.inference.mcmc.sample import AnyPosterior, SampledPosterior
from spatialgh.inference.mixture import MixturePosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.inference.row_effects import draw_row_effects, row_effect_places
from spatialgh.language.expressions import Expression, columns_of
from spatialgh.results.predictor_posterior import PredictorPosterior
from spatialgh.sparse import PlacedDesign
from spatialgh.tables import Table

CHUNK = 100_000  # rows whose design matrices are built at once
GAUSSIAN_ROWS, DRAWN_ROWS = 4000, 500  # whose distributions are computed at once
MOST_DRAWN = 4_000_000  # values in one batch of draws
MOST_KEPT = 40_000_000  # values of a mixture's predictors that are kept, and not computed again for each result
CHECKED_ROWS = 50  # of a fit, at which a term with new levels is compared with itself
MARGINAL_DRAWS = 1000  # that stand for a Laplace fit's observation-level effects
MOST_REMEMBERED = 4  # predictions whose pairs of latent values stay on a posterior's wider pattern

_WIDER: WeakKeyDictionary[GaussianPosterior, Any] = WeakKeyDictionary()

type Chunks = list[tuple[np.ndarray, Callable[[], PredictorPosterior]]]
"""Rows, and a function that gives the posterior of their linear predictors."""


@dataclass(frozen=True, eq=False)
class PosteriorAtRows:
    """A posterior that reaches the rows of a table: it has their new groups and times."""

    posterior: AnyPosterior
    table: Table
    seed: int

    @classmethod
    def of(
        cls, posterior: AnyPosterior, groups: Sequence[Sequence[Expression]], table: Table, seed: int
    ) -> PosteriorAtRows:
        """Extend the posterior. Each group of expressions is wanted at the rows that have its columns."""
        for expressions in groups:
            for column in columns_of(expressions):
                _check_dates(column, posterior.resolved.table, table)
            at_rows, old = cls(posterior, table, seed), posterior.resolved.layout
            terms = [term for expression in expressions for term in expression.terms()]
            layout, places = old.extended(terms, table.take(at_rows.rows(expressions)))
            if layout is not old:
                _check_places(posterior.resolved, layout, places)
                posterior = posterior.extended(layout, places, at_rows.covariance_pairs(layout, expressions))
        return cls(posterior, table, seed)

    def kriging(self) -> Callable[[np.ndarray], Layout]:
        """Return the function from raw outer parameters to the layout that carries placed fields to new places."""
        posterior = self.posterior
        centre = posterior.outer.mean((0, 1)) if isinstance(posterior, SampledPosterior) else posterior.outer_mean
        return posterior.resolved.layout.kriging_near(centre)

    def rows(self, expressions: Sequence[Expression]) -> np.ndarray:
        lacking = (self.table.unusable(column) for column in columns_of(expressions))
        return np.flatnonzero(~reduce(np.logical_or, lacking, np.zeros(len(self.table), bool)))

    def predictors(self, layout: Layout, expressions: Sequence[Expression]) -> Iterator[tuple[np.ndarray, Predictors]]:
        for rows in chunks(self.rows(expressions), CHUNK):
            yield rows, Predictors.of(layout, expressions, self.table.take(rows))

    def covariance_pairs(self, layout: Layout, expressions: Sequence[Expression]) -> tuple[Any, ...]:
        """Return the pairs of latent values whose covariances the rows need, if they can be predicted."""
        try:
            return (reduce(add, (predictors.design.links() for _, predictors in self.predictors(layout, expressions))),)
        except InputError:  # raised again if this prediction is asked for
            return ()

    def predictor_posteriors(self, expressions: Sequence[Expression]) -> tuple[np.ndarray, tuple[Tree, ...], Chunks]:
        """Return the rows where the expressions exist, their trees, and the posterior of the trees' predictors."""
        posterior, layout, parts = self.posterior, self.posterior.resolved.layout, []
        if isinstance(posterior, GaussianPosterior):
            layout = self.kriging()(posterior.outer_mean)
        (outside, broken), row_effects = np.zeros((2, len(self.table)), bool), False
        for rows, predictors in self.predictors(layout, expressions):
            outside[rows], broken[rows], trees = predictors.outside, predictors.broken, predictors.trees
            row_effects = row_effects or self._takes_row_effects(predictors)
            if isinstance(posterior, GaussianPosterior) and not isinstance(posterior, MixturePosterior):
                if not (design := predictors.design.on(posterior.resolved.pattern)).complete:
                    posterior = self._covering(posterior, expressions)
                    design = predictors.design.on(posterior.resolved.pattern)
                parts.append(PredictorPosterior.of(posterior, predictors, design))
        self._warn_of_gaps(expressions, outside, broken)
        usable = self.rows(expressions)
        kept = ~(outside | broken)[usable]
        if isinstance(posterior, MixturePosterior) and not row_effects:
            return usable[kept], trees, self._mixed(posterior, expressions, usable[kept], predictors)
        if row_effects or not parts:
            return usable[kept], trees, self._drawn(expressions, usable[kept], row_effects)
        whole, pieces = PredictorPosterior.joined(parts), chunks(np.flatnonzero(kept), GAUSSIAN_ROWS)
        return usable[kept], trees, [(usable[part], partial(whole.take, part)) for part in pieces]

    def _covering[Posterior: GaussianPosterior](
        self, posterior: Posterior, expressions: Sequence[Expression]
    ) -> Posterior:
        """Return the posterior with all the covariances that the rows need."""
        pairs, wider = self.covariance_pairs(posterior.resolved.layout, expressions), _WIDER.get(posterior, posterior)
        for known in (posterior, wider):
            if all(map(known.resolved.pattern.holds, pairs)):
                return known
        _WIDER[posterior] = (wider if len(wider.resolved.links) < MOST_REMEMBERED else posterior).with_pairs(pairs)
        return _WIDER[posterior]

    def _warn_of_gaps(self, expressions: Sequence[Expression], outside: np.ndarray, broken: np.ndarray) -> None:
        causes = {f"Column {column!r} is missing in": self.table.unusable(column) for column in columns_of(expressions)}
        causes["The mesh does not cover"] = outside
        causes["There is a zero exposure, a log of 0 or a division by 0 in"] = broken
        for cause, rows in causes.items():
            if rows.any():
                warn(f"{cause} {self.table.name_rows(rows)}, so the prediction there is missing.")

    def _takes_row_effects(self, predictors: Predictors) -> bool:
        """Say whether some row takes an observation-level effect that an observation tells about."""
        seen = np.zeros(predictors.layout.size, bool)
        for places in row_effect_places(self.posterior.resolved).values():
            seen[places] = True
        return bool(seen.any() and predictors.touching(seen))

    def _mixed(
        self, posterior: MixturePosterior, expressions: Sequence[Expression], rows: np.ndarray, typical: Predictors
    ) -> Chunks:
        """Return a mixture's components at the rows, or its finer draws if the predictors need no latent values."""
        kriging, count = self.kriging(), len(typical.matrices)
        covering = cache(partial(self._covering, posterior, expressions))  # which joint draws do not need

        def at(part: int) -> PredictorPosterior:
            table, designs = self.table.take(pieces[part]), list[PlacedDesign]()

            @cache
            def placed(layout: Layout) -> tuple[Predictors, PlacedDesign]:
                predictors = Predictors.of(layout, expressions, table)
                designs.append(predictors.design.on(covering().resolved.pattern, like=designs[0] if designs else None))
                return predictors, designs[-1]

            return PredictorPosterior.of_mixture(covering(), lambda outer: placed(kriging(outer)))

        def of_outer(part: int) -> PredictorPosterior:
            predictors = Predictors.of(posterior.resolved.layout, expressions, self.table.take(pieces[part]))
            return PredictorPosterior.of_draws(
                predictors.linear_predictors(np.zeros(0), posterior.outer_draws.T), predictors.known
            )

        pieces = chunks(rows, GAUSSIAN_ROWS if typical.latent else DRAWN_ROWS)
        small = len(rows) * len(posterior.points) * count * (count + 1) <= MOST_KEPT
        function = of_outer if not typical.latent else cache(at) if small else at
        return [(piece, partial(function, part)) for part, piece in enumerate(pieces)]

    def _drawn(self, expressions: Sequence[Expression], rows: np.ndarray, row_effects: bool) -> Chunks:
        count = len(self.posterior) if isinstance(self.posterior, SampledPosterior) else MARGINAL_DRAWS
        batches = list(self._joint(count, self.seed, count, row_effects))
        latent, outer = (np.concatenate([batch[k] for batch in batches], axis=1) for k in (1, 2))
        layouts = np.array(list(map(self.kriging(), outer.T)))
        groups = {layout: np.flatnonzero(layouts == layout) for layout in dict.fromkeys(layouts)}
        order = np.argsort(np.concatenate(list(groups.values())))

        def at(part: np.ndarray) -> PredictorPosterior:
            table = self.table.take(part)
            predictors = {layout: Predictors.of(layout, expressions, table) for layout in groups}
            values = [predictors[layout].linear_predictors(latent[:, g], outer[:, g]) for layout, g in groups.items()]
            return PredictorPosterior.of_draws(np.concatenate(values, 2)[..., order], predictors[layouts[0]].known)

        return [(part, partial(at, part)) for part in chunks(rows, DRAWN_ROWS)]

    def draws(self, expressions: Sequence[Expression], count: int, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield pieces of joint draws: their numbers, their rows, and the predictors and known values there."""
        posterior, keys = self.posterior, {term.key for part in expressions for term in part.terms()}
        new = NewPlaces(posterior.resolved.layout, keys, self.table, self.kriging())
        if not len(self.rows(expressions)):
            return
        parts = list(self.predictors(new.layout, expressions))
        # All columns must cut their draws into the same batches, whichever terms and rows they have.
        layout, length = posterior.resolved.layout, len(self.table)
        copies = sum(layout.blocks[key].size // field.size for key, field in layout.placed.items())
        most = max(1, MOST_DRAWN // max(layout.size + copies * length, min(length, CHUNK)))
        alone = len(posterior.resolved.model) == 1 and not parts[0][1].latent
        row_effects = bool(keys & set(new.layout.private.values()))
        for batch, (numbers, latent, outer) in enumerate(self._joint(count, seed, most, row_effects)):
            if isinstance(posterior, MixturePosterior) and alone:
                outer = np.random.default_rng([seed, 2, batch]).choice(posterior.outer_draws, len(numbers)).T
            latent = new(latent, outer, [seed, 3, batch])
            for rows, predictors in parts:
                yield numbers, rows, predictors.linear_predictors(latent, outer), predictors.known

    def _joint(self, count: int, seed: int, most: int, row_effects: bool) -> Iterator[tuple[np.ndarray, ...]]:
        rng = np.random.default_rng([seed, 1])
        for numbers, latent, outer in self.posterior.draws(count, np.random.default_rng(seed), most):
            if row_effects:
                draw_row_effects(self.posterior.resolved, latent, outer, rng)
            yield numbers, latent, outer


def _check_places(resolved: ResolvedModel, layout: Layout, places: np.ndarray) -> None:
    """Refuse new levels that take the fit's own rows to other values. A stationary prior hides such a shift."""
    old = resolved.layout
    for whole in resolved.likelihoods:
        rows = whole.table.take(np.linspace(0, len(whole.table) - 1, CHECKED_ROWS).astype(int))
        keys = {term.key for value in resolved.model[whole.name].values() for term in value.terms()}
        for key in keys & old.blocks.keys():
            before, after = old.blocks[key], layout.blocks[key]
            if after.size == before.size or all(factor.closed_form for factor in before.factors):
                continue
            positions = places[old.slices[key]] - layout.slices[key].start
            if abs(after.design(rows)[:, positions] - before.design(rows)).max() > 1e-9:
                raise InputError(f"The method `extended` of {before.name} gives wrong positions for its values.")


def _check_dates(column: str, fitted: Table, new: Table) -> None:
    """Refuse dates for a column that had none, and the reverse. Text on both sides may be ids that look like dates."""
    if column not in fitted or new.unusable(column).all() or (fitted.holds_words(column) and new.holds_words(column)):
        return
    kinds = ["dates" if table.holds_dates(column) else "no dates" for table in (fitted, new)]
    if kinds[0] != kinds[1]:
        raise InputError(f"Column {column!r} held {kinds[0]} in the fit, and holds {kinds[1]} now.")
