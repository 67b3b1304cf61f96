"""The joint fit of all station-days."""

import numpy as np
import pytest

import spatialgh as sg
from spatialgh.climate import groups, joint, summaries
from spatialgh.climate.daily import Daily
from spatialgh.climate.network import on_sphere
from tests.truth import true_quantiles


@pytest.fixture(scope="module")
def few(stations):
    return stations.isel(station=slice(12))


@pytest.mark.slow
def test_the_joint_fit_is_a_fixed_point_that_the_two_step_fit_is_not(few, float64):
    def distance(method):
        surfaces, daily = sg.fit_stations(few, method=method).parts["range"], Daily.of(few, "range")
        marginal, here = surfaces.marginal, surfaces.at_stations()
        locals_ = list(groups.fit_each(marginal, daily).values())
        cells = [daily.cells(row, local.cell_width) for row, local in enumerate(locals_)]
        again = summaries.expanded_at(marginal, cells, locals_, here)
        new = summaries.summarise(marginal, daily, on_sphere(surfaces.network.stations), again)
        step = joint.replace(surfaces, summaries=new).at_stations() - here
        return np.median(np.vecdot(step, np.matvec(new.precision, step)))

    assert distance("map") < 0.05 < distance("two-step")


def test_averaging_over_ranges_and_sds_covers_and_is_stored(few, world, tmp_path):
    fit, new = sg.fit_stations(few, "mean", marginal="normal", method="laplace"), world.places(60, seed=1)
    result = fit.climatology(new, 0.5, draws=200, max_distance_km=np.inf).isel(probability=0)
    errors = result["quantile_mean"] - true_quantiles(world, "mean", new)[1]
    assert 0.78 < (np.abs(errors) < 1.645 * result["quantile_sd"]).mean() < 0.995
    assert float((result["quantile_draws"].std("draw") / result["quantile_sd"]).mean()) == pytest.approx(1, abs=0.1)
    fit.save(tmp_path / "fit.nc")
    loaded = sg.load(tmp_path / "fit.nc")
    assert "by the laplace method" in repr(loaded)
    np.testing.assert_allclose(loaded.climatology()["quantile_sd"], fit.climatology()["quantile_sd"])


def test_a_joint_fit_that_does_not_settle_is_refused(few, monkeypatch):
    monkeypatch.setattr(joint, "MOST_STEPS", 1)
    with pytest.raises(sg.ConvergenceError, match="did not settle at SIM"):
        sg.fit_stations(few, method="map")
