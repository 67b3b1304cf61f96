"""What each value should have been, going by the season and by the neighbours' weather."""

from functools import partial
from typing import NamedTuple

import numpy as np

from spatialgh.cluster import together
from spatialgh.stations.quality.neighbours import FEWEST_SHARED, candidates, witnesses

YEAR = 365.2425
ERA = 4 * YEAR  # days that share their neighbours and regression, since networks and hours of observation change
BATCH = 32  # stations, whose working arrays then fit in the processor's cache
FEWEST_WITNESSES = 2
FEWEST_DAYS = 45  # that show a station's season and its spread
OUTLYING, LEAST_OUTLYING = 6.0, 4.0  # in median distances, and in degC: beyond both a day has no say in a regression
MOST_DISSENT = 6.0  # degC, so that an error at one witness hardly moves an expectation
LEAST_SD = 0.3  # degC, as for rounding to whole degrees
RIDGE = 30.0  # degC squared
AGREEMENT = 0.8  # a witness confirms a value if it goes this share of the way from the consensus


class NeighbourCheck(NamedTuple):
    """One variable's (stations, days) values against their expectation, in degC.

    Attributes
    ----------
    departure
        The value less what was expected. On a day without witnesses, the season's mean is expected.
    sd
        The usual size of a departure at that station and time of year. It is infinite where nothing tells.
    excess
        How far the value's anomaly goes beyond its witnesses' consensus of that day and the two beside it, so that a
        front that is booked a day late has none. It is 0 if a witness goes about as far, and NaN without witnesses.
    """

    departure: np.ndarray
    sd: np.ndarray
    excess: np.ndarray

    def at(self, station: int) -> NeighbourCheck:
        """One station's days."""
        return NeighbourCheck(*(part[station].astype(np.float32) for part in self))


def compare(values: np.ndarray, trusted: np.ndarray, days: np.ndarray, points: np.ndarray) -> NeighbourCheck:
    """Compare every value with an expectation that is formed from the `trusted` ones."""
    # Half precision holds a departure to a hundredth of a degree, in a quarter of the values' memory.
    result = NeighbourCheck(*np.full((3, *values.shape), np.nan, np.float16))
    waves = _waves(days)
    cycles, spreads = _seasons(values, trusted, waves)
    too_short = trusted.sum(1) < FEWEST_DAYS
    for era in np.array_split(np.arange(len(days)), max(round(len(days) / ERA), 1)):
        span = slice(era[0], era[-1] + 1)
        rows = np.flatnonzero(np.isfinite(values[:, span]).any(1))
        anomalies = values[rows, span].astype(np.float32) - cycles[rows] @ waves[:, span]
        sd = np.maximum(spreads[rows] @ waves[:, span], LEAST_SD)
        sd[too_short[rows]] = np.inf
        found = NeighbourCheck(anomalies, sd, np.full_like(anomalies, np.nan))
        _consult_neighbours(found, trusted[rows, span], points[rows], waves[:, span])
        for whole, part in zip(result, found, strict=True):
            whole[rows, span] = part
    return result


def _waves(days: np.ndarray) -> np.ndarray:
    """(7, days): a constant, and three harmonics of the year."""
    angles = 2 * np.pi * days / YEAR
    harmonics = [wave(order * angles) for order in (1, 2, 3) for wave in (np.cos, np.sin)]
    return np.array([np.ones(len(days)), *harmonics], np.float32)


def _seasons(values: np.ndarray, trusted: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """(2, stations, waves): the coefficients of the seasonal mean, and of the sd about it."""
    result = np.empty((2, len(values), len(waves)), np.float32)
    for start in range(0, len(values), BATCH):
        rows = slice(start, start + BATCH)
        known = np.where(trusted[rows], values[rows], 0).astype(np.float32)
        weights = trusted[rows].astype(np.float32)
        result[0, rows] = mean = _seasonal_fit(known, weights, waves, ridge=0.5)
        result[1, rows] = _seasonal_sd(known - mean @ waves, weights, waves)
    return result


def _seasonal_fit(values: np.ndarray, weights: np.ndarray, waves: np.ndarray, ridge: float) -> np.ndarray:
    """Each row's coefficients by weighted least squares. The ridge, in days, keeps a part of a year defined."""
    size = len(waves)
    products = (waves[:, None] * waves).reshape(size * size, -1)
    gram = (weights @ products.T).reshape(-1, size, size) + np.diag([1e-3] + [ridge] * (size - 1))
    return np.linalg.solve(gram, ((weights * values) @ waves.T)[..., None])[..., 0].astype(np.float32)


def _seasonal_sd(residuals: np.ndarray, weights: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """Coefficients of the sd, from the mean absolute residual."""
    return np.sqrt(np.pi / 2, dtype=np.float32) * _seasonal_fit(np.abs(residuals), weights, waves, ridge=20.0)


def _ordinary(differences: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Where a difference is not far from its row's median, so that even months of errors shape no expectation."""
    distances = np.abs(differences - _medians(differences, weights))
    return distances <= np.maximum(OUTLYING * _medians(distances, weights), LEAST_OUTLYING)


def _medians(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(rows, 1) medians of the values that have a weight; 0 for a row with none. It is quicker than nanmedian."""
    ordered = np.sort(np.where(weights > 0, values, np.inf))
    middle = np.count_nonzero(weights, axis=1, keepdims=True) // 2
    return np.nan_to_num(np.take_along_axis(ordered, middle, 1), posinf=0)


def _consult_neighbours(found: NeighbourCheck, trusted: np.ndarray, points: np.ndarray, waves: np.ndarray) -> None:
    """Replace, in place, the departures from the season by those from the neighbours, on days that have witnesses."""
    rows = np.flatnonzero(trusted.sum(1) >= FEWEST_SHARED)
    if len(rows) <= FEWEST_WITNESSES:
        return
    anomalies, present = found.departure[rows], trusted[rows].astype(np.float32)
    known = np.where(trusted[rows], anomalies, 0)
    # The last row stands for a witness that is lacking.
    testimony = np.vstack([np.where(trusted[rows], anomalies, np.nan), np.full_like(anomalies[:1], np.nan)])
    nearby = candidates(points[rows], known)

    def consult(batch: np.ndarray) -> None:
        chosen, useful = witnesses(batch, nearby[batch], known, present)
        chosen = np.where(useful, chosen, -1)
        judged = _judged(anomalies[batch], present[batch], testimony[chosen], waves)
        for whole, part in zip(found, judged, strict=True):
            whole[rows[batch]] = np.where(np.isfinite(judged.excess), part, whole[rows[batch]])

    together(*(partial(consult, batch) for batch in np.array_split(np.arange(len(rows)), 1 + len(rows) // BATCH)))


def _judged(anomalies: np.ndarray, trusted: np.ndarray, theirs: np.ndarray, waves: np.ndarray) -> NeighbourCheck:
    """Compare (stations, days) anomalies with their witnesses', which are (stations, witnesses, days)."""
    missing = np.isnan(theirs)
    count = theirs.shape[1] - missing.sum(1, dtype=np.int8)
    highest, lowest = np.fmax.reduce(theirs, 1), np.fmin.reduce(theirs, 1)
    theirs[missing] = 0
    # Without the two outermost witnesses, an error at one of them does not reach the consensus.
    trimmed = count > 2
    consensus = theirs.sum(1) - np.where(trimmed, highest + lowest, 0)
    consensus /= np.maximum(np.where(trimmed, count - 2, count), 1)
    weights = trusted * (count >= FEWEST_WITNESSES)
    differences = np.where(weights > 0, anomalies - consensus, 0)
    weights *= _ordinary(differences, weights)

    # The consensus of the days before and after allows for a station that books its readings a day early or late.
    dissent = np.clip(theirs - consensus[:, None], -MOST_DISSENT, MOST_DISSENT) * ~missing
    shifted = np.stack([consensus, *_adjacent(consensus)], axis=1)
    annual = np.broadcast_to(5 * waves[:3], (len(anomalies), 3, anomalies.shape[1]))
    predictors = np.concatenate([dissent, shifted, annual], axis=1)
    correction = _regression(differences, predictors, weights)

    departure = anomalies - consensus - correction
    sd = np.maximum(_seasonal_sd(differences - correction, weights, waves[:5]) @ waves[:5], LEAST_SD)
    confirming = consensus + AGREEMENT * (anomalies - consensus)
    too_warm = (anomalies - shifted.max(1)) * (highest < confirming)
    too_cold = (shifted.min(1) - anomalies) * (lowest > confirming)
    excess = np.maximum(np.where(departure > 0, too_warm, too_cold), 0)
    return NeighbourCheck(departure, sd, np.where(count >= FEWEST_WITNESSES, excess, np.nan))


def _adjacent(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's values of the day before, and of the day after."""
    padded = np.concatenate([values[:, :1], values, values[:, -1:]], axis=1)
    return padded[:, :-2], padded[:, 2:]


def _regression(targets: np.ndarray, predictors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each station's fitted values, by ridge regression on (stations, predictors, days)."""
    weighted = predictors * weights[:, None]
    gram = weighted @ predictors.swapaxes(1, 2) + RIDGE * np.eye(predictors.shape[1])
    slopes = np.linalg.solve(gram, np.matvec(weighted, targets)[..., None])[..., 0]
    return np.vecmat(slopes.astype(np.float32), predictors)
