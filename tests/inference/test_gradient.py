"""The exact gradient of the marginal posterior against finite differences."""

from functools import partial

import numpy as np
import numpyro.distributions as dist
import pytest
import shapely

import spatialgh as sg
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace import marginal, reshaping
from spatialgh.inference.laplace.expected_curvature import with_expected_curvatures


def field(mesh, **options):
    return sg.Constant() + sg.Matern(mesh, **options)


def shared_field(mesh):
    u = sg.Matern(mesh)
    return {
        "y": sg.Observed(dist.Normal, loc=sg.Constant() + u),
        "count": sg.Observed(dist.Poisson, rate=sg.Constant() + sg.Constant() * u),
    }


MODELS = {
    "normal": lambda m: {"y": sg.Observed(dist.Normal, loc=field(m, time=sg.AR1("t")) + sg.Spline("z", size=6))},
    "two fields": lambda m: {"y": sg.Observed(dist.Normal, loc=field(m), scale=field(m) + sg.Linear("z"))},
    "student": lambda m: {"y": sg.Observed(dist.StudentT, loc=field(m) + sg.Linear("z"), weights="exposure")},
    "poisson": lambda m: {"count": sg.Observed(dist.Poisson, rate=field(m, replicate="t"), exposure="exposure")},
    "negative binomial": lambda m: {"count": sg.Observed(dist.NegativeBinomial2, mean=field(m) + sg.IID("group"))},
    "binomial": lambda m: {"count": sg.Observed(dist.Binomial, logits=field(m) + sg.AR1("t"), total_count=30)},
    "gamma": lambda m: {"positive": sg.Observed(sg.Gamma, mean=field(m), concentration=sg.Constant() + sg.IID("t"))},
    "g-and-h": lambda m: {
        "y": sg.Observed(sg.TukeyGH, loc=field(m) + sg.Linear("z"), g=sg.Constant() + sg.IID("t", sd=0.1))
    },
    "poq": lambda m: {
        "y": sg.Observed(sg.POQ, median=field(m), scale=sg.Constant() + sg.IID("group", sd=dist.HalfCauchy(1.0)))
    },
    "censored": lambda m: {"y": sg.Observed(dist.Normal, loc=field(m), lower=1.5, rounding=0.1)},
    "non-linear": lambda m: {
        "y": sg.Observed(dist.Normal, loc=sg.exp(field(m)) + sg.Linear("z") * sg.exp(sg.IID("t", sd=0.2)))
    },
    "copula": lambda m: {"y": sg.Observed(sg.TukeyGH, scale=sg.Constant() + sg.IID("t"), copula=sg.Matern(m))},
    "transformed": lambda m: {
        "y": sg.Observed(dist.Normal, loc=sg.Transformed(sg.Matern(m) + sg.AR1("t"), sg.TukeyGH))
    },
    "shared": shared_field,
    "points": lambda m: {"event": sg.PointProcess(field(m), over=shapely.box(0, 0, 1, 1))},
}


@pytest.mark.parametrize("name", MODELS)
def test_gradient(name, sites, mesh, rng, float64):
    data = sites.assign(
        count=rng.poisson(np.exp(1 + sites["signal"])), positive=np.exp(sites["y"] / 2), exposure=0.5 + sites["x1"]
    )
    resolved = ResolvedModel.of(MODELS[name](mesh), data)
    evaluate = partial(marginal.evaluate, resolved, tolerance=1e-13)
    latent, outer = resolved.layout.start()
    here = evaluate(outer + 0.05, latent)
    values = [[evaluate(here.outer + s * step, here.mode).value for s in (1, -1)] for step in 1e-4 * np.eye(len(outer))]
    np.testing.assert_allclose(here.gradient, np.array(values) @ [1, -1] / 2e-4, rtol=2e-5, atol=2e-4)


def transformed(mesh, **parameters):
    return sg.Transformed(sg.Matern(mesh), sg.TukeyGH, **{"g": 0.0, "h": 0.0} | parameters)


RESHAPED = {
    "scale by group": lambda m: transformed(m, scale=sg.Constant() + sg.IID("group")),
    "scale surface": lambda m: transformed(m, scale=sg.Constant() + sg.Matern(m), g=sg.Constant()),
    "product": lambda m: sg.Constant() + sg.Matern(m) * sg.exp(sg.AR1("t")),
}


@pytest.mark.parametrize("name", RESHAPED)
def test_the_gradient_of_three_levels(name, sites, mesh, float64):
    resolved = ResolvedModel.of({"y": sg.Observed(dist.Normal, loc=RESHAPED[name](mesh))}, sites)
    assert resolved.layout.reshaping
    latent, outer = resolved.layout.start()
    evaluate = partial(reshaping.evaluate, with_expected_curvatures(resolved, outer, latent), tolerance=1e-11)
    here = evaluate(outer + 0.05, latent)
    values = [[evaluate(here.outer + s * step, here.mode).value for s in (1, -1)] for step in 1e-3 * np.eye(len(outer))]
    np.testing.assert_allclose(here.gradient, np.array(values) @ [1, -1] / 2e-3, rtol=2e-5, atol=2e-4)
    two_levels = marginal.evaluate(resolved, here.outer, here.mode)
    assert np.abs(here.gradient - two_levels.gradient).max() > 0.5  # so the third level's part is under test
