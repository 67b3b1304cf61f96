"""Probabilities of intervals, for rounded and censored observations."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from spatialgh.distributions.quantile import QuantileDistribution, log_prob_of_span
from spatialgh.distributions.special import normal_log_cdf


def _hazard_to_logit(hazard: Array) -> Array:
    return hazard + jnp.log(-jnp.expm1(-hazard))


# Each family as an increasing map to a symmetric variable, with that variable's log CDF.
_STANDARDISED: dict[type, tuple[Callable[[Any, Array], Array], Callable[[Array], Array]]] = {
    dist.Normal: (lambda d, y: (y - d.loc) / d.scale, normal_log_cdf),
    dist.LogNormal: (lambda d, y: (jnp.log(y) - d.loc) / d.scale, normal_log_cdf),
    dist.Logistic: (lambda d, y: (y - d.loc) / d.scale, jax.nn.log_sigmoid),
    dist.Exponential: (lambda d, y: _hazard_to_logit(y * d.rate), jax.nn.log_sigmoid),
    dist.Weibull: (lambda d, y: _hazard_to_logit((y / d.scale) ** d.concentration), jax.nn.log_sigmoid),
}
INTERVAL_FAMILIES = ("TukeyGH", "POQ", *(family.__name__ for family in _STANDARDISED))


def has_intervals(family: type) -> bool:
    return issubclass(family, QuantileDistribution) or family in _STANDARDISED


def log_prob_between(distribution: dist.Distribution, low: ArrayLike, high: ArrayLike) -> Array:
    """log P(low < Y <= high), accurate in both tails, with derivatives of any order."""
    if isinstance(distribution, QuantileDistribution):
        return distribution.log_prob_between(low, high)
    standardise, log_cdf = _STANDARDISED[type(distribution)]
    least = getattr(distribution.support, "lower_bound", -jnp.inf)
    ends = jnp.stack(jnp.broadcast_arrays(low, high, jnp.zeros(distribution.batch_shape))[:2])
    under, over = ends <= least, ends == jnp.inf
    u = standardise(distribution, jnp.where(under | over, 1, ends))
    return log_prob_of_span(log_cdf, jnp.where(under, -jnp.inf, jnp.where(over, jnp.inf, u)))
