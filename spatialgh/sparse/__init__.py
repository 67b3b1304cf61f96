"""Sparse Cholesky factors: analyse a pattern once, then factor, solve, sample and invert on it."""

from spatialgh.sparse.design import Design, PlacedDesign
from spatialgh.sparse.factor import Cholesky, Factor, NotPositiveDefiniteError
from spatialgh.sparse.part import PartCholesky, PartFactor
from spatialgh.sparse.pattern import Pattern

__all__ = [
    "Cholesky",
    "Design",
    "Factor",
    "NotPositiveDefiniteError",
    "PartCholesky",
    "PartFactor",
    "Pattern",
    "PlacedDesign",
]
