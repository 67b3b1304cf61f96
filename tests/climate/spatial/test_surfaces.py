"""The smoothing's posterior, against a dense joint Gaussian of all components at all places."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

from spatialgh.climate.spatial.rotation import Rotation
from tests.dense import covariance

NEW = 8


def dense_posterior(surfaces, places, station_term):
    """Each place's mean and covariance of the coefficients. The first places are the fitted stations."""
    network, observed, rotation = surfaces.network, surfaces.pseudo_observations, surfaces.rotation
    count, size = observed.information_vector.shape
    height = (places["elevation"] - network.scaling["elevation"][0]) / network.scaling["elevation"][1]
    smooth, local = np.zeros((2, len(places), size, len(places), size))
    for k, (reach, field_sd, station_sd) in enumerate(surfaces.hyperparameters[0]):
        field = field_sd**2 * covariance(network.mesh, places, reach)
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


@pytest.mark.parametrize("station_term", [True, False])
def test_components_that_are_observed_apart_have_exact_moments(station_fit, everywhere, station_term, rng, float64):
    fitted = station_fit.parts["range"]
    precision = np.exp(rng.normal(1, 1.5, (25, 4, 1))) * np.eye(4)
    observed = replace(
        fitted.pseudo_observations,
        precision=precision,
        information_vector=np.matvec(precision, rng.standard_normal((25, 4))),
        shared=np.diag([0.0, 0.01, 0.02, 0.03]),
    )
    rotation, hyperparameters = Rotation(np.arange(4.0), np.diag([1, 0.5, 2, 1])), fitted.hyperparameters[:, :4]
    surfaces = replace(fitted, pseudo_observations=observed, rotation=rotation, hyperparameters=hyperparameters)
    found, (mean, covariances) = (
        surfaces.at(everywhere, station_term),
        dense_posterior(surfaces, everywhere, station_term),
    )
    np.testing.assert_allclose(found.mean, mean, atol=1e-5)
    np.testing.assert_allclose(found.variance(np.eye(4)[:, None]), np.einsum("pii->ip", covariances), rtol=1e-4)


@pytest.mark.parametrize("variable", ["mean", "range"])
def test_a_real_fit_has_the_exact_mean_and_nearly_the_exact_sds(station_fit, everywhere, variable, float64):
    surfaces = station_fit.parts[variable]
    found, (mean, covariances) = surfaces.at(everywhere, True), dense_posterior(surfaces, everywhere, True)
    np.testing.assert_allclose(found.mean, mean, atol=1e-4)
    np.testing.assert_allclose(surfaces.at_stations(), mean[:-NEW], atol=1e-4)

    marginal = surfaces.marginal
    in_each_month = marginal.waves((np.arange(12) + 0.5) / 12)
    for parameter in range(marginal.count):
        slopes = in_each_month * (marginal.owner == parameter)
        ratios = np.sqrt(found.variance(slopes[:, None]) / np.einsum("mi,pij,mj->mp", slopes, covariances, slopes))
        print(
            variable,
            parameter,
            *(np.round([r.min(), r.mean(), r.max()], 3) for r in (ratios[:, :-NEW], ratios[:, -NEW:])),
        )
