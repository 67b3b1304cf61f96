"""The dependence between a station's days, against direct computations."""

import numpy as np
import pytest
from scipy import linalg, signal

from spatialgh.climate.local import dependence
from spatialgh.climate.seasons import PENTADS, pentad_numbers
from spatialgh.language.waves import harmonics


def test_pair_sums_equal_a_sum_over_days(rng):
    days = np.arange(1500)
    present = np.repeat(rng.random(30) < 0.7, 50)
    sums = dependence.pair_sums(*(dependence.pentad_counts(days, kept) for kept in (present, days >= 0)))
    by_pentad = np.eye(PENTADS)[pentad_numbers(days) % PENTADS] * present[:, None]
    wave = np.cos(np.arange(PENTADS) * 2 * np.pi / PENTADS) + 0.5
    for total, scale in zip(sums[:-1], dependence.TIME_SCALES, strict=False):
        direct = by_pentad.T @ (np.exp(-linalg.toeplitz(days) / scale) - np.eye(1500)) @ by_pentad
        assert wave @ total @ wave == pytest.approx(wave @ direct @ wave, rel=0.03)


def test_memory_is_recovered(rng):
    rho = np.exp(-1 / 10)
    slow = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal((12, 11_000)))
    scores = np.sqrt(0.4) * slow + np.sqrt(0.6) * rng.standard_normal(slow.shape)
    sums = np.array([dependence.lag_sums(line) for line in scores])
    weights = dependence.memory_weights(sums, np.full(12, 30), [0] * 4)[0].mean(0)
    lags = np.array([1, 5, 20])
    fitted = weights @ np.exp(-lags / dependence.TIME_SCALES[:, None])
    np.testing.assert_allclose(fitted[:2], [0.4 * rho**lags, (0.4 * rho**lags) ** 2], atol=0.02)


def test_memory_and_variance_are_recovered_from_the_residuals_of_one_year(rng):
    rho, waves = np.exp(-1 / 3), harmonics(np.arange(365) / 365, 6)
    days = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal((100, 400)))[:, 35:]
    residuals = days - days @ np.linalg.pinv(waves).T @ waves.T
    sums = np.array([dependence.lag_sums(line) for line in residuals])
    weights, absorbed = dependence.memory_weights(sums, np.ones(100), [6, 0, 0, 0])
    assert residuals.var() * (1 + absorbed.mean()) == pytest.approx(1, abs=0.06)  # 0.79 without
    lags = np.array([1, 3, 8])
    covariances = residuals.var() * weights[:, 0].mean(0) @ np.exp(-lags / dependence.TIME_SCALES[:, None])
    np.testing.assert_allclose(covariances, rho**lags, atol=0.1)  # the residuals' own are 0.2 too low
