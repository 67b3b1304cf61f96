"""Weather ensembles from the fit of a simulated network."""

import numpy as np
import pytest
from scipy import linalg

import spatialgh as sg
from spatialgh import cluster
from spatialgh.climate.weather import ensemble, process
from tests.truth import ensemble_crps, rms

pytestmark = pytest.mark.slow


def test_each_memory_has_its_stated_correlations(rng):
    for index, shares in enumerate(np.eye(len(process.MEMORIES))):
        noise = process.Autoregressions(shares, 40_000, rng)
        values = np.hstack([noise.next(2), noise.next(3)])
        np.testing.assert_allclose(
            np.cov(values.T), linalg.toeplitz(process.autocorrelations(np.arange(5))[index]), atol=0.03
        )


def test_kriging_equals_a_dense_solve(station_fit, rng, float64):
    own = station_fit._generator.variables[0].process
    spatial, lags = (
        [np.eye(25), *(field.between_stations for field in own.fields)],
        process.autocorrelations(np.arange(8)),
    )
    dense = sum(
        np.kron(matrix, linalg.toeplitz(shares @ lags)) for matrix, shares in zip(spatial, own.shares, strict=True)
    )
    misses = np.where(
        rng.random((25, 8)) < 0.3, np.nan, (np.linalg.cholesky(dense) @ rng.standard_normal(200)).reshape(25, 8)
    )
    seen = np.isfinite(misses.ravel())
    expected = dense[:, seen] @ np.linalg.solve(dense[np.ix_(seen, seen)], misses.ravel()[seen])
    np.testing.assert_allclose(own.between_stations(own.kriging_weights(misses)).ravel(), expected, atol=0.02)


def test_a_field_at_few_places_has_the_covariance_of_the_one_on_the_mesh(station_fit, world, float64):
    field, places = station_fit._generator.variables[0].process.fields[0], world.places(4, 5)
    stations, found = field.network.stations, []
    for days in (1, 1000):
        own = field.coordinates(places, stations, days)
        root = own.coloured(np.eye(own.size))
        at_places, at_stations = own.to_places @ root, own.to_stations @ root
        np.testing.assert_allclose(at_stations @ at_stations.T, field.between_stations, atol=1e-5)
        np.testing.assert_allclose(own.to_places @ own.with_stations, at_places @ at_stations.T, atol=1e-5)
        found.append((own.size, at_places @ np.vstack([at_places, at_stations]).T))
    assert [size for size, _ in found] == [len(field.network.mesh), 29]
    np.testing.assert_allclose(found[0][1], found[1][1], atol=1e-5)


def test_weather_does_not_depend_on_the_number_of_threads(station_fit, monkeypatch):
    options = {"start": "2005-03", "end": "2005-03", "members": 3, "conditional": True}
    on_two = station_fit.simulate(**options)
    monkeypatch.setattr(cluster, "MOST_THREADS", 1)
    np.testing.assert_array_equal(station_fit.simulate(**options)["tmax"], on_two["tmax"])


def test_free_weather_is_like_the_observed(station_fit, stations):
    simulated = station_fit.simulate(start=2001, end=2012).isel(member=0)
    assert (simulated["tmax"] >= simulated["tmin"]).all()

    def statistics(data):
        frame = (data["tmax"] - data["tmin"]).transpose("time", ...).to_pandas()
        own = frame - frame.groupby(frame.index.month).transform("mean")
        return [own.std().mean() / 5, own.corr().mean().mean(), *(own.corrwith(own.shift(k)).mean() for k in (1, 5))]

    np.testing.assert_allclose(statistics(simulated), statistics(stations), atol=0.05)


def test_the_dependence_of_mean_and_range_follows_the_season(stations):
    few = stations.isel(station=slice(6))
    middle, half = (few["tmax"] + few["tmin"]) / 2, (few["tmax"] - few["tmin"]) / 2
    middle = middle + (half - half.mean("time")) * 1.5 * np.cos(2 * np.pi * few["time"].dt.dayofyear / 365)
    few = few.assign(tmax=middle + half, tmin=middle - half)
    simulated = sg.fit_stations(few, "both", marginal="normal").simulate(start=2001, end=2012).isel(member=0)
    for month in (1, 7):
        own = simulated.sel(time=simulated["time"].dt.month == month)
        found = own["tmean"].to_pandas().corrwith(own["range"].to_pandas()).mean()
        seen = [values.T.sel(time=own["time"]).to_pandas() for values in (middle, half)]
        assert found == pytest.approx(seen[0].corrwith(seen[1]).mean(), abs=0.1)
        assert abs(found) > 0.3


def test_conditional_weather_keeps_observations_and_predicts_new_places(
    station_fit, stations, world, places, monkeypatch
):
    monkeypatch.setattr(ensemble, "SLAB", 2000)
    members = station_fit.simulate(start="2005-03", end="2005-04", members=3, conditional=True)
    screened = sg.read_stations(stations).sel(time=members["time"])
    seen = screened["tmax"].where(screened["tmin"].notnull()).T.to_numpy()
    assert np.isfinite(members["tmax"]).all()
    np.testing.assert_allclose(members["tmax"][0].to_numpy()[np.isfinite(seen)], seen[np.isfinite(seen)], atol=1e-3)

    fit = sg.fit_stations(stations.isel(station=slice(5, None)), "tmax", marginal="normal")
    truth, scores = stations["tmax"][:4].sel(time="2005").T.to_numpy(), []
    for conditional in (False, True):
        draws = fit.simulate(places[:4], start=2005, end=2005, members=19, conditional=conditional)["tmax"].to_numpy()
        draws, values = draws[:, np.isfinite(truth)], truth[np.isfinite(truth)]
        assert rms(values - draws.mean(0)) == pytest.approx(rms(draws.std(0, ddof=1)) * np.sqrt(20 / 19), rel=0.1)
        scores.append(ensemble_crps(draws, values))
    assert scores[1] < 0.75 * scores[0]


def test_a_stored_fit_streams_the_same_weather(station_fit, world, tmp_path):
    options = {"start": "2020-02-27", "end": "2020-03-01", "members": 2, "seed": 4}
    station_fit.save(tmp_path / "fit.nc")
    with sg.load(tmp_path / "fit.nc").simulate(world.grid(0.5), out=tmp_path / "weather.nc", **options) as written:
        assert written["tmin"].dims == ("member", "time", "lat", "lon")
        np.testing.assert_allclose(written["tmin"], station_fit.simulate(world.grid(0.5), **options)["tmin"], atol=1e-3)


def test_what_cannot_be_simulated_is_refused(station_fit, stations):
    for options, message in [
        ({"start": "2020-01-01", "end": "2020-01-02", "conditional": True}, "2001-01-01 to 2012-12-31"),
        ({"start": "2005-01-02", "end": "2005-01-01"}, "before the start"),
        ({"start": "01/02/2005", "end": "03/04/2005"}, "day or the month first"),
        ({"start": 1000, "end": 9000, "members": 10_000}, "GB"),
    ]:
        with pytest.raises(sg.InputError, match=message):
            station_fit.simulate(**options)
    with pytest.raises(sg.InputError, match="did not keep them"):
        sg.fit_stations(stations.isel(station=slice(2)), marginal="normal", keep_days=False).simulate(
            start=2001, end=2001
        )
