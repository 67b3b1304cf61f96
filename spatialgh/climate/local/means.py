"""Holding a nearly complete record's seasonal mean to its data.

A family that fits imperfectly has a likelihood whose mean misses the data's, and smoothing moves it further.
But a complete record's mean is known: it is the period's. So the seasonal mean enters as an observation of
its own, whose weight grows as the share of missing days falls.
"""

from typing import NamedTuple

import numpy as np

from spatialgh.climate.daily import Cells
from spatialgh.climate.local.dependence import DEPENDENCE
from spatialgh.climate.local.normal_scores import NODES, WEIGHTS, hermite
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS
from spatialgh.language.waves import harmonics

MOST_WEIGHT = 30.0  # beside that of as many independent days


class SeasonalMean(NamedTuple):
    """Each pentad has its days, their summed departure from the fitted mean, a day's sd and the mean's slopes."""

    counts: np.ndarray
    departures: np.ndarray
    sds: np.ndarray
    slopes: np.ndarray
    waves: np.ndarray

    @classmethod
    def of(cls, marginal: SeasonalMarginal, cells: Cells, quantiles: np.ndarray, scores: np.ndarray) -> SeasonalMean:
        """Build it from a station's `quantile_table`, and the Hermite series of its score."""
        values = np.clip(quantiles, *marginal.support)
        series = values * WEIGHTS @ hermite(NODES)
        departures = np.clip(cells.middle, *values[cells.pentad][:, [0, -1]].T) - (values @ WEIGHTS)[cells.pentad]
        counts, sums = (np.bincount(cells.pentad, cells.counts * term, PENTADS) for term in (1, departures))
        waves = harmonics(PENTAD_PHASES, marginal.parameters[0].harmonics)
        sds = np.maximum(series[:, 0], 0.01 * marginal.scale)
        return cls(counts, sums, sds, np.einsum("pk,kpd->pd", series, scores), waves)

    def observation(self, coverage: float, explained: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the precision that it adds, and the (coefficients, pentads) slopes of its score in `departures`."""
        weight = min(coverage**3 / (DEPENDENCE * (1 - explained) * (1 - coverage) + 1e-9), MOST_WEIGHT)
        weighted = self.waves.T / self.sds**2
        slopes = weighted * self.counts @ self.slopes
        gain = weight * slopes.T @ np.linalg.pinv(weighted * self.counts @ self.waves, 1e-3, hermitian=True)
        return gain @ slopes, gain @ weighted
