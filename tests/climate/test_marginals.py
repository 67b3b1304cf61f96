"""The seasonal marginal's parameters, against quantiles and closed forms."""

from dataclasses import replace

import numpy as np
import pytest

from spatialgh.climate.families import as_family
from spatialgh.climate.families.central import TAIL_SCORE
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.stations.variables import TMAX


@pytest.mark.parametrize("family", ["poq", "gh", "normal"])
def test_the_first_parameters_are_the_median_and_the_spread(family, rng, float64):
    links = rng.normal(0, 0.3, (5, 50))
    low, median, high = (
        SeasonalMarginal.of(as_family(family), TMAX).linked.distribution(links).icdf(np.array([[0.05], [0.5], [0.95]]))
    )
    np.testing.assert_allclose([median, (high - low) / 2 / TAIL_SCORE], [links[0], np.exp(links[1])], atol=1e-10)


@pytest.mark.parametrize(("link", "slope"), [("identity", 1.0), ("log", np.exp(-2)), ("softplus", 1 + np.exp(-2))])
def test_a_step_moves_the_level_through_any_link(link, slope):
    marginal = SeasonalMarginal.of(as_family("normal"), TMAX)
    centre, *others = marginal.parameters
    marginal = replace(marginal, parameters=(replace(centre, link=link), *others))
    moves = marginal.level_slopes(np.full(marginal.size, 2.0), 0, relative=False)
    np.testing.assert_allclose(moves, slope * np.eye(marginal.size)[0], rtol=1e-6)
