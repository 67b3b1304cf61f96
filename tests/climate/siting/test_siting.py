"""Stations with a wrong elevation or place, records that share no years, and covariates with awkward names."""

import numpy as np
import pytest
import xarray as xr

import spatialgh as sg
from spatialgh.climate.siting import misplaced
from spatialgh.geo.places import station_table
from tests.networks import simulated_network


def named(stations):
    reasons = misplaced(stations, station_table(stations, ["elevation"]), ("elevation",))
    return {row: reason for row, reason in enumerate(reasons) if reason}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "factor", "added", "word"),
    [
        ("elevation", 1 / 0.3048, 0, "feet"),
        ("elevation", 10, 0, "too warm"),
        ("elevation", 1, -1000, "too cold"),
        ("lon", -1, 0, "coordinates"),
        ("lat", -1, 0, "coordinates"),
        ("lat", 1, 10, "coordinates"),
    ],
)
def test_a_wrong_number_is_named(name, factor, added, word, seed):
    for pick in (np.argmin, np.argmax):
        network = simulated_network(seed=seed)
        row = pick(network["elevation"].to_numpy())
        network[name].to_numpy()[row] = factor * network[name][row] + added
        assert list(named(network)) == [row]
        assert word in named(network)[row]


def test_an_elevation_of_zero_for_an_unknown_one_is_named():
    network = simulated_network()
    row = np.argsort(network["elevation"].to_numpy())[4]
    network["elevation"].to_numpy()[row] = 0
    assert list(named(network)) == [row]
    for name in ("tmax", "tmin"):  # now it really is on the coast
        network[name][row] += 3
    assert named(network) == {}


@pytest.mark.parametrize(
    ("slip", "word"), [(lambda line: line / 10, "a tenth"), (lambda line: np.roll(line, 182), "opposite")]
)
def test_a_record_with_a_slip_throughout_is_named(slip, word):
    network = simulated_network(level=5, cycle=12)
    for name in ("tmax", "tmin"):
        network[name][3] = slip(network[name][3].to_numpy())
    assert list(named(network)) == [3]
    assert word in named(network)[3]


def test_several_wrong_stations_do_not_hide_each_other():
    network = simulated_network()
    network["elevation"].to_numpy()[[0, 1, 2]] /= 0.3048
    lon, lat = (network[name].to_numpy() for name in ("lon", "lat"))
    lon[5], lat[5] = lat[5], lon[5]
    assert list(named(network)) == [0, 1, 2, 5]


@pytest.mark.parametrize("seed", range(3))
def test_real_local_climates_stay(seed):
    network = simulated_network(seed=seed)
    valley, hollow, coast, *_, summit = np.argsort(network["elevation"].to_numpy())
    winter = np.cos(2 * np.pi * (network["time"].dt.dayofyear.to_numpy() - 20) / 365.25)
    network["elevation"].to_numpy()[summit] += 2000
    network["tmin"][hollow] -= 9
    for name in ("tmax", "tmin"):
        network[name][valley] -= 3.5
        network[name][coast] += 6 * winter - 2
        network[name][summit] += 3 * winter - 9
    assert named(network) == {}


@pytest.mark.parametrize(("degrees", "expected"), [(3, []), (9, [0])])
def test_a_coast_may_share_its_weather_with_a_place_some_way_off(degrees, expected):
    inland, coast = simulated_network(6), simulated_network(6, seed=1)
    network = xr.concat([inland, coast], "station")
    network["lat"].to_numpy()[:] = 47 + np.repeat([0, degrees], 6) + np.arange(12) / 100
    network["lon"].to_numpy()[:] = 12 + np.arange(12) % 6 / 10
    for name in ("tmax", "tmin"):
        network[name][0] = coast[name].to_numpy()[0] + 0.006 * (coast["elevation"][0] - inland["elevation"][0]).item()
    assert list(named(network)) == expected


def test_a_misplaced_station_is_left_out_of_any_variable():
    network = simulated_network(years=2)
    network["elevation"].to_numpy()[3] /= 0.3048
    with pytest.warns(sg.DataWarning, match="feet: N03"):
        fit = sg.fit_stations(network, "range", marginal="normal")
    assert "N03" in repr(fit)
    assert "N03" in str(fit.check())
    assert "N03" not in fit.stations["station_id"].tolist()
    assert not sg.fit_stations(network, "range", marginal="normal", quality_control=False).skipped


def test_a_steady_range_in_whole_degrees_is_fitted():
    tropics = simulated_network(4, level=28, cycle=0.3, spread=2, sd=0.3, decimals=0)
    ranges = tropics["tmax"] - tropics["tmin"]
    assert (ranges == 2).mean() > 0.5
    fit = sg.fit_stations(tropics, "range", marginal="normal")
    assert not fit.skipped
    np.testing.assert_allclose(fit.climatology(by="year")["mean_mean"][0], ranges.mean("time"), atol=0.1)


def test_groups_that_share_no_years_are_named(tmp_path):
    network = simulated_network(4)
    early, late = network["station"] < 2, network["time"].dt.year > 2002
    fit = sg.fit_stations(network.where(early != late), "tmax", marginal="normal", keep_days=False)
    fit.save(tmp_path / "fit.nc")
    assert "N00, N01 in 2001-2002; N02, N03 in 2003-2004" in str(sg.load(tmp_path / "fit.nc").check())
    bridged = network.where((early != late) | (network["station"] == 0))
    assert "share no years" not in str(sg.fit_stations(bridged, "tmax", marginal="normal").check())


def test_a_covariate_may_have_any_name(tmp_path, rng):
    network, values = simulated_network(years=2), rng.random((6, 12))
    network["tmax"] += xr.DataArray(2 * values.sum(0), dims="station")
    results = []
    for names in (list("abcdef"), ["days", "step", "coverage", "y", "x", "trees / km2"]):
        given = network.assign_coords({name: ("station", own) for name, own in zip(names, values, strict=True)})
        sg.fit_stations(given, "tmax", marginal="normal", covariates=["elevation", *names]).save(tmp_path / "fit.nc")
        fit = sg.load(tmp_path / "fit.nc")
        np.testing.assert_array_equal(fit.stations[names].T, values)
        results.append((fit.climatology(above=20).to_dataarray().to_numpy(), repr(fit).split("Covariates")[0]))
    np.testing.assert_allclose(results[0][0], results[1][0], atol=1e-4)
    assert results[0][1] == results[1][1]
    assert fit.stations["station_days"].tolist() == [730] * 12
