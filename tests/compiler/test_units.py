"""Fits of non-linear models agree with SciPy's least squares or the truth, whatever the units."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, special, stats

import spatialgh as sg
from spatialgh.compiler.defaults import DEFAULTS
from spatialgh.compiler.guesses import first_guesses
from spatialgh.compiler.resolved import ResolvedModel

UNITS = [(-1e6, 1e-4), (1e-4, 1e6)]  # of the response and of the covariate
X = sg.Column("x")

# Each curve takes the library that supplies exp and log. With it are its coefficients and the covariate's origin.
CURVES = {
    "decay": (lambda m, x, a, tau: m.exp(-x / tau) * a, (4, 3), 0),
    "plateau": (lambda m, x, c, a, b: c + a * m.exp(b * x), (6, -4, -0.5), 0),
    "growth": (lambda m, x, a, b: a * m.exp(b * x), (np.exp(-200), 0.1), 2005),
    "saturation": (lambda m, x, top, half: top * x / (half + x), (4, 1.5), 0),
    "hill": (lambda m, x, top, half, n: top * x**n / (half**n + x**n), (4, 3, 2.5), 0),
    "reciprocal": (lambda m, x, a, b: 1 / (a + b * x), (0.25, 0.1), 0),
    "logistic": (lambda m, x, top, t0, tau: top / (1 + m.exp(-(x - t0) / tau)), (4, 1996, 0.8), 1990),
    "power": (lambda m, x, a, b: a * x**b, (0.5, 0.8), 0),
    "root": (lambda m, x, a, x0: a * (x - x0), (0.4, 1985), 1990),
    "log": (lambda m, x, a, b, c: a + b * m.log(x + c), (1, 1.5, 0.4), 0),
    "bump": (lambda m, x, c, a, at, w: c + a * m.exp(-(((x - at) / w) ** 2)), (1, 3, 1998, 0.4), 1990),
}


def curve_and_data(name):
    curve, truth, origin = CURVES[name]
    rng = np.random.default_rng(1)
    x = origin + rng.uniform(0.1, 10, 200)
    expression = curve(sg, X, *(sg.Constant(name=f"c{index}") for index in range(len(truth))))
    return expression, x, curve(np, x, *truth), rng


def normal(loc, **others):
    return sg.Observed(dist.Normal, loc=loc, **others)


@pytest.mark.parametrize("name", [n if n == "decay" else pytest.param(n, marks=pytest.mark.slow) for n in CURVES])
def test_a_curve_is_that_of_least_squares(name):
    (expression, x, mean, rng), (curve, truth, _) = curve_and_data(name), CURVES[name]
    y = mean + rng.normal(0, 0.15, len(x))
    found = optimize.least_squares(lambda s: curve(np, x, *(s * truth)) - y, np.ones(len(truth)), x_scale="jac")
    for of_y, of_x in UNITS:
        table = pd.DataFrame({"x": x * of_x, "y": y * of_y})
        fitted = sg.Model(y=normal(expression)).fit(table).evaluate("y.loc", table).mean / of_y
        assert np.sqrt(np.mean((fitted - y - found.fun) ** 2)) < 0.02


@pytest.mark.slow
def test_a_curve_under_a_log_link_beside_random_effects_and_as_a_scale():
    expression, x, mean, rng = curve_and_data("logistic")
    group = rng.integers(10, size=len(x))
    effects = rng.normal(0, 0.5, 10)[group]
    table = pd.DataFrame({"x": 1e6 * x, "group": group, "count": rng.poisson(np.exp(mean + effects))})
    table["y"] = effects + np.exp(mean) * rng.normal(size=len(x))
    counts = sg.Observed(dist.Poisson, rate=expression + sg.IID("group"))
    for model in (sg.Model(count=counts), sg.Model(y=normal(sg.IID("group"), scale=expression))):
        middle = model.fit(table).summary().loc["c1"]
        assert middle["sd"] < 0.4e6 and abs(middle["mean"] - 1996e6) < 3 * middle["sd"]


@pytest.mark.parametrize("kind", ["bare first", "bare second", "two factors", "fixed sd", "slope"])
def test_a_factor_on_a_shared_term(kind):
    rng = np.random.default_rng(2)
    group = np.arange(240) // 8
    signal, noise = rng.normal(size=30)[group], rng.normal(0, 0.1, (2, 240))
    for of_a, of_b in UNITS:
        table = pd.DataFrame({"group": group, "x": signal, "a": of_a * (signal + noise[0] + 2)})
        table["b"] = of_b * (signal + noise[1] - 7)
        shared = sg.Linear("x") if kind == "slope" else sg.IID("group", sd=1.0 if kind == "fixed sd" else None)
        first = sg.Constant(name="alpha") * shared if kind in ("two factors", "fixed sd") else shared
        columns = {"a": normal(sg.Constant() + first), "b": normal(sg.Constant() + shared * sg.Constant(name="beta"))}
        order = "ba" if kind in ("bare second", "slope") else "ab"
        means = sg.Model(**{name: columns[name] for name in order}).fit(table).summary()["mean"]
        assert means["beta"] / means.get("alpha", 1) == pytest.approx(of_b / of_a, rel=0.04)


@pytest.mark.slow
def test_a_field_that_is_shared_with_presences():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.random((400, 2)), columns=["x", "y"])
    signal = 2 * np.sin(7 * table["x"]) * np.cos(6 * table["y"])
    table["seen"] = 1 * (rng.random(400) < special.expit(-1.5 * signal))
    table["depth"] = 1e5 * (signal + rng.normal(0, 0.2, 400))
    field = sg.Matern(sg.Mesh.around(table, ("x", "y"), edge=0.07))
    seen = sg.Observed(dist.Bernoulli, logits=sg.Constant() + sg.Constant(name="beta") * field)
    beta = sg.Model(seen=seen, depth=normal(sg.Constant() + field)).fit(table).summary().loc["beta"]
    assert beta["lower"] < -1.5e-5 < beta["upper"] < -1e-5


def test_priors_are_the_users_and_ignore_the_order_of_rows():
    _, x, mean, rng = curve_and_data("saturation")
    table, prior = pd.DataFrame({"x": x, "y": mean + rng.normal(0, 0.2, len(x))}), dist.Uniform(2.0, 9.0)
    model = {"y": normal(sg.Constant(outer=True) * X / (sg.Constant(prior=prior) + X))}
    one, other = (ResolvedModel.of(model, rows).layout.outer for rows in (table, table.sample(frac=1, random_state=0)))
    assert one[1].prior is prior
    assert [one[0].link.shift, one[0].prior.scale] == pytest.approx([other[0].link.shift, other[0].prior.scale])


@pytest.mark.parametrize("unit", [1e-4, 1e6])
def test_a_searched_guess_is_the_maximum_of_the_likelihood(unit, float64):
    y = np.random.default_rng(4).gamma(40, size=200)
    shape, _, scale = stats.gamma.fit(y, floc=0)
    guesses = first_guesses(dist.Gamma, unit * y, {}, np.ones(200), DEFAULTS)[0]
    assert [guesses["concentration"], guesses["rate"] * unit] == pytest.approx([shape, 1 / scale], rel=0.03)
