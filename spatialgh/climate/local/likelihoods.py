"""Each station's likelihood of its seasonal coefficients, as if its days were independent.

A score here is the gradient of a log likelihood.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import numpy as np

from spatialgh.climate.daily import Cells
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS
from spatialgh.compiled import in_batches
from spatialgh.executables import cached_jit

BATCH = 32_768


@cached_jit(static_argnums=0)
def _scored(marginal: SeasonalMarginal, links: Any, low: Any, high: Any) -> tuple[jax.Array, jax.Array]:
    values, backward = jax.vjp(lambda links: marginal.log_prob_between(links, low, high), links)
    return values, backward(np.ones(values.shape))[0]


def scored(marginal: SeasonalMarginal, links: np.ndarray, group: np.ndarray, low: np.ndarray, high: np.ndarray) -> Any:
    """Return the log probabilities of intervals and their (parameters, intervals) scores, each at its group's links."""
    flat = links[: marginal.count].reshape(marginal.count, -1)
    return in_batches(partial(_scored, marginal), len(low), BATCH, lambda i: (flat[:, group[i]], low[i], high[i]))


def in_coefficients(marginal: SeasonalMarginal, by_pentad: np.ndarray) -> np.ndarray:
    """Sum (stations, pentads, parameters, parameters) matrices into one in the coefficients for each station."""
    owner, waves = marginal.owner[: marginal.size], marginal.waves(PENTAD_PHASES)[:, : marginal.size]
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
        gradients = np.einsum("dsp,pd->sd", sums[marginal.owner[:size]], marginal.waves(PENTAD_PHASES)[:, :size])
        return total(values).sum(1), gradients, np.split(scores, np.cumsum([len(c.counts) for c in cells])[:-1], 1)

    def information(self, station: int, scores: np.ndarray) -> np.ndarray:
        """Estimate a station's information from the outer products of its scores."""
        cells, products = self.cells[station], np.zeros((1, PENTADS, len(scores), len(scores)))
        for i, j in combinations_with_replacement(range(len(scores)), 2):
            sums = np.bincount(cells.pentad, cells.counts * scores[i] * scores[j], PENTADS)
            products[..., i, j] = products[..., j, i] = sums
        return in_coefficients(self.marginal, products)[0]
