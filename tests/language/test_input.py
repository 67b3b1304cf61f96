"""Bad or awkward input gives a right answer, or an error that names the cause."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spatialgh as sg


def regression(family=dist.Normal, column="z", name="loc"):
    return sg.Model(y=sg.Observed(family, **{name: sg.Constant() + sg.Linear(column)}))


def spoilt(sites, column, value):
    return sites.assign(**{column: sites[column].astype(object).where(sites.index != 7, value)})


def test_errors_name_the_column_and_the_rows(sites, mesh):
    counts = sites.assign(y=1)
    cases = {
        "no column 'Z'. Did you mean 'z'": (regression(column="Z"), sites),
        "'z' is missing or not finite in row 7": (regression(), spoilt(sites, "z", np.inf)),
        "'z' is not a number in row 7": (regression(), spoilt(sites, "z", "n.d.")),
        "'y' is outside the support of Poisson in row 7": (
            regression(dist.Poisson, name="rate"),
            spoilt(counts, "y", 1.5),
        ),
        "'y' is outside the support of Gamma in row 7": (regression(sg.Gamma, name="mean"), spoilt(counts, "y", 0)),
        "'y' is 1 in every row": (regression(), counts),
        "'y' has no values": (regression(), sites.assign(y=np.nan)),
        "'z' never varies": (regression(), sites.assign(z=3)),
        "mesh does not cover row 7": (
            sg.Model(y=sg.Observed(dist.Normal, loc=sg.Matern(mesh))),
            spoilt(sites, "x1", 9),
        ),
    }
    for message, (model, data) in cases.items():
        with pytest.raises(sg.InputError, match=message):
            model.fit(data)


def test_a_model_too_large_is_refused_before_any_work(sites):
    mesh, times = (sg.Mesh.around(sites, ("x1", "x2"), edge=0.01), sites.sample(20_000, replace=True, random_state=0))
    model = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Matern(mesh, time=sg.AR1("t"))))
    with pytest.raises(sg.InputError, match=r"needs about .* GB .* longer edges"):
        model.fit(times.assign(t=np.arange(20_000)))


def test_duplicate_and_collinear_sites(rng):
    x = np.repeat(np.linspace(0, 1, 40), 3)
    data = pd.DataFrame({"x1": x, "x2": 2 * x, "y": np.sin(6 * x) + 0.1 * rng.standard_normal(120)})
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + sg.Matern(sg.Mesh.around(data, ("x1", "x2"))))).fit(
        data
    )
    np.testing.assert_allclose(fit.evaluate("loc").mean, np.sin(6 * x), atol=0.15)


def test_dates_may_be_text_timestamps_or_zoned(rng):
    dates = pd.Series(pd.date_range("2020-01-01", periods=200)).drop([5, 6, 50])
    y = np.cumsum(rng.standard_normal(197)) / 3 + rng.standard_normal(197)
    model = sg.Model(y=sg.Observed(dist.Normal, loc=sg.AR1("day")))
    spellings = [
        np.delete(np.arange(200), [5, 6, 50]),
        dates,
        dates.astype(str),
        dates.dt.date,
        dates.dt.tz_localize("UTC"),
    ]
    values = [model.fit(pd.DataFrame({"day": day, "y": y})).log_marginal_likelihood for day in spellings]
    assert np.ptp(values) < 1e-6


@settings(max_examples=8)
@given(scale=st.floats(-6, 6), shift=st.floats(-1e3, 1e3), unit=st.floats(-4, 4))
@pytest.mark.slow
def test_default_priors_follow_the_datas_units(sites, scale, shift, unit):
    model = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + sg.Linear("z") + sg.IID("group")))
    plain = model.fit(sites).predict()["y"]
    other = model.fit(sites.assign(y=(sites["y"] + shift) * 10**scale, z=(sites["z"] + shift) * 10**unit)).predict()[
        "y"
    ]
    np.testing.assert_allclose(
        [other.mean / 10**scale - shift, other.sd / 10**scale], [plain.mean, plain.sd], atol=2e-3
    )


def test_the_users_jax_setting_is_left_alone(sites):
    import jax.numpy as jnp

    assert regression().fit(sites).predict()["y"].mean.dtype == np.float64
    assert jnp.ones(1).dtype == np.float32


def test_simulation_takes_a_table_whose_response_has_gaps(sites):
    drawn = regression().simulate(spoilt(sites, "y", np.nan), 3)["y"]
    assert drawn.shape == (3, len(sites))
    assert np.isfinite(drawn).all()


def test_a_number_may_be_raised_to_an_expression(sites):
    drawn = sg.Model(y=sg.Observed(dist.Normal, loc=10 ** sg.Column("x1"), scale=1e-9)).simulate(sites)["y"]
    np.testing.assert_allclose(drawn[0], 10 ** sites["x1"], rtol=1e-6)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda: sg.Categorical(["group", "t"]), "one column"),
        (lambda: sg.Spline(["x1", "x2"]), "one column"),
        (lambda: sg.Spline("x1", size=7.5), "whole number from 5 to 500"),
        (lambda: sg.Harmonics("x1", order=1.5, period=1), "whole number from 1 to 50"),
        (lambda: sg.Linear("group"), "sg.Categorical"),
    ],
)
def test_a_misused_term_is_named(term, message, sites):
    with pytest.raises(sg.InputError, match=message):
        sg.Model(y=sg.Observed(dist.Normal, loc=term())).fit(sites)


def test_an_exact_zero_among_proportions_is_named():
    with pytest.raises(sg.InputError, match="support of Beta in row 1"):
        sg.Model(y=sg.Observed(dist.Beta)).fit({"y": [0.3, 0.0, 0.5, 0.6]})
