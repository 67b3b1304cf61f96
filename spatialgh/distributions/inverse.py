"""The one root finder behind every inverse, and the derivatives of its roots."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

MOST_STEPS = 120

type Step = Callable[[Array], tuple[Array, Array]]
type Map = Callable[..., Array]


def find_root(step: Step, start: Array, low: ArrayLike, high: ArrayLike, tolerance: ArrayLike = 0.0) -> Array:
    """Find the roots of an increasing function, element by element, inside a shrinking bracket.

    Parameters
    ----------
    step
        Gives, at x, a residual that is negative below the root, and the next guess, of Newton's order
        or better. A guess outside the bracket, or NaN, is replaced by bisection.
    start, low, high
        The first guess and the bracket. `high` may be infinite where the root is positive.
    tolerance
        An element is done after a step this small, or once the error left is below rounding.
    """
    eps = jnp.finfo(start.dtype).eps

    def improve(state: Any) -> Any:
        x, low, high, done, count = state
        residual, guess = step(x)
        low, high = jnp.where(residual < 0, x, low), jnp.where(residual < 0, high, x)
        inside = (guess >= low) & (guess <= high) & jnp.isfinite(guess)
        new = jnp.where(inside, guess, jnp.where(jnp.isinf(high), 2 * x, (low + high) / 2))
        small = jnp.where(inside, 0.1 * jnp.sqrt(eps), eps) * jnp.abs(new) + tolerance
        done |= residual == 0
        return jnp.where(done, x, new), low, high, done | (jnp.abs(new - x) <= small), count + 1

    def unfinished(state: tuple[Array, ...]) -> Array:
        return ~jnp.all(state[3]) & (state[4] < MOST_STEPS)

    bracket = (jnp.full_like(start, low), jnp.full_like(start, high))
    return jax.lax.while_loop(unfinished, improve, (start, *bracket, ~jnp.isfinite(start), jnp.int32(0)))[0]


def halley_root(first_guess: Map, step: Callable[..., tuple[Array, Array]], *arguments: Array) -> Array:
    """Find the root >= 0 by `step(x, *arguments)`, a step of Halley's order. It is infinite if the first guess is.

    Unguarded steps compile to one vectorised pass each: first in float32, then in full precision, where
    one step triples the digits. Only if a few leave some element unsettled does `find_root` take over.
    """
    kind, single = arguments[0].dtype, [argument.astype(jnp.float32) for argument in arguments]
    start = first_guess(*single)
    rough = jax.lax.fori_loop(0, 3 if kind == jnp.float32 else 4, lambda _, x: step(x, *single)[1], start)

    def polish(state: Any) -> Any:
        x, _, count = state
        new = step(x, *arguments)[1]
        return new, jnp.abs(new - x) > jnp.finfo(kind).eps ** (1 / 3) / 3 * new, count + 1

    state = (rough.astype(kind), jnp.ones(rough.shape, bool), jnp.int32(0))
    root, moving, _ = jax.lax.while_loop(lambda state: state[1].any() & (state[2] < 3), polish, state)
    settled = jnp.isfinite(root) & ~moving

    def guarded() -> Array:
        start = first_guess(*arguments)
        todo = jnp.where(settled, jnp.inf, start)
        return jnp.where(settled, root, find_root(lambda x: step(x, *arguments), todo, 0, jnp.inf))

    return jax.lax.cond(jnp.all(settled), lambda: root, guarded)


def halley_fraction(residual: Array, slope: Array, curvature: Array) -> tuple[Array, Array]:
    """Return Halley's correction as numerator and denominator, held within a factor of three of Newton's.

    The caller divides once, at the end: XLA breaks a fused loop at each division that is used twice.
    """
    square = slope * slope
    return -residual * slope, jnp.clip(square - residual * curvature / 2, square / 3, 3 * square)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def inverse(forward: Map, solve: Map, x: Array, *shape: Array) -> Array:
    """Return the u with forward(u, *shape) = x, as `solve` finds it; infinite beyond a bound of `forward`.

    Derivatives of any order come from the implicit function, never from the iterations.
    """
    return solve(x, *shape)


@inverse.defjvp
def _inverse_jvp(
    forward: Map, solve: Map, primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Array, Array]:
    root, shape = inverse(forward, solve, *primals), primals[1:]
    beyond = jnp.isinf(root)
    u = jnp.where(beyond, 0, root)
    slope = jax.jvp(lambda u: forward(u, *shape), (u,), (jnp.ones_like(u),))[1]
    shift = jax.jvp(lambda *shape: forward(u, *shape), shape, tangents[1:])[1]
    return root, (tangents[0] - shift) * jnp.where(beyond, 0, 1 / slope)
