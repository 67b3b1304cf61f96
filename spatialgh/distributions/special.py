"""Special functions that stay exact, with their derivatives, at removable singularities and far out."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special

from spatialgh.distributions.inverse import find_root, inverse

LOG_2 = math.log(2)
LOG_ROOT_2PI = math.log(2 * math.pi) / 2


def exprel(x: Array) -> Array:
    """Return (exp(x) - 1) / x, which is 1 at 0."""
    return _exprel_derivative(0, x)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _exprel_derivative(order: int, x: Array) -> Array:
    """Return the integral of t^order exp(t x) over 0..1: a series near 0, integration by parts elsewhere."""
    near = jnp.abs(x) < 0.5
    series = jnp.zeros_like(x)
    for k in reversed(range(15 if x.dtype == jnp.float64 else 9)):
        series = series * x + 1 / (math.factorial(k) * (order + k + 1))
    grown, reciprocal = jnp.exp(x), 1 / jnp.where(near, 1, x)
    far = (grown - 1) * reciprocal
    for k in range(1, order + 1):
        far = (grown - k * far) * reciprocal
    return jnp.where(near, series, far)


@_exprel_derivative.defjvp
def _exprel_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return _exprel_derivative(order, *primals), _exprel_derivative(order + 1, *primals) * tangents[0]


@jax.custom_jvp
def log1p_small(x: Array) -> Array:
    """Return log(1 + x) for -1/2 <= x <= 1, by the series of 2 atanh. XLA's log1p is 100 roundings off there."""
    w = x / (2 + x)
    series = jnp.zeros_like(x)
    for k in reversed(range(17 if x.dtype == jnp.float64 else 8)):
        series = series * (w * w) + 2 / (2 * k + 1)
    return w * series


log1p_small.defjvps(lambda tangent, _, x: tangent / (1 + x))


def inverse_power(x: Array, power: Array) -> Array:
    """Return the s >= 0 with s exprel(power s) = x >= 0; infinite where a negative power cannot reach x."""
    product = power * x
    return jnp.where(product <= -1, jnp.inf, jnp.where((product == 0) | (power == 0), x, jnp.log1p(product) / power))


def side(x: Array) -> Array:
    """Return -1 below zero, else 1. Unlike abs(x), x * side(x) keeps the derivatives of smooth formulas at 0."""
    return jnp.where(x < 0, -1, 1).astype(x.dtype)


def trapezoid(step: float, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights for a standard normal. The error falls as exp(-2 pi^2 / step^2)."""
    nodes = np.arange(-reach, reach + step / 2, step)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def normal_log_pdf(z: Any) -> Any:
    return -(z**2) / 2 - LOG_ROOT_2PI


def normal_log_cdf(z: Array) -> Array:
    """Return log Phi(z), with enough of the asymptotic series to be exact to rounding."""
    return special.log_ndtr(z, series_order=8)


def normal_to_logistic(z: Array) -> Array:
    """Return logit Phi(z)."""
    near = jnp.abs(z) < 0.6
    excess = special.erf(jnp.where(near, z, 0) / math.sqrt(2))
    centre = log1p_small(excess) - log1p_small(-excess)
    log_tail = normal_log_cdf(-jnp.where(near, 1, jnp.abs(z)))
    return jnp.where(near, centre, side(z) * (log1p_small(-jnp.exp(log_tail)) - log_tail))


def logistic_to_normal(t: Array) -> Array:
    """Return the z with logit Phi(z) = t."""
    return inverse(normal_to_logistic, _solve_normal, t)


def _solve_normal(t: Array) -> Array:
    size = jnp.abs(t)

    def step(z: Array) -> tuple[Array, Array]:
        value, slope = jax.jvp(normal_to_logistic, (z,), (jnp.ones_like(z),))
        return value - size, z - (value - size) / slope

    start = jnp.minimum(size * math.sqrt(math.pi / 8), jnp.sqrt(size) * math.sqrt(2))
    return side(t) * find_root(step, start, 0, jnp.inf)
