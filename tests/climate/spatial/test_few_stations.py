"""The dense marginal posterior of a small network, against the engine's on the mesh."""

import numpy as np

from spatialgh.climate.spatial import smoothing
from spatialgh.climate.spatial.few_stations import DenseMarginal
from spatialgh.inference.marginal_posterior import MarginalPosterior
from spatialgh.tables import Table


def test_values_and_gradients_equal_those_on_the_mesh(station_fit, rng, float64):
    resolved = station_fit.parts["mean"].resolved
    estimates, errors = rng.standard_normal(count := len(resolved.table)), rng.uniform(0.05, 2, count)
    with_data = resolved.with_values(Table(resolved.table.frame.assign(y=estimates, error=errors)))
    on_mesh, dense, offsets = MarginalPosterior(with_data, resolved.layout.start()[0]), DenseMarginal(resolved), []
    for logs in np.log([[60, 0.3, 1.0], [300, 1.5, 0.1], [2500, 0.05, 0.5]]):
        expected, found = on_mesh(logs), dense.at(estimates, errors, logs)
        np.testing.assert_allclose(found.gradient, expected.gradient, atol=1e-5)
        offsets.append(found.value - expected.value)
    assert np.ptp(offsets) < 1e-6


def test_both_searches_reach_the_same_height(station_fit, monkeypatch, float64):
    part = station_fit.parts["range"]
    whole, starts = part.components, np.tile([4 * part.network.shortest_range_km, 0.5, 0.5], (6, 1))
    some = smoothing.Components(whole.resolved, whole.precision[:, :6, :6], whole.information_vector[:, :6])
    modes, dense = [some.modes(starts)], DenseMarginal(whole.resolved)
    monkeypatch.setattr(smoothing, "MOST_STATIONS", 0)
    modes.append(some.modes(starts))
    for (estimates, errors, _), *pair in zip(some._tasks(starts), *np.log(modes), strict=True):
        ours, theirs = (dense.at(estimates, errors, logs).value for logs in pair)
        assert theirs - 0.01 < ours < theirs + 0.1
