"""The one Dataset that the series of all files make, with a rule for days that are given twice."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.stations.contents import Contents, Note, Series, check_size, station_dataset
from spatialgh.stations.locations import locate
from spatialgh.stations.variables import Variable


def assemble(
    files: Sequence[Contents], variables: Mapping[str, Variable]
) -> tuple[xr.Dataset, dict[str, np.ndarray], list[Note]]:
    """The Dataset, how many values of each station were masked as flagged or as repeated, and the notes.

    The files' series are taken out of them, so that their memory is freed as the Dataset fills.
    """
    groups = defaultdict[tuple[str, str], list[Series]](list)
    for series in (series for contents in files for series in contents.series if len(series.days)):
        groups[series.station, series.variable].append(series)
    stations = pd.Index(list(dict.fromkeys(station for station, _ in groups)))
    first = min(int(series.days.min()) for parts in groups.values() for series in parts)
    length = max(int(series.days.max()) for parts in groups.values() for series in parts) - first + 1
    span = f"{len(stations):,} stations over {length / 365.25:.0f} years"
    check_size(len(stations) * length, span, "Give --years, or")
    places, notes = locate(files, stations)
    for contents in files:
        contents.series = []
    values = {name: np.full((len(stations), length), np.nan) for name in {variable for _, variable in groups}}
    counts = {reason: np.zeros(len(stations), int) for reason in ("flagged", "repeated")}
    for station, variable in list(groups):
        row = stations.get_loc(station)
        found = _merge(groups.pop((station, variable)), values[variable][row], first, variables[variable])
        counts["flagged"][row] += found["flagged"]
        counts["repeated"][row] += found["repeated"]
        notes += [Note(reason, station, minor, found[kind]) for kind, (reason, minor) in _TOLD.items() if found[kind]]
    return station_dataset(values, first, places, variables), counts, notes


_TOLD = {
    "repeated": ("Days were masked for being given twice, with different values", False),
    "overruled": ("Of two values for a day, the better-checked one was used", False),
    "copies": ("Values were given twice, alike, and were used once", True),
}


def _merge(parts: list[Series], line: np.ndarray, first: int, variable: Variable) -> dict[str, int]:
    """Fill one station's line of days, and count what became of the values that are not in it.

    A value that failed a check is masked wherever it stands, but a different one for that day is a correction.
    Of the rest, those of the highest grade contend with any that have none. If they differ, the day is masked.
    """
    days = np.concatenate([series.days for series in parts]) - first
    values = np.concatenate([series.values for series in parts]).astype(float).round(4)
    flagged = np.concatenate([series.flagged for series in parts])
    if (np.diff(days) > 0).all():
        line[days] = np.where(flagged, np.nan, values)
        return {"flagged": int(flagged.sum()), "repeated": 0, "overruled": 0, "copies": 0}
    grades = np.concatenate([np.full(len(part.days), np.nan) if part.grade is None else part.grade for part in parts])

    same = 0.51 * variable.steps[-1]  # Two values that differ by one rounding are the same.

    def highest(numbers: np.ndarray, among: np.ndarray) -> np.ndarray:
        """For each value, the highest of the numbers `among` those of its day; NaN if there is none."""
        by_day = np.full(len(line), np.nan)
        np.fmax.at(by_day, days[among], numbers[among])
        return by_day[days]

    passed = ~flagged & ~(np.abs(values - highest(values, flagged)) <= same)
    contending = passed & ~(grades < highest(grades, passed))
    contradicted = highest(values, contending) + highest(-values, contending) > same
    winners = contending & ~contradicted
    line[days[winners]] = values[winners]
    differs = np.abs(values - line[days]) > same
    return {
        "flagged": len(np.unique(days[flagged & np.isnan(line[days]) & ~contradicted])),
        "repeated": len(np.unique(days[contradicted])),
        "overruled": len(np.unique(days[differs])),
        "copies": int(np.count_nonzero(np.isfinite(line[days]) & ~differs)) - len(np.unique(days[winners])),
    }
