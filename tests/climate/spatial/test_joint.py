"""The joint fit of all station-days."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

import spatialgh as sg
from spatialgh.climate.daily import Daily
from spatialgh.climate.families.tukey import SeasonalNormal
from spatialgh.climate.local import groups
from spatialgh.climate.local.estimates import expanded_at
from spatialgh.climate.local.pseudo_observations import PseudoObservations
from spatialgh.climate.neighbours import on_sphere
from spatialgh.climate.spatial import joint, smoothing
from spatialgh.stations.variables import RANGE
from tests.dense import vertex_covariance
from tests.truth import rms, true_quantiles


@pytest.fixture(scope="module")
def few(stations):
    return stations.isel(station=slice(12))


@pytest.mark.slow
def test_the_joint_fit_is_a_fixed_point_that_the_two_step_fit_is_not(few, float64):
    def distance(method):
        surfaces = sg.fit_stations(few, method=method, quality_control=False).parts["range"]
        marginal, here, daily = surfaces.marginal, surfaces.at_stations(), Daily.of(few, RANGE)
        found = list(groups.fit_each(marginal, daily).values())
        cells = [daily.cells(row, estimate.cell_width) for row, estimate in enumerate(found)]
        again, points = expanded_at(marginal, cells, found, here), on_sphere(surfaces.network.stations)
        new = PseudoObservations.of(marginal, daily, points, again, alone=False)
        step = replace(surfaces, pseudo_observations=new).at_stations() - here
        return np.median(np.vecdot(step, np.matvec(new.precision, step)))

    assert distance("map") < 0.05 < distance("two-step")


def test_averaging_over_ranges_and_sds_covers_and_is_stored(few, world, tmp_path):
    fit, new = sg.fit_stations(few, "mean", marginal="normal", method="laplace"), world.places(60, seed=1)
    result = fit.climatology(new, 0.5, draws=200, max_distance_km=np.inf).isel(probability=0)
    errors = result["quantile_mean"] - true_quantiles(world, "mean", new)[1]
    assert rms(errors / result["quantile_sd"]) == pytest.approx(1, abs=0.25)  # 12 stations fix sds to a fifth
    assert float((result["quantile_draws"].std("draw") / result["quantile_sd"]).mean()) == pytest.approx(1, abs=0.1)
    fit.save(tmp_path / "fit.nc")
    loaded = sg.load(tmp_path / "fit.nc")
    assert "by the laplace method" in repr(loaded)
    np.testing.assert_allclose(loaded.climatology()["quantile_sd"], fit.climatology()["quantile_sd"])


def test_a_joint_fit_that_does_not_settle_is_refused(few, monkeypatch):
    monkeypatch.setattr(joint, "MOST_STEPS", 1)
    with pytest.raises(sg.ConvergenceError, match="did not settle at SIM"):
        sg.fit_stations(few, method="map")


@pytest.mark.slow
def test_nuts_on_a_weak_component_agrees_with_quadrature(station_fit, float64, monkeypatch):
    surfaces, rng = station_fit.parts["mean"], np.random.default_rng(0)
    network, y = surfaces.network, 0.6 * rng.standard_normal(25)
    components = smoothing.Components(surfaces.resolved, np.full((25, 1, 1), 4 - smoothing.VAGUE), 4 * y[:, None])
    monkeypatch.setattr(smoothing, "DRAWS", 150)
    monkeypatch.setattr(smoothing, "KEPT_DRAWS", 300)
    draws = np.log(components.members(surfaces.hyperparameters[0, :1], "nuts")[:, 0])

    axes = np.log(network.shortest_range_km) + np.linspace(-1.5, 7, 18), *[np.linspace(-7, 2, 37)] * 2
    projector, height = network.mesh.projector(network.stations), network.standardised(network.stations).iloc[:, 2]
    fields = np.array([projector @ vertex_covariance(network.mesh, reach) @ projector.T for reach in np.exp(axes[0])])
    reach, sd, own = np.exp(grid := np.meshgrid(*axes, indexing="ij"))
    covariances = fields[:, None, None] * sd[..., None, None] ** 2 + np.eye(25) * (own[..., None, None] ** 2 + 0.25)
    covariances += 100 + 4 * np.outer(height, height)
    logs = -(np.linalg.slogdet(covariances)[1] + np.linalg.solve(covariances, y) @ y) / 2 + np.log(sd * own / reach)
    weights = special.softmax(logs + np.log(0.05) * (network.shortest_range_km / reach + sd / 3 + own / 2))
    for found, values in zip(draws.T, grid, strict=True):
        mean = (weights * values).sum()
        spread = np.sqrt((weights * (values - mean) ** 2).sum())
        assert abs(found.mean() - mean) < 0.3 * spread
        assert found.std() == pytest.approx(spread, rel=0.3)


@pytest.mark.slow
def test_nuts_gives_about_what_laplace_does(few, world):
    class Plain(SeasonalNormal):  # It has a quarter of the components, each of which is sampled apart.
        def parameters(self, variable):
            centre, spread = super().parameters(variable)
            return replace(centre, harmonics=1), replace(spread, harmonics=0)

    new = world.places(30, seed=1)
    nuts, laplace = (
        sg.fit_stations(few, "mean", marginal=Plain, method=m).climatology(new) for m in ("nuts", "laplace")
    )
    assert np.abs((nuts["quantile_mean"] - laplace["quantile_mean"]) / laplace["quantile_sd"]).max() < 0.6
    assert float((nuts["quantile_sd"] / laplace["quantile_sd"]).mean()) == pytest.approx(1, abs=0.15)
