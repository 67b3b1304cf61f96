"""The non-zero pattern that a family of symmetric matrices shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Pattern:
    """The lower triangle of a symmetric pattern, column by column.

    A matrix on the pattern is a vector of values, one for each key `column * size + row`.
    """

    size: int
    keys: np.ndarray

    @classmethod
    def of(cls, *matrices: sparse.sparray) -> Pattern:
        """Return the union of the diagonal and the stored entries of symmetric `matrices`."""
        size = matrices[0].shape[0]
        keys = [np.arange(size) * (size + 1), *(_lower(matrix)[0] for matrix in matrices)]
        ordered = np.sort(np.concatenate(keys))
        return cls(size, ordered[np.diff(ordered, prepend=-1) > 0])

    @cached_property
    def rows(self) -> np.ndarray:
        return self.keys % self.size

    @cached_property
    def columns(self) -> np.ndarray:
        return self.keys // self.size

    @cached_property
    def multiplicity(self) -> np.ndarray:
        """How often each value occurs in the full matrix, so that tr(A B) = sum(multiplicity * a * b)."""
        return np.where(self.rows == self.columns, 1.0, 2.0)

    @cached_property
    def column_start(self) -> np.ndarray:
        return np.searchsorted(self.keys, np.arange(self.size + 1) * self.size)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return positions of entries that lie on the pattern, given in either triangle."""
        keys = np.minimum(rows, columns).astype(np.int64) * self.size + np.maximum(rows, columns)
        return np.searchsorted(self.keys, keys)

    def holds(self, matrix: sparse.sparray) -> bool:
        """Say whether all the stored entries of a symmetric matrix lie on the pattern."""
        keys = _lower(matrix)[0]
        return np.array_equal(self.keys[np.searchsorted(self.keys, keys)], keys)

    def values(self, matrix: sparse.sparray) -> np.ndarray:
        """Return the values of a symmetric matrix whose entries all lie on the pattern."""
        keys, data = _lower(matrix)
        return np.bincount(np.searchsorted(self.keys, keys), data, len(self.keys))

    def multiplier(self, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return multiplication by the symmetric matrix with these values, without building its upper triangle."""
        parts = (values * self.multiplicity / 2, self.rows, self.column_start)
        half = sparse.csc_array(parts, shape=(self.size, self.size))
        mirrored = half.T
        return lambda x: half @ x + mirrored @ x

    def matrix(self, values: np.ndarray) -> sparse.csc_array:
        """Return the full symmetric matrix with these values."""
        lower = sparse.csc_array((values, (self.rows, self.columns)), shape=(self.size, self.size))
        return sparse.csc_array(lower + sparse.tril(lower, -1).T)


def _lower(matrix: sparse.sparray) -> tuple[np.ndarray, np.ndarray]:
    entries = sparse.coo_array(matrix)
    keep = entries.row >= entries.col
    return entries.col[keep].astype(np.int64) * matrix.shape[0] + entries.row[keep], entries.data[keep]
