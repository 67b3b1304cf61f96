"""What every latent term must do, built in or a user's, against dense algebra on its own precision and design."""

from dataclasses import replace
from functools import reduce

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import linalg, sparse, stats

import spatialgh as sg
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace.marginal import evaluate
from spatialgh.language.priors import log_prior
from tests.dense import own_triangles
from tests.recipes import Walk, defined

pytestmark = pytest.mark.usefixtures("float64")
RECIPES = defined("Besag")
NEIGHBOURS = pd.DataFrame(map(list, ["ab", "bc", "cd", "de", "ef", "fg", "gh", "ad", "bf", "ba"]))
BREAKS = pd.DataFrame({"group": ["a", "b", "b"], "t": [3, 2, 5]})
TERMS = {
    "iid": lambda mesh: sg.IID("group"),
    "ar1": lambda mesh: sg.AR1("t"),
    "spline": lambda mesh: sg.Spline("x1", size=7),
    "harmonics": lambda mesh: sg.Harmonics("x2", period=1),
    "cosines": lambda mesh: sg.Cosines(["x1", "x2"], size=6),
    "steps": lambda mesh: sg.Steps(BREAKS, station="group", time="t"),
    "matern": lambda mesh: sg.Matern(mesh),
    "stretched matern": lambda mesh: sg.Matern(mesh, smoothness=1.5, anisotropy=True),
    "matern times a walk": lambda mesh: sg.Matern(mesh, time=Walk("t")),
    "leroux": lambda mesh: RECIPES["Leroux"]("group", NEIGHBOURS),
    "besag": lambda mesh: RECIPES["Besag"]("group", NEIGHBOURS),
    "walk": lambda mesh: Walk("t", order=2),
}
OWN = ["leroux", "besag", "walk"]
NOISE = 0.5


@pytest.fixture(scope="module")
def rows(sites):
    return sites[:80].assign(y=sites["y"] - 2 + 0.3 * sites["t"] - 1, copy=np.arange(80) % 2)


@pytest.fixture(scope="module")
def coarse(sites):
    return own_triangles(sg.Mesh.around(sites, ("x1", "x2"), edge=0.3, margin=0.3))


def dense(matrix):
    return sparse.csr_array(matrix).toarray()


def covariance(layout, term, outer, rows):
    """The term's covariance between the rows, from the protocol's own methods and a dense null space."""
    block, parts = layout.blocks[term.key], []
    for model in block.factors:
        while hasattr(model, "model"):  # the package's wrappers
            model = model.model
        basis = np.eye(model.size) if model.constraints() is None else linalg.null_space(dense(model.constraints()))
        design = dense(model.design(sg.Table(rows))) @ basis
        precision = basis.T @ dense(model.precision(*layout.values(model, outer))) @ basis
        parts.append(design @ np.linalg.solve(precision, design.T))
    return reduce(np.multiply, parts) * layout.value(block.sd, outer) ** 2


def correlation(matrix):
    return matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))


def agrees_with_dense(observed, term, rows, total):
    resolved = ResolvedModel.of({"y": observed}, rows)
    rng, layout, (latent, outer) = np.random.default_rng(0), resolved.layout, resolved.layout.start()
    outer, step = outer + 0.3 * rng.standard_normal(len(outer)), 1e-4 * rng.standard_normal(len(outer))

    def expected(outer):
        density = stats.multivariate_normal(cov=total(covariance(layout, term, outer, rows))).logpdf(rows["y"])
        return density + log_prior(layout.outer, outer)[0]

    point = evaluate(resolved, outer, latent)
    assert point.value == pytest.approx(expected(outer), abs=1e-6)
    assert point.gradient @ step == pytest.approx((expected(outer + step) - expected(outer - step)) / 2, rel=1e-4)


@pytest.mark.parametrize("kind", TERMS)
@pytest.mark.parametrize("copies", [None, "copy"])
def test_the_marginal_likelihood_and_its_gradient(kind, copies, rows, coarse):
    term = replace(TERMS[kind](coarse), replicate=None if kind == "steps" else copies)
    agrees_with_dense(sg.Observed(dist.Normal, loc=term, scale=NOISE), term, rows, lambda c: c + NOISE**2 * np.eye(80))


@pytest.mark.parametrize("kind", [kind for kind in TERMS if kind != "steps"])
def test_a_copula_has_a_variance_of_one(kind, rows, coarse):
    term = TERMS[kind](coarse)
    observed = sg.Observed(dist.Normal, loc=0.0, scale=1.0, copula=term, nugget=0.3)
    agrees_with_dense(observed, term, rows, lambda c: 0.7 * correlation(c) + 0.3 * np.eye(80))


@pytest.mark.parametrize("kind", TERMS)
def test_predictions_are_kriging_and_survive_saving(kind, rows, sites, coarse, tmp_path):
    term, new = replace(TERMS[kind](coarse), name="u"), sites[100:106].assign(t=[1, 2, 4, 6, 7, 9])
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=term, scale=NOISE)).fit(rows, "map")
    layout = fit.posterior.resolved.layout.extended([term], sg.Table(new))[0]
    if "walk" in kind:  # its constraints go on binding the times of the fit alone
        walk = layout.blocks[term.key].factors[0].model
        vars(walk)["constraints"] = lambda: np.vander(np.arange(9), walk.order).T * (np.arange(9) < 6)
    whole = covariance(layout, term, fit.posterior.outer_mode, pd.concat([rows, new]))
    weights = np.linalg.solve(whole[:80, :80] + NOISE**2 * np.eye(80), whole[:80, 80:])
    fit.save(tmp_path / "fit.nc")
    for found in (fit.evaluate("u", new), sg.load(tmp_path / "fit.nc").evaluate("u", new)):
        np.testing.assert_allclose(found.mean, weights.T @ rows["y"], atol=1e-6)
        np.testing.assert_allclose(found.sd**2, np.diag(whole[80:, 80:] - whole[80:, :80] @ weights), atol=1e-6)
    assert "u.sd" in fit.summary().index


@pytest.mark.parametrize("kind", OWN)
def test_draws_from_the_prior(kind, rows):
    term = replace(TERMS[kind](None), sd=2.0, **({"rho": 0.8} if kind == "leroux" else {}))
    model = sg.Model(y=sg.Observed(dist.Normal, loc=term, scale=NOISE))
    expected = covariance(ResolvedModel.of(model.observed, rows).layout, term, np.zeros(0), rows)
    draws = model.simulate(rows, 600)["y.loc"]
    values, vectors = np.linalg.eigh(expected)
    free = values > 1e-9
    np.testing.assert_allclose(draws @ vectors[:, ~free], 0, atol=1e-6)
    scores = draws @ vectors[:, free] / np.sqrt(values[free])
    np.testing.assert_allclose(np.cov(scores.T), np.eye(free.sum()), atol=0.17)


@pytest.mark.parametrize("method", ["laplace", pytest.param("nuts", marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", OWN)
def test_the_posterior_is_the_one_on_a_dense_grid(kind, method, rows):
    term = replace(TERMS[kind](None), name="u")
    rows = rows.assign(y=rows["y"] + np.sin(rows["group"].map(ord)) * (kind != "walk") + np.cos(rows["t"]))
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=term, scale=NOISE)).fit(rows, method, chains=2, draws=500)
    layout = fit.posterior.resolved.layout
    axes = [np.linspace(-8, 8, 25)] * (kind == "leroux") + [np.linspace(-2.5, 2, 25)]
    points, logs, means = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes)), [], []
    for outer in points:
        prior = covariance(layout, term, outer, rows)
        factor = linalg.cho_factor(prior + NOISE**2 * np.eye(80))
        solved = linalg.cho_solve(factor, rows["y"])
        logs.append(log_prior(layout.outer, outer)[0] - rows["y"] @ solved / 2 - np.log(np.diag(factor[0])).sum())
        means.append(prior @ solved)
    weights = np.exp(logs - np.max(logs))
    assert fit.summary().loc["u.sd", "mean"] == pytest.approx(np.average(np.exp(points[:, -1]), 0, weights), rel=0.07)
    np.testing.assert_allclose(fit.evaluate("u").mean, np.average(means, 0, weights), atol=0.025)
    assert fit.check().measures


@pytest.mark.parametrize("method", ["laplace", pytest.param("nuts", marks=pytest.mark.slow)])
def test_counts_keep_a_constraint_in_every_draw(method, rows):
    counts = rows.assign(y=np.random.default_rng(0).poisson(np.exp(1.5 + np.sin(rows["t"]))))
    model = sg.Model(y=sg.Observed(dist.Poisson, rate=sg.Constant() + Walk("t", name="u")))
    found = model.fit(counts, method, chains=2, draws=200).evaluate("u", {"t": np.arange(1, 9)})
    np.testing.assert_allclose(found.sample(20)[:, :6].sum(1), 0, atol=1e-5)
    assert np.corrcoef(found.mean[[0, 1, 2, 4, 5]], np.sin([1, 2, 3, 5, 6]))[0, 1] > 0.95
    assert found.sd[7] > found.sd[6] > found.sd[5]


@pytest.mark.parametrize("kind", ["leroux", "besag"])
def test_a_transform_has_its_marginal_at_every_row(kind, rows):
    marginal = {"loc": 1.0, "scale": 2.0, "g": 0.5, "h": 0.1}
    model = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Transformed(TERMS[kind](None), sg.TukeyGH, **marginal), scale=1))
    scores = sg.TukeyGH(**marginal).to_normal(model.simulate(rows.drop_duplicates("group"), 600)["y.loc"])
    np.testing.assert_allclose(scores.std(0), 1, atol=0.1)


@pytest.fixture(scope="module")
def areas(rows):
    """Rows that tell each area's level well, and say little about Leroux's rho."""
    return rows.assign(y=np.exp(np.sin(rows["group"].map(ord))) + 0.1 * np.random.default_rng(0).standard_normal(80))


def test_a_copula_whose_variance_depends_on_a_loose_parameter_predicts_well(areas, tmp_path):
    observed = sg.Observed(dist.Normal, loc=1.0, scale=1.0, copula=TERMS["leroux"](None), nugget=0.01)
    sg.Model(y=observed).fit(areas).save(tmp_path / "fit.nc")
    found, groups = sg.load(tmp_path / "fit.nc").predict()["y"], areas.groupby("group")["y"]
    np.testing.assert_allclose(found.mean, groups.transform("mean"), atol=0.02)
    np.testing.assert_allclose(found.sd, 0.1 * np.sqrt(1 + 1 / groups.transform("size")), rtol=0.05)


@pytest.mark.parametrize("method", ["map", pytest.param("nuts", marks=pytest.mark.slow)])
def test_a_transformed_term_finds_the_areas_levels(method, areas):
    signal = sg.Transformed(TERMS["leroux"](None), sg.TukeyGH, g=0.5, h=0.0, name="signal")
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=signal, scale=0.1)).fit(areas, method, chains=2, draws=200)
    found, groups = fit.evaluate("signal"), areas.groupby("group")["y"]
    np.testing.assert_allclose(found.mean, groups.transform("mean"), atol=0.02)
    np.testing.assert_allclose(found.sd, 0.1 / np.sqrt(groups.transform("size")), rtol=0.25)
