"""Tukey's g-and-h distribution."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from spatialgh.distributions.inverse import halley_fraction, halley_root
from spatialgh.distributions.quantile import QuantileDistribution
from spatialgh.distributions.special import exprel, inverse_power, normal_log_cdf, normal_log_pdf, side
from spatialgh.storage.kinds import stored


def _tau(z: Array, g: Array, h: Array) -> Array:
    return z * exprel(g * z) * jnp.exp(h * z * z / 2)


def _log_density(z: Array, g: Array, h: Array) -> Array:
    return normal_log_pdf(z) - h * z * z / 2 - jnp.log(jnp.exp(g * z) + h * z * z * exprel(g * z))


def _upper_bound(sign: Array, g: Array, h: Array) -> Array:
    bounded = (h == 0) & (sign * g < 0)
    return jnp.where(bounded, -1 / jnp.where(bounded, sign * g, -1), jnp.inf)


def _solve(x: Array, g: Array, h: Array) -> Array:
    return side(x) * halley_root(_first_guess, _step, jnp.abs(x), g * side(x), h)


def _first_guess(x: Array, g: Array, h: Array) -> Array:
    """Leaving out h bounds the root from above. So, nearly, does h alone, with z / (1 - g z) for the rest."""
    reach = x * (jnp.sqrt(h) + jnp.maximum(-g, 0))
    huge = reach > 1e6
    log_reach = jnp.log1p(reach * jnp.where(huge, 1, reach)) * jnp.where(huge, 2, 1)
    return jnp.minimum(inverse_power(x, g), jnp.where(h > 0, jnp.sqrt(log_reach / h), jnp.inf))


def _step(z: Array, x: Array, g: Array, h: Array) -> tuple[Array, Array]:
    """Take a step of Halley's method on log tau against log z, for x >= 0."""
    growth, tail = exprel(g * z), h * z * z
    residual = jnp.where(x == 0, 0, jnp.log(z * growth / x) + tail / 2)
    # The slope is exp(g z) / growth + tail. It is taken times `growth`, and the curvature times its square.
    grown = jnp.maximum(1 + g * z * growth, 0)
    bend = grown * (growth - 1) + 2 * tail * growth**2
    top, bottom = halley_fraction(residual, grown + tail * growth, bend)
    top = jnp.clip(top * growth, -1.5 * bottom, 1.5 * bottom)
    return residual, z * (2 * bottom + top) / (2 * bottom - top)  # z exp(top / bottom), to third order


@stored("family.tukey_gh")
class TukeyGH(QuantileDistribution):
    """The distribution of loc + scale (exp(g z) - 1) / g exp(h z^2 / 2), with z standard normal.

    Parameters
    ----------
    loc
        The median.
    scale
        Positive; the standard deviation when g = h = 0.
    g
        Skewness. With h = 0 the distribution is a shifted log-normal, bounded at loc - scale / g.
    h
        Tail weight, at least 0. Moments exist up to order 1 / h.
    validate_args
        Whether NumPyro checks the parameters and the values.

    Examples
    --------
    >>> skewed = sg.TukeyGH(loc=0, scale=1, g=0.5)
    >>> round(float(skewed.from_normal(2.0)), 3)
    3.437
    """

    arg_constraints = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "g": constraints.real,
        "h": constraints.nonnegative,
    }
    reparametrized_params = list(arg_constraints)

    _forward = staticmethod(_tau)
    _solve = staticmethod(_solve)
    _log_density = staticmethod(_log_density)
    _upper_bound = staticmethod(_upper_bound)
    _base_log_pdf = staticmethod(normal_log_pdf)
    _base_cdf = staticmethod(ndtr)
    _base_log_cdf = staticmethod(normal_log_cdf)
    _base_quantile = staticmethod(ndtri)

    def __init__(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        g: ArrayLike = 0.0,
        h: ArrayLike = 0.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(loc, scale, g, h, validate_args=validate_args)

    def _never_bounded(self) -> Any:
        return self.h > 0

    def _true_support(self) -> constraints.Constraint:
        fixed = not isinstance(self.h, Array)
        return constraints.real if fixed and np.all(self._never_bounded()) else super()._true_support()

    @property
    def mean(self) -> Array:
        """The mean, which is NaN for h >= 1."""
        _, loc, scale, g, h = self._with_parameters()
        return jnp.where(h < 1, loc + scale * _standard_mean(g, h), jnp.nan)

    @property
    def variance(self) -> Array:
        """The variance, which is infinite for h >= 1/2."""
        _, _, scale, g, h = self._with_parameters()
        a = g * g / (2 - 4 * h)
        square = (2 * exprel(4 * a) - exprel(a)) / (1 - 2 * h) ** 1.5
        variance = jnp.where(h < 0.5, scale**2 * (square - _standard_mean(g, h) ** 2), jnp.inf)
        return jnp.broadcast_to(variance, self.batch_shape)


def _standard_mean(g: Array, h: Array) -> Array:
    return g / 2 * exprel(g * g / (2 - 2 * h)) / (1 - h) ** 1.5
