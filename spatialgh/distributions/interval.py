"""Families as increasing maps of a standard variable: probabilities of intervals, and normal scores."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from spatialgh.distributions.quantile import QuantileDistribution, log_prob_of_span
from spatialgh.distributions.special import logistic_to_normal, normal_log_cdf, normal_log_pdf, normal_to_logistic


class StandardForm(NamedTuple):
    """A family's maps to and from a standard normal, or `logistic`, variable."""

    there: Callable[[Any, Array], Array]
    back: Callable[[Any, Array], Array]
    logistic: bool


def _hazard_to_logit(hazard: Array) -> Array:
    return hazard + jnp.log(-jnp.expm1(-hazard))


_LOCATION_SCALE = (lambda d, y: (y - d.loc) / d.scale, lambda d, u: d.loc + d.scale * u)
_STANDARDISED = {
    dist.Normal: StandardForm(*_LOCATION_SCALE, False),
    dist.LogNormal: StandardForm(
        lambda d, y: (jnp.log(y) - d.loc) / d.scale, lambda d, u: jnp.exp(d.loc + d.scale * u), False
    ),
    dist.Logistic: StandardForm(*_LOCATION_SCALE, True),
    dist.Exponential: StandardForm(
        lambda d, y: _hazard_to_logit(y * d.rate), lambda d, u: jax.nn.softplus(u) / d.rate, True
    ),
    dist.Weibull: StandardForm(
        lambda d, y: _hazard_to_logit((y / d.scale) ** d.concentration),
        lambda d, u: d.scale * jax.nn.softplus(u) ** (1 / d.concentration),
        True,
    ),
}
INTERVAL_FAMILIES = ("TukeyGH", "POQ", *(family.__name__ for family in _STANDARDISED))


def has_intervals(family: type) -> bool:
    return issubclass(family, QuantileDistribution) or family in _STANDARDISED


def _standard(distribution: Any, value: Any) -> tuple[Array, Array]:
    """Return the standard variable, infinite beyond the support, and the value with a harmless one there."""
    under, over = value <= getattr(distribution.support, "lower_bound", -jnp.inf), value == jnp.inf
    safe = jnp.where(under | over, 1, value)
    u = _STANDARDISED[type(distribution)].there(distribution, safe)
    return jnp.where(under, -jnp.inf, jnp.where(over, jnp.inf, u)), safe


def log_prob_between(distribution: Any, low: ArrayLike, high: ArrayLike) -> Array:
    """Return log P(low < Y <= high), accurately in both tails and with derivatives of any order."""
    if type(distribution) not in _STANDARDISED:
        return distribution.log_prob_between(low, high)
    ends = jnp.stack(jnp.broadcast_arrays(low, high, jnp.zeros(distribution.batch_shape))[:2])
    log_cdf = jax.nn.log_sigmoid if _STANDARDISED[type(distribution)].logistic else normal_log_cdf
    return log_prob_of_span(log_cdf, _standard(distribution, ends)[0])


def normal_score(distribution: Any, value: ArrayLike) -> tuple[Array, Array]:
    """Return z = Phi^-1(F(value)), which is infinite beyond the support, and log dz/dvalue where it is finite."""
    if isinstance(distribution, QuantileDistribution):
        z, log_density = distribution.normal_and_log_prob(value)
    else:
        u, safe = _standard(distribution, value)
        z = logistic_to_normal(u) if _STANDARDISED[type(distribution)].logistic else u
        log_density = distribution.log_prob(safe)
    return z, log_density - normal_log_pdf(jnp.where(jnp.isinf(z), 0, z))


def from_normal(distribution: Any, z: Array) -> Array:
    """Return F^-1(Phi(z))."""
    if isinstance(distribution, QuantileDistribution):
        return distribution.from_normal(z)
    maps = _STANDARDISED[type(distribution)]
    return maps.back(distribution, normal_to_logistic(z) if maps.logistic else z)
