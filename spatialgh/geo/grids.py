"""Making a grid from a box and a spacing, and masking places to a region."""

import codecs
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
import xarray as xr
from scipy.spatial import KDTree

from spatialgh import files
from spatialgh.errors import InputError, check_box
from spatialgh.geo.georeferencing import name_grid_mapping, with_crs
from spatialgh.geo.places import INSIDE, read_places, with_sea_count
from spatialgh.geo.rasters import check_place_count, is_tiff, read_geotiff
from spatialgh.geo.sea import SEA, sea_coordinate
from spatialgh.mesh.geometry import Sphere, nearest_turn, unbroken
from spatialgh.stations.contents import ATTRIBUTES, in_box
from spatialgh.stations.conventions.mappings import in_degrees


def grid(
    source: Any = None, *, box: Sequence[float] | None = None, spacing: float | None = None, mask: Any = None
) -> xr.Dataset:
    """Places for a climatology or for weather.

    Parameters
    ----------
    source
        A grid or sites with the covariates, as `at` takes them. A fit without covariates needs none.
    box
        West, east, south and north, in degrees.
    spacing
        In degrees: a new grid over the box, or over the source, which takes the values of the source's nearest cells.
    mask
        The region to keep: a shapely polygon, a GeoJSON file or a shapefile, or a grid that is 0 or
        missing outside.

    Returns
    -------
    xarray.Dataset
        The covariates, with `lon`, `lat` and a grid's `crs`. `inside_mask` is missing at the places to leave out. The
        attribute `cells_taken_for_sea` counts the cells of 0 m whose elevation was set to missing.

    Examples
    --------
    >>> sg.grid(box=(5, 10, 45, 48), spacing=0.5).sizes["lon"]
    10
    """
    check_box(box)
    if source is None and (box is None or spacing is None):
        raise InputError("Give a grid or sites; or a box and a spacing.")
    places = None if source is None else read_places(source)
    if spacing is not None:
        new = _regular(_extent(places) if box is None else box, spacing)
        places = with_crs(new, None) if places is None else _resampled(places, new)
    assert places is not None
    lat, lon = xr.broadcast(places["lat"], places["lon"])
    inside = places[INSIDE].notnull() if INSIDE in places else xr.ones_like(lat, bool)
    if box is not None and spacing is None:
        inside &= in_box(box, lon, lat)
    if mask is not None:
        inside &= _within(mask, places, lon.to_numpy(), lat.to_numpy())
    if not inside.any():
        raise InputError("No place lies inside the box and the mask. Their coordinates must be longitude and latitude.")
    kept = {dim: np.flatnonzero(inside.any([other for other in inside.dims if other != dim])) for dim in inside.dims}
    about = {"long_name": "1 at the places to keep", "units": "1"}
    places = places.assign({INSIDE: (inside.dims, np.where(inside, 1.0, np.nan), about)})
    places = name_grid_mapping(places.isel({dim: slice(i[0], i[-1] + 1) for dim, i in kept.items()}))
    places = with_sea_count(places)
    # The guard reads these, so that a result on this grid never replaces the files that it came from.
    places.encoding["source"] = [str(path) for path in files.paths_of(source, mask)]
    return places


def _resampled(source: xr.Dataset, target: xr.Dataset) -> xr.Dataset:
    marked = source.reset_coords([SEA] if SEA in source.coords else [])
    grid = target.assign(_nearest(marked, target))
    if SEA in grid:
        grid = grid.assign_coords({SEA: sea_coordinate(grid[SEA].dims, np.nan_to_num(grid[SEA]))})
    return with_crs(grid, None)


def _extent(places: Any) -> list[float]:
    lon, lat = (values[np.isfinite(values)] for values in (places["lon"].to_numpy(), places["lat"].to_numpy()))
    return [float(end(values)) for values in (unbroken(lon), lat) for end in (np.min, np.max)]


def _regular(box: Sequence[float], spacing: float) -> xr.Dataset:
    if not spacing > 0:
        raise InputError(f"The spacing must be a positive number of degrees, not {spacing}.")
    west, east, south, north = box
    columns, rows = (max(round(length / spacing), 1) for length in ((east - west) % 360 or 360, north - south))
    check_place_count(columns * rows, "The new grid")
    centres = {"lon": west + spacing * (np.arange(columns) + 0.5), "lat": south + spacing * (np.arange(rows) + 0.5)}
    return xr.Dataset(coords={axis: (axis, values, ATTRIBUTES[axis]) for axis, values in centres.items()})


def _points(places: xr.Dataset) -> tuple[np.ndarray, Any]:
    lat, lon = xr.broadcast(places["lat"], places["lon"])
    return Sphere().embed(np.nan_to_num(np.column_stack([lon.to_numpy().ravel(), lat.to_numpy().ravel()]))), lat


def _nearest(source: xr.Dataset, target: xr.Dataset) -> dict[Any, Any]:
    """The source's variables at the target's places; NaN beyond its edge."""
    (points, source_shape), (wanted, shape) = _points(source), _points(target)
    if source_shape.ndim != 2:
        raise InputError("A spacing or a mask needs a grid, not a list of sites.")
    cells = points.reshape(*source_shape.shape, 3)
    reach = math.hypot(*(np.linalg.norm(np.diff(cells, axis=k), axis=2).max(initial=0) for k in (0, 1))) / 2
    rows = KDTree(points, balanced_tree=False).query(wanted, distance_upper_bound=1.01 * reach)[1]
    values = {
        name: np.append(v.transpose(*source_shape.dims).to_numpy(), np.nan)[rows]
        for name, v in source.data_vars.items()
    }
    return {name: (shape.dims, v.reshape(shape.shape), source[name].attrs) for name, v in values.items()}


def _within(mask: Any, places: xr.Dataset, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    ending = Path(mask).suffix.lower() if isinstance(mask, str | os.PathLike) else ""
    if ending in (".json", ".geojson"):
        try:
            # Only the geometry is used, and that is ASCII whatever the encoding of the names beside it.
            text = Path(mask).expanduser().read_bytes().removeprefix(codecs.BOM_UTF8).decode("latin-1")
            mask = shapely.from_geojson(text)
        except shapely.errors.GEOSException as error:
            raise InputError(f"{mask} is not GeoJSON: {error}") from error
    elif ending == ".shp":
        mask = _shapefile(Path(mask).expanduser())
    if isinstance(mask, shapely.Geometry):
        region = shapely.union_all(shapely.make_valid(shapely.get_parts(mask)))
        return shapely.intersects_xy(region, nearest_turn(lon, (region.bounds[0] + region.bounds[2]) / 2), lat)
    if isinstance(mask, str | os.PathLike) and Path(mask).expanduser().is_file() and is_tiff(mask):
        bands = read_geotiff(mask, None)  # its codes are no elevations, which have a unit and limits
        mask = bands.rename({name: f"{name}_mask" for name in bands.data_vars})
    layers = list(_nearest(read_places(mask), places).values())
    if len(layers) != 1:
        raise InputError(f"A mask grid has one variable on lon and lat, and this has {len(layers)}.")
    return np.nan_to_num(layers[0][1]) != 0


def _shapefile(path: Path) -> shapely.Geometry:
    """Its shapes in degrees, from whatever system the `.prj` file beside it gives."""
    from cartopy.io.shapereader import Reader

    shapes = shapely.GeometryCollection(list(Reader(path).geometries()))
    projection = path.with_suffix(".prj")
    if not projection.exists():
        return shapes
    try:
        crs = pyproj.CRS(projection.read_text("latin-1"))
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"{projection} is no coordinate system: {error}") from error
    west, south, east, north = shapes.bounds
    shapes = shapely.segmentize(shapes, max(east - west, north - south) / 100)  # straight edges bend
    return shapely.transform(shapes, lambda xy: np.column_stack(in_degrees(crs, xy[:, 0], xy[:, 1], str(path))))
