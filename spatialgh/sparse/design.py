"""Sparse maps from a latent vector to a few linear predictors for each row of data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numba import uintp
from scipy import sparse

from spatialgh.caches import kernel
from spatialgh.sparse.pattern import Pattern


class Design:
    """K sparse matrices of one shape (rows, size). Row i of them all is the K x size matrix A_i."""

    def __init__(self, matrices: Sequence[sparse.sparray]) -> None:
        self.count, self.rows = len(matrices), matrices[0].shape[0]
        by_row = np.arange(self.count * self.rows).reshape(self.count, self.rows).T.ravel()
        self.stacked = sparse.csr_array(sparse.vstack(matrices, format="csr"))[by_row]
        self.stacked.sum_duplicates()
        self.starts = self.stacked.indptr[:: self.count].astype(np.int64)
        self.predictor = np.repeat(np.tile(np.arange(self.count), self.rows), np.diff(self.stacked.indptr))

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Return A_i x for every row: (rows, K), or (rows, K, m) for x of shape (size, m)."""
        return (self.stacked @ x).reshape(self.rows, self.count, *x.shape[1:])

    def transpose(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of A_i' values_i."""
        return self._transposed @ values.ravel()

    @cached_property
    def _transposed(self) -> sparse.csc_array:
        return self.stacked.T

    def links(self) -> sparse.csr_array:
        """Return a matrix with an entry for each pair of latent values that some row joins."""
        parts = (np.ones(self.stacked.nnz, np.float32), self.stacked.indices, self.starts)
        joined = sparse.csr_array(parts, shape=(self.rows, self.stacked.shape[1]))
        return joined.T @ joined

    def common_links(self) -> sparse.coo_array:
        """Return entries between every latent value and those that most rows use, such as an intercept.

        The factor fills in there anyway, and with them new rows seldom leave the pattern.
        """
        size = self.stacked.shape[1]
        return full_rows(np.flatnonzero(np.bincount(self.stacked.indices, minlength=size) > self.rows / 2), size)

    def on(self, pattern: Pattern, like: PlacedDesign | None = None) -> PlacedDesign:
        """Look up, once, where each pair of a row's entries falls on `pattern`. `like` may have the same entries."""
        parts = ("indptr", "indices")
        if like and all(np.array_equal(getattr(self.stacked, n), getattr(like.design.stacked, n)) for n in parts):
            return replace(like, design=self)
        lengths = np.diff(self.starts)
        positions = np.empty((lengths * (lengths + 1) // 2).sum(), np.int32)
        columns = self.stacked.indices.astype(np.int64)
        _place(self.starts, columns, pattern.column_start, pattern.rows, positions)
        return PlacedDesign(self, pattern, positions, complete=bool((positions >= 0).all()))


def full_rows(rows: np.ndarray, size: int) -> sparse.coo_array:
    """Return the lower triangle of a symmetric pattern in which these rows are full."""
    pairs = np.repeat(rows, size), np.tile(np.arange(size), len(rows))
    return sparse.coo_array((np.ones(len(pairs[0]), bool), (np.maximum(*pairs), np.minimum(*pairs))), (size, size))


@dataclass(frozen=True, eq=False)
class PlacedDesign:
    """A design on a pattern. Its products exist only if it is `complete`: no pair is off the pattern."""

    design: Design
    pattern: Pattern
    positions: np.ndarray
    complete: bool

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """Return the values of the sum of A_i' W_i A_i, for symmetric `weights` of shape (rows, K, K)."""
        values = np.zeros(len(self.pattern.keys))
        self._sweep(values, np.array(weights, dtype=np.float64, order="C"), gather=False)
        return values * (2 / self.pattern.multiplicity)

    def covariances(self, values: np.ndarray) -> np.ndarray:
        """Return A_i S A_i' for every row, (rows, K, K), from the values of S on the pattern."""
        half = np.zeros((self.design.rows, self.design.count, self.design.count))
        self._sweep(np.ascontiguousarray(values, dtype=np.float64), half, gather=True)
        return half + half.swapaxes(1, 2)

    def _sweep(self, values: np.ndarray, blocks: np.ndarray, gather: bool) -> None:
        assert self.complete
        design = self.design
        _sweep(design.starts, design.stacked.data, design.predictor, self.positions, values, blocks, gather)


@kernel(nogil=True)
def _place(
    starts: np.ndarray, columns: np.ndarray, column_start: np.ndarray, rows: np.ndarray, positions: np.ndarray
) -> None:
    pair = 0
    for i in range(len(starts) - 1):
        for a in range(starts[i], starts[i + 1]):
            for b in range(starts[i], a + 1):
                column, row = min(columns[a], columns[b]), max(columns[a], columns[b])
                low, high = column_start[column], column_start[column + 1] - 1
                while low < high:
                    middle = (low + high) >> 1
                    if rows[uintp(middle)] < row:
                        low = middle + 1
                    else:
                        high = middle
                positions[pair] = low if rows[low] == row else -1
                pair += 1


@kernel(nogil=True)
def _sweep(
    starts: np.ndarray,
    data: np.ndarray,
    predictor: np.ndarray,
    positions: np.ndarray,
    values: np.ndarray,
    blocks: np.ndarray,
    gather: bool,
) -> None:
    """Add each pair's product to `blocks` from `values` if `gather`, else the other way round.

    A pair is visited once, so an entry paired with itself counts half.
    """
    pair = 0
    for i in range(len(starts) - 1):
        for a in range(starts[i], starts[i + 1]):
            block = blocks[i, predictor[a]]
            for b in range(starts[i], a + 1):
                product = data[uintp(a)] * data[uintp(b)] * (0.5 if a == b else 1.0)
                position, other = uintp(positions[uintp(pair)]), uintp(predictor[uintp(b)])
                if gather:
                    block[other] += product * values[position]
                else:
                    values[position] += product * block[other]
                pair += 1
