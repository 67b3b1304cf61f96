"""The pieces of the two-step method against direct computations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal

from spatialgh.climate.daily import Daily, lattice_cut
from spatialgh.climate.families import as_family
from spatialgh.climate.families.central import TAIL_SCORE
from spatialgh.climate.local import dependence
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.seasons import PENTADS, pentad_numbers
from spatialgh.language.waves import harmonics
from spatialgh.stations.variables import TMAX


@pytest.mark.parametrize("family", ["poq", "gh", "normal"])
def test_the_first_parameters_are_the_median_and_the_spread(family, rng, float64):
    links = rng.normal(0, 0.3, (5, 50))
    low, median, high = (
        SeasonalMarginal.of(as_family(family), TMAX).distribution(links).icdf(np.array([[0.05], [0.5], [0.95]]))
    )
    np.testing.assert_allclose([median, (high - low) / 2 / TAIL_SCORE], [links[0], np.exp(links[1])], atol=1e-10)


def test_rounding_is_found_year_by_year(stations, rng):
    true = rng.normal(10, 5, stations.sizes["time"])
    years = stations["time"].dt.year.to_numpy()
    values = np.select(
        [years < 2003, years < 2006], [np.round(true), np.round(np.round(true * 1.8) / 1.8, 1)], true.round(1)
    )
    daily = Daily.of(stations.assign(tmax=(("station", "time"), np.tile(values, (25, 1)))), TMAX)
    np.testing.assert_allclose(daily.rounding[0], [1] * 2 + [5 / 9] * 3 + [0.1] * 7)
    cells = daily.cells(0, widest=0.7)
    assert ((cells.low[cells.cell_of] <= true) & (true <= cells.high[cells.cell_of])).all()


@given(st.floats(-30, 30), st.integers(-300, 300), st.booleans())
def test_a_cut_tells_on_which_side_the_recorded_value_lies(true, tenths, above):
    recorded, cut = round(round(true * 1.8) / 1.8, 1), lattice_cut(tenths / 10, np.array([5 / 9]), TMAX, above)[0]
    if abs(true - cut) > 1e-9:
        assert (recorded > tenths / 10 if above else recorded < tenths / 10) == (true > cut if above else true < cut)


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


def test_the_coupled_mean_equals_a_dense_solve(station_fit):
    surfaces = station_fit.parts["range"]
    resolved, (precision, pull) = surfaces.resolved, surfaces.rotation.applied(surfaces.pseudo_observations)
    design, (stations, components) = resolved.designs[0].design.stacked.toarray(), pull.shape
    prior = np.zeros((stations, components, stations, components))
    for index, values in enumerate(surfaces.hyperparameters[0]):
        smooth = design @ resolved.cholesky.factor(resolved.structure.at(np.log(values)).values).solve(design.T)
        prior[:, index, :, index] = smooth + values[2] ** 2 * np.eye(stations)
    mean = np.linalg.solve(np.linalg.inv(prior.reshape(pull.size, -1)) + linalg.block_diag(*precision), pull.ravel())
    expected = surfaces.rotation.centre + mean.reshape(pull.shape) @ surfaces.rotation.matrix.T
    np.testing.assert_allclose(surfaces.at(surfaces.network.stations, True).mean, expected, atol=1e-4)
    np.testing.assert_allclose(surfaces.at_stations(), expected, atol=1e-4)
