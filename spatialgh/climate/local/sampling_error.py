"""The sampling error of stations' scores, from the weather that their days share in time and in space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spatialgh.climate.daily import Daily
from spatialgh.climate.local import anomalies, dependence
from spatialgh.climate.local.estimates import StationEstimate
from spatialgh.climate.local.normal_scores import HERMITE_ORDERS
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.months import Calendar
from spatialgh.climate.neighbours import nearest_others
from spatialgh.climate.seasons import PENTADS, pentad_numbers

# The level that a complete record shows is its period's climate, so most of its sampling error is not smoothed
# away. It is counted with the shared error instead.
KEPT_WEATHER = 0.95
HISTORY_MARGIN = 2.0  # on the variance of slow drift, which is far larger at some stations than on average


@dataclass(frozen=True, eq=False)
class SamplingError:
    """How the stations' days depend on each other. Arrays have the stations on their first axis, except `common`."""

    multiplicative: bool
    calendar: Calendar
    present: np.ndarray
    coverage: np.ndarray  # the share that it has of the days on which any station has a value
    predicted: np.ndarray  # This and the next are from `anomalies.kriged`.
    explained: np.ndarray
    common: np.ndarray  # for each Hermite polynomial, the share of its weather that neighbours have in common
    memory: np.ndarray  # This and the next are from `dependence.memory_weights`.
    absorbed: np.ndarray

    @classmethod
    def of(
        cls, marginal: SeasonalMarginal, daily: Daily, points: np.ndarray, estimates: list[StationEstimate]
    ) -> SamplingError:
        present, monthly = np.isfinite(daily.values), np.array([estimate.monthly for estimate in estimates])
        correlation = anomalies.Correlation.of(points, monthly)
        kriged = anomalies.kriged(points, monthly, correlation)
        spacing = np.median(nearest_others(points, 1)[0].min(1, initial=np.inf))
        common = correlation(spacing) ** np.arange(1, HERMITE_ORDERS + 1)
        common[0] = max(common[0], KEPT_WEATHER)

        counts = np.array([dependence.pentad_counts(daily.days, row).sum(0) for row in present])
        years = np.maximum(counts.sum(1) / (counts > 0).sum(1) / 5, 1)  # in the seasons that it has
        orders = [*(parameter.harmonics for parameter in marginal.parameters[:-1]), 0, 0][:HERMITE_ORDERS]
        memory = dependence.memory_weights(np.array([estimate.lag_sums for estimate in estimates]), years, orders)
        coverage = present.sum(1) / present.any(0).sum()
        return cls(marginal.multiplicative, Calendar(daily.days), present, coverage, *kriged, common, *memory)

    @cached_property
    def _period(self) -> np.ndarray:
        return dependence.pentad_counts(self.calendar.days, np.ones(len(self.calendar.days)))

    def anomaly_sums(self, station: int) -> np.ndarray:
        """Return the sum of the predicted anomalies over a station's days in each pentad."""
        present = self.present[station]
        pentads = pentad_numbers(self.calendar.days[present]) % PENTADS
        return np.bincount(pentads, self.predicted[station].ravel()[self.calendar.month[present]], PENTADS)

    def unshared_variance(self, station: int, hermite: np.ndarray) -> np.ndarray:
        """Return what dependence adds to the variance of a station's score, less what its neighbours share."""
        added, by_order = self.score_variances(station, hermite)
        shared = self.common * self.coverage[station]
        shared[0] += self.explained[station] * (1 - self.coverage[station])
        return added - np.tensordot(shared, by_order, 1)

    def score_variances(self, station: int, hermite: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what dependence adds to the variance of a station's score, and each polynomial's from the weather."""
        counts, memory = dependence.pentad_counts(self.calendar.days, self.present[station]), self.memory[station]
        pairs = dependence.pair_sums(counts, self._period)
        same_day = hermite.mT * counts.sum(0) @ hermite
        other_days = hermite.mT @ np.tensordot(memory * dependence.WEATHER, pairs, 1) @ hermite
        drift = np.sqrt(HISTORY_MARGIN * memory[:, -1])[:, None, None] * hermite
        if self.multiplicative:  # A change of site or screen then moves the level and the spread together.
            drift = drift[:2].sum(0, keepdims=True)
        return other_days.sum(0) + (drift.mT @ pairs[-1] @ drift).sum(0), same_day + other_days
