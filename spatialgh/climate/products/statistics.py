"""The posterior means and sds of statistics of a part of the year."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr

from spatialgh.climate.families.linked import LinkedFamily
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.products.periods import PeriodMixtures, Statistic
from spatialgh.climate.seasons import Periods
from spatialgh.climate.single_precision import links_of
from spatialgh.climate.spatial.coefficients import Coefficients
from spatialgh.distributions.special import normal_log_pdf
from spatialgh.executables import cached_jit
from spatialgh.inference.cubature import cubature

CLEAR = 6.0  # sds from an end of the support, beyond which it has no effect in single precision


@cached_jit()
def _crossing(family: LinkedFamily, links: Any, cut: Any) -> list[jax.Array]:
    """Return the density at the quantile that lies nearest to `cut`, and that quantile's slope in each link."""
    probability = jnp.clip(family.distribution(links).cdf(cut), 1e-3, 1 - 1e-3)
    value, backward = jax.vjp(lambda links: family.distribution(links).icdf(probability), list(links))
    return [jnp.exp(family.distribution(links).log_prob(value)), *backward(jnp.ones_like(value))[0]]


@cached_jit()
def _cdf(family: LinkedFamily, links: Any, cut: Any) -> list[jax.Array]:
    return [family.distribution(links).cdf(cut)]


@dataclass(frozen=True, eq=False)
class DeltaMethod:
    """The posterior means and sds of statistics, from their slopes in the Gaussian `coefficients`."""

    marginal: SeasonalMarginal
    periods: Periods
    coefficients: Coefficients

    @cached_property
    def _waves(self) -> np.ndarray:
        return self.marginal.waves(self.periods.phases).astype(np.float32)

    @property
    def _single_days(self) -> bool:
        return self.periods.phases.shape[1] == 1

    @cached_property
    def _day_covariances(self) -> dict[tuple[int, int], np.ndarray]:
        """The (days, places) covariance of each pair of links, if the periods are single days."""
        covariances, spans, waves, found = self.coefficients.covariances(), self.marginal.spans, self._waves[:, 0], {}
        for i, j in combinations_with_replacement(range(len(spans)), 2):
            products = (waves[:, spans[i], None] * waves[:, None, spans[j]]).reshape(len(waves), -1)
            found[i, j] = products @ covariances[:, spans[i], spans[j]].reshape(len(covariances), -1).T
        return found

    def _link_variances(self, index: int) -> np.ndarray:
        """Return a link's (nodes or 1, periods, places) variances. In a short period the middle node serves all."""
        if self._single_days:
            return self._day_covariances[index, index]
        periods, nodes, size = self._waves.shape
        waves = self._waves.swapaxes(0, 1) if periods < 12 else self._waves[:, nodes // 2]
        variances = self.coefficients.variance(waves.reshape(-1, 1, size) * (self.marginal.owner == index))
        return variances.reshape(-1, periods, variances.shape[1])

    @cached_property
    def centre(self) -> PeriodMixtures:
        """The distributions at the posterior mean. A parameter with a log link is at its mean, not at its log's."""
        links = links_of(self.marginal, self.coefficients.mean, self.periods.phases.T)
        for index in (k for k, parameter in enumerate(self.marginal.parameters) if parameter.link == "log"):
            links[index] += self._link_variances(index) / 2
        return PeriodMixtures(self.marginal, self.periods, links)

    def _sd(self, slopes: Sequence[np.ndarray]) -> np.ndarray:
        """Return the (periods, places) sds of a statistic that has (nodes, periods, places) slopes in each link."""
        if not self._single_days:
            by_period = np.concatenate(slopes, dtype=np.float32).transpose(1, 2, 0)
            return np.sqrt(self.coefficients.variance(by_period, self._jacobian))
        total, covariances = np.zeros_like(slopes[0][0]), self._day_covariances
        for i, (slope,) in enumerate(slopes):
            others = sum(covariances[i, j] * slopes[j][0] for j in range(i + 1, len(slopes)))
            total += slope * (covariances[i, i] * slope + 2 * others)
        return np.sqrt(np.maximum(total, 0))

    @cached_property
    def _jacobian(self) -> np.ndarray:
        """The links' slopes in the coefficients, as (periods, parameters * nodes, coefficients)."""
        owned = self.marginal.owner == np.unique(self.marginal.owner)[:, None, None]
        return (self._waves[:, None] * owned).reshape(len(self._waves), -1, owned.shape[2])

    def statistic(self, statistic: Statistic, arguments: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Return the (arguments, periods, places) means and sds."""
        found = [(value, self._sd(slopes)) for value, *slopes in self.centre.each(statistic, arguments, slopes=True)]
        return np.array([value for value, _ in found]), np.array([sd for _, sd in found])

    def below(self, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the sd of P(value < cut), for one cut at each place.

        A probability is far from linear in the coefficients, but the quantile next to the cut is not.
        So the uncertainty is taken as a normal shift of each day's distribution, by that quantile's sd.
        """
        density, *slopes = self.centre.at_cuts(_crossing, cuts)
        weights = self.periods.weights.T[..., None]
        nodes = np.eye(len(density), dtype=np.float32)[..., None, None]
        sds = np.array([self._sd([slope * node for slope in slopes]) for node in nodes])
        scores, shares = cubature(1, 32)
        values = np.array([(weights * self.centre.at_cuts(_cdf, cuts + z * sds)[0]).sum(0) for z in scores])
        average = np.tensordot(shares, values, 1)
        # The days' shifts are not perfectly correlated.
        agreement = self._sd([slope * weights * density for slope in slopes]) / (weights * density * sds).sum(0)
        sd = agreement * np.sqrt(np.tensordot(shares, (values - average) ** 2, 1))
        under, over = cuts <= self.marginal.support[0], cuts > self.marginal.support[1]
        return np.where(under | over, over, average), np.where(under | over, 0, sd)


def censored_moments(support: tuple[float, float], centre: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the sd of a normal variable that is clipped to the support."""
    near = (centre - CLEAR * sd < support[0]) | (centre + CLEAR * sd > support[1])
    means, sds, centre, sd = centre.copy(), sd.copy(), centre[near], sd[near]
    low, high = (np.clip((end - centre.astype(float)) / np.maximum(sd, 1e-12), -8, 8) for end in support)
    under, over = ndtr(low), ndtr(-high)
    at_low, at_high = np.exp(normal_log_pdf(low)), np.exp(normal_log_pdf(high))
    first = low * under + high * over + at_low - at_high
    second = (low**2 - 1) * under + (high**2 - 1) * over + 1 + low * at_low - high * at_high
    means[near] = np.clip(centre + sd * first, *support)
    sds[near] = sd * np.sqrt(np.maximum(second - first**2, 0))
    return means, sds
