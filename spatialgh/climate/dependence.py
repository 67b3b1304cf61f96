"""Dependence between a station's days, and what it does to the variance of the score.

A day's score is a series in Hermite polynomials of its normal score. Each polynomial's autocorrelation is
fitted as a sum of exponentials, with time scales from a day to years, and the orders are uncorrelated.
"""

import numpy as np
from scipy import fft
from scipy.optimize import nnls

from spatialgh.climate.marginals import PERSISTENCE
from spatialgh.climate.seasons import PENTADS, elapsed_years, pentad_numbers
from spatialgh.climate.station_modes import hermite
from spatialgh.terms.waves import harmonics

TIME_SCALES = np.array([1.0, 3.0, 10.0, 40.0, 250.0, 2500.0])  # days
WEATHER = TIME_SCALES < 1000  # slower variation is mostly the station's own history
LAG_EDGES = np.unique(np.geomspace(1, 4000, 32).astype(int))
DEPENDENCE = 3.0  # days that are worth one independent day, where a rough figure will do
HALF_TRUST = 3650  # days at which a station's own autocorrelation counts as much as the network's


def lag_sums(scores: np.ndarray) -> np.ndarray:
    """(1 + orders, bins): the number of pairs in each bin of lags, then the sums of their polynomials' products."""
    present = np.isfinite(scores)
    polynomials = hermite(np.clip(scores[present], -3, 3))
    polynomials = (polynomials - polynomials.mean(0)) / (polynomials.std(0) + 1e-9)
    series = np.zeros((1 + polynomials.shape[1], len(scores)), np.float32)
    series[0], series[1:, present] = present, polynomials.T
    length = fft.next_fast_len(len(scores) + LAG_EDGES[-1], real=True)
    products = fft.irfft(np.abs(fft.rfft(series, length)) ** 2, length)[:, : LAG_EDGES[-1]]
    return np.add.reduceat(products, LAG_EDGES[:-1], axis=1, dtype=float)


def memory_weights(sums: np.ndarray) -> np.ndarray:
    """(stations, orders, time scales) shares of variance, from each station's `lag_sums`."""
    decay = np.exp(-np.arange(LAG_EDGES[-1])[:, None] / TIME_SCALES)
    shapes = np.add.reduceat(decay, LAG_EDGES[:-1]) / np.diff(LAG_EDGES)[:, None]
    # Taking out a record's own mean lowers all its autocorrelations by one constant.
    shapes = np.column_stack([shapes, -np.ones(len(shapes))])

    def fitted(own: np.ndarray) -> np.ndarray:
        pairs = np.maximum(own[0], 1)
        root = np.sqrt(pairs / np.diff(LAG_EDGES) ** 0.5)
        ridge = np.diag([0, 0, 0, 0, 0.02, 0.05, 0.01]) * root.max()
        system = np.vstack([shapes * root[:, None], ridge])
        return np.array(
            [nnls(system, np.pad(row / pairs * root, (0, len(ridge))), maxiter=500)[0][:-1] for row in own[1:]]
        )

    pooled = fitted(sums.sum(0))
    trust = (sums[:, 0, 0] / (sums[:, 0, 0] + HALF_TRUST))[:, None, None] * (TIME_SCALES < 100)
    weights = trust * np.array([fitted(own) for own in sums]) + (1 - trust) * pooled
    return weights / np.maximum(weights.sum(2, keepdims=True), 1)


def pentad_counts(days: np.ndarray, present: np.ndarray) -> np.ndarray:
    """(years, pentads) numbers of the days that are `present`."""
    numbers = pentad_numbers(days)
    numbers -= numbers[0] // PENTADS * PENTADS
    return np.bincount(numbers, present, (numbers[-1] // PENTADS + 1) * PENTADS).reshape(-1, PENTADS)


def pair_sums(counts: np.ndarray, period: np.ndarray) -> np.ndarray:
    """(time scales, pentads, pentads): the sum of exp(-lag / scale) over pairs of different days.

    The slowest variation is taken about its mean over the `period`, whose climate is what is estimated.
    """
    pentads, years = np.arange(PENTADS), np.arange(len(counts))
    apart, within = np.subtract.outer(pentads, pentads), np.subtract.outer(np.arange(5), np.arange(5))
    later = np.subtract.outer(years, years)
    sums = np.empty((len(TIME_SCALES), PENTADS, PENTADS))
    for total, scale in zip(sums, TIME_SCALES, strict=True):
        own = counts - period * counts.sum(0) / np.maximum(period.sum(0), 1) if scale == TIME_SCALES[-1] else counts
        blur, same = np.exp(within / scale).mean(), np.exp(-np.abs(within) / scale).mean()
        across = own.T @ np.where(later > 0, np.exp(-365 * (np.abs(later) - 1).clip(0) / scale), 0) @ own
        across *= blur * np.exp(-(365 + 5 * apart) / scale)
        total[:] = (
            own.T @ own * np.where(apart == 0, same, blur * np.exp(-5 * np.abs(apart) / scale)) + across + across.T
        )
        if scale < TIME_SCALES[-1]:
            total -= np.diag((counts**2).sum(0) / 5)
    return sums


def persistence(days: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The precision, and the precision times the estimate, of the seasonal regression of a day on the day before."""
    paired = np.isfinite(scores[1:] + scores[:-1])
    x = harmonics(elapsed_years(days[1:][paired]), PERSISTENCE.order) * scores[:-1][paired, None]
    # The residual variance is below 1, and longer memory inflates the error by about as much.
    return x.T @ x, x.T @ scores[1:][paired]
