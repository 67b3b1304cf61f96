"""Grids as CF and GDAL specify them, against PROJ's own transformations; and the rule for sea."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapefile
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spatialgh as sg
from spatialgh.geo.places import read_places
from spatialgh.geo.sea import with_stations_on_land

HEIGHTS = np.arange(1200.0, 1212).reshape(3, 4)
ALBERS = {
    "grid_mapping_name": "albers_conical_equal_area",
    "standard_parallel": [29.5, 45.5],
    "longitude_of_central_meridian": -104.0,
    "latitude_of_projection_origin": 39.0,
}
ALBERS_PROJ = "+proj=aea +lat_1=29.5 +lat_2=45.5 +lon_0=-104 +lat_0=39 +x_0=300000 +y_0=-50000 +datum=WGS84"
X, Y = 3e5 + 1e4 * np.arange(4), -4e4 - 1e4 * np.arange(3)


def degrees(crs, x, y):
    return pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*np.meshgrid(x, y))


def assert_at(places, expected, tolerance=1e-7):
    lat, lon = xr.broadcast(places["lat"], places["lon"])
    np.testing.assert_allclose([lon, lat], expected, atol=tolerance)


def albers(unit="m", metres=1.0, mapping=None):
    mapping = mapping or ALBERS | {"false_easting": 3e5 / metres, "false_northing": -5e4 / metres}
    axes = {
        name: (name, values / metres, {"standard_name": f"projection_{axis}_coordinate", "units": unit})
        for name, axis, values in (("east", "x", X), ("north", "y", Y))
    }
    heights = (("north", "east"), HEIGHTS, {"units": "m", "grid_mapping": "albers"})
    return xr.Dataset({"other": ((), 0, pyproj.CRS(3857).to_cf()), "orog": heights, "albers": ((), 0, mapping)}, axes)


def tiff(path, crs, corner, bands=(HEIGHTS,), tags=None, **properties):
    with rasterio.open(path, "w", "GTiff", 4, 3, len(bands), crs, corner, "float32", -1) as file:
        file.write(np.array(bands))
        file.update_tags(**tags or {})
        for name, values in properties.items():
            setattr(file, name, values)
    return path


@pytest.mark.parametrize("as_wkt", [False, True])
@pytest.mark.parametrize(
    ("unit", "metres"),
    [("m", 1), ("kilometres", 1e3), ("US_survey_feet", 1200 / 3937), ("ft", 0.3048), ("100 km", 1e5)],
)
def test_axes_and_false_eastings_in_any_length(unit, metres, as_wkt):
    places = sg.grid(albers(unit, metres, {"crs_wkt": pyproj.CRS(ALBERS_PROJ).to_wkt()} if as_wkt else None))
    assert_at(places, degrees(ALBERS_PROJ, X, Y))
    assert places["crs"].attrs["false_easting"] == pytest.approx(3e5 / metres)
    assert_at(sg.grid(places.drop_vars(["lon", "lat"])), degrees(ALBERS_PROJ, X, Y))


CONE = {"standard_parallel": 25.0, "longitude_of_central_meridian": 265.0, "latitude_of_projection_origin": 40.0}
SOUTH = {"standard_parallel": 71.0, "longitude_of_projection_origin": -45.0, "latitude_of_projection_origin": -90.0}
ORIGIN = {"longitude_of_projection_origin": -2.0, "latitude_of_projection_origin": 49.0}


@pytest.mark.parametrize(
    ("kind", "parameters", "proj"),
    [
        ("lambert_conformal_conic", CONE, "lcc +lat_1=25 +lat_2=25 +lat_0=40 +lon_0=-95"),
        ("albers_conical_equal_area", CONE, "aea +lat_1=25 +lat_2=25 +lat_0=40 +lon_0=-95"),
        ("polar_stereographic", SOUTH, "stere +lat_0=-90 +lat_ts=-71 +lon_0=-45"),
        ("sinusoidal", {"longitude_of_central_meridian": 20.0}, "sinu +lon_0=20"),
        ("transverse_mercator", ORIGIN | {"scale_factor_at_projection_origin": 0.9}, "tmerc +lat_0=49 +lon_0=-2 +k=.9"),
        ("orthographic", ORIGIN | {"semi_major_axis": 6371e3}, "ortho +lat_0=49 +lon_0=-2 +R=6371000"),
    ],
)
def test_parameters_as_cf_means_them(kind, parameters, proj):
    places = sg.grid(albers(mapping={"grid_mapping_name": kind, **parameters}))
    assert_at(places, degrees(f"+proj={proj}" + " +datum=WGS84" * ("+R" not in proj), X, Y))


def test_a_central_meridian_is_never_assumed():
    with pytest.raises(sg.InputError, match=r"lacks a part.*central_meridian"):
        sg.grid(albers(mapping={"grid_mapping_name": "lambert_conformal_conic", "standard_parallel": [25, 60]}))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (27572, {"standard_parallel": 46.8, "latitude_of_projection_origin": 46.8}),
        (27572, {"longitude_of_prime_meridian": 2.33722917}),
        (3031, {"standard_parallel": -71, "latitude_of_projection_origin": -90}),
    ],
)
def test_a_written_mapping_is_whole_and_in_degrees(code, expected):
    written = sg.grid(albers(mapping={"crs_wkt": pyproj.CRS(code).to_wkt()}))["crs"].attrs
    assert {name: written[name] for name in expected} == pytest.approx(expected)


def test_a_grid_may_have_a_time_that_is_no_date(tmp_path):
    grid = albers().assign_coords(time=("time", [0], {"units": "months since 1850-01-01"}))
    grid.assign(orog=grid["orog"].expand_dims("time")).to_netcdf(tmp_path / "a.nc")
    np.testing.assert_array_equal(sg.grid(tmp_path / "a.nc")["elevation"], HEIGHTS)


def test_the_codes_of_a_mask_are_no_elevations(tmp_path):
    mask = tiff(tmp_path / "a.tif", "EPSG:4326", rasterio.Affine(1, 0, 0, 0, -1, 3), [48001 * (HEIGHTS > 1203)])
    assert sg.grid(box=(0, 4, 0, 3), spacing=1, mask=mask)["inside_mask"].sum() == 8


def test_an_unclear_projection_is_refused():
    grid = albers()
    del grid["orog"].attrs["grid_mapping"]
    for source, message in ((grid, "several grid mappings"), (albers("furlongs"), "furlongs")):
        with pytest.raises(sg.InputError, match=message):
            sg.grid(source)
    grid["orog"].attrs["grid_mapping"] = "other: lat lon albers: east north"
    assert_at(sg.grid(grid), degrees(ALBERS_PROJ, X, Y))


def test_lon_and_lat_overrule_a_projection_that_disagrees():
    lon, lat = degrees(ALBERS_PROJ, X + 2e5, Y)
    with pytest.warns(sg.DataWarning, match="disagrees"):
        places = sg.grid(albers().assign_coords(lon=(("north", "east"), lon), lat=(("north", "east"), lat)))
    assert_at(places, [lon, lat])


@pytest.mark.parametrize("names", [("rlon", "rlat"), ("lon", "lat")])
def test_a_rotated_pole(names):
    """The origin of the rotated system lies opposite its pole, and its meridian runs due north."""
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    mapping = ((), 0, {"grid_mapping_name": "rotated_latitude_longitude", **pole})
    axes = {names[0]: [0.0, 1, 2, 3], names[1]: [0.0, 1, 2]}
    places = sg.grid(xr.Dataset({"orog": (names[::-1], HEIGHTS), "pole": mapping}, axes))
    np.testing.assert_allclose([places["lon"][:, 0], places["lat"][:, 0]], [[18] * 3, [50.75, 51.75, 52.75]])


@pytest.mark.parametrize(("crs", "tolerance"), [(4807, 1e-7), (4805, 1e-7), (4230, 3e-3), (2056, 1e-7)])
def test_other_datums_meridians_and_angles(crs, tolerance, tmp_path):
    west, north, step = (26e5, 12e5, 1e3) if crs == 2056 else (30.0 if crs == 4805 else 2.0, 48.0, 0.1)
    path = tiff(tmp_path / "a.tif", f"EPSG:{crs}", rasterio.Affine(step, 0, west, 0, -step, north))
    expected = degrees(crs, west + step * np.arange(0.5, 4), north - step * np.arange(0.5, 3))
    assert_at(sg.grid(path), expected, tolerance)
    assert_at(sg.grid(sg.grid(path)), expected, tolerance)


def test_a_geotiff_of_points_in_survey_feet(tmp_path):
    corner = rasterio.Affine(100, 0, 3e6, 0, -100, 17e5)
    heights = np.where(HEIGHTS > 1210, -1, HEIGHTS)
    options = {"tags": {"AREA_OR_POINT": "Point"}, "scales": [2.0], "offsets": [100.0]}
    places = sg.grid(tiff(tmp_path / "a.tif", "EPSG:2232+6360", corner, [heights], **options))
    assert_at(places, degrees(2232, 3e6 + np.arange(50, 400, 100), 17e5 - np.arange(50, 300, 100)))
    np.testing.assert_allclose(places["elevation"], np.where(heights < 0, np.nan, 2 * heights + 100) * 1200 / 3937)
    with pytest.raises(sg.InputError, match="feet or in metres"):
        sg.grid(tiff(tmp_path / "a.tif", "EPSG:2232", corner))


def test_bands_are_known_by_their_descriptions(tmp_path):
    arguments = tmp_path / "a.tif", "EPSG:4326", rasterio.Affine(1, 0, 5, 0, -1, 50), [HEIGHTS / 100, HEIGHTS]
    places = sg.grid(tiff(*arguments, descriptions=["slope", "Elevation"]))
    np.testing.assert_allclose([places["slope"], places["elevation"]], arguments[3], rtol=1e-6)
    with pytest.warns(sg.DataWarning, match="were not used: 2"):
        sg.grid(tiff(*arguments))


def plain(heights, step=0.02, name="elevation", **about):
    axes = {"lat": 52 + step * np.arange(len(heights)), "lon": 4 + step * np.arange(len(heights[0]))}
    return xr.Dataset({name: (("lat", "lon"), heights, about)}, axes)


@pytest.mark.parametrize(
    ("name", "factor", "about"),
    [
        ("z", 9.80665, {"units": "m**2 s**-2"}),
        ("phi", 9.80665, {"standard_name": "surface_geopotential"}),
        ("hgt", 1, {"standard_name": "geopotential_height", "units": "gpm"}),
        ("elevation_ft", 1 / 0.3048, {}),
        ("z", -1, {"positive": "down", "units": "m"}),
    ],
)
def test_other_measures_of_elevation(name, factor, about):
    grid = plain(HEIGHTS * factor, name=name, **about).expand_dims(valid_time=pd.date_range("2001", periods=2))
    np.testing.assert_allclose(sg.grid(grid)["elevation"], HEIGHTS)


def test_a_pressure_level_is_not_the_ground():
    with pytest.raises(sg.InputError, match="pressure level"):
        sg.grid(plain(HEIGHTS, name="z").assign_coords(level=((), 850, {"units": "hPa"})))


def test_a_shapefile_in_a_projection(tmp_path):
    corners = pyproj.Transformer.from_crs(4326, 28992, always_xy=True).transform(
        [4.01, 4.01, 4.05, 4.05], [51, 53, 53, 51]
    )
    with shapefile.Writer(tmp_path / "a") as file:
        file.field("name")
        file.poly([np.transpose(corners).tolist()])
        file.record("a")
    (tmp_path / "a.prj").write_text(pyproj.CRS(28992).to_wkt("WKT1_ESRI"))
    np.testing.assert_allclose(sg.grid(plain(HEIGHTS), mask=tmp_path / "a.shp")["lon"], [4.02, 4.04])


def with_zeros(land, rows, columns):
    heights = np.full((40, 40), land)
    heights[rows, columns] = 0
    return heights


@pytest.mark.parametrize(
    ("heights", "step", "sea"),
    [
        pytest.param(with_zeros(1, slice(5, 35), slice(5, 35)), 0.02, 0, id="polder"),
        pytest.param(with_zeros(300, slice(5, 35), slice(5, 35)), 0.02, 0, id="basin"),
        pytest.param(with_zeros(1, slice(None), slice(20)), 0.02, 0, id="coastal plain"),
        pytest.param(with_zeros(0, 0, 0), 0.5, 0, id="no relief"),
        pytest.param(with_zeros(80, slice(None), slice(4)), 0.02, 160, id="cliffs"),
        pytest.param(with_zeros(1, slice(None), slice(20)), 0.1, 800, id="open water"),
        pytest.param(with_zeros(1, slice(5, 35), slice(5, 35)), 0.2, 900, id="inland sea"),
    ],
)
def test_zero_is_sea_only_on_evidence(heights, step, sea):
    places = sg.grid(plain(heights, step))
    assert places["elevation"].isnull().sum() == places.attrs["cells_taken_for_sea"] == sea


def test_a_speckled_plain_beside_the_ocean_is_land():
    heights = with_zeros(0, 0, 0)
    heights[::2, 20::2] = 1
    assert (sg.grid(plain(heights, 0.2))["elevation"].isnull() == (np.arange(40) < 20)[None]).all()


def test_a_land_mask_decides():
    grid = plain(with_zeros(80, slice(None), slice(4)))
    grid["lsm"] = ("lat", "lon"), with_zeros(1, slice(None), slice(1)), {"standard_name": "land_binary_mask"}
    assert sg.grid(grid).attrs["cells_taken_for_sea"] == 40


@pytest.mark.parametrize(
    ("step", "column", "height", "left"),
    [
        pytest.param(0.02, 3, -2, 0, id="polder"),
        pytest.param(0.02, 19, 0, 799, id="harbour"),
        pytest.param(0.02, 3, 4, 799, id="islet"),
        pytest.param(0.5, 3, 0, 799, id="ocean"),
    ],
)
def test_a_station_stands_on_land(step, column, height, left):
    places = sg.grid(plain(with_zeros(80, slice(None), slice(20)), step))
    station = pd.DataFrame({"lon": [4 + column * step], "lat": [52 + 7.2 * step], "elevation": [height]})
    assert with_stations_on_land(places, station)["elevation"].isnull().sum() == left


@given(st.integers(0, 30), st.integers(3, 9))
def test_a_box_does_not_change_the_verdict(west, width):
    heights = with_zeros(80, slice(10, 30), slice(20, 30))
    heights[:, :5] = 0
    whole = sg.grid(plain(heights))["elevation"]
    box = (3.99 + 0.02 * west, 3.99 + 0.02 * (west + width), 52, 53)
    part = read_places(sg.grid(plain(heights), box=box), ["elevation"])["elevation"]
    np.testing.assert_array_equal(part, whole[:, west : west + width])


def test_the_ocean_around_the_united_states(shared):
    elevation = sg.grid(shared / "data" / "elevation" / "conus.nc")["elevation"]
    for lon, lat in [(-70, 35), (-90, 26), (-124, 33), (-111.5, 27.5)]:
        assert elevation.sel(lon=lon, lat=lat, method="nearest").isnull()
    assert elevation.sel(lon=-121.53, lat=38.1, method="nearest").notnull()  # the Sacramento delta
