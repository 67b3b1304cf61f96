"""Scores of daily values under the posterior predictive distribution at their station."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from spatialgh.climate.daily import Daily
from spatialgh.climate.local.likelihoods import scored
from spatialgh.climate.local.normal_scores import quantile_table
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.inference.cubature import cubature
from spatialgh.results.row_distributions import RowDistributions
from spatialgh.results.scores import interval_score

GRID = 160


@dataclass(frozen=True, eq=False)
class _Tabulated(RowDistributions):
    """Days' distributions, from the (pentads, GRID) values of each pentad's CDF on an even grid."""

    grid: np.ndarray
    table: np.ndarray
    pentad: np.ndarray

    def cdf(self, value: np.ndarray) -> np.ndarray:
        first, last = self.grid[self.pentad, 0], self.grid[self.pentad, -1]
        place = np.clip((value - first) / (last - first), 0, 1) * (GRID - 1)
        return np.interp(self.pentad * GRID + place, np.arange(self.table.size), self.table.ravel())

    def quantile(self, probability: float) -> np.ndarray:
        by_pentad = [np.interp(probability, *pair) for pair in zip(self.table, self.grid, strict=True)]
        return np.array(by_pentad)[self.pentad]


def _predictive_links(surfaces: Surfaces, place: pd.DataFrame) -> np.ndarray:
    """Return (parameters, pentads, nodes) links, which have the posterior's mean and covariance in each pentad."""
    marginal, coefficients = surfaces.marginal, surfaces.at(place, station_term=True)
    slopes = marginal.waves(PENTAD_PHASES)[:, None] * (marginal.owner == np.arange(marginal.count)[:, None])
    roots = np.linalg.cholesky(slopes @ coefficients.covariances()[0] @ slopes.swapaxes(1, 2))
    links = marginal.at(coefficients.mean, PENTAD_PHASES)[: marginal.count, 0]
    return links[..., None] + (roots @ cubature(marginal.count, 16)[0].T).swapaxes(0, 1)


def score_station(
    surfaces: Surfaces, place: pd.DataFrame, daily: Daily, station: int, level: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Return the columns of `Scores.rows`, with `station_id` and `time`, for the days on which a station has a value.

    The log score is minus the log of the rounding interval's probability over its width.
    """
    marginal, links, cells = surfaces.marginal, _predictive_links(surfaces, place), daily.cells(station)
    nodes = links.shape[2]

    def log_prob(pentad: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        group = (pentad * nodes + np.arange(nodes)[:, None]).ravel()
        values = scored(marginal, links, group, np.tile(low, nodes), np.tile(high, nodes))[0]
        return logsumexp(values.reshape(nodes, -1), axis=0) - np.log(nodes)

    def cdf(pentad: np.ndarray, value: np.ndarray) -> np.ndarray:
        return np.exp(log_prob(pentad, np.full(len(value), -np.inf), value))

    quantiles = np.clip(quantile_table(marginal, links).reshape(PENTADS, -1), *marginal.support)
    grid = np.linspace(quantiles.min(1), quantiles.max(1), GRID, axis=1)
    table = cdf(np.repeat(np.arange(PENTADS), GRID), grid.ravel()).reshape(grid.shape)
    means = grid[:, 0] + np.trapezoid(1 - table, grid)

    y, pentad = daily.values[station, cells.present], cells.pentad[cells.cell_of]
    low, high = map(_Tabulated(grid, table, pentad).quantile, [(1 - level) / 2, (1 + level) / 2])
    distinct, distinct_of = np.unique([pentad, y], axis=1, return_inverse=True)  # rounding makes many days alike
    logs = log_prob(cells.pentad, cells.low, cells.high)
    tops = cdf(cells.pentad, cells.high)
    columns = {
        "station_id": place["station_id"].item(),
        "time": daily.days[cells.present].astype("datetime64[D]"),
        "observed": y,
        "mean": means[pentad],
        "log_score": (np.log(cells.width) - logs)[cells.cell_of],
        "crps": _Tabulated(grid, table, distinct[0].astype(int)).crps(distinct[1])[distinct_of],
        "interval_score": interval_score(y, low, high, level),
        "pit": np.clip(tops[cells.cell_of] - rng.random(len(y)) * np.exp(logs)[cells.cell_of], 0, 1),
    }
    return pd.DataFrame(columns)
