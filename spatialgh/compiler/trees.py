"""Small trees of operations over linear predictors and known values."""

from collections.abc import Collection
from typing import Any

from spatialgh.language.operations import operate

type Tree = tuple[Any, ...]
"""("predictor", k) for a predictor, ("known", j) for data, or (operation, *subtrees)."""

PRIVATE: Tree = ("known", -1)


def evaluate(tree: Tree, predictors: Any, known: Any, plain: bool = False) -> Any:
    """Return the tree's value from sequences of predictors and known values: in JAX, or in NumPy if `plain`."""
    if tree[0] in ("predictor", "known"):
        return (predictors if tree[0] == "predictor" else known)[tree[1]]
    return operate(tree[0], *(evaluate(branch, predictors, known, plain) for branch in tree[1:]), plain=plain)


def predictors_in(tree: Tree) -> set[int]:
    if tree[0] in ("predictor", "known"):
        return {tree[1]} if tree[0] == "predictor" else set()
    return set().union(*map(predictors_in, tree[1:]))


def contains(tree: Tree, part: Tree) -> bool:
    return tree == part or any(contains(branch, part) for branch in tree[1:] if isinstance(branch, tuple))


def degree(tree: Tree, predictors: Collection[int]) -> int:
    """Return 0 if the tree is free of these predictors, 1 if it is linear in them, and otherwise more."""
    if tree[0] in ("predictor", "known"):
        return int(tree[0] == "predictor" and tree[1] in predictors)
    degrees = [degree(branch, predictors) for branch in tree[1:]]
    if tree[0] in ("multiply", "divide"):
        return degrees[0] + degrees[1] * (1 if tree[0] == "multiply" else 2)
    return max(degrees) * (1 if tree[0] == "add" else 2)
