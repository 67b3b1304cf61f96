"""The power-tail quantile (POQ) distribution, also known as the five-parameter lambda distribution.

Its standard variable is t = logit p, which holds both tails without rounding. With
P(a, power) = (exp(power a) - 1) / power, the standard quantile is

    T = [(1 - skew) P(log 2p, -left_tail) - (1 + skew) P(log 2(1 - p), -right_tail)] / 4.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logit
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from spatialgh.distributions.inverse import halley_fraction, halley_root
from spatialgh.distributions.quantile import QuantileDistribution
from spatialgh.distributions.special import (
    LOG_2,
    exprel,
    inverse_power,
    log1p_small,
    logistic_to_normal,
    normal_log_pdf,
    normal_to_logistic,
    side,
)
from spatialgh.storage.kinds import stored


def _power(a: Array | float, power: Array) -> Array:
    return a * exprel(power * a)


def _log_doubles(t: Array) -> tuple[Array, Array]:
    """Return log 2p and log 2(1 - p)."""
    size = t * side(t)
    larger = -log1p_small(-size * exprel(-size) / 2)
    return jnp.where(t < 0, larger - size, larger), jnp.where(t < 0, larger, larger - size)


def _quantile(t: Array, skew: Array, left: Array, right: Array) -> Array:
    return _blend(*_log_doubles(t), skew, left, right)


def _blend(a: Array, b: Array, skew: Array, left: Array, right: Array) -> Array:
    return ((1 - skew) * _power(a, -left) - (1 + skew) * _power(b, -right)) / 4


def _log_density(t: Array, skew: Array, left: Array, right: Array) -> Array:
    """Return minus the log of dT/dp = [(1 - skew) (2p)^(-left - 1) + (1 + skew) (2 - 2p)^(-right - 1)] / 2."""
    a, b = _log_doubles(t)
    a, b = -(left + 1) * a, -(right + 1) * b
    top = jax.lax.stop_gradient(jnp.maximum(a, b))
    return LOG_2 - top - jnp.log((1 - skew) * jnp.exp(a - top) + (1 + skew) * jnp.exp(b - top))


def _facing(sign: Array, skew: Array, left: Array, right: Array) -> tuple[Array, Array, Array, Array]:
    """Return the weight and power of the tail on the side `sign`, then those of the other tail."""
    near, far = jnp.where(sign < 0, left, right), jnp.where(sign < 0, right, left)
    return (1 + sign * skew) / 4, near, (1 - sign * skew) / 4, far


def _upper_bound(sign: Array, *shape: Array) -> Array:
    near_weight, near, far_weight, far = _facing(sign, *shape)
    bound = -near_weight / jnp.where(near < 0, near, -1) + far_weight * _power(LOG_2, -far)
    return jnp.where(near < 0, bound, jnp.inf)


def _solve(x: Array, *shape: Array) -> Array:
    """Solve for s, the tail probability on the side of x being exp(-s) / 2."""
    s = halley_root(_first_guess, _step, jnp.abs(x), *_facing(side(x), *shape))
    return side(x) * (s + log1p_small(-jnp.expm1(-s)))


def _first_guess(x: Array, near_weight: Array, near: Array, far_weight: Array, far: Array) -> Array:
    """Far out, the other tail has spent all that it adds; near the median both tails grow alike."""
    far_out = (x - far_weight * _power(LOG_2, -far)) / near_weight
    return inverse_power(jnp.maximum(far_out, jnp.minimum(2 * x, _power(LOG_2, near))), near)


def _step(s: Array, x: Array, near_weight: Array, near: Array, far_weight: Array, far: Array) -> tuple[Array, Array]:
    gone = s * exprel(-s)
    a = log1p_small(gone)
    near_part, far_part = _power(s, near), _power(a, -far)
    residual = near_weight * near_part + far_weight * far_part - x
    # The slope is taken times (1 + gone), and the curvature times its square.
    near_slope = near_weight * (1 + near * near_part) * (1 + gone)
    far_slope = far_weight * (1 - far * far_part) * (1 - gone)
    bend = near_slope * near * (1 + gone) - far_slope * (2 + far * (1 - gone))
    top, bottom = halley_fraction(residual, near_slope + far_slope, bend)
    # Next to a bound the map is flat, and a residual at rounding level is as good as zero.
    flat = (jnp.abs(residual) <= 2 * jnp.finfo(x.dtype).eps * x) & (jnp.abs(top) >= 1e-3 * s * bottom)
    return jnp.where(flat, 0, residual), s + top * (1 + gone) / bottom


def _logistic_at_nodes(z: Array) -> tuple[Array, Array]:
    """Return a cheap t that is nearly logistic for a normal z, and the log of the density ratio that makes it exact."""
    root = jnp.sqrt(2.5 + z * z / 3)
    size = jnp.abs(z) * root
    return z * root, jnp.log((root + z * z / (3 * root)) / (1 + jnp.exp(-size)) ** 2) - size - normal_log_pdf(z)


@stored("family.poq")
class POQ(QuantileDistribution):
    """A blend of the quantile functions of a left and a right generalised Pareto tail.

    F^-1(p) = median + scale / 2 [(1 - skew) f(p, left_tail) - (1 + skew) f(1 - p, right_tail)],
    with f(p, tail) = (1 - (2p)^-tail) / (2 tail).

    Parameters
    ----------
    median
        The value that half of the distribution lies below.
    scale
        Positive; the inverse of the density at the median.
    skew
        Between -1 and 1: the balance of the two tails.
    left_tail, right_tail
        Negative for a bounded tail, 0 for an exponential one, positive for a power tail with
        moments up to order 1 / tail. Both at -0.135 are close to a normal distribution.
    validate_args
        Whether NumPyro checks the parameters and the values.

    Examples
    --------
    >>> bounded = sg.POQ(median=0, scale=1, left_tail=-0.5, right_tail=-0.5)
    >>> round(float(bounded.icdf(1.0)), 3)
    0.707
    """

    arg_constraints = {
        "median": constraints.real,
        "scale": constraints.positive,
        "skew": constraints.open_interval(-1.0, 1.0),
        "left_tail": constraints.real,
        "right_tail": constraints.real,
    }
    reparametrized_params = list(arg_constraints)
    bounding = ("skew", "left_tail", "right_tail")  # the parameters that can give its support an end

    _forward = staticmethod(_quantile)
    _solve = staticmethod(_solve)
    _log_density = staticmethod(_log_density)
    _upper_bound = staticmethod(_upper_bound)
    _base_log_pdf = staticmethod(jax.scipy.stats.logistic.logpdf)
    _base_cdf = staticmethod(jax.nn.sigmoid)
    _base_log_cdf = staticmethod(jax.nn.log_sigmoid)
    _base_quantile = staticmethod(logit)
    _base_from_normal = staticmethod(normal_to_logistic)
    _base_to_normal = staticmethod(logistic_to_normal)
    _base_at_nodes = staticmethod(_logistic_at_nodes)

    def __init__(
        self,
        median: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        skew: ArrayLike = 0.0,
        left_tail: ArrayLike = 0.0,
        right_tail: ArrayLike = 0.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(median, scale, skew, left_tail, right_tail, validate_args=validate_args)

    def _never_bounded(self) -> Any:
        fixed = not isinstance(self.left_tail, Array) and not isinstance(self.right_tail, Array)
        return fixed and (self.left_tail >= 0) & (self.right_tail >= 0)

    def value_and_slope_at_standard(self, u: Array) -> tuple[Array, Array]:
        """Return the value at a finite u, and its derivative in u. The closed form is exact next to a bound."""
        u, median, scale, skew, left, right = self._with_parameters(u)
        a, b = jax.lax.optimization_barrier(_log_doubles(u))
        slope = ((1 - skew) * jnp.exp(b - left * a) + (1 + skew) * jnp.exp(a - right * b)) / 8
        return median + scale * _blend(a, b, skew, left, right), scale * slope

    @property
    def mean(self) -> Array:
        """The mean, which is infinite where one tail is 1 or more, and NaN where both are."""
        _, median, scale, skew, left, right = self._with_parameters()
        return median + scale / 4 * ((1 - skew) * _tail_mean(left) - (1 + skew) * _tail_mean(right))

    @property
    def variance(self) -> Array:
        """The variance, which is infinite where a tail is 1/2 or more."""
        _, _, scale, skew, left, right = self._with_parameters()
        # The closed form of the tails' covariance is 0/0 at tail = 0. The trapezoid rule in t is exact
        # to rounding, since the integrand is analytic and decays exponentially.
        t = jnp.arange(-80, 80, 0.5, dtype=scale.dtype)
        a, b = _log_doubles(t)
        both = _power(a, -left[..., None]) * _power(b, -right[..., None]) * jnp.exp(a + b) / 8
        covariance = both.sum(-1) - _tail_mean(left) * _tail_mean(right)
        squares = (1 - skew) ** 2 * _tail_variance(left) + (1 + skew) ** 2 * _tail_variance(right)
        variance = (scale / 4) ** 2 * (squares - 2 * (1 - skew**2) * covariance)
        return jnp.broadcast_to(jnp.where((left < 0.5) & (right < 0.5), variance, jnp.inf), self.batch_shape)


def _tail_mean(tail: Array) -> Array:
    return jnp.where(tail < 1, (_power(LOG_2, -tail) - 1) / (1 - tail), -jnp.inf)


def _tail_variance(tail: Array) -> Array:
    return 4.0**-tail / ((1 - tail) ** 2 * (1 - 2 * tail))
