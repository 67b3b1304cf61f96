"""Fits in every released format open, and give what they gave when they were written."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import spatialgh as sg

FOLDER = Path(__file__).parents[1] / "stored"


def results(fit):
    if isinstance(fit, sg.StationFit):
        new = fit.stations[:1].assign(station_id="new", elevation=1500)
        parts = [fit.climatology(at).sel(month=[2, 8]) for at in (fit.stations[:1], new)]
        return [part[name].to_numpy().ravel().tolist() for part in parts for name in ("quantile_mean", "quantile_sd")]
    y = fit.predict({"x1": [0.3, 0.8], "x2": 0.5, "z": [-1, 1], "group": ["a", "b"], "t": [2, 9]})["y"]
    return [y.mean.tolist(), y.sd.tolist(), fit.summary()["mean"].tolist()]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.nc")), ids=lambda path: path.stem)
def test_a_stored_fit(path, tmp_path, halve_defaults):
    halve_defaults()
    fit = sg.load(path)
    fit.save(tmp_path / "again.nc")
    for each in (fit, sg.load(tmp_path / "again.nc")):
        for found, expected in zip(results(each), json.loads(path.with_suffix(".json").read_text()), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


def test_an_older_fit_opens_with_its_days_and_is_split_when_saved(tmp_path):
    stored, fit = xr.load_dataset(FOLDER / "stations_3.nc"), sg.load(FOLDER / "stations_3.nc")
    fit.save(tmp_path / "fit.nc")
    assert "range_values" not in xr.load_dataset(tmp_path / "fit.nc")
    for own in (fit, sg.load(tmp_path / "fit.nc")):
        weather = own.simulate(start="2002-01-01", end="2002-12-31", conditional=True)["range"][0].to_numpy().T
        observed = stored["range_values"].to_numpy()[:, 365:730]
        np.testing.assert_allclose(weather[np.isfinite(observed)], observed[np.isfinite(observed)], atol=1e-5)


def test_a_missing_label_in_an_older_fit_is_still_missing():
    with pytest.warns(sg.DataWarning, match="'group' is missing in rows 0, 1,"):
        mean = sg.load(FOLDER / "gaps_3.nc").predict()["y"].mean
    np.testing.assert_allclose(mean[:4], [np.nan, np.nan, 1.72494, 1.17532], rtol=1e-4)


def test_an_empty_label_that_an_older_fit_used_is_a_level(tmp_path):
    stored = xr.load_dataset(FOLDER / "model_1.nc")
    name = json.loads(stored.attrs["contents"])["mapping"]["data"]["frame"]["group"]
    stored.assign({name: stored[name].where(stored[name] != "a", "")}).to_netcdf(tmp_path / "empty.nc")
    found, expected = (sg.load(path).predict()["y"].mean for path in (tmp_path / "empty.nc", FOLDER / "model_1.nc"))
    np.testing.assert_allclose(found, expected)
