"""Statistics of a part of the year, which is a mixture of its days, in compiled batches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr

from spatialgh.climate.families.linked import LinkedFamily
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.products.mixture_quantiles import bracketed_quantile, quantile
from spatialgh.climate.seasons import Periods
from spatialgh.climate.single_precision import in_single_precision
from spatialgh.executables import cached_jit
from spatialgh.inference.cubature import cubature

BATCH = 12_288  # days of the quadrature in each compiled call
TOGETHER = 3  # arguments of a statistic that share one evaluation of the days' parameters

type Statistic = Callable[[LinkedFamily, Any, Any, Any], jax.Array]
"""A statistic takes (parameters, nodes, n) links, their (nodes, n) weights and n arguments, and returns n values."""


def mean(family: LinkedFamily, links: Any, weights: Any, _: Any) -> jax.Array:
    scores, shares = cubature(1, 24)
    days = family.distribution(links)
    values = days.value_at_standard(days.standard_at(ndtr(scores)[..., None]))
    return (weights * (shares[:, None, None] * jnp.clip(values, *family.support)).sum(0)).sum(0)


def parameter(family: LinkedFamily, links: Any, weights: Any, chosen: Any) -> jax.Array:
    return (weights * sum(jnp.where(chosen == k, v, 0) for k, v in enumerate(family.reported(links)))).sum(0)


@cached_jit(static_argnums=(0, 1))
def _computed(
    statistic: Statistic, slopes: bool, family: LinkedFamily, links: Any, weights: Any, arguments: Any
) -> list[jax.Array]:
    def at(argument: Any) -> list[jax.Array]:
        value, backward = jax.vjp(lambda links: statistic(family, links, weights, argument), list(links))
        return [value, *backward(jnp.ones_like(value))[0]]

    return jax.vmap(at if slopes else lambda argument: [statistic(family, links, weights, argument)])(arguments)


@dataclass(frozen=True, eq=False)
class PeriodMixtures:
    """The distributions of parts of the year at some places, from (parameters, nodes, periods, places) `links`."""

    marginal: SeasonalMarginal
    periods: Periods
    links: np.ndarray

    def quantiles(self, probabilities: Sequence[float]) -> np.ndarray:
        """Return the (probabilities, periods, places) quantiles."""
        return np.array([value for (value,) in self.each(quantile, probabilities, slopes=False)])

    def each(self, statistic: Statistic, arguments: Sequence[float], slopes: bool) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield each argument's (periods, places) values, and if asked their slopes in each link, by node."""
        parameters, nodes, *shape = self.links.shape
        days = self.links.reshape(parameters, nodes, -1), np.repeat(self.periods.weights.T, shape[1], 1)
        width = min(len(arguments), TOGETHER)
        # Where the places are few, many arguments share a batch.
        for some in batched(arguments, width * max(1, BATCH // self.links[0].size), strict=False):
            groups = np.resize(np.array(some, np.float32), (-(-len(some) // width), width))
            rows = [np.tile(array, len(groups)) if len(groups) > 1 else array for array in days]
            found = self._computed(statistic, slopes, *rows, np.repeat(groups.T, math.prod(shape), 1))
            by_group = [result.reshape(*result.shape[:-1], len(groups), *shape) for result in found]
            for index in range(len(some)):
                yield tuple(result[index % width, ..., index // width, :, :] for result in by_group)

    def _computed(self, statistic: Statistic, slopes: bool, *rows: np.ndarray) -> list[np.ndarray]:
        found = in_single_precision(
            partial(_computed, statistic, slopes, self.marginal.linked), BATCH // len(rows[1]), *rows
        )
        if statistic is quantile and (unsettled := (missing := np.isnan(found[0])).any(0)).any():
            again = self._computed(bracketed_quantile, slopes, *(array[..., unsettled] for array in rows))
            for result, part in zip(found, again, strict=True):
                wanted = missing[:, unsettled] if part.ndim == 2 else missing[:, None, unsettled]
                result[..., unsettled] = np.where(wanted, part, result[..., unsettled])
        return found

    def at_cuts(self, function: Callable[..., Sequence[Any]], cuts: np.ndarray) -> list[np.ndarray]:
        """Return `function` of each day, for cuts that broadcast to (nodes, periods, places)."""
        days, flat = self.links.reshape(len(self.links), -1), np.broadcast_to(cuts, self.links.shape[1:]).ravel()
        found = in_single_precision(partial(function, self.marginal.linked), BATCH, days, flat)
        return [result.reshape(self.links.shape[1:]) for result in found]
