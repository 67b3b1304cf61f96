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

from spatialgh.climate.families.linked import LinkedFamily
from spatialgh.climate.local.dependence import DEPENDENCE
from spatialgh.climate.local.normal_scores import with_atoms
from spatialgh.climate.local.pseudo_observations import PseudoObservations
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.records import Records
from spatialgh.climate.seasons import elapsed_years, seasonal_slope
from spatialgh.climate.single_precision import in_single_precision, links_of
from spatialgh.climate.spatial.rotation import Rotation
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.climate.weather.process import WeatherProcess
from spatialgh.compiled import chunks
from spatialgh.executables import cached_jit
from spatialgh.language.waves import harmonics
from spatialgh.stations.names import station_rows

BATCH = 16_384
WILDEST = 3.8  # normal score of an observation
COUPLING_ORDER = 2


@cached_jit(static_argnums=0)
def _transformed(to_scores: bool, family: LinkedFamily, links: Any, values: Any) -> list[jax.Array]:
    distribution = family.distribution(links)
    if to_scores:
        return [distribution.to_normal(values)]
    return [jnp.clip(distribution.from_normal(values), *family.support)]


def transformed(
    marginal: SeasonalMarginal, coefficients: np.ndarray, days: np.ndarray, values: np.ndarray, *, to_scores: bool
) -> np.ndarray:
    """Turn (places, days) normal scores into values, or values into normal scores."""
    result, function = np.empty(values.shape, np.float32), partial(_transformed, to_scores, marginal.linked)
    for some in chunks(np.arange(len(days)), max(1, 32 * BATCH // len(values))):
        links = links_of(marginal, coefficients, elapsed_years(days[some])).reshape(marginal.count + 1, -1)
        (found,) = in_single_precision(function, BATCH, links, np.nan_to_num(values.T[some]).ravel())
        result.T[some] = found.reshape(len(some), -1)
    return np.where(np.isnan(values), np.nan, result)


def observed_scores(part: Surfaces, days: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the normal scores of the fitted stations' (stations, days) values."""
    scores = transformed(part.marginal, part.at(part.network.stations, True).mean, days, values, to_scores=True)
    low, high = part.marginal.support
    return with_atoms(scores, (values >= high).astype(np.int8) - (values <= low))


@dataclass(frozen=True, eq=False)
class VariableWeather:
    """One variable's process, with the (stations, days) scores that it was fitted to and the adjusted values."""

    process: WeatherProcess
    scores: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class WeatherGenerator:
    """The weather of each variable. With two, `coupling` has the surfaces of their correlation."""

    parts: Mapping[str, Surfaces]
    variables: list[VariableWeather]
    days: np.ndarray
    coupling: Surfaces | None

    @classmethod
    def fit(cls, parts: Mapping[str, Surfaces], records: Mapping[str, Records]) -> WeatherGenerator:
        variables, coupling, days = list[VariableWeather](), None, next(iter(records.values())).days
        for name, part in parts.items():
            values, stations = records[name].adjusted(), part.network.stations
            scores = observed_scores(part, days, values).clip(-WILDEST, WILDEST)
            if variables:
                rows = station_rows(variables[0].process.network.stations["station_id"], stations["station_id"])
                first = np.where(rows[:, None] < 0, np.nan, variables[0].scores[rows])
                coupling = _coupling(part, days, first, scores)
                r = correlation(coupling.at(stations, True).mean, days)
                scores = (scores - r * first) / np.sqrt(1 - r * r)
            variables.append(VariableWeather(WeatherProcess.fit(part.network, scores), scores, values))
        return cls(parts, variables, days, coupling)


def correlation(coefficients: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Return the (places, days) correlation of the two variables' scores, from the coupling's coefficients."""
    return np.clip(coefficients @ harmonics(elapsed_years(days), COUPLING_ORDER).T, -0.95, 0.95)


def _coupling(part: Surfaces, days: np.ndarray, first: np.ndarray, second: np.ndarray) -> Surfaces:
    """Regress the second score on the first at each station, and smooth the seasonal slopes in space."""
    slopes = [seasonal_slope(days, x, y, COUPLING_ORDER) for x, y in zip(first, second, strict=True)]
    precision, vector = (np.array(arrays) / DEPENDENCE for arrays in zip(*slopes, strict=True))
    observed = PseudoObservations(precision, vector, np.zeros_like(precision[0]), part.pseudo_observations.days)
    return part.fit_others(observed, Rotation(np.zeros(vector.shape[1]), 0.15 * np.eye(vector.shape[1])))
