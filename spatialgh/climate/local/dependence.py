"""Dependence between a station's days, and what it does to the variance of the score.

A day's score is a series in Hermite polynomials of its normal score. Each polynomial's autocorrelation is
fitted as a sum of exponentials, with time scales from a day to years, and the orders are uncorrelated.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import fft
from scipy.optimize import nnls

from spatialgh.climate.local.normal_scores import hermite
from spatialgh.climate.seasons import PENTADS, pentad_numbers
from spatialgh.language.waves import DAYS_PER_YEAR

TIME_SCALES = np.array([1.0, 3.0, 10.0, 40.0, 250.0, 2500.0])  # days
WEATHER = TIME_SCALES < 1000  # slower variation is mostly the station's own history
LAG_EDGES = np.unique(np.geomspace(1, 4000, 32).astype(int))
RIDGE = (0, 0, 0, 0, 0.02, 0.05, 0.01)  # on the time scales' shares, and on the constant
DEPENDENCE = 3.0  # days that are worth one independent day, where a rough figure will do
HALF_TRUST = 3650  # days at which a station's own autocorrelation counts as much as the network's


def lag_sums(scores: np.ndarray) -> np.ndarray:
    """Return, by bin of lags, the number of pairs of days, and then the sum of each polynomial's products."""
    present = np.isfinite(scores)
    polynomials = hermite(np.clip(scores[present], -3, 3))
    polynomials = (polynomials - polynomials.mean(0)) / (polynomials.std(0) + 1e-9)
    series = np.zeros((1 + polynomials.shape[1], len(scores)), np.float32)
    series[0], series[1:, present] = present, polynomials.T
    length = fft.next_fast_len(len(scores) + LAG_EDGES[-1], real=True)
    products = fft.irfft(np.abs(fft.rfft(series, length)) ** 2, length)[:, : LAG_EDGES[-1]]
    return np.add.reduceat(products, LAG_EDGES[:-1], axis=1, dtype=float)


def memory_weights(sums: np.ndarray, years: np.ndarray, orders: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return (stations, polynomials, time scales) shares of variance, and what each seasonal cycle absorbed.

    Both are relative to the variance that the fitted cycle left. `sums` are the stations' `lag_sums`, and `orders` the
    harmonics fitted to each polynomial. In a record of few `years` those follow the weather, and hide its memory.
    """
    pairs = sums[:, 0, 0]
    pooled_years = (pairs.sum() + 1) / ((pairs + 1 / len(pairs)) / years).sum()
    pooled = _fitted_memory(sums.sum(0), pooled_years, orders)
    trust = (pairs / (pairs + HALF_TRUST))[:, None, None] * (TIME_SCALES < 100)
    alone = np.array([_fitted_memory(*station, orders) for station in zip(sums, years, strict=True)])
    weights = trust * alone + (1 - trust) * pooled
    lost = np.array([_absorbed(order)[0] for order in orders]) / years[:, None, None]
    weights /= np.maximum(np.vecdot(weights, 1 - lost[..., 1:]) / (1 + lost[..., 0]), 1)[..., None]
    return weights, lost[:, 0, 0] + np.vecdot(weights[:, 0], lost[:, 0, 1:])


def _fitted_memory(sums: np.ndarray, years: float, orders: Sequence[int]) -> np.ndarray:
    pairs, found = np.maximum(sums[0], 1), []
    root = np.sqrt(pairs / np.diff(LAG_EDGES) ** 0.5)
    for products, order in zip(sums[1:], orders, strict=True):
        lost = _absorbed(order)[1:] / years
        # Taking out a record's own mean lowers all its autocorrelations by one constant.
        shapes = np.column_stack([_DECAYS - lost[:, 1:], -np.ones(len(pairs))])
        system = np.vstack([shapes * root[:, None], np.diag(RIDGE) * root.max()])
        found.append(nnls(system, np.pad((products / pairs + lost[:, 0]) * root, (0, len(RIDGE))), maxiter=500)[0][:-1])
    return np.array(found)


def _binned(by_lag: np.ndarray) -> np.ndarray:
    return np.add.reduceat(by_lag, LAG_EDGES[:-1]) / np.diff(LAG_EDGES)[:, None]


_DECAYS = _binned(np.exp(-np.arange(LAG_EDGES[-1])[:, None] / TIME_SCALES))


@cache
def _absorbed(order: int) -> np.ndarray:
    """Return what harmonics that are fitted to one year take from the variance, and from each bin's covariance.

    The first column is for independent days. The others have what each time scale adds to that.
    """
    angles, rho = 2 * np.pi * np.arange(order + 1)[:, None] / DAYS_PER_YEAR, np.exp(-1 / TIME_SCALES)
    spectra = np.column_stack([np.ones(order + 1), (1 - rho**2) / (1 - 2 * rho * np.cos(angles) + rho**2) - 1])
    by_lag = np.cos(np.arange(LAG_EDGES[-1])[:, None] * angles[1:].T) @ spectra[1:] * 2 / DAYS_PER_YEAR
    by_mean = spectra[0] / DAYS_PER_YEAR * np.append(True, TIME_SCALES < 100)  # what is slower counts as climate
    return np.vstack([by_lag[0] + by_mean, _binned(by_lag)])


def pentad_counts(days: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Count the days that are `present`, by year and pentad."""
    numbers = pentad_numbers(days)
    numbers -= numbers[0] // PENTADS * PENTADS
    return np.bincount(numbers, present, (numbers[-1] // PENTADS + 1) * PENTADS).reshape(-1, PENTADS)


def pair_sums(counts: np.ndarray, period: np.ndarray) -> np.ndarray:
    """Sum exp(-lag / scale) over pairs of different days, for each time scale and each pair of pentads.

    The slowest variation is taken about its mean over the `period`, whose climate is what is estimated.
    """
    pentads, years = np.arange(PENTADS), np.arange(len(counts))
    apart, within = np.subtract.outer(pentads, pentads), np.subtract.outer(np.arange(5), np.arange(5))
    later = np.subtract.outer(years, years)
    sums = np.empty((len(TIME_SCALES), PENTADS, PENTADS))
    for total, scale in zip(sums, TIME_SCALES, strict=True):
        slowest = scale == TIME_SCALES[-1]
        days = counts - period * counts.sum(0) / np.maximum(period.sum(0), 1) if slowest else counts
        blur, same = np.exp(within / scale).mean(), np.exp(-np.abs(within) / scale).mean()
        in_one_year = days.T @ days * np.where(apart == 0, same, blur * np.exp(-5 * np.abs(apart) / scale))
        across_years = days.T @ np.where(later > 0, np.exp(-365 * (np.abs(later) - 1).clip(0) / scale), 0) @ days
        across_years *= blur * np.exp(-(365 + 5 * apart) / scale)
        with_itself = 0 if slowest else np.diag((counts**2).sum(0) / 5)
        total[:] = in_one_year + across_years + across_years.T - with_itself
    return sums
