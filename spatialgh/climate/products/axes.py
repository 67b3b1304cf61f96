"""The axes of a climatology, described as CF asks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.seasons import Periods
from spatialgh.stations.conventions.writing import DATES, MIXED, NUMBER
from spatialgh.stations.variables import Variable

BOUNDS = "climatology_bounds"
CLIMATOLOGICAL_MEAN = "time: mean within years time: mean over years"
PERIOD_NAMES = {"dayofyear": "day of a year of 365", "month": "month", "season": "season", "period": "part of the year"}


def units_of(variables: Sequence[Variable]) -> dict[str, str]:
    """Return the variables' units. CF has no word for an array that holds both temperatures and their differences."""
    first, *others = (variable.unit_attributes for variable in variables)
    return first if all(units == first for units in others) else MIXED


def described_axes(labels: dict[str, Any], units: dict[str, str]) -> dict[str, xr.Variable]:
    """Return the leading axes, from their labels. `units` are those of the daily variable."""
    about = {
        "variable": {"long_name": "daily variable: the mean is a temperature, and the range a difference"},
        "probability": {"long_name": "probability of a value below the quantile", **NUMBER},
        "below": {"long_name": "threshold that the days lie below", **units},
        "above": {"long_name": "threshold that the days lie above", **units},
        "parameter": {"long_name": "parameter of the distribution"},
        "draw": {"long_name": "draw from the posterior", **NUMBER},
    }
    return {name: xr.Variable(name, np.asarray(values), about[name]) for name, values in labels.items()}


def period_axes(periods: Periods, first: int, last: int) -> dict[str, xr.Variable]:
    """Return the parts of the year, and their climatological time (section 7.4 of CF) from `first` to `last`.

    Each time is the middle of its part in the first year. A winter belongs to the year of its January.
    """
    dimension, count = periods.dimension, len(periods.labels)

    def starts_and_ends(year: int) -> np.ndarray:
        january = np.datetime64(f"{year:04}-01")
        if dimension == "dayofyear":
            days = pd.date_range("2001-01-01", periods=count)
            starts = (january + (days.month - 1).to_numpy("m8[M]")).astype("M8[D]") + (days.day - 1).to_numpy("m8[D]")
            return np.column_stack([starts, starts + np.timedelta64(1, "D")]).astype("M8[s]")
        months = np.arange(0, 13, 12 // count) - (dimension == "season")
        edges = (january + months.astype("m8[M]")).astype("M8[s]")
        return np.column_stack([edges[:-1], edges[1:]])

    starts, ends = starts_and_ends(first).T
    bounds = np.column_stack([starts, starts_and_ends(last)[:, 1]])
    numbered = NUMBER if periods.labels.dtype.kind == "i" else {}
    return {
        dimension: xr.Variable(dimension, periods.labels, {"long_name": PERIOD_NAMES[dimension], **numbered}),
        "time": xr.Variable(dimension, starts + (ends - starts) // 2, DATES | {"climatology": BOUNDS}),
        BOUNDS: xr.Variable((dimension, "bounds"), bounds),
    }
