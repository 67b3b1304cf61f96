"""The non-zero pattern that a family of symmetric matrices shares."""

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
    def of(cls, *matrices: sparse.sparray) -> "Pattern":
        """The union of the diagonal and the stored entries of symmetric `matrices`."""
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

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Positions of the entries (rows, columns), in either triangle; -1 where there is none."""
        keys = np.minimum(rows, columns).astype(np.int64) * self.size + np.maximum(rows, columns)
        at = np.searchsorted(self.keys, keys)
        return np.where(self.keys[at] == keys, at, -1)

    def values(self, matrix: sparse.sparray) -> np.ndarray:
        """The values of a symmetric matrix whose entries all lie on the pattern."""
        keys, data = _lower(matrix)
        return np.bincount(np.searchsorted(self.keys, keys), data, len(self.keys))

    def matrix(self, values: np.ndarray) -> sparse.csc_array:
        """The full symmetric matrix with these values."""
        lower = sparse.csc_array((values, (self.rows, self.columns)), shape=(self.size, self.size))
        return sparse.csc_array(lower + sparse.tril(lower, -1).T)

    def products(self, design: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
        """The outer product of each row of `design` with itself, as values on the pattern.

        With P the result and A the design, A' diag(w) A has the values P' w, and
        diag(A S A') = P (multiplicity * s).

        Returns
        -------
        products : (rows, entries) sparse array
        complete : (rows,) bool
            False where a row's outer product has entries off the pattern, which are left out.
        """
        lengths = np.diff(design.indptr)
        row = np.repeat(np.arange(design.shape[0]), lengths)
        partners = np.arange(design.nnz) - design.indptr[row] + 1
        first = np.repeat(np.arange(design.nnz), partners)
        second = first - (np.arange(len(first)) - np.repeat(np.cumsum(partners) - partners, partners))
        at = self.find(design.indices[first], design.indices[second])
        data = design.data[first] * design.data[second] * (at >= 0)
        starts = np.concatenate([[0], np.cumsum(lengths * (lengths + 1) // 2)])
        complete = np.bincount(row[first[at < 0]], minlength=design.shape[0]) == 0
        shape = (design.shape[0], len(self.keys))
        return sparse.csr_array((data, np.maximum(at, 0), starts), shape=shape), complete


def _lower(matrix: sparse.sparray) -> tuple[np.ndarray, np.ndarray]:
    entries = sparse.coo_array(matrix)
    keep = entries.row >= entries.col
    return entries.col[keep].astype(np.int64) * matrix.shape[0] + entries.row[keep], entries.data[keep]
