"""Why a station cannot be fitted, and how that is told to the user."""

import numpy as np
import pandas as pd

from spatialgh.climate.daily import Daily, years_with_data
from spatialgh.errors import listed

FEWEST_DAYS = 30


def exclusions(table: pd.DataFrame, daily: Daily, period: tuple[int, int], doubts: np.ndarray) -> np.ndarray:
    """Return why each station cannot be fitted, or "" if it can. `doubts` are the reasons against its place."""
    reasons = doubts.copy()
    for name in reversed(table.columns.drop(["station_id", "station_name"])):
        reasons[table[name].isna()] = f"for lack of {'coordinates' if name in ('lon', 'lat') else name}"
    years, scale = years_with_data(daily.days, daily.values), daily.variable.scale
    for row, line in enumerate(daily.values):
        if len(values := line[np.isfinite(line)]) < FEWEST_DAYS:
            reasons[row] = f"with under {FEWEST_DAYS} days of data in {period[0]}-{period[1]}"
        elif _filled_in(values / scale, daily.rounding[row].max(where=years[row], initial=0) / scale):
            reasons[row] = "since most of their values are the same"
    return reasons


def _filled_in(values: np.ndarray, step: float) -> bool:
    """Return whether most values are the same, and not because a steady climate was rounded to `step`.

    Rounding leaves the other values next to the common one.
    """
    lower, common, upper = np.quantile(values, [0.25, 0.5, 0.75])
    if upper - lower > 1e-3:
        return False
    distances = np.abs(values - common)
    others = distances[distances > 1e-3]
    return len(others) < 0.01 * len(values) or np.median(others) > 1.5 * step


def remedy(reasons: np.ndarray) -> str:
    if "for lack of coordinates" in reasons:
        return "Give the station list, such as ghcnd-stations.txt, as one more path."
    if "for lack of elevation" in reasons:
        return "Give an elevation grid with --covariates, or do without: --covariates none (covariates=[] in Python)."
    return ""


def describe_skipped(skipped: dict[str, str]) -> list[str]:
    """Return a line for each reason, which names its stations."""
    reasons = dict.fromkeys(skipped.values())
    return [f"Not fitted, {why}: {listed((s for s in skipped if skipped[s] == why), 20)}." for why in reasons]
