"""Scoring a network's days: those of any stations, or those of fitted stations that are left out in turn."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.daily import Daily
from spatialgh.climate.products.scoring import score_station
from spatialgh.climate.records import Records
from spatialgh.climate.spatial.neural_trend import FEWEST_STATIONS
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.errors import InputError, listed
from spatialgh.geo.places import station_table
from spatialgh.progress import each
from spatialgh.results.scores import Scores


def as_scores(frames: Mapping[str, Iterable[pd.DataFrame]], level: float) -> Scores:
    """Join the scores of each variable's stations."""
    rows = [frame.assign(variable=name)[["variable", *frame]] for name in frames for frame in frames[name]]
    if not rows:
        raise InputError("The stations have no values to score.")
    return Scores(pd.concat(rows, ignore_index=True), level)


def dataset_scores(
    part: Surfaces, stations: xr.Dataset, level: float, rng: np.random.Generator
) -> Iterator[pd.DataFrame]:
    """Yield the scores of each station of a Dataset that has values."""
    table, daily = station_table(stations, part.network.covariates), Daily.of(stations, part.variable)
    rows = np.flatnonzero(np.isfinite(daily.values).any(1))
    lost = table.iloc[rows].isna().any(axis=1).to_numpy() | ~part.covers(table.iloc[rows])
    if lost.any():
        names = listed(table["station_id"].iloc[rows[lost]])
        raise InputError(f"These stations lack a coordinate or a covariate, or lie outside the mesh: {names}.")
    for row in each(rows.tolist(), "Scoring"):
        yield score_station(part, table.iloc[[row]], daily, row, level, rng)


def station_scores(
    part: Surfaces, records: Records, rows: np.ndarray, folds: int, level: float
) -> Iterator[pd.DataFrame]:
    """Yield the scores of the fitted stations in `rows`. With `folds`, the smoothing is done again without each."""
    daily, rng = records.daily(part.network.rounding), np.random.default_rng(0)
    for held in each(np.array_split(rows, min(max(folds, 1), len(rows))), "Scoring"):
        fitted = _without(part, held) if folds else part
        for row in held.tolist():
            yield score_station(fitted, part.network.stations.iloc[[row]], daily, row, level, rng)


def _without(part: Surfaces, held: np.ndarray) -> Surfaces:
    kept, whole = np.delete(np.arange(len(part.network.stations)), held), part.pseudo_observations
    network = replace(part.network, stations=part.network.stations.iloc[kept].reset_index(drop=True), years=None)
    observed = replace(whole, precision=whole.precision[kept], information_vector=whole.information_vector[kept])
    neural = bool(part.trend) and len(kept) >= FEWEST_STATIONS
    return Surfaces.fit(part.variable, part.marginal, network, observed, neural)
