"""Finding the rounding of daily values, and the intervals that it leaves."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import spatialgh as sg
from spatialgh.climate.daily import Daily, lattice_cut
from spatialgh.stations.variables import TMAX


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


def test_a_computed_variable_has_the_rounding_of_its_sources(stations):
    day = sg.Variable("day", "daytime temperature", "degC", sources={"tmax": 0.75, "tmin": 0.25})
    np.testing.assert_allclose(Daily.of(stations, day).usual_rounding(), 0.25 * 5 / 9)
