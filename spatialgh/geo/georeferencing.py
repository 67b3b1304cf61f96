"""Where a grid's cells are on the Earth, and the coordinate system that its results will carry."""

import math
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
import pyproj
import xarray as xr

from spatialgh.errors import InputError, warn
from spatialgh.geo.rasters import check_place_count
from spatialgh.stations.conventions.mappings import (
    WGS84,
    WKT_ATTRIBUTES,
    Frame,
    frame_of,
    in_degrees,
    is_mapping,
    mapping_attributes,
)
from spatialgh.stations.conventions.values import attribute, degrees, stated_units, valid_values, without_repeats

# Another datum moves a point by some hundreds of metres, which no climate field resolves. A grid in its degrees
# keeps them as its axes, unless another prime meridian or unit moves it farther than this.
SAME_DEGREES = 0.01
MOST_DISAGREEMENT = 0.3  # degrees, between a file's lon and lat and its projection: a sphere for the ellipsoid is 0.2


class Location(NamedTuple):
    """The places' degrees; any coordinate system; and its axes y and x, if they are not those degrees."""

    lon: xr.Variable
    lat: xr.Variable
    crs: pyproj.CRS | None = None
    axes: tuple[xr.Variable, ...] = ()


def locate(dataset: xr.Dataset, names: dict[str, str], layers: list[str], source: str) -> Location | None:
    """From the variables that `names` gives as lon and lat, or else from the grid mapping of the `layers`."""
    if not {"lon", "lat"} <= set(names):
        frame = frame_of(dataset, layers, source)
        return frame and _from_axes(_axis(dataset, frame.x), _axis(dataset, frame.y), frame.crs, source)
    lon, lat = (_degrees(dataset[names[role]], source) for role in ("lon", "lat"))
    try:
        frame = frame_of(dataset, layers, source, (names["lon"], names["lat"]))
    except InputError as error:
        warn(f"{error} Its lon and lat were used, and results will lack its projection.")
        frame = None
    if frame is None:
        return Location(lon, lat)
    own_axes = attribute(dataset[frame.x], "standard_name") == "grid_longitude"
    if frame.x == names["lon"] or (_is_plain(frame.crs) and not own_axes):
        return _from_axes(lon, lat, frame.crs, source)
    return _checked(dataset, lon, lat, frame, source)


def _degrees(given: xr.DataArray, source: str) -> xr.Variable:
    if given.dtype.kind not in "fiu":
        raise InputError(f"{source}: {given.name} must hold numbers of degrees.")
    given = without_repeats(given, given.dims[-2:], source)  # WRF, for one, repeats them for each time
    return xr.Variable(given.dims, degrees(given))


def _axis(dataset: xr.Dataset, name: str) -> xr.Variable:
    return xr.Variable(dataset[name].dims, valid_values(dataset[name])[0])


def _is_plain(crs: pyproj.CRS) -> bool:
    """Whether it is in longitude and latitude about the Earth's own poles."""
    horizontal: Any = crs.source_crs if crs.is_bound else crs
    return horizontal.is_geographic and not horizontal.is_derived


def _mesh(x: xr.Variable, y: xr.Variable, source: str, most: int | None = None) -> tuple[xr.Variable, xr.Variable]:
    """x and y at every place, or at about `most` places along each axis."""
    sizes = {**y.sizes, **x.sizes}
    check_place_count(math.prod(sizes.values()), source)
    thinned = {dim: slice(None, None, size // (most or size + 1) + 1) for dim, size in sizes.items()}
    return x.set_dims(sizes).isel(thinned), y.set_dims(sizes).isel(thinned)


def _gap(first: Any, second: Any) -> float:
    """The usual distance between two sets of longitudes and latitudes, in degrees of arc."""
    east, north = (np.asarray(one) - np.asarray(other) for one, other in zip(first, second, strict=True))
    gaps = np.hypot(((east + 180) % 360 - 180) * np.cos(np.radians(np.asarray(second[1]))), north)
    return float(np.median(gaps[np.isfinite(gaps)])) if np.isfinite(gaps).any() else math.inf


def _from_axes(x: xr.Variable, y: xr.Variable, crs: pyproj.CRS, source: str) -> Location:
    sample = _mesh(x, y, source, 10)
    if _is_plain(crs) and _gap(sample, in_degrees(crs, *sample, source)) < SAME_DEGREES:
        return Location(x, y, crs)
    mesh = _mesh(x, y, source)
    lon, lat = (xr.Variable(mesh[0].dims, values) for values in in_degrees(crs, *mesh, source))
    return Location(lon, lat, crs, (y, x)) if x.ndim == y.ndim == 1 else Location(lon, lat)


def _checked(dataset: xr.Dataset, lon: xr.Variable, lat: xr.Variable, frame: Frame, source: str) -> Location:
    """A file's own lon and lat decide. Its projection is kept if it agrees with them."""
    x, y = (_axis(dataset, name) for name in frame[:2])
    dims = (*y.dims, *x.dims)
    if lon.ndim != 2 or not set(lon.dims) == set(lat.dims) == set(dims):
        return Location(lon, lat)
    lon, lat = lon.transpose(*dims), lat.transpose(*dims)
    if _gap(in_degrees(frame.crs, *_mesh(x, y, source, 10), source), _mesh(lon, lat, source, 10)) < MOST_DISAGREEMENT:
        return Location(lon, lat, frame.crs, (y, x))
    message = f"The projection of {source} disagrees with its lon and lat. Those were used, and results will lack it."
    warn(message)
    return Location(lon, lat)


def vertical_attributes(dataset: xr.Dataset, name: str, source: str) -> dict[str, str]:
    """The unit and direction that a vertical coordinate system gives to an elevation that states none itself."""
    named = attribute(dataset[name], "grid_mapping").replace(":", " ").split()
    mappings = [v for other, v in dataset.variables.items() if is_mapping(v) and (other in named or not named)]
    texts = [attribute(mapping, key) for mapping in mappings for key in WKT_ATTRIBUTES]
    wkt = next(filter(pyproj.crs.is_wkt, texts), None)
    try:
        axes = pyproj.CRS(wkt).axis_info if wkt else []
    except pyproj.exceptions.CRSError:
        return {}  # `locate` tells of it
    stated = stated_units(dataset[name])
    for axis in (axis for axis in axes if axis.direction in ("up", "down")):
        direction = attribute(dataset[name], "positive") or axis.direction
        return {"units": stated or f"{axis.unit_conversion_factor!r} m", "positive": direction}
    if axes and not stated and "foot" in axes[0].unit_name.lower():
        raise InputError(
            f"{source} has its axes in feet, and does not say whether its elevations are in feet or in metres. State "
            "their unit: in NetCDF with the attribute units, and in a GeoTIFF with `rio edit-info --bidx 1 --units ft`."
        )
    return {}


def unused_name(name: str, taken: Container[Any]) -> str:
    while name in taken:
        name += "_"
    return name


def with_crs(grid: xr.Dataset, crs: pyproj.CRS | None) -> xr.Dataset:
    """With the grid mapping of its coordinate system, or else of WGS 84, for all of its variables."""
    mapping = xr.Variable((), np.int32(0), mapping_attributes(crs or WGS84))
    return name_grid_mapping(grid.assign_coords({unused_name("crs", grid.variables): mapping}))


def mapping_name(places: xr.Dataset) -> str | None:
    return next((str(name) for name, variable in places.coords.items() if is_mapping(variable)), None)


def grid_mapping(places: xr.Dataset) -> dict[str, str]:
    """The attribute that ties a variable on the places to their coordinate system. Sites have none."""
    name = mapping_name(places)
    if name is None:
        return {}
    # The long form says that WGS 84 is the system of lon and lat, and not of any other axes that the grid has.
    on_axes = places["lon"].ndim == 1 or all("standard_name" in places[dim].attrs for dim in places["lon"].dims)
    return {"grid_mapping": name if on_axes else f"{name}: lat lon"}


def name_grid_mapping(places: xr.Dataset) -> xr.Dataset:
    """With the `grid_mapping` attribute on each variable that covers the grid."""
    dims, about = {*places["lon"].dims, *places["lat"].dims}, grid_mapping(places)
    return places.assign({name: array.assign_attrs(about) for name, array in places.items() if dims <= set(array.dims)})
