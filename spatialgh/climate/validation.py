"""Judging a station fit by the daily values that it kept."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from spatialgh.climate.records import Records
from spatialgh.climate.scoring import score_station
from spatialgh.climate.seasons import PENTAD_PHASES
from spatialgh.climate.surfaces import Surfaces
from spatialgh.climate.trend import FEWEST_STATIONS
from spatialgh.climate.weather.generator import mapped
from spatialgh.errors import listed
from spatialgh.progress import each
from spatialgh.results.checks import Finding


def station_scores(
    part: Surfaces, records: Records, rows: np.ndarray, folds: int, level: float
) -> Iterator[pd.DataFrame]:
    """The scores of these stations' days; with `folds`, from smoothing the others again without them."""
    stations, rng = part.network.stations, np.random.default_rng(0)
    daily = records.daily(stations["step"].to_numpy())
    for held in each(np.array_split(rows, min(max(folds, 1), len(rows))), "Scoring"):
        fitted = _without(part, held) if folds else part
        for row in held.tolist():
            scores = score_station(fitted, stations.iloc[[row]], daily, row, level, rng)
            yield pd.DataFrame({"station_id": stations["station_id"].iloc[row], **scores})


def _without(part: Surfaces, held: np.ndarray) -> Surfaces:
    kept, old = np.delete(np.arange(len(part.network.stations)), held), part.summaries
    network = replace(part.network, stations=part.network.stations.iloc[kept].reset_index(drop=True))
    summaries = replace(old, precision=old.precision[kept], pull=old.pull[kept])
    neural = bool(part.trend) and len(kept) >= FEWEST_STATIONS
    return Surfaces.fit(part.quantity, part.marginal, network, summaries, neural)


def findings(variable: str, part: Surfaces, records: Records | None) -> Iterator[Finding]:
    stations = part.network.stations
    if len(stations) < 10:
        yield Finding(
            variable, f"With {len(stations)} stations, the map between them is mostly the prior.", "Add stations."
        )
    if not part.knows(PENTAD_PHASES).all():
        yield Finding(
            variable, "No station has data in part of the year, which comes out missing.", "Add stations that do."
        )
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
