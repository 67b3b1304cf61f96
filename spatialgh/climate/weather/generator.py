"""What a fit says about daily weather: each day's marginal, and the processes behind the normal scores.

With both variables, the range's score is r times the mean's, plus sqrt(1 - r^2) times a process of its own. The
correlation r varies with place and season.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from spatialgh.climate.local.dependence import DEPENDENCE
from spatialgh.climate.local.summaries import Summaries
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.records import Records
from spatialgh.climate.seasons import elapsed_years
from spatialgh.climate.spatial.components import Rotation
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.climate.weather.process import Process
from spatialgh.compiled import in_batches
from spatialgh.language.waves import harmonics
from spatialgh.stations.names import station_rows

BATCH = 65_536
WILDEST = 3.8  # normal score of an observation
COUPLING_ORDER = 2


@jax.jit(static_argnums=(0, 1))
def _mapped(marginal: Marginal, to_scores: bool, links: Any, values: Any) -> jax.Array:
    distribution = marginal.distribution(links)
    return (
        distribution.to_normal(values) if to_scores else jnp.clip(distribution.from_normal(values), *marginal.support)
    )


def _taken(columns: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return columns[:-1].take(index, 1), columns[-1, index]


def mapped(
    marginal: Marginal, coefficients: np.ndarray, days: np.ndarray, values: np.ndarray, *, to_scores: bool
) -> np.ndarray:
    """(places, days) normal scores as values, or the other way round."""
    result = np.empty(values.shape, np.float32)
    for rows in np.array_split(np.arange(len(values)), -(-values.size // (16 * BATCH)) or 1):
        links = marginal.at(coefficients[rows], elapsed_years(days)).astype(np.float32).reshape(marginal.count + 1, -1)
        columns = np.vstack([links, np.nan_to_num(values[rows]).ravel()], dtype=np.float32)
        with jax.enable_x64(False):
            found = in_batches(partial(_mapped, marginal, to_scores), columns.shape[1], BATCH, partial(_taken, columns))
        result[rows] = found.reshape(len(rows), len(days))
    return np.where(np.isnan(values), np.nan, result)


@dataclass(frozen=True, eq=False)
class Source:
    """One process, with its (stations, days) observed scores, and the variable's adjusted values there."""

    process: Process
    scores: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Generator:
    parts: Mapping[str, Surfaces]
    sources: dict[str, Source]
    days: np.ndarray
    coupling: Surfaces | None

    @classmethod
    def fit(cls, parts: Mapping[str, Surfaces], records: Mapping[str, Records]) -> Generator:
        sources, coupling, days = dict[str, Source](), None, next(iter(records.values())).days
        for variable, part in parts.items():
            values, stations = records[variable].adjusted(), part.network.stations
            scores = mapped(part.marginal, part.at(stations, True).mean, days, values, to_scores=True).clip(
                -WILDEST, WILDEST
            )
            if sources:
                rows = station_rows(records["mean"].ids, stations["station_id"])
                first = np.where(rows[:, None] < 0, np.nan, sources["mean"].scores[rows])
                coupling = _coupling(part, days, first, scores)
                r = correlation(coupling.at(stations, True).mean, days)
                scores = (scores - r * first) / np.sqrt(1 - r * r)
            sources[variable] = Source(Process.fit(part.network, scores), scores, values)
        return cls(parts, sources, days, coupling)

    def coupling_at(self, places: pd.DataFrame) -> np.ndarray | None:
        return self.coupling.at(places, True).mean if self.coupling else None


def correlation(coefficients: np.ndarray, days: np.ndarray) -> np.ndarray:
    return np.clip(coefficients @ harmonics(elapsed_years(days), COUPLING_ORDER).T, -0.95, 0.95)


def _coupling(part: Surfaces, days: np.ndarray, first: np.ndarray, second: np.ndarray) -> Surfaces:
    """The seasonal regression of one score on the other at each station, smoothed in space."""
    waves, both = harmonics(elapsed_years(days), COUPLING_ORDER), np.isfinite(first + second)
    x, y, size = np.where(both, first, 0), np.where(both, second, 0), waves.shape[1]
    precision = (x * x @ (waves[:, :, None] * waves[:, None]).reshape(len(days), -1)).reshape(-1, size, size)
    summaries = Summaries(
        precision / DEPENDENCE, x * y @ waves / DEPENDENCE, np.zeros((size, size)), part.summaries.days
    )
    return part.smoothing(summaries, Rotation(np.zeros(size), 0.15 * np.eye(size)))
