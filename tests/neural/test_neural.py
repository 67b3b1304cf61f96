"""Networks against known truths."""

import runpy
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import spatialgh as sg
from spatialgh.language import networks
from spatialgh.neural import schedule

pytestmark = pytest.mark.slow

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples" / "neural_simulations.py")
network_model, log_score = EXAMPLE["network_model"], EXAMPLE["log_score"]
QUICK = sg.Training(members=2)


@pytest.fixture(scope="module")
def simulation():
    table, truth = EXAMPLE["simulated"]("g-and-h", 6000, 0)
    return table[:3000], table[3000:], truth, network_model(sg.TukeyGH).fit(table[:3000])


def test_the_defaults_come_close_to_the_truth(simulation):
    _, test, truth, fit = simulation
    assert log_score(fit, test) - log_score(truth, test) < 0.02
    assert stats.kstest(fit.predict(test)["y"].pit(test["y"]), "uniform").pvalue > 1e-3
    near, far = fit.evaluate("y.loc", {"x": [0.5, 3.0]}).sd
    assert 0 < 10 * near < far


def test_a_saved_fit_is_whole_and_a_seed_repeats(simulation, tmp_path):
    train, test, _, fit = simulation
    fit.save(tmp_path / "fit.nc")
    for other in (sg.load(tmp_path / "fit.nc"), network_model(sg.TukeyGH).fit(train)):
        np.testing.assert_array_equal(
            other.predict(test[:9])["y"].quantile(0.9), fit.predict(test[:9])["y"].quantile(0.9)
        )
        pd.testing.assert_frame_equal(other.history, fit.history)


def test_the_figures_show_the_fit(simulation, tmp_path):
    _, test, truth, fit = simulation
    curves = sg.plot.parameter_curves(fit, test[:200], "x", truth)
    fitted, true = (line.get_ydata() for line in curves.axes[0].lines)
    np.testing.assert_allclose(fitted, true, atol=0.3)
    panels = sg.plot.densities({"fit": fit, "$truth": truth}, {"x": [0.1, 0.9]})
    assert np.trapezoid(*panels.axes[1].lines[0].get_data()[::-1]) == pytest.approx(0.994, abs=0.003)
    pit = fit.predict(test)["y"].pit(test["y"])
    bars, places = sg.plot.pit_histogram(pit), sg.plot.pit_map(pit, 10 * test["x"], 40 + pit, outlines=False)
    np.testing.assert_allclose([bar.get_height() for bar in bars.axes[0].containers[0]], 1, atol=0.3)
    for figure in (panels, places):
        sg.plot.save(figure, tmp_path / "figure.png")


@pytest.mark.parametrize("family", [sg.TukeyGH, sg.POQ, dist.Normal, dist.StudentT])
def test_wild_data_give_a_finite_fit(family, rng):
    table = pd.DataFrame({"x": rng.random(800), "same": 7.0})
    table["y"] = 1e7 + 5 * table["x"] + rng.standard_t(2, 800)
    table.loc[:2, "y"] += [1e6, -1e6, 1e12]
    network = sg.Neural(["x", "same"], hidden=(16,))
    fit = sg.Model(y=sg.Observed(family, **network.outputs(family))).fit(table, training=QUICK)
    medians = fit.predict({"x": [0.2, 0.8, 0.8], "same": [7, 7, 1000]})["y"].quantile(0.5)
    np.testing.assert_allclose(medians - 1e7, [1, 4, 4], atol=0.8)
    assert medians[1] == medians[2]


@given(st.lists(st.floats(-200, 200, width=32), min_size=4, max_size=4), st.floats(width=32, allow_nan=False))
def test_the_loss_and_its_gradient_are_always_finite(outputs, y):
    value, gradient = LOSS(np.float32([outputs]), np.float32([y]))
    assert np.isfinite(value) and np.isfinite(gradient).all()


LOSS = jax.jit(jax.value_and_grad(lambda outputs, y: sg.network_loss(sg.TukeyGH, outputs, y)))


def test_the_loss_is_the_log_score(rng):
    outputs, y = rng.normal(0, 0.5, (50, 2)), rng.standard_normal(50)
    expected = -stats.norm.logpdf(y, outputs[:, 0], np.exp(outputs[:, 1])).mean()
    assert float(sg.network_loss(dist.Normal, outputs, y)) == pytest.approx(expected, rel=1e-5)
    with pytest.raises(sg.InputError, match="one more axis"):
        sg.network_loss(sg.TukeyGH, outputs, y)


def test_a_mixture_finds_two_modes(rng, tmp_path):
    x, family = rng.random(4000), sg.tukey_mixture(2)
    table = pd.DataFrame(
        {"x": x, "y": np.where(rng.random(4000) < 0.2 + 0.6 * x, 2 + x, -x) + rng.normal(0, 0.3, 4000)}
    )
    network_model(family, hidden=(16, 16)).fit(table[:3000], training=QUICK).save(tmp_path / "fit.nc")
    fit, (x, y) = sg.load(tmp_path / "fit.nc"), table[3000:].T.to_numpy()
    truth = (0.2 + 0.6 * x) * stats.norm.pdf(y, 2 + x, 0.3) + (0.8 - 0.6 * x) * stats.norm.pdf(y, -x, 0.3)
    assert log_score(fit, table[3000:]) + np.log(truth).mean() < 0.03
    predicted = fit.predict({"x": [0.5]})["y"]
    np.testing.assert_allclose(predicted.quantile([0.25, 0.75]).ravel(), [-0.5, 2.5], atol=0.1)
    assert np.mean(predicted.sample(2000) > 1) == pytest.approx(0.5, abs=0.06)


def test_a_mixtures_density_cdf_and_moments_agree(float64):
    values = {"loc_1": 0, "scale_1": 1, "g_1": 0.3, "h_1": 0.05, "loc_2": 4, "scale_2": 0.5, "g_2": -0.2, "h_2": 0.1}
    mixture, y = sg.tukey_mixture(2)(**values, logit_2=0.5), np.linspace(-60, 80, 28_001)
    density = np.exp(mixture.log_prob(y))
    np.testing.assert_allclose(integrate.cumulative_trapezoid(density, y), mixture.cdf(y[1:]), atol=1e-5)
    assert float(mixture.variance + mixture.mean**2) == pytest.approx(np.trapezoid(y * y * density, y), rel=1e-4)


def test_batch_normalisation_folds_into_plain_layers(rng):
    layers = [(rng.standard_normal(shape), rng.standard_normal(shape[1])) for shape in ((3, 8), (8, 8), (8, 2))]
    x, norms = rng.standard_normal((50, 3)), list(rng.standard_normal((2, 2, 8)))
    plain = networks.folded(layers, x, norms)
    np.testing.assert_allclose(networks.forward(plain, x), networks.forward(layers, x, norms), atol=1e-4)


def test_spherical_and_cyclic_features_have_no_seams(rng):
    table = pd.DataFrame(
        {"lon": rng.uniform(0, 360, 2000), "lat": rng.uniform(-60, 60, 2000), "hour": 24 * rng.random(2000)}
    )
    signal = np.sin(np.radians(5 * table["lon"])) + np.cos(2 * np.pi * table["hour"] / 24)
    network = sg.Neural([sg.Spherical(shortest=4000), sg.Fourier("hour", period=24)], batch_norm=True)
    model = sg.Model(y=sg.Observed(dist.Normal, loc=network, scale=network))
    fit = model.fit(table.assign(y=signal + rng.normal(0, 0.2, 2000)), training=QUICK)
    assert np.std(fit.evaluate(network["loc"], table).mean - signal) < 0.15
    same = fit.evaluate("y.loc", {"lon": [-170, 190], "lat": 0, "hour": [1, 25]}).mean
    assert same[0] == pytest.approx(same[1], abs=1e-4)
    with pytest.raises(sg.InputError, match="'loc', 'scale'"):
        fit.evaluate(network)


@pytest.mark.parametrize("kind", ["latent", "copula"])
def test_a_field_trained_with_a_network_sharpens_it(kind, mesh, rng):
    table = pd.DataFrame(rng.uniform(0.05, 0.95, (1500, 3)), columns=["x1", "x2", "z"])
    field = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Matern(mesh, range=0.4, sd=1.5), scale=0.2)).simulate(table)[
        "y"
    ][0]
    table["y"], network = np.sin(8 * table["z"]) + field, sg.Neural("z", hidden=(32, 32))
    observed = sg.Observed(dist.Normal, loc=network + sg.Matern(mesh))
    if kind == "copula":
        observed = sg.Observed(dist.Normal, loc=network, copula=sg.Matern(mesh))
    fit = sg.Model(y=observed).fit(table[:1000], training=QUICK)
    assert np.std(fit.evaluate(network, table).mean - np.sin(8 * table["z"])) < 0.06
    assert fit.score(table[1000:]).summary().loc["y", "rmse"] < 0.27
    predicted = fit.predict(table[1000:])["y"]
    assert np.std((table["y"][1000:] - predicted.mean) / predicted.sd) == pytest.approx(1, abs=0.08)


def test_the_search_returns_its_best_trial(simulation):
    training, train = sg.Training(members=1, epochs=3), simulation[0]
    fit, trials = sg.search_networks(
        lambda **k: network_model(dist.Normal, **k), train, 3, widths=(16, 32), training=training
    )
    assert (
        fit.history["validation_loss"].min() == trials["validation_loss"].iloc[0] < trials["validation_loss"].iloc[-1]
    )


def test_bad_settings_and_unfinished_training_are_refused(simulation, monkeypatch):
    train, model = simulation[0], network_model(sg.TukeyGH)
    for call, message in [
        (lambda: sg.Neural("x", hidden=64), "list of the layers"),
        (lambda: sg.Training(validation=10), "validation is a share"),
        (lambda: model.fit(train[:10]), "at least 20 rows"),
        (lambda: model.fit(train, training=sg.Training(validation="x")), "neither true nor false"),
        (lambda: model.simulate(train), "no prior"),
    ]:
        with pytest.raises(sg.InputError, match=message):
            call()
    monkeypatch.setattr(schedule, "MOST_ROUNDS", 2)
    with pytest.raises(sg.ConvergenceError, match="still falls"):
        model.fit(train)


def test_members_that_all_find_no_heavy_tail_predict_none(simulation, monkeypatch):
    _, new, _, fit = simulation
    outputs = networks.NeuralNetwork.outputs

    def scattered(network, inputs):  # h is all but 0 in each member, far apart on its link scale
        values = np.array(outputs(network, inputs))
        values[:, 3] = np.array([-8, -8, -10, -12, -90])[:, None]
        return values

    monkeypatch.setattr(networks.NeuralNetwork, "outputs", scattered)
    assert fit.evaluate("y.h", new[:5]).quantile(0.999).max() < 0.01
