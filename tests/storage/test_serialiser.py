"""What is saved comes back as it was, whatever the defaults have become, or else it is refused."""

from dataclasses import dataclass

import cftime
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spatialgh as sg
from spatialgh.storage import kinds, serialiser

plain = st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(allow_nan=False) | st.text()
nested = st.recursive(
    plain, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner)
)


def again(value):
    return serialiser.from_dataset(serialiser.to_dataset(value))


def regression(**options):
    location = sg.Constant() + sg.Linear("z") + sg.IID("group", **options) + sg.AR1("t")
    return sg.Model(y=sg.Observed(dist.Normal, loc=location))


@given(nested)
def test_plain_values_come_back(value):
    assert repr(again(value)) == repr(value)


def test_a_table_comes_back_from_a_file(tmp_path):
    columns = {"label": ["", None, "nan"], "day": pd.to_datetime(["2001-01-01", None, "1850-05-06"]), "n": [1, 2, 3]}
    table = pd.DataFrame(columns, pd.Index(["a/b", "", "c"], name="row"))
    serialiser.to_dataset(table).to_netcdf(tmp_path / "table.nc")
    pd.testing.assert_frame_equal(serialiser.from_dataset(xr.load_dataset(tmp_path / "table.nc")), table)


@pytest.mark.parametrize("scalar", [cftime.DatetimeNoLeap(2001, 2, 3), np.bytes_(b""), np.datetime64("2001"), "a", 2])
def test_a_grid_with_any_scalar_coordinate_is_stored(scalar, tmp_path):
    table = sg.Table.of(xr.Dataset({"y": ("x", [1.0, 2.0])}, {"x": [5, 6], "scalar": scalar}), ["y"])
    serialiser.to_dataset(table).to_netcdf(tmp_path / "table.nc")
    grid = serialiser.from_dataset(xr.load_dataset(tmp_path / "table.nc")).grid
    assert str(grid["scalar"].to_numpy()[()]) == str(table.grid["scalar"].to_numpy()[()])
    assert grid["x"].to_numpy().tolist() == [5, 6]


def test_times_in_a_zone_come_back_as_utc():
    assert again(pd.DatetimeIndex(["2001-01-01 01:00"], tz="Europe/Oslo"))[0] == pd.Timestamp("2001-01-01")


def test_the_default_number_of_waves_is_stored():
    assert [again(sg.Fourier("t", period=period)).count for period in (None, 24)] == [64, 3]


def test_a_kind_is_upgraded_and_a_newer_one_refused(monkeypatch):
    def release(version, **options):
        monkeypatch.setattr(kinds, "BY_TAG", {})
        monkeypatch.setattr(serialiser, "BY_TAG", kinds.BY_TAG)

        @kinds.stored("length", version, **options)
        @dataclass
        class Length:
            value: float

        return Length

    in_km = serialiser.to_dataset(release(1)(2.0))
    in_metres = serialiser.to_dataset(release(2, upgrade=lambda state, _: {"value": 1000 * state["value"]})(5.0))
    assert [serialiser.from_dataset(file).value for file in (in_km, in_metres)] == [2000, 5]
    release(1)
    with pytest.raises(sg.InputError, match="newer release"):
        serialiser.from_dataset(in_metres)


def test_loading_consults_no_default(sites, tmp_path, halve_defaults):
    fit = regression().fit(sites)
    fit.save(tmp_path / "fit.nc")
    halve_defaults()
    loaded = sg.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), rtol=1e-8)
    assert loaded.log_marginal_likelihood == pytest.approx(fit.log_marginal_likelihood)
    assert regression().fit(sites).log_marginal_likelihood > fit.log_marginal_likelihood + 0.3


def test_the_file_holds_the_slope_in_the_units_of_the_data(sites, tmp_path):
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + sg.Linear("z", name="slope"))).fit(sites, "map")
    fit.save(tmp_path / "fit.nc")
    stored = xr.load_dataset(tmp_path / "fit.nc")["posterior_means_slope"]
    assert stored.item() == pytest.approx(np.polyfit(sites["z"], sites["y"], 1)[0], rel=1e-3)


def test_a_changed_file_is_refused(sites, tmp_path):
    regression().fit(sites, "map").save(tmp_path / "fit.nc")
    stored = xr.load_dataset(tmp_path / "fit.nc")
    name = next(name for name in stored if name.startswith("posterior_modes") and "Linear" in name)
    stored.assign({name: stored[name] / 2}).to_netcdf(tmp_path / "changed.nc")
    with pytest.raises(sg.InputError, match="does not come back as it was"):
        sg.load(tmp_path / "changed.nc")


def test_what_could_not_be_loaded_is_not_saved(sites, tmp_path):
    class Hidden(dist.HalfNormal):
        pass

    fit = regression(sd=Hidden(1.0)).fit(sites, "map")
    with pytest.raises(sg.InputError, match="top level"):
        fit.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())
