"""Integrals over one standard normal value for each row, whose integrand may be narrow, skewed or a plateau.

The rule is the trapezoid's in t, with value = peak + width sinh(t), between the points where the integrand has
died out. Its error falls exponentially with the number of nodes.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spatialgh.distributions.special import normal_log_pdf

NODES = 40
NEGLIGIBLE = 25.0  # a fall in the log integrand
_GRID = np.arange(-9.0, 9.5)
_LADDER = 16 * 0.4 ** np.arange(14)
_GOLDEN = (3 - 5**0.5) / 2


def rule(log_likelihood: Callable[[Any], Array]) -> tuple[Array, Array]:
    """Return (NODES, rows) nodes, and log weights that include the normal density.

    `log_likelihood` maps (m, rows or 1) values to (m, rows).
    """

    def height(values: Any) -> Array:
        return jnp.nan_to_num(log_likelihood(values) - values**2 / 2, nan=-jnp.inf)

    def narrowed(_: Any, state: tuple[Array, ...]) -> tuple[Array, ...]:
        near, peak, far, top = state
        trial = peak + _GOLDEN * (far - peak)
        new = height(trial[None])[0]
        return tuple(jnp.where(new > top, jnp.stack([peak, trial, far, new]), jnp.stack([trial, peak, near, top])))

    heights = height(_GRID[:, None])
    start = jnp.asarray(_GRID)[heights.argmax(0)]
    _, peak, _, top = jax.lax.fori_loop(0, 20, narrowed, (start - 1, start, start + 1.618, heights.max(0)))
    falls = top - height(peak + np.concatenate([-_LADDER, _LADDER])[:, None]).reshape(2, len(_LADDER), -1)
    width = 2 * jnp.where(falls > 1, _LADDER[:, None], 2).min((0, 1))
    ends = jnp.arcsinh(jnp.where(falls < NEGLIGIBLE, _LADDER[:, None], _LADDER[-1]).max(1) / 0.4 / width)
    t = -ends[0] + np.linspace(0, 1, NODES)[:, None] * ends.sum(0)
    nodes = peak + width * jnp.sinh(t)
    return nodes, normal_log_pdf(nodes) + jnp.log(width * jnp.cosh(t) * ends.sum(0) / (NODES - 1))


def quantiles(nodes: Array, log_masses: Array, probabilities: Array) -> Array:
    """Return each row's quantile of the distribution that has these masses around the nodes."""
    masses = jax.nn.softmax(log_masses, axis=0)
    passed = jnp.clip((probabilities - jnp.cumsum(masses, 0) + masses) / (masses + 1e-300), 0, 1)
    widths = jnp.asarray(jnp.gradient(nodes, axis=0))
    return nodes[0] - widths[0] / 2 + (passed * widths).sum(0)
