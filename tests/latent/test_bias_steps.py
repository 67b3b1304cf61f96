"""Bias steps as a term, and the full daily model."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import spatialgh as sg
from tests.truth import WINDOW, simulated_window


def test_tiny_and_large_steps_agree_with_the_student_posterior(rng, tmp_path):
    sizes, dates = np.array([0.0, 0.1, -0.5, 8.0]), pd.date_range("2001-01-01", periods=20)
    table = pd.DataFrame({"station_id": np.repeat(list("abcd"), 20), "date": np.tile(dates, 4)})
    table["y"] = -np.repeat(sizes, 20) * (table["date"] < "2001-01-11") + rng.normal(0, 1, 80)
    breaks = pd.DataFrame({"station_id": [*"abcd", "a", "z"], "date": ["2001-01-11"] * 4 + ["2002-01-01"] * 2})
    steps = sg.Steps(breaks, sd=0.5, name="steps")
    with pytest.warns(sg.DataWarning, match="do not have: z"):
        sg.Model(y=sg.Observed(dist.Normal, loc=steps, scale=1.0)).fit(table).save(tmp_path / "fit.nc")
        fit = sg.load(tmp_path / "fit.nc")
    grid, means = np.linspace(-3, 11, 2801), -table[table["date"] < "2001-01-11"].groupby("station_id")["y"].mean()
    weights = stats.norm.pdf(means.to_numpy()[:, None], grid, 10**-0.5) * stats.t.pdf(grid, 3, scale=0.5)
    np.testing.assert_allclose(fit.summary()["mean"], weights @ grid / weights.sum(1), atol=0.05)
    bias = fit.evaluate(steps, {"station_id": ["d", "d", "new"], "date": dates[[9, 10, 0]]}).mean
    np.testing.assert_allclose(bias, [-fit.summary()["mean"].iloc[3], 0, 0], atol=1e-9)


@pytest.mark.parametrize(
    "variables", [["tmean"], *(pytest.param(v, marks=pytest.mark.slow) for v in (["range"], ["tmax", "tmin"]))]
)
def test_the_daily_model_recovers_its_weather_and_steps(variables):
    stations, mesh, breaks, _ = simulated_window(12, 90 if "tmax" in variables else 200)
    stations["tmin"][0, :20] = np.nan
    model, table = sg.daily_model(stations, variables, breaks, mesh=mesh)
    found, name = model.fit(table, "map").summary(0.999), "range" if variables == ["range"] else "mean"
    for parameter in (f"{name}.weather.range", f"{name}.weather.rho"):
        assert found.loc[parameter, "lower"] < WINDOW[parameter] < found.loc[parameter, "upper"]
    steps = found.filter(like=f"{name}.steps[", axis=0)
    assert np.mean(np.abs(steps["mean"] - breaks[name].to_numpy()) < 2 * steps["sd"]) > 0.6
