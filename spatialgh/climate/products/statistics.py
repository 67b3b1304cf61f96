"""Statistics of a part of the year, which is a mixture of its days, and their posterior means and sds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr

from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.seasons import Periods
from spatialgh.climate.spatial.coefficients import Coefficients
from spatialgh.compiled import in_batches
from spatialgh.distributions.inverse import find_root
from spatialgh.distributions.special import normal_log_pdf
from spatialgh.executables import cached_jit
from spatialgh.inference.cubature import cubature

BATCH = 24_576  # days of the quadrature in each compiled call

type Statistic = Callable[[SeasonalMarginal, Any, Any, Any], jax.Array]
"""A statistic takes (parameters, nodes, n) links, their (nodes, n) weights and an argument, and returns n values."""


def quantile(marginal: SeasonalMarginal, links: Any, weights: Any, probability: Any) -> jax.Array:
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


def mean(marginal: SeasonalMarginal, links: Any, weights: Any, _: Any) -> jax.Array:
    scores, shares = cubature(1, 24)
    probabilities = ndtr(scores)[..., None]
    days = jnp.clip(marginal.distribution(links).icdf(probabilities), *marginal.support)
    return (shares[:, None, None] * weights * days).sum((0, 1))


def parameter(marginal: SeasonalMarginal, links: Any, weights: Any, chosen: Any) -> jax.Array:
    return (weights * jnp.stack(marginal.reported(links))[chosen]).sum(0)


@cached_jit(static_argnums=(0, 1, 2))
def _computed(
    statistic: Statistic, marginal: SeasonalMarginal, slopes: bool, links: Any, weights: Any, argument: Any
) -> Any:
    if not slopes:
        return statistic(marginal, links, weights, argument)
    value, backward = jax.vjp(lambda links: statistic(marginal, links, weights, argument), links)
    return value, backward(jnp.ones_like(value))[0]


@cached_jit(static_argnums=0)
def _crossing(marginal: SeasonalMarginal, links: Any, cut: Any) -> tuple[jax.Array, jax.Array]:
    """Return the density at the quantile that lies nearest to `cut`, and that quantile's slopes in the links."""
    probability = jnp.clip(marginal.distribution(links).cdf(cut), 1e-3, 1 - 1e-3)
    value, backward = jax.vjp(lambda links: marginal.distribution(links).icdf(probability), links)
    return jnp.exp(marginal.distribution(links).log_prob(value)), backward(jnp.ones_like(value))[0]


@cached_jit(static_argnums=0)
def _cdf(marginal: SeasonalMarginal, links: Any, cut: Any) -> jax.Array:
    return marginal.distribution(links).cdf(cut)


@dataclass(frozen=True, eq=False)
class PeriodMixtures:
    """The distributions of parts of the year at some places, from (parameters, places, periods, nodes) `links`."""

    marginal: SeasonalMarginal
    periods: Periods
    links: np.ndarray

    @cached_property
    def _rows(self) -> np.ndarray:
        """The links, as (parameters, nodes, places * periods)."""
        by_node = np.ascontiguousarray(np.moveaxis(self.links, 3, 1), np.float32)
        return by_node.reshape(*by_node.shape[:2], -1)

    def _call(self, function: Callable[..., Any], arguments: Callable[[np.ndarray], Any]) -> Any:
        rows, (_, nodes, count) = self._rows, self._rows.shape
        with jax.enable_x64(False):  # results are stored in single precision, which is also much faster
            results = in_batches(function, count, BATCH // nodes, lambda i: (rows.take(i, 2), *arguments(i)))
        return jax.tree.map(lambda result: result.reshape(*result.shape[:-1], *self.links.shape[1:3]), results)

    def statistic(self, statistic: Statistic, argument: Any, slopes: bool = False) -> Any:
        """Return (places, periods) values, and if asked their (parameters, nodes, places, periods) slopes."""
        weights, function = self.periods.weights, partial(_computed, statistic, self.marginal, slopes)
        return self._call(function, lambda index: (weights[index % len(weights)].T, argument))

    def at_cuts(self, function: Any, cuts: np.ndarray) -> Any:
        """Return `function` of each day, for cuts that broadcast to (nodes, places, periods)."""
        flat = np.broadcast_to(cuts, (self.links.shape[3], *self.links.shape[1:3])).reshape(self.links.shape[3], -1)
        return self._call(partial(function, self.marginal), lambda index: (flat[:, index],))


@dataclass(frozen=True, eq=False)
class DeltaMethod:
    """The posterior means and sds of statistics, from their slopes in the Gaussian `coefficients`."""

    marginal: SeasonalMarginal
    periods: Periods
    coefficients: Coefficients

    @cached_property
    def _waves(self) -> np.ndarray:
        return self.marginal.waves(self.periods.phases)

    @cached_property
    def centre(self) -> PeriodMixtures:
        """The distributions at the posterior mean. A parameter with a log link is at its mean, not at its log's."""
        marginal, links = self.marginal, self.marginal.at(self.coefficients.mean, self.periods.phases)
        middle = self._waves[:, self._waves.shape[1] // 2]
        waves = self._waves.reshape(-1, 1, middle.shape[1]) if len(middle) < 12 else middle[:, None]
        for index in (k for k, parameter in enumerate(marginal.parameters) if parameter.link == "log"):
            variances = self.coefficients.variance(waves * (marginal.owner == index))
            links[index] += variances.T.reshape(*links.shape[1:3], -1) / 2
        return PeriodMixtures(marginal, self.periods, links)

    def _sd(self, slopes: np.ndarray) -> np.ndarray:
        """Return the sd of a statistic that has these (parameters, nodes, places, periods) slopes in the links."""
        _, _, places, periods = slopes.shape
        by_period = np.ascontiguousarray(slopes.transpose(3, 0, 1, 2), np.float32).reshape(periods, -1, places)
        return np.sqrt(self.coefficients.variance(by_period.swapaxes(1, 2) @ self._jacobian)).T

    @cached_property
    def _jacobian(self) -> np.ndarray:
        """The links' slopes in the coefficients, as (periods, parameters * nodes, coefficients)."""
        owned = self.marginal.owner == np.unique(self.marginal.owner)[:, None, None]
        return (self._waves[:, None] * owned).reshape(len(self._waves), -1, owned.shape[2]).astype(np.float32)

    def statistic(self, statistic: Statistic, argument: Any) -> tuple[np.ndarray, np.ndarray]:
        value, slopes = self.centre.statistic(statistic, argument, slopes=True)
        return value, self._sd(slopes)

    def below(self, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the sd of P(value < cut), for one cut at each place.

        A probability is far from linear in the coefficients, but the quantile next to the cut is not.
        So the uncertainty is taken as a normal shift of each day's distribution, by that quantile's sd.
        """
        density, slopes = self.centre.at_cuts(_crossing, cuts[:, None])
        weights = self.periods.weights.T[:, None]
        sds = np.array([self._sd(slopes * node[:, None, None]) for node in np.eye(len(density))])
        scores, shares = cubature(1, 32)
        values = np.array([(weights * self.centre.at_cuts(_cdf, cuts[:, None] + z * sds)).sum(0) for z in scores])
        average = np.tensordot(shares, values, 1)
        # The days' shifts are not perfectly correlated.
        agreement = self._sd(slopes * weights * density) / (weights * density * sds).sum(0)
        sd = agreement * np.sqrt(np.tensordot(shares, (values - average) ** 2, 1))
        under, over = cuts[:, None] <= self.marginal.support[0], cuts[:, None] > self.marginal.support[1]
        return np.where(under | over, over, average), np.where(under | over, 0, sd)


def censored_moments(support: tuple[float, float], centre: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the sd of a normal variable that is clipped to the support."""
    if np.isinf(support).all():
        return centre, sd
    low, high = (np.clip((end - centre.astype(float)) / np.maximum(sd, 1e-12), -8, 8) for end in support)
    under, over = ndtr(low), ndtr(-high)
    at_low, at_high = np.exp(normal_log_pdf(low)), np.exp(normal_log_pdf(high))
    first = low * under + high * over + at_low - at_high
    second = (low**2 - 1) * under + (high**2 - 1) * over + 1 + low * at_low - high * at_high
    return np.clip(centre + sd * first, *support), sd * np.sqrt(np.maximum(second - first**2, 0))
