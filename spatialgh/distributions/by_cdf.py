"""The methods of our own families, for any continuous distribution that has a CDF."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri

from spatialgh.distributions.inverse import find_root
from spatialgh.distributions.standard import cdf
from spatialgh.distributions.support import outer_support

REACH = 1000.0  # in spreads from the centre, within which a quantile is looked for


@dataclass(frozen=True)
class ByCDF:
    """`centre` and `spread` say roughly where the distribution lies. Quantiles have first derivatives only."""

    distribution: Any
    centre: Array
    spread: Array

    def cdf(self, value: Any) -> Array:
        return cdf(self.distribution, jnp.asarray(value, self.centre.dtype))

    def log_prob(self, value: Any) -> Array:
        return self.distribution.log_prob(value)

    def log_prob_between(self, low: Any, high: Any) -> Array:
        probability = self.cdf(high) - self.cdf(low)
        return jnp.log(jnp.maximum(probability, jnp.finfo(probability.dtype).tiny))

    def icdf(self, probability: Any) -> Array:
        fixed = ByCDF(*jax.lax.stop_gradient((self.distribution, self.centre, self.spread)))
        wanted, support = jax.lax.stop_gradient(probability), outer_support(fixed.distribution)
        low = jnp.maximum(fixed.centre - REACH * fixed.spread, getattr(support, "lower_bound", -jnp.inf))
        high = jnp.minimum(fixed.centre + REACH * fixed.spread, getattr(support, "upper_bound", jnp.inf))

        def newton(x: Array) -> tuple[Array, Array]:
            excess = fixed.cdf(x) - wanted
            return excess, x - excess / jnp.exp(fixed.log_prob(x))

        start = fixed.centre + jnp.zeros_like(wanted, fixed.centre.dtype)
        root = find_root(newton, start, low, high, 1e-6 * fixed.spread)
        # The root stays where it is, and takes its derivative from the implicit function.
        excess = self.cdf(root) - probability
        return root - (excess - jax.lax.stop_gradient(excess)) / jnp.maximum(jnp.exp(fixed.log_prob(root)), 1e-30)

    def standard_at(self, probability: Any) -> Array:
        return (self.icdf(probability) - self.centre) / self.spread

    def value_at_standard(self, u: Array) -> Array:
        return self.centre + self.spread * u

    def value_and_slope_at_standard(self, u: Array) -> tuple[Array, Array]:
        return self.value_at_standard(u), jnp.broadcast_to(self.spread, u.shape)

    def cdf_at_standard(self, u: Array) -> Array:
        return self.cdf(self.value_at_standard(u))

    def to_normal(self, value: Any) -> Array:
        return ndtri(self.cdf(value))

    def from_normal(self, score: Any) -> Array:
        return self.icdf(ndtr(jnp.clip(score, -5, 5)))  # Single precision has no probabilities beyond that.
