"""Small trees of operations over linear predictors and known values."""

from collections.abc import Collection
from typing import Any

from spatialgh.language.operations import operate

type Tree = tuple[Any, ...]
"""("leaf", k) for a predictor, ("known", j) for data, or (operation, *subtrees)."""

PRIVATE: Tree = ("known", -1)


def evaluate(tree: Tree, leaves: Any, known: Any, plain: bool = False) -> Any:
    """The tree's value from sequences of leaves and known values: in JAX, or in NumPy if `plain`."""
    if tree[0] in ("leaf", "known"):
        return (leaves if tree[0] == "leaf" else known)[tree[1]]
    return operate(tree[0], *(evaluate(branch, leaves, known, plain) for branch in tree[1:]), plain=plain)


def leaves_of(tree: Tree) -> set[int]:
    if tree[0] in ("leaf", "known"):
        return {tree[1]} if tree[0] == "leaf" else set()
    return set().union(*map(leaves_of, tree[1:]))


def contains(tree: Tree, part: Tree) -> bool:
    return tree == part or any(contains(branch, part) for branch in tree[1:] if isinstance(branch, tuple))


def degree(tree: Tree, leaves: Collection[int]) -> int:
    """0 if the tree is free of these leaves, 1 if it is linear in them, and otherwise more."""
    if tree[0] in ("leaf", "known"):
        return int(tree[0] == "leaf" and tree[1] in leaves)
    degrees = [degree(branch, leaves) for branch in tree[1:]]
    if tree[0] in ("multiply", "divide"):
        return degrees[0] + degrees[1] * (1 if tree[0] == "multiply" else 2)
    return max(degrees) * (1 if tree[0] == "add" else 2)
