"""Changes of climate, and the variances behind their intervals, against simulations."""

import numpy as np
import pytest

import spatialgh as sg
from spatialgh.climate.products import change_errors

WEIGHTS = np.repeat([-1, 1], 20) / 20
NEIGHBOURS = {station: np.roll(np.arange(12), -station)[1:] for station in range(12)}


def test_missed_steps_are_sized_by_the_drift_between_neighbours(rng):
    walks = np.cumsum(rng.normal(0, 0.3, (400, 12, 40)) * (rng.random((400, 12, 40)) < 0.1), axis=2)
    levels = walks + rng.normal(0, 0.15, walks.shape) + rng.normal(0, 1, (400, 1, 40))
    levels[rng.random(levels.shape) < 0.1] = np.nan
    found = [change_errors.of_missed_steps(own, WEIGHTS, NEIGHBOURS) for own in levels]
    assert np.mean(found) == pytest.approx((walks.mean(1) @ WEIGHTS).var(), rel=0.2)


def test_the_weather_is_split_into_own_and_shared(rng):
    root = np.array([[1.0, 0], [0.6, 0.8]])
    series = 0.5 * rng.standard_normal((200, 12, 40, 2)) @ root.T + rng.standard_normal((200, 1, 40, 2))
    series -= series.mean(2, keepdims=True)
    own, shared = np.mean([change_errors.of_weather(x, WEIGHTS, NEIGHBOURS, np.ones((2, 2))) for x in series], axis=0)
    np.testing.assert_allclose(own / (WEIGHTS @ WEIGHTS), 0.25 * root @ root.T, rtol=0.25)
    np.testing.assert_allclose(np.diag(shared) / (WEIGHTS @ WEIGHTS), 1, rtol=0.25)


def test_a_lone_station_shows_no_drift():
    assert change_errors.of_missed_steps(np.arange(40.0)[None], WEIGHTS, {0: np.zeros(0, int)}) == 0


@pytest.mark.slow
def test_a_change_is_found_through_breaks(world):
    stations = world.observe(world.places(20), (1981, 2020))
    middle, half = (stations["tmax"] + stations["tmin"]) / 2, (stations["tmax"] - stations["tmin"]) / 2
    later, cycle = (
        stations["time"].dt.year > 2000,
        middle.groupby("time.month").mean().sel(month=stations["time"].dt.month),
    )
    middle = (middle + later * (1.0 + 0.2 * (middle - cycle)) + 2.0 * later * (stations["station"] < 4)).drop_vars(
        "month"
    )
    fit = sg.fit_stations(stations.assign(tmax=middle + half, tmin=middle - half), "mean", marginal="normal")
    found = fit.climatology(change=("1981-2000", "2001-2020"), trend=True)
    width = float((found["quantile_mean"][2] - found["quantile_mean"][0]).mean()) / 1.1
    assert float(found["mean_change_mean"].mean()) == pytest.approx(1.0, abs=0.3)
    assert float(found["mean_trend_mean"].mean()) == pytest.approx(0.375, abs=0.13)
    assert float((found["quantile_change_mean"][2] - found["quantile_change_mean"][0]).mean()) == pytest.approx(
        0.2 * width, rel=0.25
    )
    title = sg.plot.climatology_map(found, 7, change=True, outlines=False).get_suptitle()
    assert "change from 1981-2000 to 2001-2020" in title
    with pytest.raises(sg.InputError, match="1961-1990 does not"):
        fit.climatology(change=("1961-1990", "1991-2020"))
