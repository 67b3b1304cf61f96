"""Products of sparse matrices whose patterns are fixed, so that only their values change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import uintp
from scipy import sparse

from spatialgh.caches import kernel


@dataclass(frozen=True, eq=False)
class Stencil:
    """A symmetric pattern with both triangles, row by row. A matrix on it is a vector of values."""

    starts: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Stencil:
        ordered = matrix.sorted_indices()
        return cls(ordered.indptr.astype(np.int32), ordered.indices.astype(np.int32))

    @cached_property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    @cached_property
    def mirror(self) -> np.ndarray:
        """The order of the values that transposes a matrix."""
        return np.argsort(self.columns, kind="stable")

    @cached_property
    def diagonal(self) -> np.ndarray:
        return np.flatnonzero(self.rows == self.columns)

    def matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        """By default, of ones."""
        return sparse.csr_array((np.ones(len(self.columns)) if values is None else values, self.columns, self.starts))

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts[:-1])

    def product(self, left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
        """Return the entries of left @ right that lie on this stencil."""
        arrays = (left.indptr, left.indices, left.data, right.indptr, right.indices, right.data)
        return _product(self.starts, self.columns, *arrays)


@kernel(nogil=True)
def _product(
    starts: np.ndarray,
    columns: np.ndarray,
    left_starts: np.ndarray,
    left_columns: np.ndarray,
    left: np.ndarray,
    right_starts: np.ndarray,
    right_columns: np.ndarray,
    right: np.ndarray,
) -> np.ndarray:
    values, sums = np.empty(len(columns)), np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        for entry in range(starts[row], starts[row + 1]):
            sums[uintp(columns[uintp(entry)])] = 0.0
        for a in range(left_starts[row], left_starts[row + 1]):
            middle, factor = left_columns[uintp(a)], left[uintp(a)]
            for b in range(right_starts[middle], right_starts[middle + 1]):
                sums[uintp(right_columns[uintp(b)])] += factor * right[uintp(b)]
        for entry in range(starts[row], starts[row + 1]):
            values[uintp(entry)] = sums[uintp(columns[uintp(entry)])]
    return values
