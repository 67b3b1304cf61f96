"""What `StationFit.check` finds doubtful in a fit."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from spatialgh.climate.daily import years_with_data
from spatialgh.climate.records import Records
from spatialgh.climate.seasons import PENTAD_PHASES
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.climate.weather.generator import observed_scores
from spatialgh.errors import listed
from spatialgh.results.checks import Finding


def findings(variable: str, part: Surfaces, records: Records | None, first_year: int) -> Iterator[Finding]:
    """Yield what is doubtful about one variable of a fit whose period starts in `first_year`."""
    stations = part.network.stations
    if (count := len(stations)) < 10:
        yield Finding(variable, f"With {count} stations, the map between them is mostly the prior.", "Add stations.")
    if not part.knows(PENTAD_PHASES).all():
        problem = "No station has data in part of the year, which comes out missing."
        yield Finding(variable, problem, "Add stations that do.")
    years = part.network.years
    if years is None and records is not None:
        years = years_with_data(records.days, records.values)
    if years is not None:
        yield from _separate_eras(variable, stations["station_id"].to_numpy(), years, first_year)
    if records is None:
        return
    scores = observed_scores(part, records.days, records.adjusted())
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
