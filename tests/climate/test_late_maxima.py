"""Maxima that were moved by a day are found."""

import numpy as np
import pytest

from spatialgh.climate.late_maxima import late_maxima
from spatialgh.climate.neighbours import on_sphere
from spatialgh.stations.contents import day_numbers


@pytest.mark.parametrize("share", [0.0, 0.3, 0.7])
def test_late_maxima_are_told_from_timely_ones(share, stations, places):
    high, late = stations["tmax"].to_numpy()[:, :730].copy(), np.arange(25) < 25 * share
    high[late, 365:] = np.roll(high, 1, axis=1)[late, 365:]
    found = late_maxima(high, day_numbers(stations["time"].to_numpy()[:730]), on_sphere(places))
    assert not found[:, :365].any()
    np.testing.assert_array_equal(found[:, 400], late & (np.isfinite(high[:, 365:]).sum(1) > 100))
