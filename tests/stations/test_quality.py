"""Faults are put into a simulated network, and real weather too. Only the faults may be masked."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import spatialgh as sg
from spatialgh.stations.datasets import as_stations
from spatialgh.stations.quality import screening
from tests.networks import simulated_network

EXTREMES = ("tmax", "tmin")
WINTER, SUMMER = 745, 930  # days of the third year
BREAK = {"station_id": ["N01"], "date": ["2003-01-01"]}


def masked(stations):
    """(variables, stations, days): where reading masks a value."""
    read = sg.read_stations(stations)
    return np.array([read[name].isnull() & stations[name].notnull() for name in EXTREMES])


def counts(stations):
    totals = sg.read_stations(stations)["masked"].sum("station").to_series()
    return totals[totals > 0].to_dict()


@pytest.fixture
def network():
    return simulated_network()


def test_sound_data_are_left_alone(network):
    assert counts(network) == {}


@pytest.mark.parametrize("sd", [0.25, 0.6])
def test_a_tropical_network_in_whole_degrees_is_left_alone(sd):
    tropics = simulated_network(years=20, level=28, cycle=0.5, spread=2, sd=sd, decimals=0)
    assert counts(tropics) == {}
    tropics["tmax"][0, 1000:1400] = 29
    assert masked(tropics)[0, 0, 1000:1400].all()


@pytest.mark.parametrize(("names", "length"), [(["tmin"], 10), (EXTREMES, 5), (["tmax"], 1000), (["tmax"], 5000)])
def test_a_stuck_sensor(network, names, length):
    days = slice(0, length) if length > 100 else slice(SUMMER, SUMMER + length)
    for name in names:
        network[name][3, days] = {"tmax": 41.3, "tmin": 11.7}[name]
    assert counts(network) == {"stuck": len(names) * network["time"][days].size}


def test_a_stuck_sensor_may_flicker_and_have_gaps(network, rng):
    network["tmax"][3, SUMMER : SUMMER + 40] = rng.choice([24.2, 24.3, 24.4, np.nan], 40)
    assert masked(network)[0, 3].sum() == network["tmax"][3, SUMMER : SUMMER + 40].count()


@pytest.mark.parametrize("zero", [0.0, -17.8, -17.7778])
@pytest.mark.parametrize("names", [["tmax"], ["tmin"], EXTREMES])
@pytest.mark.parametrize("alone", [False, True])
def test_zeros_for_missing_values(zero, names, alone):
    network, days = simulated_network(1 if alone else 12, level=22), [200, 565, *range(SUMMER, SUMMER + 4)]
    for name in names:
        network[name][0, days] = zero
    assert counts(network) == {"zero": len(days) * len(names)}


def test_real_zeros_stay():
    frosty = simulated_network(level=6, decimals=0)
    assert (frosty["tmin"] == 0).sum() > 500
    assert counts(frosty) == {}
    three_days = frosty.isel(station=[0], time=slice(180, 183))
    three_days["tmin"][0] = [0, -9, -9]
    assert counts(three_days) == {}


@pytest.mark.parametrize(("source", "target", "length"), [(59, 424, 31), (424, 59, 31), (181, 212, 31), (0, 366, 365)])
def test_a_copy_is_masked_and_its_original_kept(network, source, target, length):
    for name in EXTREMES:
        network[name][2, target : target + length] = network[name].to_numpy()[2, source : source + length]
    found = masked(network)
    assert found[:, 2, target : target + length].all()
    assert found.sum() <= 2 * length + 2
    assert masked(network.isel(station=[2]))[:, 0, source : source + length].all()  # nothing says which is the copy


def test_a_month_copied_from_the_maximum_to_the_minimum(network):
    network["tmin"][2, 59:90] = network["tmax"][2, 59:90]
    assert counts(network) == {"copied": 31}


def without_coordinates(network):
    return network.assign_coords(lon=network["lon"] * np.nan)


def with_a_twin(network):
    twin = network.isel(station=[4]).assign_coords(station_id=("station", ["twin"]))
    return xr.concat([network, twin], "station")


def read_in_the_morning(network):
    network["tmax"][4:8] = network["tmax"][4:8].shift(time=1) + 6  # which keeps it above the minimum
    return network


def with_a_short_record(network):
    for name in EXTREMES:
        network[name][4, : SUMMER - 50] = network[name][4, SUMMER + 50 :] = np.nan
    return network


def sparse(network):
    return network.isel(station=[4, 0, 1])


@pytest.mark.parametrize(
    "setting", [lambda own: own, without_coordinates, with_a_twin, read_in_the_morning, with_a_short_record, sparse]
)
def test_a_value_that_the_neighbours_contradict(network, setting):
    network["tmax"][4, SUMMER] += 15
    network["tmin"][4, SUMMER + 20] -= 15
    network = setting(network)
    found = masked(network)
    wrong = np.isin(network["station_id"], ["N04", "twin"])
    assert found[:, wrong].sum((0, 2)).tolist() == [2] * wrong.sum()
    assert not found[:, ~wrong].any()


def test_of_crossed_extremes_the_one_that_neighbours_bear_out_is_kept(network):
    network["tmin"][4, SUMMER] = network["tmax"][4, SUMMER] + 3
    high, low = (network[name].to_numpy()[5, WINTER] for name in EXTREMES)
    network["tmax"][5, WINTER], network["tmin"][5, WINTER] = low, high
    assert np.argwhere(masked(network)).tolist() == [[0, 5, WINTER], [1, 4, SUMMER], [1, 5, WINTER]]
    assert masked(network.isel(station=[4]))[:, 0, SUMMER].all()


def test_maxima_in_the_column_of_minima_are_no_spell():
    network, days = simulated_network(spread=15), slice(SUMMER, SUMMER + 4)
    network["tmin"][4, days] = network["tmax"][4, days] - 1
    assert counts(network) == {"contradicted": 4}


def test_a_spell_among_errors_is_not_believed(network):
    network["tmin"][2, WINTER : WINTER + 4] -= 14
    network["tmax"][2, WINTER + 10] += 15
    assert counts(network) == {"contradicted": 1}
    network["tmax"][2, WINTER + 20] += 15
    assert counts(network) == {"contradicted": 6}


def test_a_month_from_elsewhere(network):
    for name in EXTREMES:
        network[name][4, SUMMER : SUMMER + 31] -= 11
    assert sum(counts(network).values()) == masked(network)[:, 4, SUMMER : SUMMER + 31].sum() == 62


WEATHER = {
    "a heat wave": (slice(None), SUMMER, 6, 16, 10),
    "one day of heat": (slice(None), SUMMER, 1, 20, 12),
    "a cold pool": ([2], WINTER, 7, -12, -16),
    "a frost hollow": ([2], WINTER, 12, 0, -14),
    "a summit above an inversion": (slice(1, None), WINTER, 10, -13, -13),
    "a foehn": ([5], WINTER, 2, 15, 13),
    "a coast that the heat does not reach": (slice(1, None), SUMMER, 5, 14, 4),
}


@pytest.mark.parametrize("event", WEATHER)
def test_real_weather_survives(network, event):
    rows, start, length, *changes = WEATHER[event]
    for name, change in zip(EXTREMES, changes, strict=True):
        network[name][rows, start : start + length] += change
    assert counts(network) == {}


@pytest.mark.parametrize("rows", [slice(None), [0]])
def test_a_record_far_beyond_all_others_survives(rows):
    network = simulated_network(years=10)
    network["tmax"][:, SUMMER : SUMMER + 3] = network["tmax"].max("time").to_numpy()[:, None] + [11, 12, 13]
    network["tmax"][0, SUMMER : SUMMER + 3] += [1, 2, 3]
    assert counts(network.isel(station=rows)) == {}


@pytest.fixture
def faulty(network):
    network["tmax"][4, SUMMER] += 15
    network["tmin"][3, 100:130] = -6.5
    return network


def test_unchanged_stations_are_not_screened_again(faulty, monkeypatch, tmp_path):
    read = sg.read_stations(faulty)
    read.to_netcdf(tmp_path / "read.nc")
    monkeypatch.delattr(screening, "screen")
    for again in (read, read.isel(station=[7, 3]), xr.load_dataset(tmp_path / "read.nc")):
        xr.testing.assert_equal(as_stations(again, None)["tmin"], again["tmin"])
    for source in (tmp_path / "read.nc", tmp_path):
        xr.testing.assert_equal(sg.read_stations(source)["tmin"], read["tmin"])
    assert "not screened again" in sg.read_stations(tmp_path / "read.nc", years=2002).attrs["notes"]
    assert as_stations(sg.homogenise(read, pd.DataFrame(BREAK), detect=False), None)["masked"].sum() == 0
    assert as_stations(read, "2002-2003")["masked"].sum() == 0


def test_a_changed_station_is_screened_again_and_the_user_told(faulty):
    read = sg.read_stations(faulty)
    read["tmax"][6, SUMMER] += 15
    with pytest.warns(sg.DataWarning, match="masked 1 that"):
        again = as_stations(read, None)
    assert again["tmax"][6, SUMMER].isnull()
    assert read["tmax"][6, SUMMER].notnull()


def test_new_days_beside_a_screened_file_are_screened(faulty, tmp_path):
    sg.read_stations(faulty, years="2001-2002").to_netcdf(tmp_path / "read.nc")
    both = sg.read_stations(tmp_path / "read.nc", faulty.sel(time=slice("2003", None)))
    assert both["masked"].sum() == 1
    assert both["tmax"][4, SUMMER].isnull()


def test_a_station_that_loses_much_is_named(network):
    network["tmax"][3, :400] = 41.3
    with pytest.warns(sg.DataWarning, match=r"over 5% of these stations' values: N03 \[400\]\.$"):
        sg.read_stations(network)


def test_a_file_that_was_not_screened_is_screened_when_it_is_read(faulty, tmp_path):
    sg.read_stations(faulty, quality_control=False).to_netcdf(tmp_path / "raw.nc")
    assert counts(tmp_path / "raw.nc") == counts(faulty) == {"stuck": 30, "contradicted": 1}


def test_it_can_be_turned_off(faulty):
    faulty["tmax"][0, 0] = 80
    read = sg.read_stations(faulty, quality_control=False)
    assert read["masked"].sum() == read["masked"].sel(reason="impossible").sum() == 1
    read["tmax"][6, SUMMER] += 15
    with warnings.catch_warnings(action="error"):
        xr.testing.assert_equal(as_stations(read, None)["tmax"], read["tmax"])


@settings(max_examples=25)
@given(st.integers(1, 6), st.integers(1, 800), st.floats(0, 0.95), st.sampled_from([0, 1]), st.integers(0, 99))
def test_any_network_is_only_masked_and_the_counts_add_up(count, length, missing, decimals, seed):
    rng = np.random.default_rng(seed)
    network = simulated_network(count, years=3, decimals=decimals, seed=seed).isel(time=slice(length))
    for name in EXTREMES:
        values = network[name].to_numpy()
        values[:, 1:][rng.random(values[:, 1:].shape) < 0.02] = rng.choice([0, -17.8, 20])
        values[:, 1:][rng.random(values[:, 1:].shape) < missing] = np.nan
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        read = sg.read_stations(network).reindex(time=network["time"])
    before, after = (np.array([own[name] for name in EXTREMES]) for own in (network, read))
    assert (np.isnan(after) | (after == before)).all()
    np.testing.assert_array_equal((np.isnan(after) & ~np.isnan(before)).sum((0, 2)), read["masked"].sum("reason"))


def test_norways_zero_minima_are_found(shared):
    """Two stations have a minimum of exactly 0 between nights of 8 degC and more."""
    read = sg.read_stations(shared / "data" / "norway" / "stations.nc")
    assert read["tmin"][2].sel(time=pd.Timestamp("2016-06-14")).isnull()
    assert read["tmin"][3].sel(time=pd.Timestamp("2016-07-07")).isnull()
    assert read["masked"].sum() < 5e-4 * read["tmin"].count()


@pytest.mark.parametrize("code", [-88.8, -49.9, -9.9])
@pytest.mark.parametrize("names", [["tmin"], EXTREMES])
@pytest.mark.parametrize("alone", [False, True])
def test_a_records_own_code_for_missing_values(code, names, alone, rng):
    network = simulated_network(1 if alone else 12, level=22)
    days = rng.random(network.sizes["time"]) < 0.08
    for name in names:
        network[name][0, days] = code
    assert counts(network) == {"zero": days.sum() * len(names)}


def test_the_end_of_a_thermometers_scale_is_no_code(network):
    network["tmin"][2] = network["tmin"][2].clip(network["tmin"][2].quantile(0.03).round().item())
    assert counts(network) == {}


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize("period", [slice("2001", "2003"), slice("2004-06", "2004-09")])
def test_months_and_years_in_other_units(count, period):
    network = simulated_network(count, years=8, level=25, cycle=4)
    days = network.indexes["time"].slice_indexer(period.start, period.stop)
    for name in EXTREMES:
        network[name][0, days] = (network[name][0, days] - 32) / 1.8
    found = masked(network)
    assert found[:, 0, days].all()
    assert found.sum() == found[:, 0, days].size


@pytest.mark.parametrize("rows", [slice(None), [0]])
def test_a_month_of_great_cold_survives(rows):
    network = simulated_network(years=8)
    for name in EXTREMES:
        network[name][:, 730:761] -= 14
    assert counts(network.isel(station=rows)) == {}


def test_a_cold_wave_survives_in_a_month_that_is_otherwise_missing():
    network = simulated_network(years=8)
    for name in EXTREMES:
        network[name][:, 730:742] -= 24
        network[name][0, 747:761] = np.nan
    assert counts(network) == {}
