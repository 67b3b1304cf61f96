"""Vecchia's approximation: each value of a Gaussian vector is conditioned on a few earlier ones alone.

With K the correlations among a value's neighbours and itself, the last row l of the inverse of K's Cholesky factor
turns them into its independent, standard normal innovation. The rows l make a triangular L, and the precision is L'L.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numba import uintp
from scipy import sparse

from spatialgh.caches import kernel
from spatialgh.sparse.design import Design
from spatialgh.sparse.pattern import Pattern

JITTER = 1e-8  # a variance of each value's own, which keeps places that nearly coincide apart
_NONE = np.zeros(0)


class Conditionals:
    """The last len(neighbours) of `size` values, each given its `neighbours`, which are earlier and padded with -1.

    `pattern` has every pair whose correlation is needed.
    """

    def __init__(self, neighbours: np.ndarray, size: int) -> None:
        members = np.column_stack([np.sort(neighbours, axis=1), np.arange(size - len(neighbours), size)])
        starts = np.concatenate([[0], np.cumsum((members >= 0).sum(1))])
        self._members = sparse.csr_array((np.ones(starts[-1]), members[members >= 0], starts), (len(members), size))
        self._design = Design([self._members])
        self.pattern = Pattern.of(self._design.links())
        self._positions = self._design.on(self.pattern).positions

    def innovations(self, correlations: np.ndarray) -> sparse.csr_array:
        """Return these rows of L, from the correlations on the pattern."""
        return self._matrix(self._swept(correlations, summed=False)[0])

    def precision(
        self, correlations: np.ndarray
    ) -> tuple[np.ndarray, float, Callable[[np.ndarray, float], np.ndarray]]:
        """Return L'L on the pattern, its log-determinant, and a function for their gradient in the correlations.

        That takes a symmetric M on the pattern and a weight w, and differentiates tr(M L'L) + w log|L'L|.
        """
        rows, products = self._swept(correlations)
        log_determinant = 2 * np.log(rows[self._design.starts[1:] - 1]).sum()
        return products, log_determinant, lambda matrix, weight: self._swept(correlations, matrix, weight)[1]

    @cached_property
    def _widest(self) -> int:
        return int(np.diff(self._design.starts).max(initial=1))

    def _matrix(self, values: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((values, self._members.indices, self._members.indptr), self._members.shape)

    def _swept(
        self, correlations: np.ndarray, matrix: np.ndarray = _NONE, weight: float = 0.0, summed: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, sums = np.empty(self._members.nnz), np.zeros(len(correlations) * summed)
        work = np.empty((self._widest + 1, self._widest))
        _sweep(
            self._design.starts,
            self._members.indices.astype(np.int64),
            self._positions,
            correlations,
            matrix,
            float(weight),
            work,
            rows,
            sums,
        )
        return rows, sums


@kernel(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _sweep(
    starts: np.ndarray,
    members: np.ndarray,
    positions: np.ndarray,
    correlations: np.ndarray,
    matrix: np.ndarray,
    weight: float,
    work: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Find each row l. Add l l' to any `sums`; or, given a `matrix` M, the gradient l p' + p l' in K's lower triangle.

    Here p = -(l'Ml + weight) l - 2 N^-1 (M l), with N the neighbours' own part of K.
    """
    first, p = 0, work[-1]
    for i in range(len(starts) - 1):
        size, row = starts[i + 1] - starts[i], rows[starts[i] : starts[i + 1]]
        known = 0  # rows of the factor that the last value's neighbours have left
        while (
            i
            and known < min(size, starts[i] - starts[i - 1])
            and members[starts[i] + known] == members[starts[i - 1] + known]
        ):
            known += 1
        pair, row[:], p[:] = first + known * (known + 1) // 2, 0.0, 0.0
        for a in range(known, size):
            for b in range(a + 1):
                total = correlations[uintp(positions[uintp(pair)])]
                for c in range(b):
                    total -= work[uintp(a), uintp(c)] * work[uintp(b), uintp(c)]
                # The diagonal holds reciprocals.
                work[a, b] = total * work[b, b] if b < a else 1 / np.sqrt(max(total + JITTER, JITTER))
                pair += 1
        row[size - 1] = 1.0
        _backward(work, row, size)
        if not len(sums):
            first = pair
            continue

        if len(matrix):
            pair, square = first, 0.0
            for a in range(size):
                for b in range(a + 1):
                    entry = matrix[uintp(positions[uintp(pair)])]
                    p[a] += entry * row[b]
                    p[b] += entry * row[a] * (b < a)
                    pair += 1
            for a in range(size):
                square += p[a] * row[a]
                for c in range(a):
                    p[a] -= work[a, c] * p[c]
                p[a] *= work[a, a] * (a < size - 1)
            _backward(work, p, size)
            for a in range(size):
                p[a] = -(square + weight) * row[a] - 2 * p[a]
        else:
            for a in range(size):
                p[a] = row[a] / 2

        for a in range(size):
            for b in range(a + 1):
                half = 0.5 if a == b and len(matrix) else 1.0
                sums[uintp(positions[uintp(first)])] += half * (row[a] * p[b] + p[a] * row[b])
                first += 1


@kernel(nogil=True)
def _backward(factor: np.ndarray, x: np.ndarray, size: int) -> None:
    """Solve in place with the transpose of a lower triangle, whose diagonal holds reciprocals."""
    for a in range(size - 1, -1, -1):
        x[a] *= factor[a, a]
        for c in range(a):
            x[uintp(c)] -= factor[uintp(a), uintp(c)] * x[a]
