"""The variances behind a change's interval, against the spread of simulated contrasts."""

import numpy as np
import pytest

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
