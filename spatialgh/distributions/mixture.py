"""Mixtures of g-and-h distributions, for data with more than one mode."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from spatialgh.distributions.support import MovingSupport
from spatialgh.distributions.tukey import TukeyGH
from spatialgh.errors import InputError, check_choice, listed
from spatialgh.storage.kinds import stored


class TukeyMixture(MovingSupport):
    """A mixture of `count` g-and-h distributions, whose parameters `tukey_mixture` describes."""

    count: ClassVar[int]

    def __init__(self, *, validate_args: bool | None = None, **parameters: ArrayLike) -> None:
        if set(parameters) != set(self.arg_constraints):
            raise InputError(f"{type(self).__name__} takes {listed(self.arg_constraints, 30)}.")
        for name, value in parameters.items():
            setattr(self, name, value)
        super().__init__(jnp.broadcast_shapes(*map(jnp.shape, parameters.values())), validate_args=validate_args)

    def _stacked(self, name: str) -> Array:
        values = (getattr(self, f"{name}_{k}", 0.0) for k in range(1, self.count + 1))
        return jnp.stack([jnp.broadcast_to(value, self.batch_shape) for value in values], axis=-1)

    @property
    def components(self) -> TukeyGH:
        """The components, along a last axis."""
        return TukeyGH(*map(self._stacked, TukeyGH.arg_constraints), validate_args=False)

    @property
    def weights(self) -> Array:
        return jax.nn.softmax(self._stacked("logit"))

    def _true_support(self) -> constraints.Constraint:
        """If all the components are bounded on one side, the support is that of the one that reaches furthest."""
        parts = self.components
        low, high = parts.ends()
        below, above = jnp.isfinite(low).all(-1), jnp.isfinite(high).all(-1)
        widest = jnp.where(below, low.argmin(-1), high.argmax(-1))[..., None]
        loc, scale, g = (jnp.take_along_axis(v, widest, -1)[..., 0] for v in (parts.loc, parts.scale, parts.g))
        return TukeyGH(loc, scale, g, jnp.where(below | above, 0.0, 1.0), validate_args=False).support

    def log_prob(self, value: ArrayLike) -> Array:
        densities = self.components.log_prob(jnp.asarray(value)[..., None])
        return logsumexp(densities + jax.nn.log_softmax(self._stacked("logit")), axis=-1)

    def cdf(self, value: ArrayLike) -> Array:
        return (self.weights * self.components.cdf(jnp.asarray(value)[..., None])).sum(-1)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        chosen = jax.random.categorical(first, self._stacked("logit"), shape=(*sample_shape, *self.batch_shape))
        return jnp.take_along_axis(self.components.sample(second, sample_shape), chosen[..., None], -1)[..., 0]

    @property
    def mean(self) -> Array:
        return (self.weights * self.components.mean).sum(-1)

    @property
    def variance(self) -> Array:
        parts = self.components
        return (self.weights * (parts.variance + (parts.mean - self.mean[..., None]) ** 2)).sum(-1)


def _family(count: int) -> type[TukeyMixture]:
    bounds = {f"{name}_{k}": bound for k in range(1, count + 1) for name, bound in TukeyGH.arg_constraints.items()}
    bounds |= {f"logit_{k}": constraints.real for k in range(2, count + 1)}
    attributes = {"count": count, "arg_constraints": bounds, "__module__": __name__}
    return type(f"TukeyMixture{count}", (TukeyMixture,), attributes)


MIXTURES = {count: stored(f"family.tukey_mixture_{count}")(_family(count)) for count in range(2, 7)}
globals().update({family.__name__: family for family in MIXTURES.values()})  # pickles and caches find them by name


def tukey_mixture(count: int) -> type[TukeyMixture]:
    """Return the family of mixtures of g-and-h distributions.

    Component k has `loc_k`, `scale_k`, `g_k` and `h_k`. From k = 2, `logit_k` is its log odds against the first.

    Parameters
    ----------
    count
        The number of components, from 2 to 6.

    Examples
    --------
    >>> list(sg.tukey_mixture(2).arg_constraints)
    ['loc_1', 'scale_1', 'g_1', 'h_1', 'loc_2', 'scale_2', 'g_2', 'h_2', 'logit_2']
    """
    check_choice("A mixture's number of components", count, MIXTURES)
    return MIXTURES[count]
