"""Neural surfaces for stations."""

import numpy as np
import pytest

import spatialgh as sg
from tests.truth import rms, true_quantiles


@pytest.mark.slow
def test_a_network_finds_an_inversion_that_a_slope_cannot(world, tmp_path):
    def inversion(table):
        return -6 * np.abs(table["pool"].to_numpy())

    rng = np.random.default_rng(0)
    places, new = (
        world.places(count, seed).assign(pool=rng.uniform(-1, 1, count)) for seed, count in enumerate([80, 60])
    )
    stations = world.observe(places, (2001, 2004)).assign_coords(pool=("station", places["pool"]))
    stations["tmax"], stations["tmin"] = (stations[name] + inversion(places)[:, None] for name in ("tmax", "tmin"))
    truth, errors = true_quantiles(world, "mean", new)[1] + inversion(new), {}
    for surfaces in ("matern", "neural"):
        fit = sg.fit_stations(stations, "mean", marginal="normal", surfaces=surfaces, covariates=["elevation", "pool"])
        fit.save(tmp_path / "fit.nc")
        found = (
            sg.load(tmp_path / "fit.nc").climatology(new, 0.5, draws=100, max_distance_km=np.inf).isel(probability=0)
        )
        errors[surfaces] = rms(found["quantile_mean"] - truth)
        assert rms((found["quantile_mean"] - truth) / found["quantile_sd"]) == pytest.approx(1, abs=0.2)
        assert np.abs(found["quantile_draws"].mean("draw") - found["quantile_mean"]).mean() < 0.25
    assert errors["neural"] < 0.75 * errors["matern"]


def test_too_few_stations_are_refused(stations):
    with pytest.raises(sg.InputError, match="at least 20 stations"):
        sg.fit_stations(stations.isel(station=slice(3)), marginal="normal", surfaces="neural")
