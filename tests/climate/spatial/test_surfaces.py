"""The smoothing's posterior, against a dense joint Gaussian of all components at all places."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse

from spatialgh.climate.spatial.rotation import Rotation

NEW = 8


def matern_covariance(mesh, places, reach):
    """From the finite elements alone."""
    operator = sparse.csc_array(8 / reach**2 * sparse.diags_array(mesh.mass) + mesh.stiffness)
    root = sparse.linalg.spsolve(operator, mesh.projector(places).T.toarray())
    return 32 * np.pi / reach**2 * root.T * mesh.mass @ root


def dense_posterior(surfaces, places, station_term):
    """Each place's mean and covariance of the coefficients. The first places are the fitted stations."""
    network, observed, rotation = surfaces.network, surfaces.pseudo_observations, surfaces.rotation
    count, size = observed.information_vector.shape
    height = (places["elevation"] - network.scaling["elevation"][0]) / network.scaling["elevation"][1]
    smooth, local = np.zeros((2, len(places), size, len(places), size))
    for k, (reach, field_sd, station_sd) in enumerate(surfaces.hyperparameters[0]):
        field = field_sd**2 * matern_covariance(network.mesh, places, reach)
        smooth[:, k, :, k] = 10**2 + 2**2 * np.outer(height, height) + field
        local[:, k, :, k] = station_sd**2 * np.eye(len(places))
    matrix, seen = np.kron(np.eye(len(places)), rotation.matrix), slice(count * size)
    smooth, local = (matrix @ part.reshape(matrix.shape) @ matrix.T for part in (smooth, local))
    wanted, precision = smooth + station_term * local, linalg.block_diag(*observed.precision)
    gain = wanted[:, seen] @ np.linalg.inv(np.eye(count * size) + precision @ (smooth + local)[seen, seen])
    mean = gain @ (observed.information_vector - observed.precision @ rotation.centre).ravel()
    joint = (wanted - gain @ precision @ wanted[seen]).reshape(len(places), size, len(places), size)
    return rotation.centre + mean.reshape(-1, size), np.einsum("pipj->pij", joint) + observed.shared


@pytest.fixture(scope="module")
def everywhere(station_fit, world):
    return pd.concat([station_fit.stations, world.places(NEW, seed=1)], ignore_index=True)


@pytest.fixture
def uncoupled(station_fit, rng):
    """Surfaces of four components, each of which the stations observe apart from the others."""
    fitted, precision = station_fit.parts["range"], np.exp(rng.normal(1, 1.5, (25, 4, 1))) * np.eye(4)
    vector, shared = np.matvec(precision, rng.standard_normal((25, 4))), np.diag([0.0, 0.01, 0.02, 0.03])
    observed = replace(fitted.pseudo_observations, precision=precision, information_vector=vector, shared=shared)
    rotation, hyperparameters = Rotation(np.arange(4.0), np.diag([1, 0.5, 2, 1])), fitted.hyperparameters[:, :4]
    return replace(fitted, pseudo_observations=observed, rotation=rotation, hyperparameters=hyperparameters)


@pytest.mark.parametrize("station_term", [True, False])
def test_components_that_are_observed_apart_have_exact_moments(uncoupled, everywhere, station_term, float64):
    found = uncoupled.at(everywhere, station_term)
    mean, covariances = dense_posterior(uncoupled, everywhere, station_term)
    np.testing.assert_allclose(found.mean, mean, atol=1e-5)
    np.testing.assert_allclose(found.variance(np.eye(4)[:, None]), np.einsum("pii->ip", covariances), rtol=1e-4)


def test_averaging_over_ranges_and_sds_gives_the_moments_of_the_mixture(uncoupled, everywhere, float64):
    members = uncoupled.hyperparameters * np.array([[1, 1, 1], [0.5, 3, 0.7], [2, 0.3, 2]])[:, None]
    found = replace(uncoupled, hyperparameters=members).at(everywhere, station_term=False)
    each = [dense_posterior(replace(uncoupled, hyperparameters=one[None]), everywhere, False) for one in members]
    means, covariances = map(np.array, zip(*each, strict=True))
    np.testing.assert_allclose(found.mean, means.mean(0), atol=1e-5)
    variances = np.einsum("mpii->mpi", covariances).mean(0) + means.var(0)
    np.testing.assert_allclose(found.variance(np.eye(4)[:, None]), variances.T, rtol=1e-4)


@pytest.mark.parametrize("variable", ["mean", "range"])
def test_a_real_fit_has_the_exact_mean_and_nearly_the_exact_sds(station_fit, everywhere, variable, float64):
    surfaces = station_fit.parts[variable]
    found, (mean, covariances) = surfaces.at(everywhere, True), dense_posterior(surfaces, everywhere, True)
    np.testing.assert_allclose(found.mean, mean, atol=1e-4)
    np.testing.assert_allclose(surfaces.at_stations(), mean[:-NEW], atol=1e-4)

    # At a new place, the station-level terms have the correlation that is left between those of the fitted stations.
    loadings = surfaces.rotation.matrix * surfaces.hyperparameters[0, :, 2]
    covariances[-NEW:] += loadings @ (found.mixing @ found.mixing.T - np.eye(len(loadings))) @ loadings.T

    marginal = surfaces.marginal
    in_each_month = marginal.waves((np.arange(12) + 0.5) / 12)
    for parameter in range(marginal.count):
        slopes = in_each_month * (marginal.owner == parameter)
        ratios = np.sqrt(found.variance(slopes[:, None]) / np.einsum("mi,pij,mj->mp", slopes, covariances, slopes))
        assert np.abs(ratios[:, :-NEW] - 1).max() < 0.05
        assert np.abs(ratios[:, -NEW:] - 1).max() < 0.1
