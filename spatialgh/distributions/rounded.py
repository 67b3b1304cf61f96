"""Observations that were rounded to a lattice."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from spatialgh.distributions.interval import INTERVAL_FAMILIES, has_intervals, log_prob_between
from spatialgh.distributions.quantile import QuantileDistribution
from spatialgh.distributions.support import MovingSupport
from spatialgh.errors import InputError, listed


class Rounded(MovingSupport):
    """A variable that is rounded to the nearest multiple of a step.

    `log_prob(value)` is the log probability of the interval of width `step` centred on `value`.

    Parameters
    ----------
    base
        A TukeyGH, POQ, Normal, LogNormal, Logistic, Exponential or Weibull distribution.
    step
        The width of the intervals.
    validate_args
        Whether NumPyro checks the parameters and the values.

    Examples
    --------
    >>> round(float(np.exp(sg.Rounded(dist.Normal(0, 1), step=2.0).log_prob(0.0))), 3)
    0.683
    """

    arg_constraints = {"step": constraints.positive}
    pytree_data_fields = ("base", "step")

    def __init__(self, base: Distribution, step: ArrayLike, *, validate_args: bool | None = None) -> None:
        if not has_intervals(type(base)):
            raise InputError(f"Rounded works with {listed(INTERVAL_FAMILIES, 9)} only, not {type(base).__name__}.")
        self.base, self.step = base, step
        batch_shape = jnp.broadcast_shapes(base.batch_shape, jnp.shape(step))
        super().__init__(batch_shape=batch_shape, validate_args=validate_args)

    def _true_support(self) -> constraints.Constraint:
        """The values whose intervals meet the base's support."""
        if isinstance(self.base, QuantileDistribution):
            return self.base._widened(self.step / 2).support
        low = getattr(self.base.support, "lower_bound", None)
        return constraints.real if low is None else constraints.greater_than(low - self.step / 2)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return log_prob_between(self.base, value - self.step / 2, value + self.step / 2)

    def cdf(self, value: ArrayLike) -> Array:
        # The nudge keeps a multiple of the step, such as 0.3 = 2.9999999999999996 * 0.1, on its own point.
        return self.base.cdf((jnp.floor(value / self.step + 1e-4) + 0.5) * self.step)

    def icdf(self, q: ArrayLike) -> Array:
        return self._round(self.base.icdf(q))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._round(self.base.expand(self.batch_shape).sample(key, sample_shape))

    def _round(self, value: ArrayLike) -> Array:
        return jnp.round(value / self.step) * self.step
