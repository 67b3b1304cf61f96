"""Supports whose ends move with a family's parameters, and the maps onto them that NUTS and SVI use."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, ExpandedDistribution, Independent, constraints, transforms


class QuantileRange(constraints.interval):
    """The values between a `QuantileDistribution`'s quantiles at 0 and 1, either of which may be infinite.

    NumPyro follows a support that depends on other sites only if it is an interval, so it takes its own `event_dim`.
    """

    def __init__(self, distribution: Any, event_dim: int = 0) -> None:
        self.distribution, self.event_dim = distribution, event_dim
        super().__init__(*distribution.ends())

    def __call__(self, x: Any) -> Array:
        inside = super().__call__(x) & jnp.isfinite(x)
        return jnp.all(inside, tuple(range(-self.event_dim, 0)))

    def __repr__(self) -> str:
        return f"QuantileRange(lower_bound={self.lower_bound}, upper_bound={self.upper_bound})"

    def feasible_like(self, prototype: Any) -> Array:
        return jnp.broadcast_to(self.distribution.icdf(0.5), jnp.shape(prototype))

    def tree_flatten(self) -> tuple[Any, ...]:
        names = ("distribution", "lower_bound", "upper_bound")
        return tuple(getattr(self, name) for name in names), (names, {"event_dim": self.event_dim})


class QuantileTransform(transforms.Transform):
    """A distribution's own map from its standard variable, which stays smooth as a bound moves off to infinity.

    It is the identity where the shape rules out a bound.
    """

    sign = 1

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution

    @property
    def codomain(self) -> QuantileRange:
        return QuantileRange(self.distribution)

    def __call__(self, x: Any) -> Array:
        plain = self.distribution._never_bounded()
        return jnp.where(plain, x, self.distribution._from_base(jnp.where(plain, 0, x)))

    def _inverse(self, y: Any) -> Array:
        return jnp.where(self.distribution._never_bounded(), y, self.distribution._to_base(y))

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Any = None) -> Array:
        plain = self.distribution._never_bounded()
        u = jnp.where(plain, 0.0, x)
        return jnp.where(plain, 0, self.distribution._base_log_pdf(u) - self.distribution._log_prob_at(u))

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return jnp.broadcast_shapes(shape, self.distribution.batch_shape)

    inverse_shape = forward_shape

    def tree_flatten(self) -> tuple[Any, ...]:
        return (self.distribution,), (("distribution",), {})


@transforms.biject_to.register(QuantileRange)
def _onto_range(support: QuantileRange) -> transforms.Transform:
    transform = QuantileTransform(support.distribution)
    return transforms.IndependentTransform(transform, support.event_dim) if support.event_dim else transform


def jointly(support: constraints.Constraint, axes: int) -> constraints.Constraint:
    """Return the support of events that have these many more axes."""
    if isinstance(support, QuantileRange):
        return QuantileRange(support.distribution, support.event_dim + axes)
    return constraints.independent(support, axes)


class _Support:
    """The real line on the class, which holds for all parameters, and the true support on an instance."""

    def __get__(self, distribution: MovingSupport | None, family: type) -> constraints.Constraint:
        return constraints.real if distribution is None else distribution._true_support()


class MovingSupport(Distribution):
    """A distribution whose shape may bound it, and whose own methods are right on either side of a bound."""

    support = _Support()

    def _true_support(self) -> constraints.Constraint:
        raise NotImplementedError

    def _validate_sample(self, value: Any) -> Array:
        """A value beyond a bound is no mistake, and has a log density of minus infinity already."""
        return jnp.all(jnp.isfinite(value), tuple(range(-self.event_dim, 0)))

    def expand(self, batch_shape: Sequence[int]) -> Distribution:
        return self if tuple(batch_shape) == self.batch_shape else _Expanded(self, tuple(batch_shape))

    def to_event(self, reinterpreted_batch_ndims: int | None = None) -> Distribution:
        axes = len(self.batch_shape) if reinterpreted_batch_ndims is None else reinterpreted_batch_ndims
        return _Independent(self, axes) if axes else self


class _Expanded(MovingSupport, ExpandedDistribution):
    def _true_support(self) -> constraints.Constraint:
        return self.base_dist.support


class _Independent(MovingSupport, Independent):
    expand = Independent.expand

    def _true_support(self) -> constraints.Constraint:
        return jointly(self.base_dist.support, self.reinterpreted_batch_ndims)


def outer_support(distribution: Distribution) -> Any:
    """Return the support, without the bounds that a distribution's own methods look after. It costs nothing."""
    return constraints.real if isinstance(distribution, MovingSupport) else distribution.support
