"""The factor's operations as JAX functions of a matrix's values, with first derivatives.

A matrix that is not positive definite gives NaN, which a sampler rejects.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spatialgh.compiled import on_host
from spatialgh.sparse.factor import Cholesky, Factor
from spatialgh.sparse.pattern import Pattern


def multiply(pattern: Pattern, values: Array, x: Array) -> Array:
    """Return Q x, along the last axis of x."""
    half, rows, columns = values * pattern.multiplicity / 2, pattern.rows, pattern.columns
    return jnp.zeros_like(x).at[..., rows].add(half * x[..., columns]).at[..., columns].add(half * x[..., rows])


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def log_determinant(cholesky: Cholesky, values: Array) -> Array:
    return on_host(lambda values: [cholesky.factor(values).log_determinant], [()], values)[0]


@log_determinant.defjvp
def _log_determinant_jvp(cholesky: Cholesky, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    def both(values: np.ndarray) -> list[Any]:
        factor = cholesky.factor(values)
        return [factor.log_determinant, cholesky.pattern.multiplicity * factor.selected_inverse()]

    value, gradient = on_host(both, [(), primals[0].shape], *primals)
    return value, gradient @ tangents[0]


def solve(cholesky: Cholesky, values: Array, right: Array) -> Array:
    """Return Q^-1 right, along the last axis of `right`."""
    return jax.lax.custom_linear_solve(
        partial(multiply, cholesky.pattern, values),
        right,
        lambda _, x: _applied(Factor.solve, cholesky, values, x),
        symmetric=True,
    )


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def colour(cholesky: Cholesky, values: Array, noise: Array) -> Array:
    """Standard normal `noise` as draws from N(0, Q^-1), along its last axis."""
    return _applied(Factor.colour, cholesky, values, noise)


@colour.defjvp
def _colour_jvp(cholesky: Cholesky, primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """Move a draw x by -Q^-1 dQ x / 2, which changes its covariance as dQ does. The noise is taken as fixed."""
    x = colour(cholesky, *primals)
    return x, solve(cholesky, primals[0], multiply(cholesky.pattern, tangents[0], x)) / -2


def _applied(method: Callable[..., np.ndarray], cholesky: Cholesky, values: Array, x: Array) -> Array:
    def apply(values: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
        return [method(cholesky.remembered(values), x.reshape(-1, x.shape[-1]).T).T]

    return on_host(apply, [x.shape], values, x)[0]
