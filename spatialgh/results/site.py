"""Carrying a posterior to new rows."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from spatialgh.errors import DataWarning, InputError
from spatialgh.inference.posterior import Posterior
from spatialgh.results.leaves import Leaves
from spatialgh.tables import Table
from spatialgh.terms.expressions import Expression
from spatialgh.terms.layout import Layout
from spatialgh.terms.predictors import Predictors, Tree

CHUNK = 100_000  # rows whose design matrices are built at once


@dataclass(frozen=True, eq=False)
class Site:
    """A posterior that reaches the rows of a table: it has their new groups and times."""

    posterior: Posterior
    table: Table
    seed: int

    @classmethod
    def of(cls, posterior: Posterior, groups: Sequence[Sequence[Expression]], table: Table, seed: int) -> "Site":
        """Each group of expressions is wanted at the rows that have its columns."""
        for expressions in groups:
            for column in columns_of(expressions):
                kinds = ["dates" if own.holds_dates(column) else "no dates" for own in (posterior.problem.table, table)]
                if column in posterior.problem.table and kinds[0] != kinds[1] and not table.unusable(column).all():
                    raise InputError(f"Column {column!r} held {kinds[0]} in the fit, and holds {kinds[1]} now.")
            site, old = cls(posterior, table, seed), posterior.problem.layout
            terms = [term for expression in expressions for term in expression.terms()]
            layout, places = old.extended(terms, table.take(site.rows(expressions)))
            if layout is not old:
                posterior = posterior.extended(layout, places, site.links(layout, expressions))
        return cls(posterior, table, seed)

    def rows(self, expressions: Sequence[Expression]) -> np.ndarray:
        lacking = (self.table.unusable(column) for column in columns_of(expressions))
        return np.flatnonzero(~reduce(np.logical_or, lacking, np.zeros(len(self.table), bool)))

    def predictors(self, layout: Layout, expressions: Sequence[Expression]) -> Iterator[tuple[np.ndarray, Predictors]]:
        for rows in _chunks(self.rows(expressions), CHUNK):
            yield rows, Predictors.of(layout, expressions, self.table.take(rows))

    def links(self, layout: Layout, expressions: Sequence[Expression]) -> tuple[Any, ...]:
        """The pairs of latent values whose covariances the rows need; none if the rows cannot be predicted."""
        try:
            return (reduce(add, (predictors.design.links() for _, predictors in self.predictors(layout, expressions))),)
        except InputError:  # raised again if this prediction is asked for
            return ()

    def leaves(self, expressions: Sequence[Expression]) -> tuple[np.ndarray, tuple[Tree, ...], Leaves]:
        """The rows where the expressions exist, their trees, and the posterior of the trees' leaves."""
        for column in columns_of(expressions):
            if (missing := self.table.unusable(column)).any():
                _warn(f"Column {column!r} is missing in {self.table.name_rows(missing)}")
        posterior, layout, parts = self.posterior, self.posterior.problem.layout, []
        usable, (outside, broken) = self.rows(expressions), np.zeros((2, len(self.table)), bool)
        for rows, predictors in self.predictors(layout, expressions):
            design = predictors.design.on(posterior.problem.pattern)
            if not design.complete:
                posterior = posterior.extended(layout, np.arange(layout.size), self.links(layout, expressions))
                design = predictors.design.on(posterior.problem.pattern)
            parts.append(Leaves.of(posterior, predictors, design))
            outside[rows] = predictors.outside
        if outside.any():
            _warn(f"The mesh does not cover {self.table.name_rows(outside)}")
        leaves = Leaves.joined(parts)
        broken[usable] = ~(np.isfinite(leaves.mean).all(1) & np.isfinite(leaves.known).all(1))
        if broken.any():
            _warn(f"There is a zero exposure, a log of 0 or a division by 0 in {self.table.name_rows(broken)}")
        kept = ~(outside | broken)[usable]
        return usable[kept], predictors.trees, leaves.take(kept)


def columns_of(expressions: Sequence[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns()))


def _chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.array_split(rows, max(1, -(-len(rows) // size)))


def _warn(cause: str) -> None:
    warnings.warn(f"{cause}, so the prediction there is missing.", DataWarning, stacklevel=4)
