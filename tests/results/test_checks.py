"""What `check` objects to, and what it lets pass."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special

import spatialgh as sg


def normal(**parameters):
    return sg.Model(y=sg.Observed(dist.Normal, **parameters))


def objections(fit, text):
    return [found.subject for found in fit.check().findings if text in found.problem]


@pytest.fixture(scope="module")
def table(sites):
    rng = np.random.default_rng(3)
    celsius = 10 + 8 * sites["z"]
    return sites.assign(
        y=1 + sites["z"] + rng.standard_normal(300),
        celsius=celsius,
        fahrenheit=(32 + 1.8 * celsius).round(2),
        close=sites["z"] + 0.05 * rng.standard_normal(300),
        half=np.where(sites["group"] < "e", "early", "late"),
        row=np.arange(300),
    )


def level():
    return sg.Constant(name="level")


def slopes(*columns, **settings):
    return sg.Linear(columns, name="b", **settings)


CONFOUNDED = {
    "level, again": {"loc": level() + sg.Constant(name="again")},
    "b[z], b[celsius]": {"loc": level() + slopes("z", "x1", "celsius")},
    "b[celsius], b[fahrenheit]": {"loc": level() + slopes("celsius", "fahrenheit")},
    "b[celsius], b[z]": {"scale": level() + slopes("celsius", "z")},
    "g[e], g[f], g[g], g[h], h[late]": {
        "loc": level() + sg.Categorical("group", name="g") + sg.Categorical("half", name="h")
    },
    "level, gain": {"loc": level() * sg.Constant(name="gain") + slopes("z")},
    "gain, u.sd": {"loc": level() + sg.Constant(name="gain") * sg.IID("group", name="u")},
    "u.sd, scale": {"loc": level() + sg.IID("row", name="u")},
}


@pytest.mark.slow
@pytest.mark.parametrize("names", CONFOUNDED)
def test_what_only_priors_tell_apart_is_named(table, names):
    assert objections(normal(**CONFOUNDED[names]).fit(table), "Only their priors") == [names]


def test_correlated_covariates_and_loose_terms_pass(table):
    found = normal(loc=level() + slopes("z", "close") + sg.Spline("x1") + sg.IID("group")).fit(table[:60]).check()
    assert found
    assert "can hardly tell its sd from 0" in repr(found)


@pytest.mark.slow
def test_separation_is_named(table, rng):
    model = sg.Model(y=sg.Observed(dist.Bernoulli, logits=level() + slopes("z") + sg.Categorical("group", name="g")))
    mixed = rng.random(300) < special.expit(table["z"])
    assert objections(model.fit(table.assign(y=mixed)), "separation") == []
    assert objections(model.fit(table.assign(y=mixed & (table["group"] != "c"))), "separation") == ["g[c]"]
    assert "b" in objections(model.fit(table.assign(y=table["z"] > 0)), "separation")[0].split(", ")


def test_a_fit_that_is_worse_than_constants_is_named(table):
    assert objections(normal(loc=slopes("z")).fit(table.assign(y=table["y"] + 1e3)), "simpler") == ["y"]


def test_a_prior_is_judged_by_its_shape(table):
    assert normal(loc=level() + slopes("z"), scale=dist.Exponential(1e-5)).fit(table).check()
    firm = normal(loc=level() + slopes("z", prior=dist.Normal(0, 0.05)))
    assert objections(firm.fit(table), "pulling against") == ["b"]


def test_copies_are_named_and_chance_ties_are_not(table):
    copied = pd.concat([table[:60], table[:20]], ignore_index=True)
    assert "rows 60, 61" in repr(normal(loc=level() + slopes("z")).fit(copied).check().findings)
    assert "duplicated" not in repr(normal(loc=sg.Categorical("half")).fit(table.round(1)).check())
