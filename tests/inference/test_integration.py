"""Skewed posteriors of the outer parameters, against quadrature on a grid."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import spatialgh as sg
from spatialgh.inference.adaptive_importance import ImportanceSample, StudentMixture


@pytest.fixture(scope="module")
def groups():
    """Six groups whose sd may well be 0, with the exact posterior on a grid of its log."""
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"group": np.repeat(np.arange(6), 4)})
    table["y"] = 0.6 * rng.standard_normal(6)[table["group"]] + rng.standard_normal(24)
    means, sds = table.groupby("group")["y"].mean().to_numpy(), np.geomspace(1e-4, 20, 2000)
    logs = stats.norm.logpdf(means[:, None], 0, np.sqrt(sds**2 + 0.25)).sum(0) - sds + np.log(sds)
    term = sg.IID("group", sd=dist.Exponential(1.0), name="u")
    return sg.Model(y=sg.Observed(dist.Normal, loc=term, scale=1.0)).fit(table), means, sds, special.softmax(logs)


def test_the_quantiles_of_an_sd_with_a_shoulder(groups):
    fit, _, sds, masses = groups
    assert "integrated" in repr(fit)
    ends = fit.summary(0.9).loc["u.sd", ["lower", "median", "upper"]].astype(float)
    np.testing.assert_allclose(np.interp(ends, sds, np.cumsum(masses)), [0.05, 0.5, 0.95], atol=0.02)
    drawn = fit.to_arviz(2000).posterior["u.sd"].to_numpy()
    np.testing.assert_allclose([(drawn < end).mean() for end in ends], [0.05, 0.5, 0.95], atol=0.03)


def test_predictions_mix_over_it_also_after_saving(groups, tmp_path):
    fit, means, sds, masses = groups
    fit.save(tmp_path / "fit.nc")
    loaded, new, gain = sg.load(tmp_path / "fit.nc"), {"group": [0, 99]}, sds**2 / (sds**2 + 0.25)
    centres, variances = np.array([gain * means[0], 0 * sds]), np.array([gain / 4, sds**2])
    for found, noise in [(loaded.evaluate("u", new), 0), (loaded.predict(new)["y"], 1)]:
        for level in (0.05, 0.3, 0.9):
            below = stats.norm.cdf(found.quantile(level)[:, None], centres, np.sqrt(variances + noise)) @ masses
            np.testing.assert_allclose(below, level, atol=0.025)
        np.testing.assert_allclose(found.sample(4000).std(0), found.sd, rtol=0.06)


@pytest.mark.slow
def test_a_transformed_signal_that_precise_rows_pin_down_stays_pinned(sites, mesh, rng):
    table = sites.loc[np.repeat(np.arange(8), 10)].reset_index()
    truth = np.exp(rng.standard_normal(8))
    table["y"] = truth[table["index"]] + 0.1 * rng.standard_normal(80)
    signal = sg.Transformed(sg.Matern(mesh), sg.TukeyGH, h=0.0)
    found = sg.Model(y=sg.Observed(dist.Normal, loc=signal, scale=0.1)).fit(table).evaluate(signal, sites[:8])
    np.testing.assert_allclose(found.mean, table.groupby("index")["y"].mean(), atol=0.015)
    np.testing.assert_allclose(found.sd, 0.1 / np.sqrt(10), rtol=0.15)


def test_a_constant_times_a_column_far_from_zero_is_a_slope(rng):
    table = pd.DataFrame({"year": np.arange(1990.0, 2020)})
    table["y"] = 0.5 * (table["year"] - 2000) + rng.standard_normal(30)
    line = sg.Constant(name="a") - sg.Constant(name="b") * sg.Column("year")
    found = sg.Model(y=sg.Observed(dist.Normal, loc=line)).fit(table).summary()["mean"]
    np.testing.assert_allclose([-found["b"], found["a"]], np.polyfit(table["year"], table["y"], 1), rtol=0.002)


def test_two_fields_on_meshes_that_are_alike_fit_as_on_one_mesh(sites):
    first, second = (sg.Mesh.around(sites, ("x1", "x2")) for _ in range(2))
    sums = (sg.Matern(first, name="a") + sg.Matern(other, name="b") for other in (first, second))
    one, two = (sg.Model(y=sg.Observed(dist.Normal, loc=total)).fit(sites[:60], "map").summary() for total in sums)
    pd.testing.assert_frame_equal(one, two)


@pytest.mark.slow
def test_a_fit_that_stays_doubtful_is_sampled_unasked(rng):
    """Counts that are nearly all 0 give a product of random terms a posterior that no Gaussian follows."""
    table = pd.DataFrame({"group": np.repeat(np.arange(12), 3), "block": np.arange(36) % 2})
    table["y"] = np.where(table["group"] < 2, rng.poisson(20, 36), 0)
    rate = sg.IID("group", sd=5.0) * sg.exp(sg.IID("block", sd=0.1))
    fit = sg.Model(y=sg.Observed(dist.Poisson, rate=rate)).fit(table, draws=250)
    assert "sampled by NUTS" in repr(fit)
    levels = np.linspace(-25, 3, 2000)
    masses = special.softmax(-3 * np.exp(levels) - levels**2 / 50)
    assert fit.evaluate(rate, table[6:]).mean.mean() == pytest.approx(masses @ levels, abs=0.4)


def test_adapted_proposals_do_not_thin_the_tails(rng):
    broad = StudentMixture(np.zeros((8, 8)), np.tile(np.eye(8), (8, 1, 1)), 10.0)
    sample, proposal = ImportanceSample(lambda x: stats.norm.logpdf(x, 0.3, 1.2).sum(), broad, np.eye(8)), broad
    for _ in range(12):
        sample.add(proposal.draws(64, rng), proposal)
        proposal = sample.proposal()
    assert sample.log_total == pytest.approx(0, abs=0.12)
    assert (sample.weights @ (sample.points - 0.3) ** 2).mean() == pytest.approx(1.2**2, rel=0.06)


@pytest.mark.slow
def test_a_copulas_level_spreads_out_as_its_range_grows(rng):
    """With a normal marginal the level integrates out exactly, which leaves a grid of the range and the scale."""
    table = pd.DataFrame(rng.random((30, 2)), columns=["a", "b"])
    distances = np.linalg.norm(table.to_numpy()[:, None] - table.to_numpy(), axis=2)

    def correlation(reach):
        return 0.98 * np.exp(-2 * distances / reach) + 0.02 * np.eye(30)

    table["y"] = y = rng.multivariate_normal(np.zeros(30), correlation(1.5))
    field = sg.Matern(sg.Mesh.around(table, ("a", "b")), smoothness=0.5, range=dist.LogNormal(0, 1.5), name="u")
    level, scale = sg.Constant(prior=dist.Normal(0, 30)), sg.Constant(prior=dist.Normal(0, 2))
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=level, scale=scale, copula=field, nugget=0.02)).fit(table)
    ranges, scales = np.linspace(-4, 7, 110), np.linspace(-2, 3, 60)
    logs = [
        [stats.multivariate_normal.logpdf(y, cov=np.exp(2 * s) * correlation(np.exp(r)) + 900) for s in scales]
        for r in ranges
    ]
    masses = special.softmax(logs - ranges[:, None] ** 2 / 4.5 - scales**2 / 8).sum(1)
    ends = np.log(fit.summary(0.9).loc["u.range", ["lower", "median", "upper"]].astype(float))
    np.testing.assert_allclose(np.interp(ends, ranges, np.cumsum(masses) - masses / 2), [0.05, 0.5, 0.95], atol=0.03)


@pytest.mark.slow
def test_a_precise_second_column_gets_its_field_resolved(rng):
    table = pd.DataFrame(rng.random((900, 2)), columns=["a", "b"])
    scaled = np.linalg.norm(table.to_numpy()[:, None] - table.to_numpy(), axis=2) * 8**0.5 + 1e-9
    truth = np.linalg.cholesky(scaled * special.k1(scaled) + 1e-8 * np.eye(900)) @ rng.standard_normal(900)
    table = table.assign(y=rng.poisson(np.exp(truth / 2)), w=truth + 0.05 * rng.standard_normal(900))
    field = sg.Matern(sg.Mesh.around(table, ("a", "b")))
    precise = sg.Observed(dist.Normal, loc=sg.Constant() + sg.Constant() * field, scale=sg.Constant(name="noise"))
    fit = sg.Model(y=sg.Observed(dist.Poisson, rate=sg.Constant() + field), w=precise).fit(table, "map")
    assert fit.summary().loc["noise", "median"] == pytest.approx(0.05, rel=0.12)
