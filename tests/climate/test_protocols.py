"""A seasonal family and a variable from outside the package, against the truth that their data were drawn from."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import spatialgh as sg
from spatialgh.climate import marginals
from spatialgh.climate.families.tukey import SeasonalNormal
from spatialgh.climate.products import statistics
from spatialgh.climate.spatial import smoothing
from spatialgh.distributions.by_cdf import ByCDF
from spatialgh.language.waves import harmonics

DAYS = pd.date_range("2001", "2010-12-31")
HUMIDITY = sg.Variable(
    "humidity",
    "daily mean relative humidity",
    "%",
    spellings=["rh"],
    conversions={"1": (100, 0)},
    support=(0, 100),
    limits=(1, 105),
    family="normal",
    typical=70,
    scale=3,
)


@sg.stored("tests.seasonal_gamma")
class SeasonalGamma(sg.SeasonalFamily):
    name, centre = "gamma", "mean"

    def distribution(self, mean, sd):
        return dist.Gamma((mean / sd) ** 2, mean / sd**2)


def cycle(days):
    return np.cos(2 * np.pi * (np.asarray(days.day_of_year) - 15) / 365.25)


def long_table(label, draw, count=6):
    """Stations of one climate. `draw` takes a generator and each row's seasonal cycle."""
    rng = np.random.default_rng(3)
    places = {
        "id": [f"S{k}" for k in range(count)],
        "lon": rng.uniform(8, 10, count),
        "lat": rng.uniform(50, 52, count),
    }
    table = pd.DataFrame(places).merge(pd.DataFrame({"date": DAYS}), how="cross")
    return table.assign(**{label: draw(rng, cycle(table["date"].dt))})


def humid(rng, wave):
    return np.minimum(rng.normal(80 + 12 * wave, 8), 100).round()


@pytest.fixture(scope="module")
def humidity_fit():
    return sg.fit_stations(sg.read_stations(long_table("RH (%)", humid), variable=HUMIDITY), HUMIDITY, covariates=[])


def test_a_bounded_variable_has_its_atom_and_its_units(humidity_fit, tmp_path):
    humidity_fit.save(tmp_path / "fit.nc")
    fit = sg.load(tmp_path / "fit.nc")
    found = fit.climatology(quantiles=[0.05, 0.95], above=[99.5, 100], by="day", trend=True).mean(
        "site", keep_attrs=True
    )
    truth = stats.norm(80 + 12 * cycle(DAYS[:365]), 8)
    np.testing.assert_allclose(found["quantile_mean"], np.minimum(truth.ppf([[0.05], [0.95]]), 100), atol=1.2)
    np.testing.assert_allclose(found["above_mean"], [truth.sf(99.5), np.zeros(365)], atol=0.025)
    assert (found["mean_mean"].units, found["mean_trend_mean"].units) == ("%", "% dekayear-1")
    january = fit.simulate(start="2003-01", end="2003-01", members=40)["humidity"]
    assert january.max() == 100
    assert (january == 100).mean() == pytest.approx(truth.sf(100)[:31].mean(), abs=0.03)
    assert fit.cross_validate(2).summary()["coverage"].item() == pytest.approx(0.9, abs=0.015)
    assert "%" in [axes.get_ylabel() for axes in sg.plot.station(fit, long_table("rh (%)", humid), "S0").axes]


@pytest.mark.parametrize("median", [1.5, 22.5])
def test_a_large_atom_leaves_the_spread_and_the_persistence_alone(median):
    hours = sg.Variable("hours", "daily duration", "h", support=(0, 24), family="normal")
    table = long_table("hours (h)", lambda rng, wave: np.clip(rng.normal(median, 4, len(wave)), 0, 24).round(1))
    found = sg.fit_stations(table, hours, covariates=[]).climatology(by="year", parameters=True)["parameter_mean"]
    np.testing.assert_allclose(found.mean("site").to_numpy().ravel(), [median, 4, 0], rtol=0, atol=0.1)
    assert abs(found.sel(parameter="persistence").mean()) < 0.02


def test_the_answer_does_not_depend_on_a_variables_units(humidity_fit):
    settings = {"support": (0, 1e5), "limits": (1e3, 1.05e5), "steps": (1000, 100), "typical": 7e4, "scale": 3e3}
    fine = replace(HUMIDITY, units="1e-5", conversions={"%": (1000, 0)}, **settings)
    fit = sg.fit_stations(sg.read_stations(long_table("RH (%)", humid), variable=fine), fine, covariates=[])
    for name in ("quantile_mean", "quantile_sd"):
        np.testing.assert_allclose(fit.climatology()[name] / 1000, humidity_fit.climatology()[name], atol=0.02)


def test_a_known_step_in_a_variable_is_taken_out():
    weather = np.tile(np.random.default_rng(1).normal(0, 6, len(DAYS)), 6)
    table = long_table("humidity (%)", lambda rng, wave: rng.normal(60 + 10 * wave + weather, 3).round(1))
    table.loc[(table["id"] == "S0") & (table["date"] < "2006"), "humidity (%)"] -= 6
    breaks = pd.DataFrame({"station_id": ["S0"], "date": ["2006-01-01"]})
    fit = sg.fit_stations(table, HUMIDITY, covariates=[], breaks=breaks)
    assert fit.breaks["humidity_step"].item() == pytest.approx(6, abs=0.4)
    np.testing.assert_allclose(fit.climatology(by="year")["mean_mean"], 60 + weather.mean(), atol=0.2)


def test_a_variable_is_read_by_its_names_units_and_limits(tmp_path):
    table = pd.DataFrame({"date": DAYS[:4], "tmax": 3.0, "Feuchte": [0.5, 0.625, 2, -999]})
    read = sg.read_stations(table, variable=HUMIDITY, units="1", columns={"humidity": "Feuchte"})
    np.testing.assert_array_equal(read["humidity"][0], [50, 62.5, np.nan])
    assert "tmax" not in read
    read.rename(humidity="rh").to_netcdf(tmp_path / "rh.nc")
    xr.testing.assert_equal(
        sg.read_stations(tmp_path / "rh.nc", variable=HUMIDITY)["humidity"], read["humidity"][:, :2]
    )
    with pytest.raises(sg.InputError, match="Give --units % or 1"):
        sg.read_stations(table.rename(columns={"Feuchte": "RH"}), variable=HUMIDITY)
    with pytest.warns(sg.DataWarning, match="no known unit of damp"):
        sg.read_stations(
            pd.DataFrame({"date": DAYS[:2], "RH (g/kg)": 5}), variable=replace(HUMIDITY, name="damp"), units="%"
        )
    pressure = sg.Variable("pressure", "pressure", "hPa", limits=(500, 1090))
    table = pd.DataFrame({"date": DAYS[:3], "pressure (hPa)": [999.9, -999.9, 999]})
    np.testing.assert_allclose(sg.read_stations(table, variable=pressure)["pressure"][0], [999.9, np.nan, 999], 1e-6)
    with pytest.raises(sg.InputError, match="look like other units"):
        sg.read_stations(pd.DataFrame({"date": DAYS[:9], "pressure (hPa)": 1e5 + np.arange(9)}), variable=pressure)


@pytest.mark.parametrize(
    ("label", "variable", "values", "expected"),
    [
        ("x (hPa)", {"units": "hPa"}, [999, 999.9, 1003.5, -9999], [999, 999.9, 1003.5]),
        ("x (mm)", {"units": "mm"}, [3, 999.9, 2, 1e20], [3, 2]),
        ("x (hPa)", {"units": "kPa", "conversions": {"hPa": (0.1, 0)}, "limits": (50, 110)}, [999, 990], [99.9, 99]),
        ("x (J/m²)", {"units": "MJ m-2", "conversions": {"J m-2": (1e-6, 0)}}, [2.1e7, 3e6], [21, 3]),
        ("x (m s**-1)", {"units": "m s-1"}, [2, 3], [2, 3]),
    ],
)
def test_values_of_any_size_are_told_from_codes(label, variable, values, expected):
    table = pd.DataFrame({"date": DAYS[: len(values)], label: values})
    found = sg.read_stations(table, variable=sg.Variable("x", "a quantity", **variable))["x"].to_numpy()
    np.testing.assert_allclose(found[np.isfinite(found)], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        (lambda self, median, spread, shape: None, r"must take \(median, scale\).*'shape'"),
        (lambda self, median, spread: dist.Poisson(median), "It is discrete"),
        (lambda self, median, spread: dist.VonMises(median, spread), "no CDF for VonMises$"),
        (lambda self, median, spread: dist.StudentT(spread, median), "JAX can differentiate"),
    ],
)
def test_mistakes_in_a_family_are_named(distribution, message):
    family = type("Mistaken", (sg.SeasonalFamily,), {"name": "mistaken", "distribution": distribution})
    with pytest.raises(sg.InputError, match=message):
        marginals.SeasonalMarginal.of(family(), HUMIDITY)


@pytest.mark.slow
def test_a_gamma_family_fits_saves_and_loads(tmp_path):
    table = long_table("tmax", lambda rng, wave: rng.gamma(6, np.exp(0.3 * wave) * 10 / 6).round(1) - 10, count=4)
    stations = sg.read_stations(table.assign(tmin=-10.0), units="degC", quality_control=False)
    sg.fit_stations(stations, marginal=SeasonalGamma, covariates=[]).save(tmp_path / "fit.nc")
    found = sg.load(tmp_path / "fit.nc").climatology(by="day", parameters=True).mean("site")
    truth = stats.gamma(6, scale=np.exp(0.3 * cycle(DAYS[:365])) * 10 / 6)
    np.testing.assert_allclose(found["quantile_mean"], truth.ppf([[0.05], [0.5], [0.95]]), rtol=0.08)
    waves = harmonics((np.arange(365) + 0.5) / 365, 6)
    daily_means = (table["tmax"] + 10).groupby(table["date"].dt.day_of_year).mean()[:365]
    smoothed = np.exp(waves @ np.linalg.lstsq(waves, np.log(daily_means))[0])
    np.testing.assert_allclose(found["parameter_mean"].sel(parameter="mean"), smoothed, rtol=0.02)


def test_quantiles_from_a_cdf_and_their_slopes(float64):
    def quantiles(shape):
        return ByCDF(dist.Gamma(shape, 1.0), shape, shape**0.5).icdf(levels)

    levels, shape = np.array([1e-4, 0.3, 0.999]), jax.numpy.asarray(2.5)
    np.testing.assert_allclose(quantiles(shape), stats.gamma.ppf(levels, 2.5), rtol=1e-6)
    slopes = (stats.gamma.ppf(levels, 2.501) - stats.gamma.ppf(levels, 2.499)) / 0.002
    np.testing.assert_allclose(jax.jacrev(quantiles)(shape), slopes, rtol=1e-4)


def test_the_moments_of_a_clipped_normal():
    centre, sd = np.array([-3.0, 0.5, 2.0, 40.0]), np.array([1.0, 2.0, 0.1, 1.0])
    values = np.clip(centre + sd * stats.norm.ppf((np.arange(200_000)[:, None] + 0.5) / 200_000), 0, 3)
    np.testing.assert_allclose(
        statistics.censored_moments((0, 3), centre, sd), [values.mean(0), values.std(0)], atol=1e-3
    )


def test_a_stored_station_fit_consults_no_default(humidity_fit, tmp_path, monkeypatch):
    humidity_fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr(smoothing, "PRIORS", smoothing.ComponentPriors(1, 1, 1, 1, 0.5))
    monkeypatch.setattr(marginals, "ERROR_SHARE", 0.2)
    monkeypatch.setattr(SeasonalNormal, "parameters", None)
    xr.testing.assert_allclose(sg.load(tmp_path / "fit.nc").climatology(), humidity_fit.climatology())


def test_a_changed_station_fit_is_refused(humidity_fit, tmp_path):
    humidity_fit.save(tmp_path / "fit.nc")
    stored = xr.load_dataset(tmp_path / "fit.nc")
    stored["humidity_rotation_centre"][0] += 1
    stored.to_netcdf(tmp_path / "changed.nc")
    with pytest.raises(sg.InputError, match="does not come back as it was"):
        sg.load(tmp_path / "changed.nc")
