"""What all distributions of the form centre + scale * T(u) share, u being a symmetric standard variable."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from spatialgh.distributions.inverse import Map, find_root, inverse
from spatialgh.distributions.support import MovingSupport, QuantileRange
from spatialgh.errors import InputError


def log_prob_of_span(log_cdf: Callable[[Array], Array], u: Array) -> Array:
    """Return log P(u[0] < U <= u[1]) for a symmetric U. An interval on the right is measured on the left."""
    outer, inner = _with_ends(log_cdf, jnp.where(u[0] > 0, -u[::-1], u))
    empty = outer >= inner
    log_ratio = jnp.where(empty, -1, outer - jnp.where(empty, 0, inner))
    return jnp.where(empty, -jnp.inf, inner + jnp.log(-jnp.expm1(log_ratio)))


def _with_ends(log_cdf: Callable[[Array], Array], u: Array) -> Array:
    """Return `log_cdf(u)`, with derivatives of zero where u is infinite."""
    end = jnp.isinf(u)
    return jnp.where(end, jnp.where(u < 0, -jnp.inf, 0), log_cdf(jnp.where(end, 0, u)))


class QuantileDistribution(MovingSupport):
    """A distribution given by an increasing map of a standard normal or logistic variable.

    Subclasses list their parameters in `arg_constraints`: centre, scale, then the shape. Beyond a bounded
    tail the log density is minus infinity and the CDF 0 or 1, with derivatives of zero.
    """

    def __init__(self, *parameters: ArrayLike, validate_args: bool | None) -> None:
        for name, value in zip(self.arg_constraints, promote_shapes(*parameters), strict=True):
            setattr(self, name, value)
        batch_shape = jnp.broadcast_shapes(*map(jnp.shape, parameters))
        super().__init__(batch_shape=batch_shape, validate_args=validate_args)

    # A family supplies T and its standard variable, as static methods.
    _forward: ClassVar[Map]  # T(u, *shape)
    _solve: ClassVar[Map]  # the u with T(u, *shape) = x
    _log_density: ClassVar[Map]  # of T(u), at finite u
    _upper_bound: ClassVar[Map]  # the limit of sign * T(sign * u) as u grows
    _base_log_pdf: ClassVar[Map]
    _base_cdf: ClassVar[Map]
    _base_log_cdf: ClassVar[Map]
    _base_quantile: ClassVar[Map]
    _base_from_normal: ClassVar[Map] = staticmethod(lambda z: z)
    _base_to_normal: ClassVar[Map] = staticmethod(lambda u: u)
    _base_at_nodes: ClassVar[Callable[..., Any]] = staticmethod(lambda z: (z, 0.0))  # see `at_nodes`

    def _never_bounded(self) -> Any:
        """Say where the shape rules out a bound, in a way that no small change of an unknown parameter undoes."""
        return False

    def _true_support(self) -> constraints.Constraint:
        return QuantileRange(self)

    @jax.jit
    def ends(self) -> tuple[Array, Array]:
        """Return the lower and upper ends of the support, which are infinite unless a tail is bounded."""
        return self._from_base(jnp.array(-jnp.inf)), self._from_base(jnp.array(jnp.inf))

    def _widened(self, margin: ArrayLike) -> Self:
        """Return the distribution of the same shape whose finite ends lie `margin` further out."""
        (low, high), (_, centre, scale, *_) = self.ends(), self._with_parameters()
        below, above = jnp.isfinite(low), jnp.isfinite(high)
        end, both = jnp.where(below, low, jnp.where(above, high, centre)), below & above
        factor = 1 + jnp.where(both, 2 * margin / jnp.where(both, high - low, 1), 0)
        moved = end + jnp.where(below, -1, 1) * margin + (centre - end) * factor
        shape = [getattr(self, name) for name in list(self.arg_constraints)[2:]]
        return type(self)(moved, scale * factor, *shape, validate_args=False)

    def _with_parameters(self, value: ArrayLike = 0.0) -> list[Array]:
        """Return `value` and the parameters, as arrays of one floating-point type."""
        arrays = [value, *(getattr(self, name) for name in self.arg_constraints)]
        kind = jnp.result_type(*arrays, float)
        return [jnp.asarray(array, kind) for array in arrays]

    def _to_base(self, value: ArrayLike) -> Array:
        y, centre, scale, *shape = self._with_parameters(value)
        endless = jnp.isinf(y)
        x = jnp.where(endless, y, (jnp.where(endless, 0, y) - centre) / scale)
        return inverse(self._forward, self._solve, *jnp.broadcast_arrays(x, *shape))

    def _from_base(self, base: Array) -> Array:
        u, centre, scale, *shape = self._with_parameters(base)
        end, sign = jnp.isinf(u), jnp.sign(u)
        inside = self._forward(jnp.where(end, 0, u), *shape)
        bound = sign * self._upper_bound(sign, *shape)
        finite = end & jnp.isfinite(bound)
        return jnp.where(end & ~finite, u, centre + scale * jnp.where(finite, bound, inside))

    def _log_prob_at(self, u: Array) -> Array:
        u, _, scale, *shape = self._with_parameters(u)
        end = jnp.isinf(u)
        return jnp.where(end, -jnp.inf, self._log_density(jnp.where(end, 0, u), *shape) - jnp.log(scale))

    @validate_sample
    @jax.jit
    def log_prob(self, value: ArrayLike) -> Array:
        return self._log_prob_at(self._to_base(value))

    @jax.jit
    def log_cdf(self, value: ArrayLike) -> Array:
        return _with_ends(self._base_log_cdf, self._to_base(value))

    def cdf(self, value: ArrayLike) -> Array:
        return jnp.exp(self.log_cdf(value))

    @jax.jit
    def icdf(self, q: ArrayLike) -> Array:
        return self._from_base(self._base_quantile(self._with_parameters(q)[0]))

    @jax.jit
    def from_normal(self, z: ArrayLike) -> Array:
        """Return F^-1(Phi(z)), the value that has a given normal score.

        Parameters
        ----------
        z
            The normal scores.
        """
        return self._from_base(self._base_from_normal(self._with_parameters(z)[0]))

    @jax.jit
    def to_normal(self, value: ArrayLike) -> Array:
        """Return the normal score Phi^-1(F(value)), which is exact where F itself would round to 0 or 1.

        Parameters
        ----------
        value
            Values of the distribution.
        """
        return self._base_to_normal(self._to_base(value))

    def standard_at(self, probability: ArrayLike) -> Array:
        """Return the standard variable u that has a given probability below it."""
        return self._base_quantile(self._with_parameters(probability)[0])

    def value_at_standard(self, u: Array) -> Array:
        """Return the value at a finite u."""
        u, centre, scale, *shape = self._with_parameters(u)
        return centre + scale * self._forward(u, *shape)

    def value_and_slope_at_standard(self, u: Array) -> tuple[Array, Array]:
        """Return the value at a finite u, and its derivative in u."""
        return jax.jvp(self.value_at_standard, (u,), (jnp.ones_like(u),))

    def cdf_at_standard(self, u: Array) -> Array:
        """Return the probability below the value at u."""
        return self._base_cdf(u)

    def at_nodes(self, nodes: Array) -> tuple[Array, Array, Array]:
        """Return values for a rule with standard normal `nodes`, logs of factors on its weights, and log densities."""
        u, log_factor = self._base_at_nodes(jnp.clip(nodes, -12, 12))
        u, centre, scale, *shape = self._with_parameters(u)
        return centre + scale * self._forward(u, *shape), log_factor, self._log_prob_at(u)

    def normal_and_log_prob(self, value: ArrayLike) -> tuple[Array, Array]:
        """Return `to_normal` and `log_prob` of `value`, at the cost of one of them."""
        u = self._to_base(value)
        return self._base_to_normal(u), self._log_prob_at(u)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        kind = self._with_parameters()[0].dtype
        return self.from_normal(jax.random.normal(key, (*sample_shape, *self.batch_shape), kind))

    @jax.jit
    def log_prob_between(self, low: ArrayLike, high: ArrayLike) -> Array:
        """Return log P(low < Y <= high), accurately in both tails.

        Parameters
        ----------
        low, high
            The ends of the interval. Either may be infinite.
        """
        ends = jnp.broadcast_arrays(self._with_parameters(low)[0], high, jnp.zeros(self.batch_shape, bool))
        return log_prob_of_span(self._base_log_cdf, self._to_base(jnp.stack(ends[:2])))

    def central_interval(self, level: ArrayLike) -> tuple[Array, Array]:
        """Return the ends of the interval that leaves the same probability on each side.

        Parameters
        ----------
        level
            The interval's probability, such as 0.9.
        """
        u = self._base_quantile(self._outside(level) / 2)
        return self._from_base(u), self._from_base(-u)

    def shortest_interval(self, level: ArrayLike) -> tuple[Array, Array]:
        """Return the ends of the shortest interval, which may end at a bound of the support.

        Parameters
        ----------
        level
            The interval's probability, such as 0.9.
        """
        outside = self._outside(level)
        outside = jnp.broadcast_to(outside, jnp.broadcast_shapes(outside.shape, self.batch_shape))
        return self._shortest_interval(outside)

    @jax.jit
    def _shortest_interval(self, outside: Array) -> tuple[Array, Array]:
        def ends(share: Array, outside: Array) -> tuple[Array, Array]:
            return self._base_quantile(outside * share), -self._base_quantile(outside * (1 - share))

        def imbalance(share: Array, outside: Array, family: QuantileDistribution) -> Array:
            low, high = ends(share, outside)
            return family._log_prob_at(low) - family._log_prob_at(high)

        def solve(zero: Array, outside: Array, family: QuantileDistribution) -> Array:
            def bisect(share: Array) -> tuple[Array, Array]:
                return imbalance(share, outside, family), jnp.full_like(share, jnp.nan)

            eps = jnp.finfo(zero.dtype).eps
            return find_root(bisect, zero + 0.5, eps, 1 - eps, eps)

        # Equal densities at both ends mark the best interval inside the support; the other two touch a bound.
        zero = jnp.zeros_like(outside)
        floats = type(self)(*self._with_parameters(outside)[1:], validate_args=False)
        shares = jnp.stack([inverse(imbalance, solve, zero, outside, floats), zero, zero + 1])
        low, high = map(self._from_base, ends(shares, outside))
        best = jnp.argmin(high - low, axis=0, keepdims=True)
        return jnp.take_along_axis(low, best, 0)[0], jnp.take_along_axis(high, best, 0)[0]

    def _outside(self, level: ArrayLike) -> Array:
        level = self._with_parameters(level)[0]
        if not isinstance(level, jax.core.Tracer) and not jnp.all((level > 0) & (level < 1)):
            raise InputError(f"An interval's level lies between 0 and 1, such as 0.9, not {level}.")
        return 1 - level
