"""Scores of daily values under the posterior predictive distribution at their station."""

from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid
from scipy.special import logsumexp

from spatialgh.climate.daily import Daily
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS
from spatialgh.climate.station_modes import BATCH, score_edges
from spatialgh.climate.surfaces import Surfaces
from spatialgh.compiled import in_batches
from spatialgh.inference.cubature import cubature
from spatialgh.results.scores import interval_score

GRID = 160


@jax.jit(static_argnums=0)
def _between(marginal: Marginal, links: Any, low: Any, high: Any) -> jax.Array:
    return marginal.log_prob_between(links, low, high)


def _predictive_links(surfaces: Surfaces, place: pd.DataFrame) -> np.ndarray:
    """(K, pentads, nodes) equally weighted links that have the posterior's mean and covariance in each pentad."""
    marginal, coefficients = surfaces.marginal, surfaces.at(place, station_term=True)
    slopes = marginal.waves(PENTAD_PHASES)[:, None] * (marginal.owner == np.arange(marginal.count)[:, None])
    roots = np.linalg.cholesky(slopes @ coefficients.covariance(0) @ slopes.swapaxes(1, 2))
    links = marginal.at(coefficients.mean, PENTAD_PHASES)[: marginal.count, 0]
    return links[..., None] + (roots @ cubature(marginal.count, 16)[0].T).swapaxes(0, 1)


def score_station(
    surfaces: Surfaces, place: pd.DataFrame, daily: Daily, station: int, level: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The columns of `Scores.rows`, with `time`, for the days on which a station has a value.

    The log score is minus the log of the rounding interval's probability over its width.
    """
    marginal, links, cells = surfaces.marginal, _predictive_links(surfaces, place), daily.cells(station)
    nodes = links.shape[2]

    def log_prob(pentad: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        def arguments(index: np.ndarray) -> tuple[np.ndarray, ...]:
            row, node = np.divmod(index, nodes)
            return links[:, pentad[row], node], low[row], high[row]

        values = in_batches(partial(_between, marginal), len(low) * nodes, BATCH, arguments)
        return logsumexp(values.reshape(-1, nodes), axis=1) - np.log(nodes)

    def cdf(pentad: np.ndarray, value: np.ndarray) -> np.ndarray:
        return np.exp(log_prob(pentad, np.full(len(value), -np.inf), value))

    edges = score_edges(marginal, links).reshape(PENTADS, -1)
    grid = np.linspace(np.maximum(edges.min(1), 0 if marginal.positive else -np.inf), edges.max(1), GRID, axis=1)
    table = cdf(np.repeat(np.arange(PENTADS), GRID), grid.ravel()).reshape(grid.shape)
    under, over = (cumulative_trapezoid(part**2, grid, initial=0) for part in (table, 1 - table))
    means = grid[:, 0] + np.trapezoid(1 - table, grid)

    y, pentad = daily.values[station, cells.present], cells.pentad[cells.cell_of]
    crps, low, high = np.empty((3, len(y)))
    for index in np.unique(pentad):
        rows, x = pentad == index, grid[index]
        beyond = np.abs(y[rows] - np.clip(y[rows], x[0], x[-1]))
        crps[rows] = np.interp(y[rows], x, under[index] + over[index, -1] - over[index]) + beyond
        low[rows], high[rows] = np.interp([(1 - level) / 2, (1 + level) / 2], table[index], x)
    logs = log_prob(cells.pentad, cells.low, cells.high)
    widths = np.where(np.isfinite(cells.low), cells.high - cells.low, 2 * cells.high)
    tops = cdf(cells.pentad, cells.high)
    return {
        "time": daily.days[cells.present].astype("datetime64[D]"),
        "observed": y,
        "mean": means[pentad],
        "log_score": (np.log(widths) - logs)[cells.cell_of],
        "crps": crps,
        "interval_score": interval_score(y, low, high, level),
        "pit": np.clip(tops[cells.cell_of] - rng.random(len(y)) * np.exp(logs)[cells.cell_of], 0, 1),
    }
