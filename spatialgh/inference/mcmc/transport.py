"""A map from standard normal values to the outer parameters that straightens their posterior's ridges.

With u = root^-1 (psi - mean), each u_k = m_k + exp(s_k) e_k, where m_k is quadratic and s_k linear in the earlier u.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import least_squares

from spatialgh.executables import cached_jit

MOST_BENT = 12  # outer parameters; more get a linear map
POINTS = 64
REACH = 4.0  # beyond which the bends level off


class Transport(NamedTuple):
    """A triangular map."""

    mean: np.ndarray
    root: np.ndarray
    coefficients: np.ndarray  # of `_features`, for each m_k and then each s_k

    @classmethod
    def linear(cls, mean: np.ndarray, covariance: np.ndarray, leading: Sequence[int] = ()) -> Transport:
        """Return the map of a normal distribution, whose first coordinates alone give the `leading` parameters."""
        order = np.array([*leading, *np.setdiff1d(np.arange(len(mean)), leading)], int)
        root = np.linalg.cholesky(covariance[np.ix_(order, order)])[np.argsort(order)]
        return cls(mean, root, np.zeros(_allowed(len(mean)).shape))

    def outer(self, e: np.ndarray) -> tuple[np.ndarray, float]:
        """Map `e` to the outer parameters. Also return the log of the Jacobian's determinant, but for a constant."""
        u, logs = e, 0 * e
        for _ in range(len(e) if self.coefficients.any() else 0):  # each pass settles one more
            shifts, logs = self.coefficients @ _features(u)
            u = shifts + np.exp(logs) * e
        return self.mean + self.root @ u, logs.sum()

    def straightened(self, outer: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the `e` of these outer parameters, and the same log determinant."""
        return _straightened(self.coefficients, np.linalg.solve(self.root, outer - self.mean))

    def gradient(self, outer: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """Turn the `slope` of the outer parameters' log density into that of e's. A complex step differentiates."""
        if not self.coefficients.any():
            return slope @ self.root
        steps = np.linalg.solve(self.root, outer - self.mean)[:, None] + 1e-30j * np.eye(len(outer))
        e, logs = (1e30 * part.imag for part in _straightened(self.coefficients, steps))
        return solve_triangular(e, slope @ self.root + logs, trans="T", lower=True, check_finite=False)

    def features(self, outer: np.ndarray) -> np.ndarray:
        """Return functions of the outer parameters that are about quadratic where the posterior is."""
        return _features(np.linalg.solve(self.root, outer - self.mean))

    def bent(self, points: np.ndarray, gradients: np.ndarray) -> Transport:
        """Return the map whose log density best matches the posterior's gradients at POINTS points."""
        u, slopes = np.linalg.solve(self.root, (points - self.mean).T).T, gradients @ self.root
        allowed = _allowed(len(self.mean))
        found = least_squares(
            lambda values: np.asarray(_misfit(values, u, slopes)),
            np.zeros(allowed.sum()),
            lambda values: np.asarray(_jacobian(values, u, slopes)),
            loss="soft_l1",
            max_nfev=30,
        )
        coefficients = np.zeros(allowed.shape)
        coefficients[allowed] = found.x
        return self._replace(coefficients=coefficients)


_pairs = cache(np.triu_indices)


def _features(u: Any) -> Any:
    xp, u = u.__array_namespace__(), u if len(u) <= MOST_BENT else u[:0]
    t, (i, j) = REACH * xp.tanh(u / REACH), _pairs(len(u))
    return xp.concatenate([xp.ones((1, *u.shape[1:])), u, t, t[i] * t[j]])


def _allowed(size: int) -> np.ndarray:
    """Mark, in a (2, size, features) array, the features that each m_k and s_k may use."""
    singles = np.arange(size if size <= MOST_BENT else 0)
    pairs, never = np.triu_indices(len(singles))[1], np.full(len(singles), size)
    latest = np.array([[-1, *singles, *never, *pairs], [-1, *never, *singles, *(0 * pairs + size)]])
    return latest[:, None] < np.arange(size)[:, None]


def _straightened(coefficients: Any, u: Any) -> tuple[Any, Any]:
    shifts, logs = coefficients @ _features(u)
    return (u - shifts) * u.__array_namespace__().exp(-logs), logs.sum(0)


@cached_jit()
def _misfit(values: Any, points: Any, slopes: Any) -> jax.Array:
    allowed = _allowed(points.shape[1])
    coefficients = jnp.zeros(allowed.shape).at[allowed].set(values)

    def log_density(u: Any) -> jax.Array:
        e, log_jacobian = _straightened(coefficients, u)
        return -e @ e / 2 - log_jacobian

    return jnp.concatenate([(jax.vmap(jax.grad(log_density))(points) - slopes).ravel(), values])


@cached_jit()
def _jacobian(values: Any, points: Any, slopes: Any) -> jax.Array:
    return jax.jacfwd(_misfit)(values, points, slopes)
