"""Months that no weather can give, such as those in other units.

They are judged by medians over the years, since many such months would draw a fitted expectation towards them.
"""

import numpy as np

from spatialgh.stations.quality.neighbours import candidates

FEWEST_DAYS, WHOLE = 15, 25  # of a month that is judged by neighbours, and of one that is judged alone
FEWEST_YEARS = 3  # that have a calendar month
FEWEST_WITNESSES = 2
LIMIT, SPREADS = 10.0, 3.0  # degC, and median distances from the neighbours beyond that
LIMIT_ALONE = 20.0  # degC, which is more than a whole month's real anomaly


def wrong_months(values: np.ndarray, time: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where (stations, days) values are in a month that is far from both its station's usual and its neighbours'."""
    months = time.astype("datetime64[M]")
    column = (months - months[0].astype("datetime64[Y]")).astype(int)
    day = (time.astype("datetime64[D]") - months).astype(int)
    levels = np.empty((len(values), column[-1] // 12 + 1, 12), np.float32)
    table = np.full((levels[0].size, 31), np.nan, np.float32)
    for row, line in enumerate(values):
        table[column, day] = line
        levels[row].flat = _median(table, 1, FEWEST_DAYS)
    normals = _median(levels, 1, FEWEST_YEARS)
    anomalies = (levels - normals[:, None]).reshape(len(values), -1)
    wrong = np.abs(anomalies) > LIMIT
    nearby = candidates(points, np.nan_to_num(anomalies))
    for row in np.flatnonzero(wrong.any(1)).tolist():
        near = nearby[row][nearby[row] != row]
        usual = _median(np.abs(anomalies[row] - _median(anomalies[near], 0, FEWEST_WITNESSES)), 0, 1)
        for month in np.flatnonzero(wrong[row]):
            # The neighbours speak of the same days, since a cold wave may fill the part of a month that a station has.
            days = np.flatnonzero((column == month) & np.isfinite(values[row]))
            theirs = _median(values[np.ix_(near, days)], 1, 0.8 * len(days)) - normals[near, month % 12]
            anomaly, consensus = anomalies[row, month], _median(theirs, 0, FEWEST_WITNESSES)
            alone = np.isnan(consensus)
            wrong[row, month] = (
                (abs(anomaly) > LIMIT_ALONE and len(days) >= WHOLE)
                if alone
                else abs(anomaly - consensus) > LIMIT + SPREADS * usual
            )
    return wrong[:, column]


def _median(values: np.ndarray, axis: int, fewest: float) -> np.ndarray:
    """The median of the values that are not NaN, or NaN if there are too few. It is quicker than nanmedian."""
    count = np.isfinite(values).sum(axis, keepdims=True)
    if not values.size:
        return np.full(count.shape, np.nan).squeeze(axis)
    ordered = np.sort(values, axis)
    lower, upper = (np.take_along_axis(ordered, middle, axis) for middle in ((count - 1) // 2, count // 2))
    return np.where(count >= fewest, (lower + upper) / 2, np.nan).squeeze(axis)
