"""Summaries, checks, ArviZ and files."""

import json

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import shapely
import xarray as xr
from scipy import stats

import spatialgh as sg


def normal(**parameters):
    return sg.Model(y=sg.Observed(dist.Normal, **parameters))


def test_the_summary_of_a_regression_is_least_squares(sites):
    data = sites.assign(z=1000 + 50 * sites["z"])
    fit = normal(loc=sg.Constant(name="a") + sg.Linear("z", name="b")).fit(data)
    line, summary = stats.linregress(data["z"], data["y"]), fit.summary()
    expected = [[line.intercept, line.intercept_stderr], [line.slope, line.stderr]]
    np.testing.assert_allclose(summary.loc[["a", "b"], ["mean", "sd"]], expected, rtol=0.01)
    assert summary["role"].tolist() == ["inner", "inner", "outer"]
    assert "y ~ Normal(loc=a + b" in repr(fit)
    assert fit.check()


def test_the_split_can_be_overridden(sites):
    summaries = [normal(loc=sg.Constant() + sg.Linear("z", outer=outer)).fit(sites).summary() for outer in (None, True)]
    assert summaries[1]["role"].tolist() == ["inner", "outer", "outer"]
    np.testing.assert_allclose(*(summary[["mean", "sd"]] for summary in summaries), rtol=0.02)


def test_check_names_problems(sites, mesh, rng):
    rough = sites.assign(y=np.sin(14 * sites["x1"]) + 0.05 * rng.standard_normal(300))
    cases = {
        "mesh is coarse": normal(loc=sg.Matern(mesh)).fit(rough),
        "pulling against the data": normal(scale=sg.sd_prior(0.05)).fit(sites),
        "its sd from 0": normal(loc=sg.Constant() + sg.IID("group")).fit(
            sites.assign(y=sites["y"] - sites.groupby("group")["y"].transform("mean"))
        ),
        "too far out for Normal, in row 7": normal().fit(sites.assign(y=sites["y"].where(sites.index != 7, 12))),
    }
    for text, fit in cases.items():
        assert text in repr(fit.check())
        assert not fit.check()


@pytest.mark.slow
def test_arviz(sites):
    import arviz
    import matplotlib

    matplotlib.use("agg")
    fit = normal(loc=sg.Constant() + sg.Linear("z") + sg.IID("group")).fit(sites)
    data, ours = fit.to_arviz(), fit.summary()
    theirs = arviz.summary(data, round_to="none")
    assert ((theirs["mean"].astype(float) - ours["mean"]).abs() < 0.15 * ours["sd"]).all()
    assert float(data["posterior_predictive"]["y"].std()) == pytest.approx(sites["y"].std(), rel=0.05)
    loo = arviz.loo(data)
    held_out = normal(loc=sg.Constant() + sg.Linear("z") + sg.IID("group")).cross_validate(sites, folds=10)
    assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(
        -held_out.rows["log_score"].sum(), abs=4
    )
    assert arviz.plot_trace(data) is not None
    assert arviz.plot_ppc_dist(data) is not None


def saved_models(sites):
    field = sg.Matern(sg.Mesh.around(sites, ("x1", "x2")), sd=dist.TruncatedNormal(1.0, 1.0, low=0.0))
    slope = sg.Linear("z", prior=dist.LogNormal(0.0, 1.0))
    wide = sg.Constant() + field + slope + sg.IID("day") + sg.AR1("t", rho=sg.OnLink(dist.Normal(0.0, 1.0)))
    return {
        "terms": normal(loc=wide, scale=sg.Constant() + sg.Categorical("group"), upper=4),
        "points": sg.Model(
            y=sg.PointProcess(
                sg.Constant() + sg.Matern(sg.Mesh.around(sites, ("x1", "x2"), edge=0.2)), over=shapely.box(0, 0, 1, 1)
            )
        ),
    }


@pytest.mark.parametrize("name", ["terms", "points"])
def test_a_loaded_fit_predicts_the_same(name, sites, tmp_path):
    data = sites.assign(day=pd.to_datetime(sites["t"], unit="D"))
    model = saved_models(sites)[name]
    fit = model.fit(data)
    fit.save(tmp_path / "fit.nc")
    loaded, expression = sg.load(tmp_path / "fit.nc"), model.observed["y"].values()[0]
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), rtol=1e-8)
    np.testing.assert_allclose(
        loaded.evaluate(expression, data[:9]).mean, fit.evaluate(expression, data[:9]).mean, rtol=1e-8
    )
    np.testing.assert_allclose(loaded.predict(data[:9])["y"].sample(3), fit.predict(data[:9])["y"].sample(3), rtol=1e-4)


def test_files_that_are_not_whole_fits(sites, tmp_path):
    path = tmp_path / "fit.nc"
    normal().fit(sites).save(path)
    stored = xr.load_dataset(path)
    foreign = json.dumps(json.loads(stored.attrs["contents"].replace("numpyro.distributions:Normal", "os:system")))
    cases = {
        "newer release": stored.assign_attrs(spatialgh_format=99),
        "is not a fit": stored.drop_attrs(),
        "uses the distribution": stored.assign_attrs(contents=foreign),
    }
    for message, dataset in cases.items():
        dataset.to_netcdf(tmp_path / "other.nc")
        with pytest.raises(sg.InputError, match=message):
            sg.load(tmp_path / "other.nc")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(sg.InputError, match="cut short"):
        sg.load(path)


def test_a_failed_save_leaves_the_earlier_file(sites, tmp_path, monkeypatch):
    def fail(self, path, **_):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    (tmp_path / "fit.nc").write_bytes(b"earlier")
    monkeypatch.setattr(xr.Dataset, "to_netcdf", fail)
    with pytest.raises(KeyboardInterrupt):
        normal().fit(sites).save(tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_loaded_fit_keeps_its_grid_and_its_index(sites, mesh, rng, tmp_path):
    axes = {"x1": np.linspace(0.1, 0.9, 5), "x2": np.linspace(0.1, 0.9, 6), "label": ("x1", list("abcde")), "z": 2}
    grid = xr.Dataset({"y": (("x2", "x1"), rng.standard_normal((6, 5)))}, axes)
    days = pd.date_range("2001", periods=len(sites), name="day")
    loose = {"check_freq": False, "check_index_type": False}
    for data in (grid, sites.set_index(["group", "t"]), sites[::-1], sites.set_index(days)):
        fit = normal(loc=sg.Matern(mesh, range=0.5, name="field")).fit(data, "map")
        fit.save(tmp_path / "fit.nc")
        loaded = sg.load(tmp_path / "fit.nc")
        if data is grid:
            xr.testing.assert_allclose(loaded.predict()["y"].mean, fit.predict()["y"].mean)
        else:
            pd.testing.assert_frame_equal(loaded.local_scales("field"), fit.local_scales("field"), **loose)


def test_asking_for_a_column_computes_nothing(sites):
    both = sg.Model(y=sg.Observed(dist.Normal), signal=sg.Observed(dist.Normal, loc=sg.Linear("z")))
    predictions = both.fit(sites, "map").predict({"x1": [0.5]})
    assert "signal" in predictions
    assert "z" not in predictions
