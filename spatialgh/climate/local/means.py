"""Holding a nearly complete record's seasonal mean to its data.

A family that fits imperfectly has a likelihood whose mean misses the data's, and smoothing moves it further.
But a complete record's mean is known: it is the period's. So the seasonal mean enters as an observation of
its own, whose weight grows as the share of missing days falls.
"""

from typing import NamedTuple

import numpy as np

from spatialgh.climate.daily import Cells
from spatialgh.climate.local.dependence import DEPENDENCE
from spatialgh.climate.local.station_modes import INNER_SCORES, hermite
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS
from spatialgh.language.waves import harmonics

MOST_WEIGHT = 30.0  # beside that of as many independent days


class SeasonalMean(NamedTuple):
    """By pentad: the days, the sum of their departures from the fitted mean, its sd, and the mean's slopes."""

    counts: np.ndarray
    departures: np.ndarray
    sds: np.ndarray
    slopes: np.ndarray
    waves: np.ndarray

    @classmethod
    def of(cls, marginal: Marginal, cells: Cells, edges: np.ndarray, scores: np.ndarray) -> SeasonalMean:
        """`edges` are the quantiles at SCORE_EDGES, and `scores` the score's Hermite coefficients."""
        nodes, weights = INNER_SCORES
        values = np.clip(edges, *marginal.support)
        series = values * weights @ hermite(nodes)
        departures = np.clip(cells.middle, *values[cells.pentad][:, [0, -1]].T) - (values @ weights)[cells.pentad]
        counts, sums = (np.bincount(cells.pentad, cells.counts * term, PENTADS) for term in (1, departures))
        waves = harmonics(PENTAD_PHASES, marginal.parameters[0].harmonics)
        sds = np.maximum(series[:, 0], 0.01 * marginal.scale)
        return cls(counts, sums, sds, np.einsum("pk,kpd->pd", series, scores), waves)

    def observation(self, coverage: float, explained: float) -> tuple[np.ndarray, np.ndarray]:
        """The precision that it adds, and the (coefficients, pentads) slopes of its score in `departures`."""
        weight = min(coverage**3 / (DEPENDENCE * (1 - explained) * (1 - coverage) + 1e-9), MOST_WEIGHT)
        weighted = self.waves.T / self.sds**2
        slopes = weighted * self.counts @ self.slopes
        gain = weight * slopes.T @ np.linalg.pinv(weighted * self.counts @ self.waves, 1e-3, hermitian=True)
        return gain @ slopes, gain @ weighted
