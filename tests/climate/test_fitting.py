"""Fits of a simulated network whose climate is known."""

import numpy as np
import pytest
import xarray as xr

import spatialgh as sg
from spatialgh.climate.synthetic import World
from spatialgh.inference import optimiser
from tests.networks import simulated_network
from tests.truth import rms, true_quantiles


@pytest.mark.parametrize("variable", ["mean", "range"])
def test_the_truth_is_recovered_and_covered(station_fit, world, places, variable):
    for table, largest in ((places, 0.7), (world.places(80, seed=1), 1.5)):
        result = station_fit.climatology(table, max_distance_km=np.inf).sel(variable=variable)
        errors = result["quantile_mean"] - true_quantiles(world, variable, table)
        assert rms(errors) < largest
        assert rms(errors / result["quantile_sd"]) == pytest.approx(1, abs=0.2)


def test_the_fit_states_what_it_used(station_fit):
    assert all(
        text in repr(station_fit) for text in ("2001-2012", "(max + min)/2", "25 stations", "covers 9", "Simulated")
    )


def test_a_measured_mean_is_not_mixed_with_the_midrange(stations):
    few = stations.isel(station=slice(3))
    few = few.assign(tmean=((few["tmax"] + few["tmin"]) / 2 - 1).where(few["time"].dt.year > 2003))
    fits = [sg.fit_stations(few, "mean", marginal="normal", daily_mean=choice) for choice in (None, "measured")]
    assert ["max + min" in repr(fits[0]), "as measured" in repr(fits[1])] == [True, True]
    means = [float(fit.climatology()["mean_mean"].mean()) for fit in fits]
    assert means[0] - means[1] == pytest.approx(1, abs=0.2)


def test_a_short_record_is_tied_to_the_period(stations):
    warm = stations.isel(station=slice(8))
    spring = (warm["time"].dt.year >= 2010) & warm["time"].dt.month.isin([4, 5, 6])
    warm["tmax"] = warm["tmax"] + 4 * spring
    cut = warm.assign(tmax=warm["tmax"].where((warm["time"].dt.year >= 2010) | (warm["station"] != 0)))
    whole, short = (sg.fit_stations(data, "tmax", marginal="normal").climatology()["mean_mean"] for data in (warm, cut))
    raw = cut["tmax"][0].groupby("time.month").mean() - whole[:, 0]
    assert abs(short - whole).sel(month=5, site=0) < 0.4 * raw.sel(month=5)


def test_odd_stations_are_used_or_named(stations, world, places):
    data = stations.copy(deep=True)
    data["tmax"][0, ~data["time"].dt.month.isin([6, 7, 8]) | (data["time"].dt.year != 2005)] = np.nan
    data["tmax"][1, 10:] = np.nan
    data["tmax"][2] = data["tmin"][2] + 5
    data["elevation"][3] = data["lon"][5] = np.nan
    data["lon"][6], data["lat"][6] = data["lon"][7].item(), data["lat"][7].item()
    with pytest.warns(sg.DataWarning, match="Not fitted"):
        fit = sg.fit_stations(data)
    reasons = [fit.skipped.get(name, "") for name in places["station_id"][:7]]
    assert all(
        w in r for w, r in zip(["", "under 30", "the same", "elevation", "", "coordinates", ""], reasons, strict=True)
    )
    assert len(fit.skipped) == 4
    one_summer = fit.climatology(places[:1])
    assert (
        abs(one_summer["quantile_mean"] - true_quantiles(world, "range", places[:1])) < 3.5 * one_summer["quantile_sd"]
    ).all()


@pytest.mark.parametrize("marginal", ["poq", "gh"])
def test_a_lone_station_without_elevation(stations, marginal):
    lone = stations.isel(station=[0]).assign_coords(elevation=("station", [np.nan]))
    with pytest.raises(sg.InputError, match=r"lack of elevation.*--covariates none"):
        sg.fit_stations(lone)
    result = sg.fit_stations(lone, "tmin", marginal=marginal, covariates=[]).climatology()
    np.testing.assert_allclose(result["mean_mean"][:, 0], lone["tmin"][0].groupby("time.month").mean(), atol=0.7)


def test_stations_at_one_elevation_extrapolate(stations, places):
    fit = sg.fit_stations(stations.isel(station=[0]), "tmax", marginal="normal")
    heights = places["elevation"][0] + np.array([0, 300])
    result = fit.climatology(places.iloc[[0, 0]].assign(elevation=heights, station_id=""))
    assert result["extrapolated"].to_numpy().tolist() == [0, 1]
    assert (result["mean_sd"].diff("site") > 0).all()


def test_an_unconverged_station_does_not_pass(stations, monkeypatch):
    monkeypatch.setattr(optimiser, "MOST_STEPS", 1)
    with pytest.raises(sg.InputError, match="did not converge"):
        sg.fit_stations(stations.isel(station=[0, 1]))


def test_a_gross_error_moves_no_quantile(world, places):
    data, levels = world.observe(places[:4], (1981, 2010)), [0.01, 0.5, 0.99]
    spoilt = data.copy(deep=True)
    day = int(np.flatnonzero(data["tmax"][0].notnull())[5000])
    spoilt["tmax"][0, day] = spoilt["tmin"][0, day] + 33
    before, after = (sg.fit_stations(d).climatology(quantiles=levels)["quantile_mean"] for d in (data, spoilt))
    assert abs(after - before).max() < 0.05


def test_a_covariate_from_a_grid(stations, world):
    grid = world.grid(0.05)
    grid["coast"] = np.sin(9 * grid["lon"]) * np.cos(7 * grid["lat"])
    effect = 3 * grid["coast"].sel(lon=stations["lon"], lat=stations["lat"], method="nearest").to_numpy()[:, None]
    fit = sg.fit_stations(stations.assign(tmax=stations["tmax"] + effect), "tmax", marginal="normal", covariates=grid)
    means = fit.climatology({"lon": -104, "lat": 39.5, "elevation": 1300, "coast": [0, 0.5]}, by="year")["mean_mean"]
    assert means.diff("site").item() == pytest.approx(1.5, abs=0.5)
    with pytest.raises(sg.InputError, match="has no coast, which the fit uses"):
        fit.climatology(world.grid(1))


def test_held_out_years_are_calibrated_and_favour_poq(station_fit, stations, world, places):
    later = world.observe(places[:10], (2013, 2020), seed=5)
    scores, screened = station_fit.score(later), sg.read_stations(later)
    np.testing.assert_allclose(scores.quantile_coverage([0.05, 0.5, 0.95]), [[0.05, 0.5, 0.95]] * 2, atol=0.025)
    normal = sg.fit_stations(stations, marginal="normal").score(later).summary()
    assert scores.summary().loc["range", "count"] == (screened["tmax"] >= screened["tmin"]).sum()
    assert scores.summary().loc["range", "log_score"] < normal.loc["range", "log_score"]
    assert normal.loc["range", "crps"] == pytest.approx(normal.loc["range", "rmse"] / np.sqrt(np.pi), rel=0.03)


def test_a_saved_fit_gives_the_same_climatology(station_fit, tmp_path):
    station_fit.save(tmp_path / "fit.nc")
    loaded = sg.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(station_fit)
    xr.testing.assert_allclose(loaded.climatology(draws=2), station_fit.climatology(draws=2), atol=1e-3)


@pytest.mark.parametrize("box", [(178.0, 182.0, -20.0, -17.0), (0.0, 360.0, 86.0, 90.0)])
def test_the_dateline_and_the_pole(box):
    world = World(3, box)
    places = world.places(12)
    result = sg.fit_stations(world.observe(places, (2001, 2004)), marginal="normal").climatology(places, [0.5])
    assert abs(result["quantile_mean"] - true_quantiles(world, "range", places, [0.5])).mean() < 0.7


def test_a_flag_is_a_covariate_that_survives_storage(stations, tmp_path):
    few = stations.isel(station=slice(6), time=slice(730)).assign_coords(urban=("station", np.arange(6) % 2 == 0))
    fit = sg.fit_stations(few, "tmax", marginal="normal", covariates=["urban"])
    fit.save(tmp_path / "fit.nc")
    loaded = sg.load(tmp_path / "fit.nc")
    xr.testing.assert_allclose(loaded.climatology()["mean_mean"], fit.climatology()["mean_mean"])


def test_a_fit_is_not_saved_over_what_it_was_fitted_to(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated_network(4, years=2).to_netcdf("s.nc")
    axes = {"lat": np.linspace(46, 51, 6), "lon": np.linspace(10, 16, 7)}
    xr.Dataset({"forest": (("lat", "lon"), np.arange(42.0).reshape(6, 7))}, axes).to_netcdf("grid.nc")
    (tmp_path / "moves.csv").write_text("station_id,date\nN01,2002-01-01\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for stations in ("s.nc", sg.read_stations("s.nc"), xr.load_dataset("s.nc")):
        fit = sg.fit_stations(stations, "tmax", marginal="normal", covariates="grid.nc", breaks=["moves.csv", "none"])
        assert set(fit.inputs) == set(before)
    for path in before:
        with pytest.raises(sg.InputError, match="input"):
            fit.save(path.name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
