import numpy as np
import pandas as pd
import pytest
import xarray as xr

import spatialgh as sg
from spatialgh.climate.products import climatology
from spatialgh.climate.seasons import MONTH_DAYS


@pytest.fixture(scope="module")
def sites(places):
    """A fitted station, a new one at the same place, and one 1 km away."""
    table = places.iloc[[0, 0, 0]].reset_index(drop=True)
    return table.assign(station_id=[table["station_id"][0], "new", "near"], lat=table["lat"] + [0, 0, 0.01])


@pytest.mark.slow
def test_a_month_and_a_year_are_mixtures_of_their_days(station_fit, sites):
    levels = (np.arange(60) + 0.5) / 60
    days = station_fit.climatology(sites[:1], levels, by="day")["quantile_mean"].sel(variable="mean", site=0)
    for by, span, index in (("month", range(91, 121), 3), ("season", range(152, 244), 2), ("year", range(1, 366), 0)):
        result = station_fit.climatology(sites[:1], by=by).sel(variable="mean", site=0)
        pooled = days.sel(dayofyear=list(span)).to_numpy()
        np.testing.assert_allclose(result["quantile_mean"][:, index], np.quantile(pooled, [0.05, 0.5, 0.95]), atol=0.08)
        assert result["mean_mean"][index] == pytest.approx(pooled.mean(), abs=0.05)


@pytest.mark.parametrize("target", ["station", "area"])
def test_draws_have_the_stated_moments_and_are_coherent(station_fit, sites, target):
    result = station_fit.climatology(sites, draws=1500, target=target)
    draws = result["quantile_draws"]
    assert (abs(draws.mean("draw") - result["quantile_mean"]) < 0.2 * result["quantile_sd"]).all()
    np.testing.assert_allclose(draws.std("draw"), result["quantile_sd"], rtol=0.15)
    medians = draws.sel(variable="range", probability=0.5)
    neighbours = xr.corr(medians.sel(site=1, month=1), medians.sel(site=2, month=1))
    assert neighbours > 0.95 if target == "area" else neighbours < 0.7
    assert xr.corr(medians.sel(site=1, month=1), medians.sel(site=1, month=2)) > 0.5


def test_a_fitted_station_is_better_known_than_a_new_one(station_fit, sites):
    station, area = (
        station_fit.climatology(sites, target=t)["mean_sd"].mean(["variable", "month"]) for t in ("station", "area")
    )
    assert station[0] < 0.7 * station[1]
    assert area[0] == area[1] < station[1]


def test_thresholds_follow_the_rounding(stations):
    fit = sg.fit_stations(stations.isel(station=slice(4)), "tmin")
    result, values = fit.climatology(below=0, above=0, by="year").squeeze(), stations["tmin"][:4]
    for side, beyond in (("below", values < 0), ("above", values > 0)):
        np.testing.assert_allclose(result[f"{side}_mean"], beyond.where(values.notnull()).mean("time"), atol=0.015)
    exactly = 1 - result["below_mean"] - result["above_mean"]
    np.testing.assert_allclose(exactly.mean(), (values == 0).sum() / values.count(), rtol=0.15)
    months = fit.climatology(below=0)["below_mean"].squeeze()
    np.testing.assert_allclose(MONTH_DAYS @ months.to_numpy() / MONTH_DAYS.sum(), result["below_mean"], atol=1e-4)


@pytest.mark.slow
def test_a_shares_sd_agrees_with_draws(station_fit, sites):
    levels = (np.arange(40) + 0.5) / 40
    result = (
        station_fit.climatology(sites[1:2], levels, above=15, draws=400, target="area").sel(variable="range").squeeze()
    )
    shares = (result["quantile_draws"] > 15).mean("probability")
    np.testing.assert_allclose(
        [result["above_mean"], result["above_sd"]], [shares.mean("draw"), shares.std("draw")], atol=0.012
    )


def test_a_range_is_never_negative(station_fit, sites):
    result = station_fit.climatology(sites.assign(elevation=8000), [1e-4], draws=50, below=0).sel(variable="range")
    assert min(result["quantile_mean"].min(), result["quantile_draws"].min()) == 0
    assert (result["below_mean"] == 0).all()


def test_grids_are_masked_marked_and_streamed(station_fit, tmp_path, monkeypatch):
    heights = np.full((3, 5), 1300.0)
    heights[0, 0], heights[1, 1] = np.nan, 4000
    grid = xr.Dataset(
        {"elevation": (("lat", "lon"), heights)}, {"lat": [39, 39.5, 40], "lon": [-105, -104.5, -104, -103, -90]}
    )
    whole = station_fit.climatology(grid, parameters=True)
    assert whole["quantile_mean"].dims == ("variable", "probability", "month", "lat", "lon")
    assert np.argwhere(whole["quantile_sd"][0, 0, 0].isnull().to_numpy()).tolist() == [[0, 0], [0, 4], [1, 4], [2, 4]]
    assert np.argwhere(whole["extrapolated"].to_numpy()).tolist() == [[1, 1]]
    monkeypatch.setattr(climatology, "SLAB", 100)
    with station_fit.climatology(grid.transpose(), parameters=True, out=tmp_path / "out.nc") as streamed:
        xr.testing.assert_allclose(streamed, whole, atol=1e-4)


def test_far_sites(station_fit):
    sites = pd.DataFrame({"lon": [-104, 10], "lat": 39.5, "elevation": 1300})
    with pytest.warns(sg.DataWarning, match="from every station.*site 2"):
        assert station_fit.climatology(sites)["mean_mean"][0, 0].isnull().to_numpy().tolist() == [False, True]
    with pytest.raises(sg.InputError, match="far outside the network"):
        station_fit.climatology(sites[1:])
    with pytest.raises(sg.InputError, match="between 0 and 1"):
        station_fit.climatology(sites, [5, 95])


def test_months_that_no_station_observed_are_missing(stations):
    summers = stations.sel(time=stations["time"].dt.month.isin([6, 7, 8]))
    with pytest.warns(sg.DataWarning, match="No station has data for month 1, 2, 3"):
        means = sg.fit_stations(summers, "tmax", marginal="normal").climatology()["mean_mean"]
    assert means.sel(month=[1, 2, 3, 4, 5, 9, 10, 11, 12]).isnull().all()
    assert (
        abs(
            means - summers["tmax"].groupby("time.month").mean().rename(station="site").drop_vars(["lon", "lat"])
        ).mean()
        < 0.5
    )
    assert means.sel(month=[6, 7, 8]).notnull().all()


@pytest.mark.parametrize(
    ("factor", "cause"),
    [(1 / 0.3048, "sites' elevations look like feet"), (0.3048, "stations' .* feet"), (1e-3, "sites' .* kilometres")],
)
def test_elevations_in_another_unit_than_the_stations_are_refused(station_fit, places, factor, cause, rng):
    nearby = places.assign(lat=places["lat"] + 0.02, elevation=places["elevation"] + rng.normal(0, 20, len(places)))
    with pytest.raises(sg.InputError, match=cause):
        station_fit.climatology(nearby.assign(elevation=nearby["elevation"] * factor))


def test_summits_above_the_stations_are_not_taken_for_feet(station_fit, places, rng):
    summits = places.assign(elevation=places["elevation"] * rng.uniform(2, 4.5, len(places)))
    assert station_fit.climatology(summits, by="year")["computed"].any()
