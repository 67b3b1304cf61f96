"""Quality control: masking values that cannot be right, with one module for each check."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from spatialgh.stations.quality import screening
from spatialgh.stations.quality.isolated import GAP
from spatialgh.stations.quality.limits import check_order, impossible
from spatialgh.stations.quality.marks import marked
from spatialgh.stations.variables import TEMPERATURES, Variable

REASONS = {
    "flagged": "failed the publisher's quality checks",
    "repeated": "were given twice, with different values",
    "impossible": "lay beyond the world's records, or the variable's limits",
    "isolated": f"lay over {GAP:g} degC from the other values of their station and calendar month",
    "crossed": "had the minimum above the maximum",
    "stuck": "came from a stuck sensor",
    "zero": "were zeros or other codes that stood for missing values",
    "copied": "were part of a month or a year that stands twice in its record",
    "contradicted": "were contradicted by neighbouring stations",
}
SCREENING = ["isolated", "stuck", "zero", "copied", "contradicted"]  # the reasons that can be turned off


def clean(
    stations: xr.Dataset,
    counts: dict[str, np.ndarray],
    screened: set[str],
    variables: Mapping[str, Variable] = TEMPERATURES,
    *,
    screen: bool = True,
) -> xr.Dataset:
    """Mask in place, and add `masked`: the count for each reason and station.

    Parameters
    ----------
    stations, counts, screened
        What `gather` gives. Stations that were screened before serve as witnesses, and are not screened again.
    variables
        Those that were read. Only the temperatures are screened.
    screen
        If false, only impossible and crossed values are masked, and fits leave the result unscreened too.
    """
    ids = stations["station_id"].to_numpy()
    counts = {reason: np.zeros(len(ids), int) + counts.get(reason, 0) for reason in REASONS}
    values = {name: stations[name].to_numpy() for name in variables if name in stations}
    for name, array in values.items():
        beyond = impossible(array, variables[name], ids)
        array[beyond] = np.nan
        counts["impossible"] += beyond.sum(1)
    if has_extremes := "tmax" in values and "tmin" in values:
        check_order(values["tmax"], values["tmin"])
    if (
        screen
        and variables == TEMPERATURES
        and (rows := [row for row, station in enumerate(ids) if station not in screened])
    ):
        screening.screen(stations, values, rows, counts)
    if has_extremes:
        crossed = values["tmin"] > values["tmax"]
        values["tmax"][crossed] = values["tmin"][crossed] = np.nan
        counts["crossed"] += 2 * crossed.sum(1)
    masked = (("reason", "station"), np.array(list(counts.values())), {"long_name": "number of values masked"})
    return marked(stations.assign(masked=masked).assign_coords(reason=list(REASONS)), screen)
