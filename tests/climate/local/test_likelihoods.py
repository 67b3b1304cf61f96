"""Probabilities of intervals from shared ends, against each interval's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from spatialgh.climate.families import as_family
from spatialgh.climate.local.likelihoods import scored
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.stations.variables import BUILT_IN


@pytest.mark.slow
def test_values_and_scores_equal_those_of_single_intervals(rng, float64):
    family = as_family("poq")
    marginal = SeasonalMarginal.of(family, BUILT_IN["range"])
    links = np.array([2.5, 1.4, 0.1, -0.3, 0.1])[:, None] + 0.1 * rng.standard_normal((5, 3))
    group = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 2])
    low = np.array([-np.inf, 5, 6, 9, 10, 60, 60.001, 0.5, 20, 25])
    high = np.array([5, 6, 7, 10, 11, 60.001, 61, 0.6, 25, np.inf])
    share, *cauchy = marginal.errors
    as_error = share * np.diff(stats.cauchy(*cauchy).cdf([low, high]), axis=0)[0]

    @jax.jit
    def plain(links):
        days = family.distribution(*jnp.exp(links[:2]), *links[2:])
        return jnp.log((1 - share) * jnp.exp(days.log_prob_between(low, high)) + as_error)

    expected, backward = jax.vjp(plain, links[:, group])
    values, scores = scored(marginal, links, group, low, high)
    np.testing.assert_allclose(values, expected, atol=1e-7)
    np.testing.assert_allclose(scores, backward(np.ones(len(low)))[0], atol=1e-7)
