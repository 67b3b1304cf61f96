"""Predictions against closed forms, quadrature and their own draws."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, stats

import spatialgh as sg
from spatialgh.results import at_rows

NEW = {"i": [99]}


def with_new_group(family, location, centre, sd, **known):
    """A fit whose location's predictor, for a new group, is exactly N(centre, sd)."""
    effect = centre + sg.IID("i", sd=sd)
    return sg.Model(y=sg.Observed(family, **{location: effect}, **known)).fit({"y": [1, 2], "i": [0, 1]}), effect


def test_a_normal_prediction_has_its_closed_forms():
    y = with_new_group(dist.Normal, "loc", 1.0, 0.6, scale=0.8)[0].predict(NEW)["y"]
    exact, z = stats.norm(1, 1), 1.7
    crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    found = [y.mean, y.sd, y.quantile(0.1), y.cdf(2.7), y.log_prob(2.7), y.crps(2.7), y.crps(100.0)]
    np.testing.assert_allclose(
        np.ravel(found), [1, 1, exact.ppf(0.1), exact.cdf(2.7), exact.logpdf(2.7), crps, 99 - np.pi**-0.5], rtol=1e-4
    )


@pytest.mark.parametrize("centre", [0.5, 5.0])
def test_counts_are_mixed_over_a_predictor_wider_than_their_own_noise(centre):
    y = with_new_group(dist.Poisson, "rate", centre, 0.5)[0].predict(NEW)["y"]
    x, k = np.linspace(-8, 8, 3001)[:, None], np.arange(3000)
    pmf = np.average(stats.poisson.pmf(k, np.exp(centre + 0.5 * x)), 0, stats.norm.pdf(x[:, 0]))
    cdf, value = np.cumsum(pmf), round(1.5 * np.exp(centre))
    found = [y.mean, y.sd, y.log_prob(value), y.cdf(value + 0.5), y.crps(value)]
    exact = [
        pmf @ k,
        np.sqrt(pmf @ k**2 - (pmf @ k) ** 2),
        np.log(pmf[value]),
        cdf[value],
        ((cdf - (k >= value)) ** 2).sum(),
    ]
    np.testing.assert_allclose(np.ravel(found), exact, rtol=4e-3)
    assert y.quantile([0.05, 0.5, 0.99]).ravel().tolist() == np.searchsorted(cdf, [0.05, 0.5, 0.99]).tolist()
    assert y.log_prob(-1) == -np.inf


def test_a_sharp_heavy_tailed_family():
    y = with_new_group(dist.StudentT, "loc", 0.0, 1.0, scale=0.1, df=3.0)[0].predict(NEW)["y"]
    density = integrate.quad(lambda x: stats.norm.pdf(x) * stats.t.pdf(0.73, 3, x, 0.1), -8, 8, points=[0.73])[0]
    assert y.log_prob(0.73)[0] == pytest.approx(np.log(density), abs=5e-3)
    assert y.cdf(y.quantile(0.999))[0] == pytest.approx(0.999)


def test_expressions():
    fit, effect = with_new_group(dist.Normal, "loc", 0.3, 0.5, scale=1.0)
    value, exact = fit.evaluate(sg.exp(-effect), NEW), stats.lognorm(0.5, scale=np.exp(-0.3))
    found = [value.mean, value.sd, value.quantile(0.95), value.cdf(1.0), value.log_prob(1.0)]
    np.testing.assert_allclose(
        np.ravel(found), [exact.mean(), exact.std(), exact.ppf(0.95), exact.cdf(1), exact.logpdf(1)], rtol=0.02
    )
    assert fit.evaluate((effect - 0.3) ** 2, NEW).quantile(0.9)[0] == pytest.approx(
        stats.chi2.ppf(0.9, 1) / 4, rel=0.02
    )
    assert fit.evaluate(effect - effect, NEW).sd[0] == 0


def test_several_uncertain_parameters_agree_with_draws(sites):
    family = sg.Observed(sg.TukeyGH, loc=sg.Constant() + sg.IID("group"), scale=sg.Constant() + sg.Linear("z"))
    y = sg.Model(y=family).fit(sites[:80]).predict({"group": ["a", "new"], "z": [0, 2.0]})["y"]
    draws = y.sample(40_000)
    np.testing.assert_allclose(y.quantile([0.05, 0.5, 0.95]), np.quantile(draws, [0.05, 0.5, 0.95], axis=0), atol=0.04)
    np.testing.assert_allclose(
        y.crps(2.5), np.abs(draws - 2.5).mean(0) - np.abs(draws - draws[::-1]).mean(0) / 2, rtol=0.03
    )


@pytest.fixture(scope="module")
def fit(sites, mesh):
    return sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + sg.Linear("z") + sg.Matern(mesh))).fit(sites)


def test_a_grid_is_broadcast_and_labelled(fit, monkeypatch):
    grid = xr.Dataset({"z": ("x2", [0.0, 1, 2])}, {"x1": np.linspace(0.1, 0.9, 4), "x2": [0.2, 0.5, 0.8]})
    table = grid.to_dataframe()
    expected = pd.Series(fit.predict(table)["y"].quantile(0.9), table.index).to_xarray()
    monkeypatch.setattr(at_rows, "CHUNK", 5)
    monkeypatch.setattr(at_rows, "GAUSSIAN_ROWS", 5)
    y = fit.predict(grid)["y"]
    xr.testing.assert_allclose(y.quantile([0.9]).sel(probability=0.9, drop=True).transpose(*expected.dims), expected)
    np.testing.assert_allclose(y.cdf(expected), 0.9)
    assert y.sample(2).sizes == {"draw": 2, "x1": 4, "x2": 3}


def test_missing_covariates_and_places_outside_the_mesh_come_out_missing(fit):
    with pytest.warns(sg.DataWarning) as caught:
        y = fit.predict({"x1": [0.5, 0.5, 9.0], "x2": 0.5, "z": [0, np.nan, 0]})["y"]
    assert ["row 1" in str(caught[0].message), "row 2" in str(caught[1].message)] == [True, True]
    for values in (y.mean, y.sd, y.quantile(0.5), y.log_prob(1), y.crps(1), y.sample(1)[0]):
        assert np.isnan(values).tolist() == [False, True, True]
    with pytest.warns(sg.DataWarning):
        assert np.isnan(fit.predict({"x1": [0.5], "x2": 0.5, "z": np.nan})["y"].mean).all()


def test_draws_follow_the_seed(fit, sites):
    first, again, other = (fit.simulate(sites[:3], 4, seed)["y"] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()


def test_prior_simulation(sites):
    model = sg.Model(
        y=sg.Observed(dist.Normal, loc=sg.AR1("t", sd=2.0, rho=0.5), scale=dist.Uniform(0.5, 1.0), rounding=0.5)
    )
    draws = model.simulate({"t": [1, 2, 4]}, 3000)
    np.testing.assert_allclose(np.cov(draws["y.loc"].T)[0], [4, 2, 0.5], atol=0.3)
    assert stats.kstest(draws["y.scale"][:, 0], stats.uniform(0.5, 0.5).cdf).pvalue > 0.01
    assert (draws["y"] % 0.5 == 0).all()


def test_each_column_needs_only_its_own_covariates(sites):
    model = sg.Model(**{y: sg.Observed(dist.Normal, loc=sg.Linear(x)) for y, x in (("y", "z"), ("signal", "x1"))})
    fit = model.fit(sites)
    expected = fit.predict({"z": [1.0], "x1": 0.5})["y"].mean
    assert fit.predict({"z": [1.0]})["y"].mean == expected == fit.predict({"z": [1.0], "x1": np.nan})["y"].mean
    with pytest.raises(sg.InputError, match="no column 'x1'"):
        fit.predict({"z": [1.0]})["signal"]


def test_dates_and_numbers_are_not_interchanged(sites):
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Linear("t"))).fit(sites)
    for date in ("2000-01-01", pd.Timestamp(2000, 1, 1)):
        with pytest.raises(sg.InputError, match="held no dates in the fit, and holds dates"):
            fit.predict({"t": [date]})


def test_a_datasets_observations_keep_their_axes(rng):
    data = xr.Dataset({"y": (("a", "b"), rng.standard_normal((5, 6)))}, {"a": np.arange(5.0)})
    y = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Linear("a"))).fit(data).predict(data)["y"]
    assert y.log_prob(data["y"]).sizes == {"a": 5, "b": 6}


@pytest.mark.parametrize(
    ("observed", "cdf"),
    [
        (sg.Observed(dist.Binomial, probs=0.4, total_count=10), stats.binom(10, 0.4).cdf(3)),
        (sg.Observed(dist.NegativeBinomial2, mean=4.0, concentration=2.0), stats.nbinom(2, 1 / 3).cdf(3)),
        (sg.Observed(dist.ZeroInflatedPoisson, rate=4.0, gate=0.3), 0.3 + 0.7 * stats.poisson(4).cdf(3)),
    ],
)
def test_the_cdfs_of_counts(observed, cdf):
    y = sg.Model(y=observed).fit({"y": [2]}).predict()["y"]
    assert y.cdf(3)[0] == pytest.approx(cdf)
    assert (y.sample(4000) <= 3).mean() == pytest.approx(cdf, abs=0.03)
    assert y.quantile([cdf - 0.01, cdf + 0.01]).ravel().tolist() == [3, 4]


def test_counts_with_a_heavy_tail_have_a_crps_and_no_mean():
    rate = sg.Transformed(sg.IID("i"), sg.TukeyGH, loc=2.0, scale=0.7, g=0.3, h=0.1)
    fit = sg.Model(y=sg.Observed(dist.Poisson, rate=rate)).fit({"i": [0], "y": [7]})
    counts = np.arange(3000)
    below = fit.predict({"i": np.ones(3000)})["y"].cdf(counts)
    predicted = fit.predict({"i": [1]})["y"]
    assert predicted.crps(9)[0] == pytest.approx(((below - (counts >= 9)) ** 2).sum(), rel=0.03)
    assert np.isinf([predicted.mean, predicted.sd]).all()
