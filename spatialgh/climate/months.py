"""The calendar of a record, and its monthly means and anomalies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from spatialgh.climate.seasons import elapsed_years, frequencies, ridge_regression
from spatialgh.language.waves import harmonics
from spatialgh.stations.variables import Variable

FEWEST_DAYS = 20
ORDER = 6
WILDEST = 5.0  # sds


@dataclass(frozen=True, eq=False)
class Calendar:
    """Consecutive `days` since 1970, and the months of the whole calendar years that hold them."""

    days: np.ndarray

    @cached_property
    def edges(self) -> np.ndarray:
        """The first day of each month, and of the one after the last."""
        first, last = self.days[[0, -1]].astype("datetime64[D]").astype("datetime64[Y]")
        months = np.arange(first, last + np.timedelta64(13, "M"), np.timedelta64(1, "M"))
        return months.astype("datetime64[D]").astype(int)

    @cached_property
    def month(self) -> np.ndarray:
        """Each day's month, counted from the first January."""
        return np.searchsorted(self.edges, self.days, "right") - 1

    @cached_property
    def _waves(self) -> np.ndarray:
        return harmonics(elapsed_years(self.days), ORDER)

    def in_months(self, days: pd.Series) -> np.ndarray:
        return np.interp(days, self.edges, np.arange(len(self.edges)))

    def in_days(self, months: pd.Series) -> np.ndarray:
        return np.interp(months, np.arange(len(self.edges)), self.edges).round().astype(int)

    def cycle(self, line: np.ndarray) -> np.ndarray:
        """Return one record's seasonal mean on each day."""
        present = np.isfinite(line)
        return self._waves @ ridge_regression(self._waves[present], line[present], 1e-6 + frequencies(ORDER) ** 4 / 20)

    def departures(self, line: np.ndarray) -> np.ndarray:
        """Return each day's departure from the seasonal mean. Wild ones are drawn in."""
        departures = line - self.cycle(line)
        limit = WILDEST * np.sqrt(np.nansum(departures**2) / max(np.isfinite(line).sum(), 1))
        return np.clip(departures, -limit, limit)

    def means(self, line: np.ndarray, fewest: int = FEWEST_DAYS) -> np.ndarray:
        """Return each month's mean, or NaN if under `fewest` of its days have a value."""
        present, size = np.isfinite(line), len(self.edges) - 1
        counts = np.bincount(self.month, present, size)
        return np.bincount(self.month[present], line[present], size) / np.where(counts < fewest, np.nan, counts)

    def anomalies(self, values: np.ndarray, variable: Variable) -> np.ndarray:
        """Return the (stations, months) anomalies of daily values. Where breaks multiply, each is a log ratio."""
        if not variable.multiplicative:
            return np.array([self.means(self.departures(line)) for line in values])
        ratios = np.array([self.means(line / np.maximum(self.cycle(line), 0.1 * variable.scale)) for line in values])
        return np.log(np.maximum(ratios, 0.05))


def finite_mean(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Return what `numpy.nanmean` does, without its warning where all values are missing."""
    count = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(count, count, np.nan)


def later_sums(breaks: np.ndarray, days: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return, for each day, the sum of the steps still to come. It brings that day to the latest segment."""
    return np.append(np.cumsum(steps[::-1])[::-1], 0)[np.searchsorted(breaks, days, "right")]
