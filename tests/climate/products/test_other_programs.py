"""Our outputs, as GDAL, CDO, xclim and a CF checker read them.

The last three are looked for on PATH, or in the folders that SPATIALGH_TEST_TOOLS lists.
"""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import xarray as xr

import spatialgh as sg
from spatialgh import files
from spatialgh.cli import products
from spatialgh.climate.products.export import export
from tests.geo.test_georeferencing import albers, tiff

TOOLS = os.environ.get("SPATIALGH_TEST_TOOLS")


def needs(program):
    """Where the folders are given, a missing program is a failure."""
    return pytest.mark.skipif(not (TOOLS or shutil.which(program)), reason=f"{program} is not installed")


pytestmark = pytest.mark.slow


def run(program, *arguments):
    """Runs a tool. Python is that of xclim's environment."""
    found = shutil.which("xclim" if program == "python" else program, path=TOOLS)
    assert found, f"{TOOLS} lacks {program}"
    return subprocess.run([Path(found).resolve().with_name(program), *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def range_fit(station_fit):
    return replace(station_fit, parts={"range": station_fit.parts["range"]})


@pytest.fixture(scope="module")
def outputs(station_fit, range_fit, stations, world, tmp_path_factory):
    folder, grid = tmp_path_factory.mktemp("outputs"), world.grid(1.0)
    station_fit.climatology(grid, below=[0, 9], parameters=True, draws=2, out=folder / "both.nc").close()
    range_fit.climatology(albers(), trend=True, change=("2001-2005", "2008-2012"), out=folder / "range.nc").close()
    range_fit.climatology(by="season", out=folder / "sites.nc").close()
    station_fit.simulate(grid, start="2004-02-27", end="2004-03-01", members=3, out=folder / "weather.nc").close()
    for name in ("both", "range", "sites", "weather"):
        export(folder / f"{name}.nc", folder / f"{name}_export.nc")
    known = pd.DataFrame({"station_id": stations["station_id"][:1], "date": "2006-01-01"})
    files.write_netcdf(sg.homogenise(stations.isel(station=slice(6)), known, detect=False), folder / "homogenised.nc")
    return folder


def rotated():
    pole = {"grid_north_pole_latitude": 51.0, "grid_north_pole_longitude": 76.0}
    mapping = ((), 0, {"grid_mapping_name": "rotated_latitude_longitude", **pole})
    axes = {"rlon": np.arange(4) / 4, "rlat": np.arange(3) / 4}
    return xr.Dataset({"orog": (("rlat", "rlon"), 1200 + np.arange(12.0).reshape(3, 4)), "pole": mapping}, axes)


@pytest.mark.parametrize("ending", ["nc", "zarr"])
@pytest.mark.parametrize("kind", ["degrees", "box", "km", "feet", "rotated", 26713, 4267, 4807, 3857, "ESRI:54009"])
def test_gdal_finds_each_cell_where_it_is(kind, ending, range_fit, world, tmp_path):
    made = {
        "degrees": lambda: world.grid(1.0).drop_vars("crs"),
        "box": lambda: sg.grid(albers(), spacing=0.05),
        "km": lambda: albers("km", 1000),
        "feet": lambda: albers("US_survey_foot", 1200 / 3937),
        "rotated": rotated,
    }
    if kind in made:
        source = made[kind]()
    else:
        west, north = pyproj.Transformer.from_crs(4326, kind, always_xy=True).transform(-104.5, 40)
        step = 0.1 if kind in (4267, 4807) else 1e4
        source = tiff(tmp_path / "a.tif", pyproj.CRS(kind).to_wkt(), rasterio.Affine(step, 0, west, 0, -step, north))
    out = tmp_path / f"c.{ending}"
    with range_fit.climatology(source, by="year", out=out) as result:
        lat, lon = (values.to_numpy().ravel() for values in xr.broadcast(result["lat"], result["lon"]))
        expected = result["mean_mean"].to_numpy().ravel()
    with rasterio.open(f'NETCDF:"{out}":mean_mean' if ending == "nc" else f'ZARR:"{out}":/mean_mean:0') as file:
        x, y = pyproj.Transformer.from_crs(4326, file.crs.to_wkt(), always_xy=True).transform(lon, lat)
        columns, rows = ~file.transform @ (x, y)
        np.testing.assert_allclose([columns % 1, rows % 1], 0.5, atol=0.02)
        np.testing.assert_array_equal(file.read(1)[rows.astype(int), columns.astype(int)], expected)
        assert not isinstance(kind, int) or file.crs.to_epsg() == kind


def test_a_result_in_memory_is_described_as_its_file_is(range_fit, outputs, tmp_path):
    range_fit.climatology(albers()).to_netcdf(tmp_path / "c.nc")
    with netCDF4.Dataset(tmp_path / "c.nc") as saved, netCDF4.Dataset(outputs / "range.nc") as written:
        for name, variable in saved.variables.items():
            assert set(variable.ncattrs()) == set(written[name].ncattrs())
        for name in ("east", "north", "lon", "probability", "time", "climatology_bounds"):
            assert "_FillValue" not in saved[name].ncattrs()


@pytest.mark.parametrize(
    ("by", "first", "last"),
    [
        ("month", ["2001-01-01", "2012-02-01"], ["2001-12-01", "2013-01-01"]),
        ("season", ["2000-12-01", "2012-03-01"], ["2001-09-01", "2012-12-01"]),
        ("day", ["2001-01-01", "2012-01-02"], ["2001-12-31", "2013-01-01"]),
        ("year", ["2001-01-01", "2013-01-01"], ["2001-01-01", "2013-01-01"]),
    ],
)
def test_the_climatological_period(range_fit, by, first, last):
    result = range_fit.climatology(range_fit.stations[:1], by=by)
    bounds = result[result["time"].attrs["climatology"]].to_numpy()
    np.testing.assert_array_equal(bounds[[0, -1]], np.array([first, last], "datetime64[s]"))


@needs("compliance-checker")
def test_the_cf_checker(outputs):
    paths = sorted(outputs.glob("*.nc"))
    # Our files name no version of the table of standard names, so the checker uses its own copy.
    report = run("compliance-checker", "--test=cf:1.11", "--format=json_new", "--output=-", *paths)
    results = json.loads(report.stdout)
    assert len(results) == len(paths)
    found = [
        f"{Path(path).name}: {message}"
        for path, result in results.items()
        for check in result["cf:1.11"]["high_priorities"] + result["cf:1.11"]["medium_priorities"]
        for message in check["msgs"]
    ]
    # CF would have the sites before time, and CDO needs them last.
    assert [line for line in found if not (line.startswith("sites_export") and "recommended order" in line)] == []


XCLIM = """
import json, sys, xarray
from xclim.core.units import convert_units_to
found = []
for name, variable, unit in json.loads(sys.argv[2]):
    given = xarray.open_dataset(f"{sys.argv[1]}/{name}.nc")[variable]
    found.append([float(given.max()), float(convert_units_to(given, unit).max())])
print(json.dumps(found))
"""


@needs("xclim")
def test_xclim_converts_temperatures_and_differences(outputs):
    differences = [
        *(("range", name) for name in ("mean_mean", "quantile_mean", "quantile_sd", "mean_change_mean")),
        *(("both_export", name) for name in ("range_mean_mean", "tmean_mean_sd", "tmean_scale_mean")),
        *(("homogenised", name) for name in ("mean_adjustment", "mean_adjustment_sd", "break_mean_step")),
        ("both", "quantile_sd"),
        ("weather", "range"),
    ]
    temperatures = [("weather", "tmax"), ("both_export", "tmean_median_mean"), ("homogenised", "tmin_original")]
    cases = {(*case, unit): (1, 0) for case in differences for unit in ("K", "delta_degC")}
    cases |= {(*case, "K"): (1, 273.15) for case in temperatures} | {("range", "mean_trend_mean", "K/year"): (0.1, 0)}
    report = run("python", "-c", XCLIM, outputs, json.dumps(list(cases)))
    assert report.returncode == 0, report.stderr
    for (case, (factor, offset)), (before, after) in zip(cases.items(), json.loads(report.stdout), strict=True):
        assert after == pytest.approx(factor * before + offset, abs=1e-4), case


@pytest.mark.parametrize(
    ("name", "exported", "variable", "at"),
    [
        ("both", "range_quantile_mean", "quantile_mean", {"variable": "range"}),
        ("both", "tmean_quantile_draws_95", "quantile_draws", {"variable": "mean", "probability": 0.95}),
        ("range", "quantile_trend_sd", "quantile_trend_sd", {}),
        ("sites", "quantile_mean", "quantile_mean", {}),
        ("weather", "tmin", "tmin", {}),
    ],
)
@needs("cdo")
def test_cdo_reads_the_export(outputs, name, exported, variable, at):
    report = run("cdo", "-s", "outputf,%.9g", f"-selname,{exported}", outputs / f"{name}_export.nc")
    # It has no use for text, and its NetCDF library looks for the program getfattr.
    assert [line for line in report.stderr.splitlines() if not re.search("station_|getfattr", line)] == []
    with xr.open_dataset(outputs / f"{name}.nc") as original:
        expected = original[variable].sel(at).to_numpy().swapaxes(0, 1).ravel()
    np.testing.assert_array_equal(np.array(report.stdout.split(), np.float32), expected)


def test_an_export_of_a_part_and_of_the_earlier_layout(station_fit, stations, world, tmp_path):
    with station_fit.climatology(world.grid(1.0), parameters=True, out=tmp_path / "c.nc") as whole:
        earlier = whole.drop_vars(["time", "climatology_bounds", "crs"]).sel(month=[6, 7], variable="range")
        for variable in earlier.variables.values():
            variable.attrs = {key: variable.attrs[key] for key in ("long_name", "units") if key in variable.attrs}
        export(earlier, tmp_path / "a.nc")
        with xr.open_dataset(tmp_path / "a.nc") as result:
            np.testing.assert_array_equal(result["median_mean"], earlier["parameter_mean"].sel(parameter="median"))
            assert result["time"].dt.month.values.tolist() == [6, 7]
            assert result["median_mean"].attrs["units_metadata"] == "temperature: difference"
            assert result[result["median_mean"].attrs["grid_mapping"]].attrs["semi_major_axis"] == 6378137
    for source, message in ((stations, "not a whole climatology"), (tmp_path / "c.nc", "overwrite an input")):
        with pytest.raises(sg.InputError, match=message):
            export(source, tmp_path / "c.nc")


def test_an_export_keeps_the_users_units_and_takes_any_order_of_axes(range_fit, world, tmp_path):
    result = range_fit.climatology(world.grid(1.0), by="season")
    result["quantile_mean"] = (1.8 * result["quantile_mean"]).assign_attrs(units="degF")
    export(result.transpose("season", ...), tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as exported:
        assert exported["quantile_mean"].attrs["units"] == "degF"
        np.testing.assert_array_equal(exported["quantile_mean"], result["quantile_mean"].transpose("season", ...))


@pytest.mark.parametrize("kind", ["on_scale", "difference"])
def test_an_export_keeps_the_kind_of_a_users_temperature(station_fit, kind, tmp_path):
    about = {"units_metadata": f"temperature: {kind}"}
    variable = sg.Variable("orchard", "temperature among orange trees", "degC", attributes=about)
    fit = replace(station_fit, parts={"orchard": replace(station_fit.parts["mean"], variable=variable)})
    export(fit.climatology(), tmp_path / "a.nc")
    assert xr.load_dataset(tmp_path / "a.nc")["quantile_mean"].attrs["units_metadata"] == about["units_metadata"]


def test_the_command_counts_the_sea(range_fit, world, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sg, "load", lambda path: range_fit)
    grid = world.grid(0.25).pad(lon=(3, 0), constant_values=0).assign_coords(lon=-106.625 + np.arange(19) / 4)
    grid.to_netcdf(tmp_path / "z.nc")
    products.climatology(tmp_path / "fit.nc", tmp_path / "c.nc", tmp_path / "z.nc", by="year")
    assert "36 cells of 0 m were taken for sea" in capsys.readouterr().out


def with_covariate_called(fit, name):
    """The same fit, with its elevation under another name."""
    parts = {}
    for variable, part in fit.parts.items():
        stations = part.network.stations.rename(columns={"elevation": name})
        scaling = {name: part.network.scaling["elevation"]}
        parts[variable] = replace(part, network=replace(part.network, stations=stations, scaling=scaling))
    return replace(fit, parts=parts)


@pytest.mark.parametrize("ending", ["nc", "zarr"])
@pytest.mark.parametrize(
    "name", ["distance", "month", "time", "crs", "station", "site", "mean_mean", "height", "id", "x", "_", "a b", "a/b"]
)
def test_a_covariate_may_have_any_name(range_fit, world, name, ending, tmp_path):
    grid = world.grid(1.0).drop_vars("crs")
    places = grid if ending == "nc" else grid.stack(cell=["lat", "lon"]).reset_index("cell")
    expected = with_covariate_called(range_fit, "plain").climatology(places.rename(elevation="plain"))
    fit = with_covariate_called(range_fit, name)
    with fit.climatology(places.rename(elevation=name), out=tmp_path / f"c.{ending}") as result:
        again = fit.climatology(result)
        for own in ("mean_mean", "distance", "month", "time"):
            np.testing.assert_array_equal(result[own], expected[own])
            np.testing.assert_array_equal(again[own], expected[own])
