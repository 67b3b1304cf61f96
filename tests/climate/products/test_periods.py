"""Quantiles of mixtures of days against SciPy's root finder, and their sds against dense algebra."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy.optimize.elementwise import find_root

import spatialgh as sg
from spatialgh.climate.families import as_family
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.products.mixture_quantiles import quantile
from spatialgh.climate.products.periods import PeriodMixtures
from spatialgh.climate.products.statistics import DeltaMethod
from spatialgh.climate.seasons import PERIODS
from spatialgh.climate.single_precision import links_of
from spatialgh.stations.variables import TMAX

LEVELS = np.array([0.002, 0.05, 0.5, 0.9, 0.998])


class Logistic(sg.SeasonalFamily):
    name = "logistic"

    def distribution(self, median, spread):
        return dist.Logistic(median, spread * 0.55)


@jax.jit
def days_cdf(family, links, values):
    return family.distribution(links).cdf(values)


def mixture_cdf(marginal, periods, links, values):
    below = np.asarray(days_cdf(marginal.linked, links.astype(float)[:, :, None], values.astype(float)))
    return (periods.weights.T[:, None, :, None] * below).sum(0)


def exact_quantiles(marginal, periods, links, levels):
    """Return (levels, periods, places) roots of the mixture's CDF, in double precision."""
    shape = len(levels), *links.shape[2:]

    def excess(x, index):
        everywhere = np.zeros(shape)
        everywhere.flat[index] = x
        return (mixture_cdf(marginal, periods, links, everywhere) - levels[:, None, None]).flat[index]

    return find_root(excess, (-300.0, 300.0), args=(np.arange(np.prod(shape)).reshape(shape),)).x


@pytest.mark.slow
@pytest.mark.parametrize(("family", "by"), [("poq", "month"), ("gh", "season"), (Logistic, "month")])
def test_quantiles_are_the_roots_of_the_mixtures_cdf(family, by, rng, float64):
    marginal, periods = SeasonalMarginal.of(as_family(family), TMAX), PERIODS[by]
    centre = np.array([parameter.start for parameter in marginal.parameters])[marginal.owner] * (marginal.harmonic == 0)
    coefficients = centre + 2 * marginal.typical * rng.standard_normal((60, len(centre)))
    coefficients[:, marginal.spans[1].start] += 1
    coefficients[:, 1] = np.geomspace(1, 60, 60)  # At last the days of a month hardly overlap.
    links = links_of(marginal, coefficients, periods.phases.T)
    found, exact = (
        PeriodMixtures(marginal, periods, links).quantiles(LEVELS),
        exact_quantiles(marginal, periods, links, LEVELS),
    )
    # Between days that are far apart the CDF is flat, and any value there is as good.
    as_good = np.abs(mixture_cdf(marginal, periods, links, found) - LEVELS[:, None, None]) < 1e-6
    np.testing.assert_allclose(np.where(as_good, exact, found), exact, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("by", ["day", "month"])
def test_sds_equal_those_from_differences_and_dense_covariances(station_fit, places, by, float64):
    part, periods, levels = station_fit.parts["mean"], PERIODS[by], LEVELS[1:4]
    at = part.at(places[:2].assign(station_id=[places["station_id"][0], "new"]), True)
    method, marginal = DeltaMethod(part.marginal, periods, at), part.marginal
    values, sds = method.statistic(quantile, levels)
    links = method.centre.links.astype(float)
    np.testing.assert_allclose(values, exact := exact_quantiles(marginal, periods, links, levels), atol=1e-3)

    slopes, waves = 0, marginal.waves(periods.phases)
    for k, node in np.ndindex(links.shape[:2]):
        moved = links.copy()
        moved[k, node] += 1e-6
        change = (exact_quantiles(marginal, periods, moved, levels) - exact) / 1e-6
        slopes += change[..., None] * (waves[:, None, node] * (marginal.owner == k))
    roots = [at.station_roots[0], at.rotation * at.sds[1] @ at.mixing]
    covariances = np.array([root @ root.T + at.shared @ at.shared.T for root in roots])
    np.testing.assert_allclose(sds, np.einsum("qtpi,pij,qtpj->qtp", slopes, covariances, slopes) ** 0.5, rtol=1e-3)


@pytest.mark.slow
def test_days_that_end_short_of_a_quantile_do_not_move_it(float64):
    """Tails below -1 have an infinite density at their ends."""
    marginal, periods = SeasonalMarginal.of(as_family("poq"), TMAX), PERIODS["month"]
    coefficients = np.zeros((20, len(marginal.owner)))
    coefficients[:, 1] = np.linspace(1, 15, 20)
    coefficients[:, [span.start for span in marginal.spans[1:5]]] = 1, 0.1, -0.9, -0.9
    links, levels = links_of(marginal, coefficients, periods.phases.T), np.array([1e-4, 0.01, 0.99])
    wider = links + 1e-5 * (np.arange(len(links)) == 1)[:, None, None, None]
    exact, moved = (exact_quantiles(marginal, periods, each, levels) for each in (links, wider))
    found = PeriodMixtures(marginal, periods, links).each(quantile, levels, slopes=True)
    for (values, *slopes), expected, slope in zip(found, exact, (moved - exact) / 1e-5, strict=True):
        np.testing.assert_allclose(values, expected, atol=1e-3)
        np.testing.assert_allclose(slopes[1].sum(0), slope, rtol=0.01)


@pytest.mark.slow
def test_a_quantile_does_not_depend_on_the_others_that_are_asked_for(station_fit, places):
    many = station_fit.climatology(places[:2], np.arange(1, 20) / 20)
    few = station_fit.climatology(places[:2], [0.95, 0.05, 0.5])
    for name in ("quantile_mean", "quantile_sd"):
        np.testing.assert_allclose(many[name].sel(probability=few["probability"]), few[name], atol=1e-3)
