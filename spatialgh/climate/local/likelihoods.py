"""Each station's likelihood of its seasonal coefficients, as if its days were independent.

A score here is the gradient of a log likelihood.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spatialgh.climate.daily import Cells
from spatialgh.climate.families.linked import LinkedFamily
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS
from spatialgh.compiled import in_batches
from spatialgh.executables import cached_jit

BATCH = 8192


@cached_jit()
def _cdf(family: LinkedFamily, links: Any, values: Any) -> list[jax.Array]:
    """Return the CDF, and then its slope in each link."""
    below, backward = jax.vjp(lambda links: family.distribution(links).cdf(values), list(links))
    return [below, *backward(jnp.ones_like(below))[0]]


def scored(marginal: SeasonalMarginal, links: np.ndarray, group: np.ndarray, low: np.ndarray, high: np.ndarray) -> Any:
    """Return the log probabilities of intervals and their (parameters, intervals) scores, each at its group's links.

    A day may be an error, which puts a floor far above rounding under each probability. So a difference of CDFs is
    exact enough, and an interval that starts where the last one ended shares that end's CDF.
    """
    flat, ends = links[: marginal.count].reshape(marginal.count, -1), np.column_stack([low, high])
    needed = (finite := np.isfinite(ends)).copy()
    needed[1:, 0] &= (low[1:] != high[:-1]) | (group[1:] != group[:-1])
    values, groups = ends[needed], np.repeat(group, 2)[needed.ravel()]
    table = np.zeros((1 + marginal.count, len(values) + 2))  # The last two columns are for the infinities.
    table[0, -1] = 1
    if len(values):
        function = partial(_cdf, marginal.linked)
        table[:, :-2] = in_batches(function, len(values), BATCH, lambda i: (flat.take(groups[i], 1), values[i]))
    lower, upper = np.where(finite, needed.cumsum().reshape(-1, 2) - 1, (ends > 0) - 2).T
    as_weather = (1 - marginal.errors[0]) * (table.take(upper, 1) - table.take(lower, 1))
    probabilities = np.maximum(as_weather[0], 0) + marginal.as_error(low, high) + 1e-300
    return np.log(probabilities), as_weather[1:] / probabilities


def in_coefficients(marginal: SeasonalMarginal, by_pentad: np.ndarray) -> np.ndarray:
    """Sum (stations, pentads, parameters, parameters) matrices into one in the coefficients for each station."""
    owner, waves = marginal.owner[: marginal.size], marginal.pentad_waves
    rows = [waves[:, owner == k].T @ (by_pentad[:, :, k, owner] * waves) for k in range(marginal.count)]
    return np.concatenate(rows, axis=1)


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """The likelihoods of some stations, each of which has its days grouped into `cells`."""

    marginal: SeasonalMarginal
    cells: list[Cells]

    def __call__(self, stations: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Any]]:
        """Return the log likelihoods, their gradients, and each station's (parameters, cells) scores."""
        marginal, cells, size = self.marginal, [self.cells[station] for station in stations], self.marginal.size
        group = np.concatenate([index * PENTADS + c.pentad for index, c in enumerate(cells)])
        low, high, counts = (np.concatenate([getattr(c, name) for c in cells]) for name in ("low", "high", "counts"))
        values, scores = scored(marginal, marginal.at(coefficients, PENTAD_PHASES), group, low, high)

        def total(terms: np.ndarray) -> np.ndarray:
            return np.bincount(group, terms * counts, len(cells) * PENTADS).reshape(-1, PENTADS)

        sums = np.array([total(row) for row in scores])
        gradients = np.einsum("dsp,pd->sd", sums[marginal.owner[:size]], marginal.pentad_waves)
        return total(values).sum(1), gradients, np.split(scores, np.cumsum([len(c.counts) for c in cells])[:-1], 1)

    def information(self, station: int, scores: np.ndarray) -> np.ndarray:
        """Estimate a station's information from the outer products of its scores."""
        cells, products = self.cells[station], np.zeros((1, PENTADS, len(scores), len(scores)))
        for i, j in combinations_with_replacement(range(len(scores)), 2):
            sums = np.bincount(cells.pentad, cells.counts * scores[i] * scores[j], PENTADS)
            products[..., i, j] = products[..., j, i] = sums
        return in_coefficients(self.marginal, products)[0]
