"""The stated error of a station's own estimate, against the closed form for autoregressive weather."""

import numpy as np
import pytest
from scipy import signal

from spatialgh.climate.daily import Daily
from spatialgh.climate.families import as_family
from spatialgh.climate.local.groups import fit_each
from spatialgh.climate.local.pseudo_observations import PseudoObservations
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.stations.variables import TMAX


@pytest.mark.parametrize("rho", [0.0, 0.7])
def test_the_variance_of_a_level_allows_for_persistence(rho, rng, float64):
    count, years, sd = 16, 20, 3.0
    days, points = np.arange(7305), 5000 * rng.standard_normal((count, 3))
    weather = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal((count, len(days))))
    daily = Daily(TMAX, days, (10 + sd * weather).round(1), np.full((count, years), 0.1))
    marginal = SeasonalMarginal.of(as_family("normal"), TMAX)
    observed = PseudoObservations.of(marginal, daily, points, list(fit_each(marginal, daily).values()), alone=True)
    covariances = np.linalg.inv(observed.precision)
    sds = np.sqrt(np.diagonal(covariances + observed.shared, axis1=1, axis2=2).mean(0))

    # These are the errors of the mean, of its annual wave and of the log of the sd.
    of_mean = sd * np.sqrt((1 + rho) / (1 - rho) / len(days))
    of_log_sd = np.sqrt((1 + rho**2) / (1 - rho**2) / 2 / len(days))
    np.testing.assert_allclose(sds[[0, 1, 13]], [of_mean, np.sqrt(2) * of_mean, of_log_sd], rtol=0.08)
    estimates = np.matvec(covariances, observed.information_vector)
    assert estimates[:, marginal.size].mean() == pytest.approx(rho, abs=0.015)
