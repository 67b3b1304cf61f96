"""Expressions as a small tree of operations over linear predictors, ready for JAX."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from spatialgh.compiler.layout import ENSEMBLE, Layout
from spatialgh.compiler.normaliser import Normaliser
from spatialgh.compiler.trees import PRIVATE, Tree
from spatialgh.errors import InputError
from spatialgh.language.expressions import Expression, Operation, Term, known_values, summands
from spatialgh.language.links import LINKS
from spatialgh.language.neural import NetworkOutput
from spatialgh.language.operations import operate
from spatialgh.latent.blocks import Block
from spatialgh.latent.protocol import LatentModel
from spatialgh.mesh import uncovered
from spatialgh.sparse import Design
from spatialgh.tables import Table


def member_outputs(layout: Layout, table: Table, network: str) -> dict[str, np.ndarray]:
    """Return the (members, rows) values of each of a network's outputs, by its key."""
    keys, ensemble = layout.outputs(network), layout.networks[network]
    raw = np.zeros((1, len(keys), len(table)))
    if ensemble.layers and len(table):
        raw = ensemble.outputs(layout.inputs(network, table))
    resolved: list[Any] = [layout.resolved_terms[key] for key in keys]
    return {key: b.shift + b.scale * values for key, b, values in zip(keys, resolved, raw.swapaxes(0, 1), strict=True)}


@dataclass(frozen=True, eq=False)
class Predictors:
    """Some expressions at the rows of a table.

    Attributes
    ----------
    trees
        One for each expression.
    matrices
        One for each predictor, (rows, layout.width): the predictor is this matrix times the joint vector.
    known
        (J, rows) values of the parts without unknowns.
    outside
        The rows that lie outside a field's mesh.
    normalisers
        The predictors that are not linear. Their matrices are empty.
    outputs
        In a likelihood, networks' outputs are known values, the mean over the members. These are their rows in
        `known`, by their keys. Elsewhere the members' departures from that mean make them linear predictors.
    """

    layout: Layout
    trees: tuple[Tree, ...]
    matrices: list[sparse.csr_array]
    known: np.ndarray
    outside: np.ndarray
    normalisers: dict[int, Normaliser]
    outputs: dict[str, int]

    @classmethod
    def of(
        cls, layout: Layout, expressions: Sequence[Expression], table: Table, observed: str | None = None
    ) -> Predictors:
        """Build the predictors. For the likelihood of the column `observed`, any private term is left to quadrature."""
        builder = _Builder(layout, table, observed)
        trees = tuple(builder.tree(builder.reduce(expression)) for expression in expressions)
        matrices = builder.matrices or [layout.constants(np.zeros(len(table)))]
        known = np.array(builder.known).reshape(len(builder.known), len(table))
        return cls(layout, trees, matrices, known, builder.outside, builder.normalisers, builder.outputs)

    def with_known(self, known: np.ndarray) -> Predictors:
        other = replace(self, known=known)
        vars(other).update({name: getattr(self, name) for name in ("latent", "design", "outer_design")})
        return other

    @property
    def broken(self) -> Any:
        """The rows where a known part is not finite."""
        return ~np.isfinite([*(matrix.sum(1) for matrix in self.matrices), *self.known]).all(0)

    def touching(self, mask: np.ndarray) -> tuple[int, ...]:
        """Return the predictors that depend on these latent values."""
        whole = np.pad(mask, (0, self.layout.width - len(mask)))
        return tuple(k for k, matrix in enumerate(self.matrices) if whole[matrix.indices].any())

    @cached_property
    def latent(self) -> tuple[int, ...]:
        """The predictors that depend on the latent vector."""
        return self.touching(np.ones(self.layout.size, bool))

    @property
    def inner(self) -> tuple[int, ...]:
        """The predictors that depend on the latent vector, or the first if none does."""
        return self.latent or (0,)

    @cached_property
    def design(self) -> Design:
        """The inner predictors' dependence on the latent vector."""
        return Design([self.matrices[k][:, : self.layout.size] for k in self.inner])

    @cached_property
    def outer_design(self) -> sparse.csr_array:
        """The (predictors * rows, outer + 1) dependence on the outer parameters, with the offsets last."""
        return sparse.csr_array(sparse.vstack([matrix[:, self.layout.size :] for matrix in self.matrices]))

    @cached_property
    def _outer_transpose(self) -> sparse.csr_array:
        return sparse.csr_array(self.outer_design.T)[:-1]

    def linear_predictors(self, latent: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """Return (predictors, rows) values, or (predictors, rows, m) for m columns of latent and outer values."""
        values = self._linear(latent, outer, 1.0)
        for predictor, normaliser in self.normalisers.items():
            values[predictor] = normaliser.values(outer)
        return values

    def changes(self, outer: np.ndarray, latent_steps: np.ndarray, outer_steps: np.ndarray) -> np.ndarray:
        """Return the (predictors, rows, m) first-order changes for m steps from `outer`."""
        values = self._linear(latent_steps, outer_steps, 0.0)
        for predictor, normaliser in self.normalisers.items():
            values[predictor] = normaliser.slopes(outer).T @ outer_steps[normaliser.indices]
        return values

    def _linear(self, latent: np.ndarray, outer: np.ndarray, one: float) -> np.ndarray:
        padded = np.concatenate([outer, np.full((1, *outer.shape[1:]), one)])
        values = (self.outer_design @ padded).reshape(len(self.matrices), len(self.outside), *outer.shape[1:])
        if self.latent:
            values[list(self.inner)] += self.design.apply(latent).swapaxes(0, 1)
        return values

    def outer_gradient(self, outer: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        """Carry a (predictors, rows) gradient back to the outer parameters."""
        gradient = self._outer_transpose @ cotangent.ravel()
        for predictor, normaliser in self.normalisers.items():
            gradient[normaliser.indices] += normaliser.slopes(outer) @ cotangent[predictor]
        return gradient


class _Builder:
    """It reduces each subexpression to known values (an array), a linear predictor (a matrix) or a tree."""

    def __init__(self, layout: Layout, table: Table, observed: str | None) -> None:
        self.layout, self.table, self.observed = layout, table, observed
        self.outputs: dict[str, int] = {}
        self.members = cache(partial(member_outputs, layout, table))
        private = layout.private.get(observed or "")
        self.matrices: list[sparse.csr_array] = []
        self.known: list[np.ndarray] = []
        self.outside = np.zeros(len(table), bool)
        self.terms: dict[str, Any] = {private: PRIVATE} if private else {}
        self.normalisers: dict[int, Normaliser] = {}

    def tree(self, part: Any) -> Tree:
        if isinstance(part, tuple):
            return part
        kind, store = ("known", self.known) if isinstance(part, np.ndarray) else ("predictor", self.matrices)
        if not any(part is stored for stored in store):
            store.append(part)
        return kind, [part is stored for stored in store].index(True)

    def reduce(self, expression: Expression) -> Any:
        if not expression.terms():
            return known_values(expression, self.table)
        if isinstance(expression, Term):
            if expression.key not in self.terms:
                self.terms[expression.key] = self.term(expression)
            return self.terms[expression.key]
        assert isinstance(expression, Operation)
        if expression.name == "add":  # the linear parts first, so that they share one predictor
            parts = sorted(map(self.reduce, summands(expression)), key=lambda part: isinstance(part, tuple))
            return reduce(partial(self.combine, "add"), parts)
        return self.combine(expression.name, *map(self.reduce, expression.arguments))

    def combine(self, name: str, *parts: Any) -> Any:
        known = [isinstance(part, np.ndarray) for part in parts]
        if all(known):
            return operate(name, *parts, plain=True)
        if not any(isinstance(part, tuple) for part in parts):
            if name == "add":
                left, right = (self.layout.constants(p) if k else p for p, k in zip(parts, known, strict=True))
                return left + right
            if (name == "multiply" and any(known)) or (name == "divide" and known[1]):
                factor, matrix = parts if known[0] else parts[::-1]
                with np.errstate(divide="ignore"):
                    return sparse.csr_array(sparse.diags_array(factor if name == "multiply" else 1 / factor) @ matrix)
        return (name, *map(self.tree, parts))

    def term(self, term: Term) -> Any:
        resolved = self.layout.lookup(term)
        if isinstance(resolved, NetworkOutput):
            return self.output(term.key, self.members(resolved.network)[term.key], resolved.effective_range)
        if isinstance(resolved, Block):
            return self.block(term.key, resolved)
        columns = sparse.csr_array(resolved.functions(self.table))
        if not resolved.bounded:
            return columns @ self.layout.coefficients(term.key)
        total, ones = None, np.ones(len(self.table))
        for index, parameter in enumerate(resolved.outer):
            raw = self.layout.raw_values(term.key)[np.full(len(ones), index)]
            link = parameter.link
            value = self.combine("multiply", link.scale * ones, (LINKS[link.name][0], self.tree(raw)))
            value = self.combine("add", link.shift * ones, value)
            value = self.combine("multiply", columns[:, [index]].toarray().ravel(), value)
            total = value if total is None else self.combine("add", total, value)
        return total

    def output(self, key: str, members: np.ndarray, effective_range: tuple[float, float]) -> Any:
        mean = members.mean(0)
        if self.observed is not None:
            self.outputs[key] = self.tree(mean)[1]
            return self.tree(mean)
        if len(members) == 1:
            return self.layout.constants(mean)
        members = members.clip(*effective_range)
        departures = sparse.csr_array((members - members.mean(0)).T / np.sqrt(len(members) - 1))
        return self.layout.constants(mean) + departures @ self.layout.raw_values(ENSEMBLE)

    def block(self, key: str, block: Block) -> Any:
        design = block.design(self.table)
        if block.field:
            self.outside |= uncovered(design)
        elif block.unit and (empty := abs(design).sum(1) == 0).any():
            raise InputError(f"{block.name} is 0 in {self.table.name_rows(empty)}, so it cannot have a variance of 1.")
        values = design @ self.layout.raw_values(key)
        models = [model for model in block.factors if block.unit and not model.unit_variance]
        return self.combine("multiply", values, self.normaliser(models)) if models else values

    def normaliser(self, models: list[LatentModel]) -> Any:
        normaliser = Normaliser(self.layout, models, self.table)
        if not normaliser.indices:
            return normaliser.values(np.zeros(0))
        predictor = self.tree(sparse.csr_array((len(self.table), self.layout.width)))
        self.normalisers[predictor[1]] = normaliser
        return predictor
