"""Quantiles of a mixture of days. The days have (parameters, nodes, n) `links` and (nodes, n) `weights`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from spatialgh.climate.families.central import once
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.distributions.inverse import find_root

MOST_STEPS = 16
LONGEST_STEP, FARTHEST = 4.0, 20.0  # in a day's standard variable
TOLERANCE = 1e-3  # of the last step's square. The error that it leaves is about a tenth of that.


def quantile(marginal: SeasonalMarginal, links: Any, weights: Any, probability: Any) -> jax.Array:
    """Return the quantile x, or NaN where the search does not settle.

    A day's CDF may itself need a search, but its value q and its probability P are both explicit in its standard
    variable u. So Newton's method solves q(u) = x for each day and sum(weights P(u)) = probability together.
    """
    if len(weights) == 1:
        days = marginal.distribution(links)
        return days.value_at_standard(days.standard_at(probability))[0]
    return _searched(marginal, links, weights, probability)


def _search(days: Any, weights: Any, probability: Any) -> tuple[jax.Array, jax.Array]:
    """Return x, and each day's u."""

    def step(u: jax.Array, x: jax.Array | None) -> tuple[jax.Array, jax.Array, jax.Array]:
        value, slope = once(_with_slope(days.value_at_standard, u))
        x = jnp.asarray(sum(weights * value)) if x is None else x
        near = once(u + jnp.clip((x - value) / slope, -LONGEST_STEP, LONGEST_STEP))
        below, rise = once(_with_slope(days.cdf_at_standard, near))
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

    first = *step(days.standard_at(probability), None), 1
    u, x, squared, _ = jax.lax.while_loop(unfinished, lambda state: (*step(*state[:2]), state[3] + 1), first)
    return jnp.where(squared <= TOLERANCE, x, jnp.nan), u


def _with_slope(function: Callable[[jax.Array], jax.Array], u: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.jvp(function, (u,), (jnp.ones_like(u),))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _searched(marginal: SeasonalMarginal, links: Any, weights: Any, probability: Any) -> jax.Array:
    return _search(marginal.distribution(links), weights, probability)[0]


@_searched.defjvp
def _searched_jvp(marginal: SeasonalMarginal, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """Differentiate in the links alone, by the implicit function."""
    links, weights, probability = primals
    days = marginal.distribution(links)
    x, u = _search(days, weights, probability)
    density = once(_with_slope(days.cdf_at_standard, u)[1] / _with_slope(days.value_at_standard, u)[1])

    def excess(links: Any) -> jax.Array:
        days = marginal.distribution(links)
        return (weights * (density * days.value_at_standard(u) - days.cdf_at_standard(u))).sum(0)

    return x, jax.jvp(excess, (links,), (tangents[0],))[1] / sum(weights * density)


def bracketed_quantile(marginal: SeasonalMarginal, links: Any, weights: Any, probability: Any) -> jax.Array:
    """Return the quantile by a slower search, which always settles."""
    fixed = marginal.distribution(jax.lax.stop_gradient(links))

    def newton(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        below, density = jax.jvp(lambda x: (weights * fixed.cdf(x)).sum(0), (x,), (jnp.ones_like(x),))
        return below - probability, x - (below - probability) / density

    days, margin = fixed.icdf(probability), 1e-4 * marginal.scale
    root = find_root(newton, (weights * days).sum(0), days.min(0) - margin, days.max(0) + margin, 10 * margin)
    # One more Newton step carries the derivative of the root.
    below = (weights * marginal.distribution(links).cdf(root)).sum(0)
    density = (weights * jnp.exp(fixed.log_prob(root))).sum(0)
    return root - (below - probability) / jnp.maximum(density, 1e-9 / marginal.scale)
