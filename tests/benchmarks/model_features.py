"""Models for the benchmark command. At size 1 most have 2,000 rows and about 1,300 vertices."""

from functools import partial

import numpy as np
import pandas as pd

import spatialgh as sg
from tests.benchmarks.feature import Feature

XY = ("x", "y")


def waves(points, reach, rng, count=400):
    """Nearly a Matern field of smoothness 1 and variance 1, from its spectrum."""
    frequencies = rng.standard_normal((2, count)) / np.sqrt(rng.chisquare(2, count)) * 8**0.5 / reach
    pairs = zip(frequencies.T, rng.uniform(0, 2 * np.pi, count), strict=True)
    return sum(np.cos(points @ frequency + phase) for frequency, phase in pairs) * np.sqrt(2 / count)


def simulated(size, seed, rows=2000, edge=0.035):
    """Training rows, a fifth as many to predict, and a mesh's edge. A larger size covers a larger region."""
    rng, count = np.random.default_rng(seed), rows * size * 6 // 5
    points, noise = rng.random((count, 2)) * np.sqrt(size), rng.standard_normal(count)
    u = waves(points, 0.3, rng)
    table = pd.DataFrame(points, columns=XY).assign(
        normal=u + 0.4 * noise,
        count=rng.poisson(np.exp(1 + 0.7 * u)),
        stretched=waves(points @ [[1, 0.8], [0, 1]], 0.3, rng) * np.exp(points[:, 0] / size**0.5 - 0.5) + 0.3 * noise,
        skewed=u + np.exp(0.3 * waves(points, 0.8, rng) - 1) * np.expm1(0.4 * noise) / 0.4,
        copula=np.expm1(0.5 * (0.9 * u + 0.436 * noise)) / 0.5,
        component=np.expm1(0.4 * u) / 0.4 + 0.4 * noise,
    )
    return table[: rows * size], table[rows * size :], edge


def evolving(size, seed, sites=200, times=5, edge=0.08):
    rng, parts, u = np.random.default_rng(seed), [], 0
    points = rng.random((sites, 2))
    for time in range(times * size):
        u = 0.7 * u + (0.714 if time else 1) * waves(points, 0.4, rng)
        parts.append(pd.DataFrame(points, columns=XY).assign(t=time, normal=u + 0.4 * rng.standard_normal(sites)))
    table = pd.concat(parts, ignore_index=True).sample(frac=1, random_state=seed)
    return table[len(table) // 6 :], table[: len(table) // 6], edge


def observed(kind, mesh):
    import numpyro.distributions as dist

    def surface(mesh=mesh, **options):
        return sg.Constant() + sg.Matern(mesh, **options)

    builders = {
        "normal": lambda: sg.Observed(dist.Normal, loc=surface()),
        "evolving": lambda: sg.Observed(dist.Normal, loc=surface(time=sg.AR1("t"))),
        "count": lambda: sg.Observed(dist.Poisson, rate=surface()),
        "stretched": lambda: sg.Observed(dist.Normal, loc=surface(anisotropy=True, sd=sg.Linear("x"))),
        "skewed": lambda: sg.Observed(sg.TukeyGH, loc=surface(), scale=surface()),
        "copula": lambda: sg.Observed(sg.TukeyGH, copula=sg.Matern(mesh)),
        "component": lambda: sg.Observed(dist.Normal, loc=sg.Transformed(sg.Matern(mesh), sg.TukeyGH)),
        "network": lambda: sg.Observed(sg.TukeyGH, **sg.Neural(list(XY)).outputs(sg.TukeyGH)),
    }
    return builders[kind]()


def ours(column, inputs, kind=None, method="laplace"):
    train, test, edge = inputs
    mesh = sg.Mesh.around(train, XY, edge=edge, margin=0.3)
    predicted = sg.Model(**{column: observed(kind or column, mesh)}).fit(train, method).predict(test)[column]
    predicted.sd  # noqa: B018  (the peer computes it too)
    return f"RMSE {np.sqrt(np.mean((predicted.mean - test[column]) ** 2)):.3f}"


def gpboost(column, inputs):
    from gpboost import GPModel

    (train, test, _), likelihood = inputs, {"normal": "gaussian", "count": "poisson"}[column]
    options = {"cov_function": "matern", "cov_fct_shape": 1.5, "gp_approx": "vecchia"}
    model = GPModel(gp_coords=train[list(XY)], likelihood=likelihood, **options)
    model.fit(train[column], np.ones((len(train), 1)))
    predicted = model.predict(gp_coords_pred=test[list(XY)], X_pred=np.ones((len(test), 1)), predict_var=True)
    return f"RMSE {np.sqrt(np.mean((predicted['mu'] - test[column]) ** 2)):.3f}"


def feature(column, inputs=simulated, peer=False, large=False, **options):
    tools = {"Python": partial(ours, column, **options)} | ({"GPBoost": partial(gpboost, column)} if peer else {})
    return Feature(tools, inputs=inputs, large=large)


FEATURES = {
    "gaussian": feature("normal", peer=True),
    "poisson": feature("count", peer=True),
    "anisotropic": feature("stretched"),
    "spacetime": feature("normal", evolving, kind="evolving"),
    "surfaces": feature("skewed"),
    "copula": feature("copula"),
    "component": feature("component"),
    "nuts": feature("count", partial(simulated, rows=500, edge=0.06), method="nuts"),
    "network": feature("skewed", kind="network"),
    "million": feature("normal", partial(simulated, rows=1_000_000, edge=0.00222), large=True),
    "long_spacetime": feature(
        "normal", partial(evolving, sites=1200, times=60, edge=0.032), large=True, kind="evolving"
    ),
}
