"""Categories, rare values, awkward names, and errors that name their cause."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import spatialgh as sg
from spatialgh.inference import optimiser
from spatialgh.results import summary
from spatialgh.sparse import NotPositiveDefiniteError


def normal(**parameters):
    return sg.Model(y=sg.Observed(dist.Normal, **parameters))


@pytest.mark.parametrize("form", [pd.DataFrame.copy, pd.DataFrame.to_xarray, lambda frame: frame.set_index("size")])
def test_categories_keep_their_order(sites, form, tmp_path):
    size = pd.cut(sites["x1"], [-1, 0, 0.3, 0.6, 1], labels=["none", "small", "medium", "large"])
    normal(loc=sg.Constant() + sg.Categorical("size", name="c")).fit(form(sites.assign(size=size))).save(
        tmp_path / "f.nc"
    )
    fit, means = sg.load(tmp_path / "f.nc"), sites["y"].groupby(size).mean()
    assert fit.summary().index[1:3].tolist() == ["c[medium]", "c[large]"]
    np.testing.assert_allclose(fit.summary()["mean"][1:3], means[["medium", "large"]] - means["small"], atol=0.005)
    np.testing.assert_allclose(fit.predict({"size": ["large"]})["y"].mean, means["large"], atol=0.005)


def test_categories_of_numbers_and_dates_are_still_those():
    frame = pd.DataFrame({"n": [3, None, 1], "d": pd.to_datetime(["1970-01-03", None, "1970-01-02"], utc=True)})
    table = sg.Table.of(frame.astype("category"), ["n", "d"])
    np.testing.assert_array_equal([table.numbers("n"), table.numbers("d")], [[3, np.nan, 1], [2, np.nan, 1]])
    assert table.holds_dates("d")
    assert table.unusable("n").tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("term", "others"), [(sg.Categorical, [0, 1]), (sg.Categorical, [0]), (sg.Linear, [0]), (sg.Spline, [0])]
)
def test_what_a_fold_loses_leaves_only_its_rows_unscored(sites, term, others):
    data = sites.assign(rare=np.where(sites.index == 17, 2, np.resize(others, 300)))
    with pytest.warns(sg.DataWarning, match="missing in row 17, since.*'rare'") as caught:
        scores = normal(loc=sg.Constant() + term("rare")).cross_validate(data, folds=3)
    assert len(caught) == 1
    assert scores.rows.index[scores.rows["crps"].isna()].tolist() == [17]
    assert (len(scores.rows), scores.summary().loc["y", "count"]) == (300, 299)
    assert scores.summary().loc["y", "rmse"] == pytest.approx(sites["y"].std(), rel=0.02)


def test_cross_validation_goes_on_without_a_column_but_not_with_bad_data(sites):
    model = sg.Model(y=sg.Observed(dist.Normal), z=sg.Observed(dist.Normal, loc=sg.Linear("x1")))
    with pytest.warns(sg.DataWarning, match="no values of 'z'"):
        scores = model.cross_validate(sites.assign(z=sites["z"].where(sites["t"] == 1)), site="t", folds=2)
    assert scores.summary()["count"].tolist() == [300, 0]
    with pytest.raises(sg.InputError, match="'x1' is missing or not finite in row 4"):
        model.cross_validate(sites.assign(x1=sites["x1"].mask(sites.index == 4)), folds=2)


def test_simulated_steps_are_students():
    steps = sg.Steps({"station_id": ["a"] * 200, "date": np.arange(1, 201)}, sd=2.0)
    drawn = normal(loc=steps, scale=1.0).simulate({"station_id": ["a"] * 201, "date": np.arange(201)}, 32)["y.loc"]
    assert stats.kstest(np.diff(drawn).ravel(), stats.t(3, scale=2).cdf).pvalue > 0.01


def test_arviz_takes_any_names(sites, tmp_path):
    names = ["chain", "a/b", "a_b", "a_b_row", "(n) "]
    data = sites.assign(**dict.fromkeys(names, sites["t"]))
    model = sg.Model(**{name: sg.Observed(dist.Poisson, rate=sg.Constant(name=name)) for name in names})
    model.fit(data).to_arviz(8).to_netcdf(tmp_path / "draws.nc")
    with xr.open_datatree(tmp_path / "draws.nc") as tree:
        for group in ("posterior", "posterior_predictive", "observed_data"):
            assert [v.attrs.get("long_name", name) for name, v in tree[group].data_vars.items()] == names
        assert tree["observed_data"]["a_b"].dtype.kind == tree["posterior_predictive"]["a_b"].dtype.kind == "i"


@pytest.mark.parametrize(
    ("observed", "usual", "value", "cause"),
    [
        (sg.Observed(dist.BetaProportion), 0.5, 1, "edge"),
        (sg.Observed(dist.Kumaraswamy), 0.5, 0, "edge"),
        (sg.Observed(dist.InverseGamma), 0.5, 0, "edge"),
        (sg.Observed(dist.Weibull, upper=3), 0.5, 0, "edge.*rounding="),
        (sg.Observed(dist.Binomial, total_count=5), 2, 6, "above total_count"),
        (sg.Observed(dist.NegativeBinomial2), 2, 2.5, "whole numbers"),
    ],
)
def test_a_value_without_a_density_is_named(observed, usual, value, cause):
    with pytest.raises(sg.InputError, match=f"in row 2 .*{cause}"):
        sg.Model(y=observed).fit({"y": [usual, usual, value, usual]})


def test_a_failure_names_its_cause(sites, mesh, monkeypatch):
    def message(model, data):
        with pytest.raises(sg.ConvergenceError) as caught:
            model.fit(data)
        assert "POQ" not in str(caught.value)
        return str(caught.value)

    line = normal(loc=sg.Constant() + sg.Linear("z"))
    plane = sites[:100].eval("y = x1 + x2")
    assert "exactly" in message(normal(loc=sg.Constant() + sg.Matern(mesh)), plane)
    monkeypatch.setattr(optimiser, "MOST_STEPS", 1)
    assert "fits 'y' exactly" in message(line, sites.assign(y=3 - 2 * sites["z"]))
    copied = pd.concat([sites, sites[:2]], ignore_index=True)
    assert "again in rows 300, 301" in message(normal(loc=sg.Constant() + sg.Matern(mesh)), copied)
    stopped = message(line, sites.assign(y=1e-6 * (sites["y"] + 9 * sites["z"])))
    assert 1e-7 < float(stopped.partition("scale at ")[2].partition(",")[0]) < 1e-5


@pytest.mark.parametrize("error", [np.linalg.LinAlgError, NotPositiveDefiniteError])
def test_a_failure_of_linear_algebra_is_explained(sites, monkeypatch, error):
    def fail(*arguments):
        raise error

    fit = normal().fit(sites)
    monkeypatch.setattr(summary, "summary", fail)
    with pytest.raises(sg.ConvergenceError, match="terms that repeat"):
        fit.summary()
