"""Quantiles of a mixture of days. The days have (parameters, nodes, n) `links` and (nodes, n) `weights`."""

from typing import Any

import jax
import jax.numpy as jnp

from spatialgh.climate.families.central import once
from spatialgh.climate.families.linked import LinkedFamily
from spatialgh.distributions.inverse import find_root

MOST_STEPS = 16
LONGEST_STEP, FAR, FARTHEST = 4.0, 3.0, 20.0  # in a day's standard variable
TOLERANCE = 1e-3  # of the last step's square. The error that it leaves is about a tenth of that.


def quantile(family: LinkedFamily, links: Any, weights: Any, probability: Any) -> jax.Array:
    """Return the quantile x, or NaN where the search does not settle.

    A day's CDF may itself need a search, but its value q and its probability P are both explicit in its standard
    variable u. So Newton's method solves q(u) = x for each day and sum(weights P(u)) = probability together.
    """
    if len(weights) == 1:
        days = family.distribution(links)
        return days.value_at_standard(days.standard_at(probability))[0]
    return _searched(family, links, weights, probability)


@jax.custom_jvp
def _searched(family: LinkedFamily, links: Any, weights: Any, probability: Any) -> jax.Array:
    return _search(family.distribution(links), weights, probability)[0]


@_searched.defjvp
def _searched_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """Differentiate in the links alone, by the implicit function."""
    family, links, weights, probability = primals
    days = family.distribution(links)
    x, u = _search(days, weights, probability)
    value, slope = days.value_and_slope_at_standard(u)
    density = once(jnp.where(_beyond(x, value, slope, u), 0, _cdf_and_slope(days, u)[1] / slope))

    def excess(links: Any) -> jax.Array:
        days = family.distribution(links)
        return (weights * (density * days.value_at_standard(u) - days.cdf_at_standard(u))).sum(0)

    return x, jax.jvp(excess, (links,), (tangents[1],))[1] / sum(weights * density)


def _beyond(x: jax.Array, value: jax.Array, slope: jax.Array, u: jax.Array) -> jax.Array:
    """Mark the days whose tail ends short of x. They have no density there, however great it is at their end."""
    return (jnp.abs(u) > FAR) & (jnp.sign(u) * (x - value) > LONGEST_STEP * slope)


def _search(days: Any, weights: Any, probability: Any) -> tuple[jax.Array, jax.Array]:
    """Return x, and each day's u."""

    def step(u: jax.Array, x: jax.Array, first: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        value, slope = once(days.value_and_slope_at_standard(u))
        x = jnp.where(first, sum(weights * value), x)
        near = once(u + jnp.clip((x - value) / slope, -LONGEST_STEP, LONGEST_STEP))
        below, rise = once(_cdf_and_slope(days, near))
        total, density, stride = sum(weights * below), sum(weights * rise / slope), 2 * sum(weights * slope)
        log_odds = jnp.log(probability * (1 - total) / ((1 - probability) * total))  # nearly linear in x
        shift = once(jnp.clip(log_odds * total * (1 - total) / density, -stride, stride))
        move = shift / slope
        # A day counts by its density, so one whose tail ends short of x is no hindrance.
        squared = sum(weights * rise * ((near - u) ** 2 + move**2)) / sum(weights * rise)
        squared += sum(jnp.abs(u) - jnp.abs(near) > 1)  # It may be on its way back from there.
        moved = jnp.clip(near + jnp.clip(move, -LONGEST_STEP, LONGEST_STEP), -FARTHEST, FARTHEST)
        return moved, x + shift, jnp.asarray(squared)

    def unfinished(state: Any) -> jax.Array:
        return (state[2] > TOLERANCE).any() & (state[3] < MOST_STEPS)

    u = jnp.broadcast_to(days.standard_at(probability), weights.shape)
    start = u, jnp.zeros_like(u[0]), jnp.ones_like(u[0]), 0
    u, x, squared, _ = jax.lax.while_loop(unfinished, lambda at: (*step(*at[:2], at[3] == 0), at[3] + 1), start)
    return jnp.where(squared <= TOLERANCE, x, jnp.nan), u


def _cdf_and_slope(days: Any, u: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.jvp(days.cdf_at_standard, (u,), (jnp.ones_like(u),))


def bracketed_quantile(family: LinkedFamily, links: Any, weights: Any, probability: Any) -> jax.Array:
    """Return the quantile by a slower search, which always settles."""
    fixed = family.distribution(jax.lax.stop_gradient(links))

    def newton(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        below, density = jax.jvp(lambda x: (weights * fixed.cdf(x)).sum(0), (x,), (jnp.ones_like(x),))
        return below - probability, x - (below - probability) / density

    days, margin = fixed.icdf(probability), 1e-4 * family.scale
    root = find_root(newton, (weights * days).sum(0), days.min(0) - margin, days.max(0) + margin, 10 * margin)
    # One more Newton step carries the derivative of the root.
    below = (weights * family.distribution(links).cdf(root)).sum(0)
    density = (weights * jnp.exp(fixed.log_prob(root))).sum(0)
    return root - (below - probability) / jnp.maximum(density, 1e-9 / family.scale)
