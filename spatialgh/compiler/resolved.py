"""A model and its data as arrays: all that inference works from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import psutil
from scipy import sparse

from spatialgh.compiler.defaults import DEFAULTS
from spatialgh.compiler.layout import ENSEMBLE, Layout
from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.precision import PriorStructure
from spatialgh.compiler.resolution import resolve
from spatialgh.compiler.separable import Separable, cheapest_separable
from spatialgh.errors import InputError
from spatialgh.language.defaults import Defaults
from spatialgh.language.observed import Observed, PointProcess
from spatialgh.sparse import Cholesky, PartCholesky, Pattern, PlacedDesign
from spatialgh.sparse.design import full_rows
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

MOST_OUTER = 200


def training_table(model: Mapping[str, Observed], data: Any, more: Sequence[str] = ()) -> Table:
    """Return the columns that the model reads."""
    responses = [name for name, observed in model.items() if not isinstance(observed, PointProcess)]
    columns = [column for observed in model.values() for column in observed.columns()]
    return Table.of(data, [*responses, *columns, *more], optional=model)


def check_covariates(observed: Observed, table: Table) -> None:
    for column in observed.columns():
        table.refuse(table.unusable(column), column, "is missing or not finite")


def _state(resolved: ResolvedModel) -> dict[str, Any]:
    return {name: getattr(resolved, name) for name in ("model", "table", "layout", "curvatures")}


def _restored(state: dict[str, Any]) -> ResolvedModel:
    model, table = state["model"], state["table"]
    tables = {name: observed.rows(name, table) for name, observed in model.items()}
    resolved = ResolvedModel._laid_out(model, table, tables, state["layout"], "numba")
    return replace(resolved, curvatures=state["curvatures"])


@stored("resolved_model", state=_state, restore=_restored)
@dataclass(frozen=True, eq=False)
class ResolvedModel:
    """A resolved model: with its `layout`, it holds every prior, link, shift, scale, knot and level."""

    model: Mapping[str, Observed]
    table: Table
    layout: Layout
    likelihoods: list[Likelihood]
    engine: str = "numba"
    links: tuple[sparse.sparray, ...] = ()  # more pairs of latent values whose covariance is wanted
    curvatures: tuple[np.ndarray, ...] = ()  # with reshaping terms: each column's expected (rows, K, K) curvature

    @classmethod
    def of(
        cls, model: Mapping[str, Observed], data: Any, engine: str = "numba", defaults: Defaults = DEFAULTS
    ) -> ResolvedModel:
        table = training_table(model, data)
        tables = {name: observed.rows(name, table) for name, observed in model.items()}
        for name, rows in tables.items():
            if not len(rows):
                raise InputError(f"Column {name!r} has no values.")
            check_covariates(model[name], rows)
        layout = resolve(model, tables, defaults)
        if len(layout.outer) > MOST_OUTER:
            raise InputError(
                f"The model has {len(layout.outer)} outer parameters, and the limit is {MOST_OUTER}. "
                "Use sg.IID for a column with many levels, and smaller sizes in a field's range and sd."
            )
        return cls._laid_out(model, table, tables, layout, engine)

    @classmethod
    def _laid_out(
        cls, model: Mapping[str, Observed], table: Table, tables: Mapping[str, Table], layout: Layout, engine: str
    ) -> ResolvedModel:
        require_memory(layout, 0)
        likelihoods = [Likelihood.of(name, model[name], layout, rows) for name, rows in tables.items()]
        return cls(model, table, layout, likelihoods, engine)

    def with_layout(self, layout: Layout, links: tuple[sparse.sparray, ...] = ()) -> ResolvedModel:
        """Return the same model and data on other meshes, with more levels, or with more covariances."""
        if layout is self.layout:
            return replace(self, links=links)
        tables = {likelihood.name: likelihood.table for likelihood in self.likelihoods}
        return replace(
            self._laid_out(self.model, self.table, tables, layout, self.engine), links=links, curvatures=self.curvatures
        )

    def with_values(self, table: Table) -> ResolvedModel:
        """Return the same rows with other responses and known values. The design and its analysis are shared."""
        likelihoods = [Likelihood.of(name, observed, self.layout, table) for name, observed in self.model.items()]
        return self._sharing_analysis(replace(self, table=table, likelihoods=likelihoods))

    def with_likelihoods(self, likelihoods: list[Likelihood]) -> ResolvedModel:
        return self._sharing_analysis(replace(self, likelihoods=likelihoods))

    def with_curvatures(self, curvatures: Sequence[np.ndarray]) -> ResolvedModel:
        return self._sharing_analysis(replace(self, curvatures=tuple(curvatures)))

    def analysed(self) -> ResolvedModel:
        """Return the model with its pattern's analysis done, so that threads and workers share it."""
        return self._sharing_analysis(self)

    def _sharing_analysis(self, other: ResolvedModel) -> ResolvedModel:
        shared = ["separable", "structure", "designs", *(() if self.separable else ("cholesky", "inner_cholesky"))]
        vars(other).update({name: getattr(self, name) for name in shared})
        return other

    @cached_property
    def separable(self) -> Separable | None:
        """The field whose Kronecker structure takes the place of the sparse factor, if that is cheaper."""
        return cheapest_separable(self.layout, self.likelihoods, self.links)

    @cached_property
    def structure(self) -> PriorStructure:
        separable = self.separable.key if self.separable else None
        require_memory(self.layout, 0 if separable else expected_entries(self.layout))
        designs = [likelihood.predictors.design for likelihood in self.likelihoods]
        links: list[Any] = [matrix for design in designs for matrix in (design.links(), design.common_links())]
        if ENSEMBLE in self.layout.blocks:  # no data link these to the rest, but every prediction does
            links.append(full_rows(np.flatnonzero(self.layout.mask([ENSEMBLE])), self.layout.size))
        return PriorStructure(self.layout, *links, *self.links, separable=separable)

    @property
    def pattern(self) -> Pattern:
        return self.structure.pattern

    @cached_property
    def cholesky(self) -> Cholesky:
        cholesky = Cholesky(self.pattern, self.engine)
        require_memory(self.layout, float(cholesky.nodes.block_start[-1]))
        return cholesky

    @cached_property
    def inner_cholesky(self) -> Cholesky | PartCholesky:
        """The analysis for the latent values that are integrated out while the reshaping terms are held."""
        held = self.layout.held
        return PartCholesky(self.pattern, ~held, self.engine) if held.any() else self.cholesky

    @cached_property
    def designs(self) -> list[PlacedDesign]:
        return [likelihood.predictors.design.on(self.pattern) for likelihood in self.likelihoods]

    @cached_property
    def quadratic(self) -> bool:
        return all(likelihood.quadratic for likelihood in self.likelihoods)


def expected_entries(layout: Layout) -> float:
    """Return a low estimate of the factor's size, from the sizes alone, before anything large is built.

    Under nested dissection a field has about 4 log2(n) entries for each vertex. T coupled copies have
    T times as many, until they fill the band between neighbouring times.
    """
    total = 0.0
    for block in layout.blocks.values():
        vertices = block.field.size if block.field else 1
        coupled = np.prod([factor.size for factor in block.factors[:-1] if not factor.independent])
        total += block.size * max(min(vertices, 4 * coupled * np.log2(vertices)), 2)
    return total


def memory_needed(layout: Layout, entries: float) -> float:
    """Return the bytes for the factor, its inverse and one more, and for the precision with its indices."""
    return 24 * entries + 1000 * layout.size


def require_memory(layout: Layout, entries: float) -> None:
    needed, free = memory_needed(layout, entries), psutil.virtual_memory().available
    if needed > free:
        largest = max(layout.blocks.values(), key=lambda block: block.size)
        raise InputError(
            f"This model needs about {needed / 1e9:,.0f} GB and {free / 1e9:,.0f} GB are free. Its largest term, "
            f"{largest.name}, has {largest.sizes} values. Use a mesh with longer edges, fewer times, or "
            "replicate= in place of time=."
        )
