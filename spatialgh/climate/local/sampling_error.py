"""The sampling error of stations' scores, from the weather that their days share in time and in space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from spatialgh.climate.local import anomalies, dependence
from spatialgh.climate.local.station_modes import HERMITE_ORDERS
from spatialgh.climate.marginals import Marginal

# The level that a complete record shows is its period's climate, so most of its sampling error is not smoothed
# away. It is counted with the shared error instead.
KEPT_WEATHER = 0.95
HISTORY_MARGIN = 2.0  # on the variance of slow drift, which is far larger at some stations than on average


@dataclass(frozen=True, eq=False)
class Weather:
    """How the stations' days depend on each other. Arrays have the stations on their first axis, except `common`.

    Attributes
    ----------
    predicted, explained
        From `anomalies.tie`.
    common
        For each Hermite polynomial, the share of its weather that neighbours have in common.
    memory, absorbed
        From `dependence.memory_weights`.
    """

    marginal: Marginal
    days: np.ndarray
    present: np.ndarray
    predicted: np.ndarray
    explained: np.ndarray
    common: np.ndarray
    memory: np.ndarray
    absorbed: np.ndarray

    @classmethod
    def of(
        cls,
        marginal: Marginal,
        days: np.ndarray,
        present: np.ndarray,
        points: np.ndarray,
        monthly: np.ndarray,
        lag_sums: np.ndarray,
    ) -> Weather:
        correlation = anomalies.Correlation.of(points, monthly)
        common = correlation(np.median(KDTree(points).query(points, 2)[0][:, 1])) ** np.arange(1, HERMITE_ORDERS + 1)
        common[0] = max(common[0], KEPT_WEATHER)
        counts = np.array([dependence.pentad_counts(days, row).sum(0) for row in present])
        years = np.maximum(counts.sum(1) / (counts > 0).sum(1) / 5, 1)  # in the seasons that it has
        orders = [*(parameter.harmonics for parameter in marginal.parameters[:-1]), 0, 0][:HERMITE_ORDERS]
        memory = dependence.memory_weights(lag_sums, years, orders)
        return cls(marginal, days, present, *anomalies.tie(points, monthly, correlation), common, *memory)

    @cached_property
    def _period(self) -> np.ndarray:
        return dependence.pentad_counts(self.days, np.ones(len(self.days)))

    def score_variances(self, station: int, hermite: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What dependence adds to the variance of a station's score; and all the weather's part, by polynomial."""
        counts, memory = dependence.pentad_counts(self.days, self.present[station]), self.memory[station]
        pairs = dependence.pair_sums(counts, self._period)
        fast = hermite.swapaxes(1, 2) @ np.tensordot(memory * dependence.WEATHER, pairs, 1) @ hermite
        # A change of site or screen stretches a range, so it moves the level and the spread together.
        history = np.sqrt(HISTORY_MARGIN * memory[:, -1])[:, None, None] * hermite
        history = history[:2].sum(0, keepdims=True) if self.marginal.multiplicative else history
        added = fast.sum(0) + (history.swapaxes(1, 2) @ pairs[-1] @ history).sum(0)
        return added, fast + hermite.swapaxes(1, 2) * counts.sum(0) @ hermite
