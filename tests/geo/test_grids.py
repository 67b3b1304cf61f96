"""Elevation models in other formats and projections, boxes and masks."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
import xarray as xr

import spatialgh as sg
from spatialgh.geo.places import read_places, sampled


def height(lon, lat):
    return 1000 + 100 * (lon + 105) + 200 * (lat - 39)


@pytest.mark.parametrize("kind", ["tiff", "projected tiff", "projected netcdf"])
def test_each_cell_is_where_it_belongs(kind, tmp_path):
    crs, (west, north, step) = (32613, (450e3, 44e5, 5e3)) if "projected" in kind else (4326, (-105.5, 39.8, 0.05))
    x, y = west + step * (np.arange(20) + 0.5), north - step * (np.arange(15) + 0.5)
    values = height(*pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*np.meshgrid(x, y)))
    values[0, 0], path = -32768, tmp_path / "dem"
    if "tiff" in kind:
        about = {"crs": f"EPSG:{crs}", "transform": rasterio.Affine(step, 0, west, 0, -step, north), "nodata": -32768}
        with rasterio.open(path, "w", "GTiff", 20, 15, 1, dtype="float32", **about) as file:
            file.write(values, 1)
    else:
        layers = {"Band1": (("x", "y"), values.T), "crs": ((), 0, pyproj.CRS(crs).to_cf())}
        xr.Dataset(layers, {"x": ("x", x / 1000, {"units": "km"}), "y": y / 1000}).to_netcdf(path)
    places = read_places(path, ["elevation"])
    assert places["elevation"].count() == 299
    assert np.abs(places["elevation"] - height(places["lon"], places["lat"])).max() < 0.01
    coarse = sg.grid(path, box=(-105.3, -103, 39.2, 39.6), spacing=0.1)
    assert np.abs(coarse["elevation"] - height(coarse["lon"], coarse["lat"])).max() < 9
    assert coarse["elevation"].sel(lon=slice(-104.2, None)).isnull().all()


def test_masks_of_each_kind_and_the_sea(station_fit, world, tmp_path):
    grid, region = world.grid(0.25), shapely.Polygon([(-105.5, 38.5), (-102.5, 38.5), (-105.5, 40.6)])
    lat, lon = xr.broadcast(grid["lat"], grid["lon"])
    inside = (lon > -105.5) & (lat > 38.5) & ((lon + 105.5) / 3 + (lat - 38.5) / 2.1 < 1)
    (tmp_path / "region.geojson").write_text(shapely.to_geojson(region))
    for mask in (region, tmp_path / "region.geojson", inside.astype(int).to_dataset(name="land")):
        found = station_fit.climatology(sg.grid(grid, mask=mask), by="year", max_distance_km=500)
        assert found["computed"].sum() == inside.sum() == (found["computed"] * inside).sum()
    grid["elevation"][:, :3] = grid["elevation"][5, 8] = 0
    assert read_places(grid)["elevation"].isnull().sum() == 3 * grid.sizes["lat"]
    with pytest.raises(sg.InputError, match="50,000,000"):
        sg.grid(box=(-180, 180, -90, 90), spacing=0.001)


def flat_grid(west=-106.0, step=0.5):
    lon, lat = west + step * np.arange(8), 38 + step * np.arange(6)
    return xr.Dataset({"elevation": (("lat", "lon"), height(*np.meshgrid(lon, lat)))}, {"lon": lon, "lat": lat})


@pytest.mark.parametrize(("west", "turn"), [(178.0, 0), (178.0, -360), (-106.0, 360)])
def test_a_polygon_may_be_in_either_convention_and_cross_the_dateline(west, turn):
    mask = shapely.box(west + 0.9 + turn, 30, west + 3.1 + turn, 50)
    np.testing.assert_allclose(sg.grid(flat_grid(west), mask=mask)["lon"], west + np.arange(1, 3.1, 0.5))


def test_a_mask_outlives_a_new_spacing():
    masked = sg.grid(flat_grid(), mask=shapely.Polygon([(-107, 37), (-102, 37), (-107, 42)]))
    finer = sg.grid(masked, spacing=0.1, box=np.array([-106, -103.5, 38, 40.5]))["inside_mask"]
    assert finer.sel(lon=-105.9, lat=38.1, method="nearest") == 1
    assert finer.sel(lon=-103.7, lat=40.3, method="nearest").isnull()


def test_a_coarse_grid_gives_covariates_at_its_western_edge_and_its_mask_is_none():
    grid = sg.grid(flat_grid(step=5.0), box=(-110, -90, 30, 50))
    found = sampled(read_places(grid), pd.DataFrame({"lon": [-108.0, 252.0, -120.0], "lat": 38.0}))
    assert list(found) == ["elevation"]
    np.testing.assert_array_equal(found["elevation"], [700, 700, np.nan])
