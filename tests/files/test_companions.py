"""A station fit's two files."""

import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import spatialgh as sg
from spatialgh.files import fits
from spatialgh.plot import stations as station_plots

STORED = Path(__file__).parents[1] / "stored" / "stations_3.nc"


@pytest.fixture(scope="module")
def fit():
    return sg.load(STORED)


@pytest.fixture(scope="module")
def other(fit):
    """It differs only in its days."""
    return replace(fit, records={name: replace(own, values=own.values + 1) for name, own in fit.records.items()})


def has_days_of(path, fit):
    found = sg.load(path).records
    return all(np.array_equal(found[name].values, own.values, equal_nan=True) for name, own in fit.records.items())


def names():
    return sorted(path.name for path in Path().iterdir())


def test_the_fit_file_does_not_depend_on_the_days(fit, other, caplog):
    assert fit.save("a.nc") == Path("a.days.nc").resolve()
    assert "a.days.nc" in caplog.text
    other.save("b.nc")
    first, second = xr.load_dataset("a.nc"), xr.load_dataset("b.nc")
    xr.testing.assert_equal(first, second)
    assert {name for name, value in first.attrs.items() if second.attrs[name] != value} == {fits.TOKEN, fits.NAME}
    assert (first.attrs["spatialgh_format"], xr.load_dataset("a.days.nc").attrs["spatialgh_kind"]) == (4, "days")
    assert has_days_of("a.nc", fit)
    assert has_days_of("b.nc", other)
    with pytest.raises(sg.InputError, match="not a fit, but the daily values"):
        sg.load("a.days.nc")


def test_alone_it_does_what_needs_no_days_and_names_the_file_for_the_rest(fit):
    fit.save("fit.nc").rename(Path(".away"))
    alone = sg.load("fit.nc")
    xr.testing.assert_equal(alone.climatology(), fit.climatology())
    alone.check()
    sg.plot.report(alone, "fit.html", outlines=False)
    assert "not at hand" in Path("fit.html").read_text("utf-8")
    for work in (
        lambda: alone.simulate(start="2001-01-01", end="2001-01-02"),
        lambda: replace(alone, years=(2001, 2020)).climatology(trend=True),
        alone.cross_validate,
    ):
        with pytest.raises(sg.InputError, match=r"fit\.days\.nc is missing"):
            work()
    assert alone.save("fit.nc") is None
    Path(".away").rename("fit.days.nc")
    assert has_days_of("fit.nc", fit)


@pytest.mark.slow
def test_the_report_draws_no_days(fit, monkeypatch):
    drawn = []
    monkeypatch.setattr("spatialgh.plot.page._picture", lambda figure: drawn.append(figure) or "")
    sg.plot.report(fit, "fit.html", outlines=False)
    seasonal = [axes for figure in drawn for axes in figure.axes if axes.get_xlim() == (1, 365)]
    dots = [own.get_offsets() for axes in seasonal for own in axes.collections if hasattr(own, "get_sizes")]
    assert seasonal
    assert {x for offsets in dots for x, _ in offsets.tolist()} - {0} == set(station_plots.MONTH_MIDDLES)


def test_the_pair_is_found_when_renamed_or_linked(fit):
    fit.save("fit.nc")
    Path("fit.nc").rename("alps.nc")
    assert has_days_of("alps.nc", fit)
    Path("fit.days.nc").rename("alps_values.nc")
    Path("elsewhere").mkdir()
    Path("elsewhere/link.nc").symlink_to("../alps.nc")
    assert has_days_of("elsewhere/link.nc", fit)


def test_a_loaded_fit_keeps_its_days_when_its_files_are_replaced(fit, other):
    fit.save("fit.nc")
    loaded = sg.load("fit.nc")
    other.save("fit.nc")
    loaded.save("earlier.nc")
    assert has_days_of("earlier.nc", fit)


def test_a_companion_that_is_cut_short_does_not_stop_the_load(fit):
    os.truncate(fit.save("fit.nc"), 3000)
    assert not sg.load("fit.nc").has_days


def test_another_fits_or_a_changed_companion_is_never_used(fit, other):
    fit.save("fit.nc")
    with netCDF4.Dataset("fit.days.nc", "a") as file:
        file["range_values"][0, 0] = 99
    with pytest.raises(sg.InputError, match="changed or damaged"):
        sg.load("fit.nc").cross_validate()
    other.save("other.nc").replace("fit.days.nc")
    with pytest.raises(sg.InputError, match="belongs to another fit"):
        sg.load("fit.nc").cross_validate()


def test_saving_again_replaces_the_pair_and_without_days_removes_the_companion(fit, other):
    fit.save("fit.nc")
    sg.load("fit.nc").save("fit.nc")
    assert has_days_of("fit.nc", fit)
    other.save("fit.nc")
    assert has_days_of("fit.nc", other)
    assert names() == ["fit.days.nc", "fit.nc"]
    replace(fit, records={}).save("fit.nc")
    assert names() == ["fit.nc"]


@pytest.mark.parametrize("keep", [shutil.copy, shutil.move])
def test_the_days_of_a_fit_that_was_set_aside_survive(fit, other, keep):
    fit.save("fit.nc")
    keep("fit.nc", "earlier.nc")
    replace(fit, records={}).save("fit.nc")
    for _ in range(2):
        other.save("fit.nc")
    assert has_days_of("earlier.nc", fit)
    assert has_days_of("fit.nc", other)
    assert names() == ["earlier.nc", "fit.days.nc", "fit.days2.nc", "fit.nc"]


def test_a_users_file_of_the_companions_name_is_kept(fit):
    Path("fit.days.nc").write_text("mine")
    fit.save("fit.nc")
    assert Path("fit.days.nc").read_text() == "mine"
    assert has_days_of("fit.nc", fit)


@pytest.mark.skipif(os.name != "posix", reason="it needs modes")
def test_the_companion_is_no_more_open_than_the_fit_or_than_it_was(fit):
    def modes():
        return [Path(name).stat().st_mode & 0o777 for name in ("fit.nc", "fit.days.nc")]

    Path("fit.nc").touch(0o640)
    fit.save("fit.nc")
    assert modes() == [0o640, 0o640]
    Path("fit.nc").chmod(0o600)
    fit.save("fit.nc")
    assert modes() == [0o600, 0o600]
    Path("fit.nc").chmod(0o644)
    fit.save("fit.nc")
    assert modes() == [0o644, 0o600]


@pytest.mark.parametrize(("owner", "step"), [(fits, "fill_netcdf"), (Path, "replace")])
def test_a_save_that_fails_half_way_leaves_the_old_pair(fit, other, monkeypatch, owner, step):
    fit.save("fit.nc")
    real, calls = getattr(owner, step), []

    def second_fails(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
        return real(*arguments)

    monkeypatch.setattr(owner, step, second_fails)
    with pytest.raises(sg.InputError, match="quota"):
        other.save("fit.nc")
    assert names() == ["fit.days.nc", "fit.nc"]
    assert has_days_of("fit.nc", fit)


def test_a_fits_outputs_spare_its_files_and_its_places(fit):
    fit.save("fit.nc")
    fit.stations.to_csv("sites.csv")
    loaded = sg.load("~/fit.nc")
    for out in ("fit.nc", "fit.days.nc", "sites.csv"):
        for work in (
            lambda out: loaded.climatology("sites.csv", out=out),
            lambda out: loaded.simulate("sites.csv", start="2001-01-01", end="2001-01-02", out=out),
            lambda out: sg.plot.report(loaded, out, "sites.csv"),
        ):
            with pytest.raises(sg.InputError, match="overwrite an input"):
                work(out)
