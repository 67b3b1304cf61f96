"""Factors of a principal submatrix, for the values that are free while the others are held."""

from dataclasses import dataclass

import numpy as np

from spatialgh.sparse.factor import Cholesky, Factor
from spatialgh.sparse.pattern import Pattern


class PartCholesky:
    """The analysis of the rows and columns that are `free`. It takes and gives arrays of the whole size."""

    def __init__(self, pattern: Pattern, free: np.ndarray, engine: str = "numba") -> None:
        self.free, self.kept = free, free[pattern.rows] & free[pattern.columns]
        place, size = np.cumsum(free) - 1, int(free.sum())
        keys = place[pattern.columns[self.kept]] * size + place[pattern.rows[self.kept]]
        self.cholesky = Cholesky(Pattern(size, keys), engine)

    def factor(self, values: np.ndarray) -> PartFactor:
        return PartFactor(self, self.cholesky.factor(values[self.kept]))


@dataclass(frozen=True, eq=False)
class PartFactor:
    """As `Factor`, with zeros at the values that are held."""

    analysis: PartCholesky
    factor: Factor

    @property
    def log_determinant(self) -> float:
        return self.factor.log_determinant

    def solve(self, right: np.ndarray) -> np.ndarray:
        return _padded(self.factor.solve(right[self.analysis.free]), self.analysis.free)

    def colour(self, noise: np.ndarray) -> np.ndarray:
        return _padded(self.factor.colour(noise[self.analysis.free]), self.analysis.free)

    def selected_inverse(self) -> np.ndarray:
        return _padded(self.factor.selected_inverse(), self.analysis.kept)


def _padded(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    whole = np.zeros((len(places), *values.shape[1:]))
    whole[places] = values
    return whole
