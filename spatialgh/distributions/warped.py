"""A family's value at a normal score that is itself uncertain: one row of a Gaussian copula."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from spatialgh.distributions.interval import from_normal, normal_score
from spatialgh.distributions.quantile import log_prob_of_span
from spatialgh.distributions.special import normal_log_cdf, normal_log_pdf, trapezoid
from spatialgh.distributions.support import outer_support

_NODES, _WEIGHTS = trapezoid(0.75, 10.5)


class Warped(Distribution):
    """The distribution of F^-1(Phi(centre + width Z)), with F the CDF of `marginal` and Z standard normal."""

    pytree_data_fields = ("marginal", "centre", "width")

    def __init__(self, marginal: Distribution, centre: ArrayLike, width: ArrayLike) -> None:
        self.marginal, self.centre, self.width = marginal, centre, width
        shape = jnp.broadcast_shapes(marginal.batch_shape, jnp.shape(centre), jnp.shape(width))
        super().__init__(shape, validate_args=False)

    @property
    def support(self) -> Any:
        return outer_support(self.marginal)

    def _standardised(self, value: ArrayLike) -> tuple[Array, Array]:
        """Return Z at `value`, which is infinite beyond the support, and the log of its slope."""
        score, log_slope = normal_score(self.marginal, value)
        beyond = jnp.isinf(score)
        inside = (jnp.where(beyond, 0, score) - self.centre) / self.width
        return jnp.where(beyond, score, inside), log_slope - jnp.log(self.width)

    def log_prob(self, value: ArrayLike) -> Array:
        z, log_slope = self._standardised(value)
        return jnp.where(jnp.isinf(z), -jnp.inf, normal_log_pdf(jnp.where(jnp.isinf(z), 0, z)) + log_slope)

    def log_prob_between(self, low: ArrayLike, high: ArrayLike) -> Array:
        ends = jnp.stack(jnp.broadcast_arrays(low, high, jnp.zeros(self.batch_shape))[:2])
        return log_prob_of_span(normal_log_cdf, self._standardised(ends)[0])

    def cdf(self, value: ArrayLike) -> Array:
        return ndtr(self._standardised(value)[0])

    def icdf(self, q: ArrayLike) -> Array:
        return self._at(ndtri(q))

    def _at(self, z: Any) -> Array:
        return from_normal(self.marginal, self.centre + self.width * z)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._at(jax.random.normal(key, (*sample_shape, *self.batch_shape)))

    def _at_nodes(self) -> Array:
        return self._at(_NODES.reshape(-1, *[1] * len(self.batch_shape)))

    @property
    def mean(self) -> Array:
        return jnp.tensordot(_WEIGHTS, self._at_nodes(), 1)

    @property
    def variance(self) -> Array:
        return jnp.tensordot(_WEIGHTS, (self._at_nodes() - self.mean) ** 2, 1)
