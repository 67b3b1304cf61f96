"""Carrying a posterior to new rows."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.predictors import Predictors
from spatialgh.compiler.trees import Tree
from spatialgh.errors import DataWarning, InputError
from spatialgh.inference.mcmc.sample import SampledPosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.inference.private import complete, private_places
from spatialgh.language.expressions import Expression, columns_of
from spatialgh.results.predictor_posterior import PredictorPosterior
from spatialgh.sparse import PlacedDesign
from spatialgh.tables import Table

CHUNK = 100_000  # rows whose design matrices are built at once
GAUSSIAN_ROWS, DRAWN_ROWS = 4000, 500  # whose distributions are computed at once
MOST_DRAWN = 4_000_000  # values in one batch of draws
MARGINAL_DRAWS = 1000  # that stand for a Laplace fit's private values

type Chunks = list[tuple[np.ndarray, Callable[[], PredictorPosterior]]]
"""Rows, and a function for their leaves."""


@dataclass(frozen=True, eq=False)
class PosteriorAtRows:
    """A posterior that reaches the rows of a table: it has their new groups and times."""

    posterior: GaussianPosterior | SampledPosterior
    table: Table
    seed: int

    @classmethod
    def of(
        cls,
        posterior: GaussianPosterior | SampledPosterior,
        groups: Sequence[Sequence[Expression]],
        table: Table,
        seed: int,
    ) -> PosteriorAtRows:
        """Each group of expressions is wanted at the rows that have its columns."""
        for expressions in groups:
            for column in columns_of(expressions):
                _check_dates(column, posterior.resolved.table, table)
            at_rows, old = cls(posterior, table, seed), posterior.resolved.layout
            terms = [term for expression in expressions for term in expression.terms()]
            layout, places = old.extended(terms, table.take(at_rows.rows(expressions)))
            if layout is not old:
                posterior = posterior.extended(layout, places, at_rows.covariance_pairs(layout, expressions))
        return cls(posterior, table, seed)

    def rows(self, expressions: Sequence[Expression]) -> np.ndarray:
        lacking = (self.table.unusable(column) for column in columns_of(expressions))
        return np.flatnonzero(~reduce(np.logical_or, lacking, np.zeros(len(self.table), bool)))

    def predictors(self, layout: Layout, expressions: Sequence[Expression]) -> Iterator[tuple[np.ndarray, Predictors]]:
        for rows in _chunks(self.rows(expressions), CHUNK):
            yield rows, Predictors.of(layout, expressions, self.table.take(rows))

    def covariance_pairs(self, layout: Layout, expressions: Sequence[Expression]) -> tuple[Any, ...]:
        """The pairs of latent values whose covariances the rows need; none if the rows cannot be predicted."""
        try:
            return (reduce(add, (predictors.design.links() for _, predictors in self.predictors(layout, expressions))),)
        except InputError:  # raised again if this prediction is asked for
            return ()

    def leaves(self, expressions: Sequence[Expression]) -> tuple[np.ndarray, tuple[Tree, ...], Chunks]:
        """The rows where the expressions exist, their trees, and the posterior of the trees' leaves."""
        posterior, layout, parts = self.posterior, self.posterior.resolved.layout, []
        (outside, broken), private = np.zeros((2, len(self.table)), bool), False
        for rows, predictors in self.predictors(layout, expressions):
            outside[rows], broken[rows], trees = predictors.outside, predictors.broken, predictors.trees
            private = private or self._private(predictors)
            if isinstance(posterior, GaussianPosterior):
                posterior, design = self._placed(posterior, predictors, expressions)
                parts.append(PredictorPosterior.of(posterior, predictors, design))
        self._warn_of_gaps(expressions, outside, broken)
        usable = self.rows(expressions)
        kept = ~(outside | broken)[usable]
        if private or not parts:
            return usable[kept], trees, self._drawn(expressions, usable[kept], private)
        leaves, pieces = PredictorPosterior.joined(parts), _chunks(np.flatnonzero(kept), GAUSSIAN_ROWS)
        return usable[kept], trees, [(usable[part], partial(leaves.take, part)) for part in pieces]

    def _placed(
        self, posterior: GaussianPosterior, predictors: Predictors, expressions: Sequence[Expression]
    ) -> tuple[GaussianPosterior, PlacedDesign]:
        """The posterior with all the covariances that the rows need, and their design on its pattern."""
        if not (design := predictors.design.on(posterior.resolved.pattern)).complete:
            layout = posterior.resolved.layout
            posterior = posterior.extended(layout, np.arange(layout.size), self.covariance_pairs(layout, expressions))
            design = predictors.design.on(posterior.resolved.pattern)
        return posterior, design

    def _warn_of_gaps(self, expressions: Sequence[Expression], outside: np.ndarray, broken: np.ndarray) -> None:
        causes = {f"Column {column!r} is missing in": self.table.unusable(column) for column in columns_of(expressions)}
        causes["The mesh does not cover"] = outside
        causes["There is a zero exposure, a log of 0 or a division by 0 in"] = broken
        for cause, rows in causes.items():
            if rows.any():
                message = f"{cause} {self.table.name_rows(rows)}, so the prediction there is missing."
                warnings.warn(message, DataWarning, stacklevel=4)

    def _private(self, predictors: Predictors) -> bool:
        """Whether some row takes a private value that an observation tells about."""
        seen = np.zeros(predictors.layout.size, bool)
        for places in private_places(self.posterior.resolved).values():
            seen[places] = True
        return bool(seen.any() and predictors.touching(seen))

    def _drawn(self, expressions: Sequence[Expression], rows: np.ndarray, private: bool) -> Chunks:
        count = len(self.posterior) if isinstance(self.posterior, SampledPosterior) else MARGINAL_DRAWS
        batches = list(self._joint(count, self.seed, count, private))
        latent, outer = (np.concatenate([batch[k] for batch in batches], axis=1) for k in (1, 2))

        def leaves(part: np.ndarray) -> PredictorPosterior:
            predictors = Predictors.of(self.posterior.resolved.layout, expressions, self.table.take(part))
            return PredictorPosterior.of_draws(predictors, latent, outer)

        return [(part, partial(leaves, part)) for part in _chunks(rows, DRAWN_ROWS)]

    def draws(self, expressions: Sequence[Expression], count: int, seed: int) -> Iterator[tuple[np.ndarray, Any]]:
        """Batches of joint draws: their numbers, and for each chunk its rows, leaves and known values."""
        layout = self.posterior.resolved.layout
        chunks = list(self.predictors(layout, expressions))
        most = max(1, MOST_DRAWN // max(layout.size, len(chunks[0][0])))
        for numbers, latent, outer in self._joint(count, seed, most, any(self._private(own) for _, own in chunks)):
            yield numbers, ((rows, own.linear_predictors(latent, outer), own.known) for rows, own in chunks)

    def _joint(self, count: int, seed: int, most: int, private: bool) -> Iterator[tuple[np.ndarray, ...]]:
        own = np.random.default_rng([seed, 1])
        for numbers, latent, outer in self.posterior.draws(count, np.random.default_rng(seed), most):
            if private:
                complete(self.posterior.resolved, latent, outer, own)
            yield numbers, latent, outer


def _chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.array_split(rows, max(1, -(-len(rows) // size)))


def _check_dates(column: str, fitted: Table, new: Table) -> None:
    """Refuse dates for a column that had none, and the reverse. Text on both sides may be ids that look like dates."""
    if column not in fitted or new.unusable(column).all() or (fitted.holds_words(column) and new.holds_words(column)):
        return
    kinds = ["dates" if table.holds_dates(column) else "no dates" for table in (fitted, new)]
    if kinds[0] != kinds[1]:
        raise InputError(f"Column {column!r} held {kinds[0]} in the fit, and holds {kinds[1]} now.")
