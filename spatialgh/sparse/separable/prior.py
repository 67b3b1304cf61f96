"""A separable precision, and what its gradient needs to know of a covariance.

Vectors are held as (times, count, places) arrays, so that a change of spatial basis is one matrix product.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import blas

from spatialgh.sparse.blas import threads_for


class Moments(NamedTuple):
    """Second moments E[x_t x_u'] of a field, summed against one factor of its precision or the other.

    `space` is their (places, places) sum against the precision in time. Their traces against the precision in space
    are `same` for u = t, and `following` for u = t + 1.
    """

    space: np.ndarray
    same: np.ndarray
    following: np.ndarray

    def plus(self, other: Moments, factor: float = 1.0) -> Moments:
        return Moments(*(a + factor * b for a, b in zip(self, other, strict=True)))


class SeparablePrior(NamedTuple):
    """The Kronecker product of a tridiagonal precision in time and a dense one in `space`.

    The first has the entries `diagonal` and `beside`. The second has the log-determinant `log_determinant`.
    """

    diagonal: np.ndarray
    beside: np.ndarray
    space: np.ndarray
    log_determinant: float

    def times(self, x: np.ndarray) -> np.ndarray:
        return rotated(self._in_time(x), self.space)

    def moments(self, x: np.ndarray) -> Moments:
        """Return the sum of some vectors' moments."""
        places, in_space = len(self.space), rotated(x, self.space)
        space = _product(x.reshape(-1, places).T, self._in_time(x).reshape(-1, places))
        return Moments(space, np.vecdot(x, in_space).sum(1), np.vecdot(x[1:], in_space[:-1]).sum(1))

    def _in_time(self, x: np.ndarray) -> np.ndarray:
        result, beside = self.diagonal[:, None, None] * x, self.beside[:, None, None]
        result[1:] += beside * x[:-1]
        result[:-1] += beside * x[1:]
        return result


class Pairs(NamedTuple):
    """Pairs of values that share a time. `kinds` numbers them among the (2, count) distinct pairs of `places`."""

    times: np.ndarray
    kinds: np.ndarray
    places: np.ndarray

    def products(self, x: np.ndarray) -> np.ndarray:
        """Return each pair's products, summed over some vectors."""
        first, second = self.times * x.shape[2] + self.places[:, self.kinds]
        return sum((vector[first] * vector[second] for vector in map(np.ravel, x.swapaxes(0, 1))), 0.0 * first)


class FieldFactor(Protocol):
    """The factor of a separable prior plus a diagonal. Its methods are those of a sparse `Factor`."""

    @property
    def log_determinant(self) -> float: ...

    def solve(self, x: np.ndarray) -> np.ndarray: ...

    def colour(self, x: np.ndarray) -> np.ndarray: ...

    def whiten(self, x: np.ndarray) -> np.ndarray: ...

    def covariances(self, pairs: Pairs) -> np.ndarray:
        """Return the inverse at these pairs."""

    def moments(self) -> Moments:
        """Return the moments of the inverse."""


def rotated(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return x @ matrix, as one product."""
    return _product(x.reshape(-1, len(matrix)), matrix).reshape(x.shape)


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Multiply by SciPy's BLAS. NumPy's has threads of its own, which would spin while SciPy's find the modes."""
    (a, turn_a), (b, turn_b) = ((m, True) if m.flags.f_contiguous else (m.T, False) for m in (second, first))
    with threads_for(first.size * second.shape[1]):
        return blas.dgemm(1.0, a, b, trans_a=turn_a, trans_b=turn_b).T
