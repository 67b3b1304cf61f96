"""Expressions as a small tree of operations over linear predictors, ready for JAX."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from spatialgh.sparse import Design
from spatialgh.tables import Table
from spatialgh.terms.blocks import Block
from spatialgh.terms.expressions import OPERATIONS, Column, Expression, Number, Operation, Term
from spatialgh.terms.layout import Layout
from spatialgh.terms.links import LINKS

Tree = tuple[Any, ...]
"""("leaf", k) for a linear predictor, ("known", j) for data, or (operation, *subtrees)."""


def evaluate(tree: Tree, leaves: Any, known: Any, plain: bool = False) -> Any:
    """The tree's value from sequences of leaves and known values: in JAX, or in NumPy if `plain`."""
    if tree[0] in ("leaf", "known"):
        return (leaves if tree[0] == "leaf" else known)[tree[1]]
    return OPERATIONS[tree[0]][plain](*(evaluate(branch, leaves, known, plain) for branch in tree[1:]))


def leaves_of(tree: Tree) -> set[int]:
    if tree[0] in ("leaf", "known"):
        return {tree[1]} if tree[0] == "leaf" else set()
    return set().union(*map(leaves_of, tree[1:]))


def known_values(expression: Expression, table: Table) -> np.ndarray:
    """The value at each row of an expression without terms."""
    if isinstance(expression, Operation):
        with np.errstate(all="ignore"):
            return OPERATIONS[expression.name][1](*(known_values(a, table) for a in expression.arguments))
    if isinstance(expression, Column):
        table.require([expression.name])
        return table.numbers(expression.name)
    assert isinstance(expression, Number)
    return np.full(len(table), expression.value)


@dataclass(frozen=True, eq=False)
class Predictors:
    """Some expressions at the rows of a table.

    Attributes
    ----------
    trees
        One for each expression.
    matrices
        One for each leaf, (rows, layout.width): the leaf is this matrix times the joint vector.
    known
        (J, rows) values of the parts without unknowns.
    outside
        The rows that lie outside a field's mesh.
    """

    layout: Layout
    trees: tuple[Tree, ...]
    matrices: list[sparse.csr_array]
    known: np.ndarray
    outside: np.ndarray

    @classmethod
    def of(cls, layout: Layout, expressions: Sequence[Expression], table: Table) -> "Predictors":
        builder = _Builder(layout, table)
        trees = tuple(builder.tree(builder.reduce(expression)) for expression in expressions)
        matrices = builder.matrices or [layout.constants(np.zeros(len(table)))]
        known = np.array(builder.known).reshape(len(builder.known), len(table))
        return cls(layout, trees, matrices, known, builder.outside)

    @cached_property
    def inner(self) -> tuple[int, ...]:
        """The leaves that depend on the latent vector; at least one."""
        size = self.layout.size
        return tuple(k for k, matrix in enumerate(self.matrices) if (matrix.indices < size).any()) or (0,)

    @cached_property
    def design(self) -> Design:
        """The inner leaves' dependence on the latent vector."""
        return Design([self.matrices[k][:, : self.layout.size] for k in self.inner])

    @cached_property
    def outer_design(self) -> sparse.csr_array:
        """(leaves * rows, outer + 1): every leaf's dependence on the outer parameters, and its offset."""
        return sparse.csr_array(sparse.vstack([matrix[:, self.layout.size :] for matrix in self.matrices]))

    def leaves(self, latent: np.ndarray, outer: np.ndarray, one: float = 1.0) -> np.ndarray:
        """(leaves, rows) values; or (leaves, rows, m), for m columns of latent and outer values."""
        padded = np.concatenate([outer, np.full((1, *outer.shape[1:]), one)])
        values = (self.outer_design @ padded).reshape(len(self.matrices), len(self.outside), *outer.shape[1:])
        values[list(self.inner)] += self.design.apply(latent).swapaxes(0, 1)
        return values

    def outer_gradient(self, cotangent: np.ndarray) -> np.ndarray:
        """Carry a (leaves, rows) gradient back to the outer parameters."""
        return (self.outer_design.T @ cotangent.ravel())[:-1]


class _Builder:
    """Reduces each subexpression to known values (an array), a linear predictor (a matrix) or a tree."""

    def __init__(self, layout: Layout, table: Table) -> None:
        self.layout, self.table = layout, table
        self.matrices: list[sparse.csr_array] = []
        self.known: list[np.ndarray] = []
        self.outside = np.zeros(len(table), bool)
        self.terms: dict[str, Any] = {}

    def tree(self, part: Any) -> Tree:
        if isinstance(part, tuple):
            return part
        kind, store = ("known", self.known) if isinstance(part, np.ndarray) else ("leaf", self.matrices)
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
        return self.combine(expression.name, *map(self.reduce, expression.arguments))

    def combine(self, name: str, *parts: Any) -> Any:
        known = [isinstance(part, np.ndarray) for part in parts]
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
        bound = self.layout.lookup(term)
        if isinstance(bound, Block):
            design = bound.design(self.table)
            if bound.field:
                self.outside |= np.diff(design.indptr) == 0
            return design @ self.layout.raw_values(term.key)
        columns = sparse.csr_array(bound.functions(self.table))
        if not bound.constrained:
            return columns @ self.layout.coefficients(term.key)
        total, ones = None, np.ones(len(self.table))
        for index, parameter in enumerate(bound.outer):
            raw = self.layout.raw_values(term.key)[np.full(len(ones), index)]
            link = parameter.link
            value = self.combine("multiply", link.scale * ones, (LINKS[link.name][0], self.tree(raw)))
            value = self.combine("add", link.shift * ones, value)
            value = self.combine("multiply", columns[:, [index]].toarray().ravel(), value)
            total = value if total is None else self.combine("add", total, value)
        return total
