"""Intervals cover when the truth is drawn from the prior."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import spatialgh as sg


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "location", "others"),
    [
        (dist.Normal, "loc", {"scale": dist.LogNormal(-1.0, 0.5)}),
        (dist.Poisson, "rate", {}),
        (dist.Bernoulli, "logits", {}),
        (
            sg.TukeyGH,
            "loc",
            {"scale": dist.LogNormal(-0.5, 0.3), "g": dist.Normal(0.0, 0.3), "h": dist.Uniform(0.05, 0.3)},
        ),
    ],
)
def test_the_predictors_intervals_cover(family, location, others, sites, mesh):
    field = sg.Matern(mesh, range=dist.LogNormal(-0.7, 0.4), sd=dist.LogNormal(-0.5, 0.4))
    model = sg.Model(y=sg.Observed(family, **{location: sg.Constant(prior=dist.Normal(0.5, 0.5)) + field}, **others))
    rows = sites[["x1", "x2"]]
    draws, inside = model.simulate(rows, 60), []
    for y, truth in zip(draws["y"], draws[f"y.{location}"], strict=True):
        fit = model.fit(pd.DataFrame(rows[:200]).assign(y=y[:200]))
        low, high = fit.evaluate(location, rows[200:]).quantile([0.05, 0.95])
        inside.append((low < truth[200:]) & (truth[200:] < high))
    assert 0.86 < np.mean(inside) < 0.94
