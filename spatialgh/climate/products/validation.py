"""Judging a station fit by the daily values that it kept."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from spatialgh.climate.daily import years_with_data
from spatialgh.climate.products.scoring import score_station
from spatialgh.climate.records import Records
from spatialgh.climate.seasons import PENTAD_PHASES
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.climate.spatial.trend import FEWEST_STATIONS
from spatialgh.climate.weather.generator import mapped
from spatialgh.errors import listed
from spatialgh.progress import each
from spatialgh.results.checks import Finding


def station_scores(
    part: Surfaces, records: Records, rows: np.ndarray, folds: int, level: float
) -> Iterator[pd.DataFrame]:
    """The scores of these stations' days; with `folds`, from smoothing the others again without them."""
    stations, rng = part.network.stations, np.random.default_rng(0)
    daily = records.daily(part.network.steps)
    for held in each(np.array_split(rows, min(max(folds, 1), len(rows))), "Scoring"):
        fitted = _without(part, held) if folds else part
        for row in held.tolist():
            scores = score_station(fitted, stations.iloc[[row]], daily, row, level, rng)
            yield pd.DataFrame({"station_id": stations["station_id"].iloc[row], **scores})


def _without(part: Surfaces, held: np.ndarray) -> Surfaces:
    kept, old = np.delete(np.arange(len(part.network.stations)), held), part.summaries
    network = replace(part.network, stations=part.network.stations.iloc[kept].reset_index(drop=True), years=None)
    summaries = replace(old, precision=old.precision[kept], pull=old.pull[kept])
    neural = bool(part.trend) and len(kept) >= FEWEST_STATIONS
    return Surfaces.fit(part.variable, part.marginal, network, summaries, neural)


def findings(variable: str, part: Surfaces, records: Records | None, first_year: int) -> Iterator[Finding]:
    """What is doubtful about one variable of a fit whose period starts in `first_year`."""
    stations = part.network.stations
    if len(stations) < 10:
        yield Finding(
            variable, f"With {len(stations)} stations, the map between them is mostly the prior.", "Add stations."
        )
    if not part.knows(PENTAD_PHASES).all():
        yield Finding(
            variable, "No station has data in part of the year, which comes out missing.", "Add stations that do."
        )
    years = part.network.years
    if years is None and records is not None:
        years = years_with_data(records.days, records.values)
    if years is not None:
        yield from _separate_eras(variable, stations["station_id"].to_numpy(), years, first_year)
    if records is None:
        return
    scores = mapped(part.marginal, part.at(stations, True).mean, records.days, records.adjusted(), to_scores=True)
    counts = np.isfinite(scores).sum(1)
    outside = (np.abs(scores) > 1.645).sum(1) / counts
    if (off := np.abs(outside - 0.1) > 0.04 + 3 / np.sqrt(counts)).any():
        yield Finding(
            listed(stations["station_id"][off]),
            f"Far more or fewer than a tenth of these stations' days lie outside their 90% bands of the {variable}.",
            "Plot them with `spatialgh station`, and look for breaks, wrong units or filled-in values.",
        )


def _separate_eras(variable: str, ids: np.ndarray, years: np.ndarray, first_year: int) -> Iterator[Finding]:
    """Name the groups of stations that no chain of shared years connects. `years` is (stations, years)."""
    incidence = sparse.csr_array(years, dtype=int)
    era_of_year = connected_components(incidence.T @ incidence, directed=False)[1]
    era_of_station = era_of_year[years.argmax(1)]
    groups = []
    for era in np.unique(era_of_station):
        span = first_year + np.flatnonzero(era_of_year == era)
        groups.append(f"{listed(ids[era_of_station == era], 20)} in {span[0]}-{span[-1]}")
    if len(groups) > 1:
        yield Finding(
            variable,
            f"These groups of stations share no years: {'; '.join(groups)}. "
            "A change of climate between their years shows in the map as a difference between their places.",
            "Add a station whose record overlaps them, or fit each group's years apart.",
        )
