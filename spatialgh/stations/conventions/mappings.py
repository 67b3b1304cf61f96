"""Coordinate systems, to and from CF's grid mappings (section 5.6 and appendix F)."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pyproj
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.stations.conventions.values import attribute, compass_point
from spatialgh.stations.heights import SURVEY_FOOT, metres_in

WGS84 = pyproj.CRS(4326)
WKT_ATTRIBUTES = ("crs_wkt", "spatial_ref")
FALSE_ORIGIN = ("false_easting", "false_northing")
# For each axis, its standard names and then its usual names.
AXES = {
    "X": (("projection_x_coordinate", "grid_longitude"), ("x", "easting", "rlon")),
    "Y": (("projection_y_coordinate", "grid_latitude"), ("y", "northing", "rlat")),
}
# Each of these parameters has several names. pyproj knows one for each projection, and takes a default without it.
MERIDIANS = ("longitude_of_central_meridian", "straight_vertical_longitude_from_pole", "longitude_of_projection_origin")
SCALES = ("scale_factor_at_central_meridian", "scale_factor_at_projection_origin")
PARALLEL, LATITUDE = "standard_parallel", "latitude_of_projection_origin"
UNIT_NAMES = {1.0: "m", 1000.0: "km", 0.3048: "ft", SURVEY_FOOT: "US_survey_foot"}


class Frame(NamedTuple):
    """The names of two coordinates, and their coordinate system, whose unit is theirs."""

    x: str
    y: str
    crs: pyproj.CRS


def is_mapping(variable: xr.Variable | xr.DataArray) -> bool:
    return bool({"grid_mapping_name", *WKT_ATTRIBUTES} & set(variable.attrs))


def frame_of(dataset: xr.Dataset, names: list[str], source: str, degrees: tuple[str, ...] = ()) -> Frame | None:
    """The coordinate system of the variables `names`, if they have one.

    `degrees` names the longitude and the latitude, which serve if there are no other coordinates.
    """
    dims = {dim for name in names for dim in dataset[name].dims} or set(dataset.dims)
    x, y = (_axis(dataset, axis, dims) for axis in AXES)
    if not (x and y):
        if not degrees:
            return None
        x, y = degrees
    mapping = _mapping(dataset, names, x, source)
    if mapping is None:
        return None
    units = attribute(dataset[x], "units"), attribute(dataset[y], "units")
    try:
        crs = _crs(dataset[mapping].attrs, units, (x, y) == degrees or bool(compass_point(dataset[x])), source)
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise InputError(f"{source}: its grid mapping, {mapping}, cannot be read or lacks a part: {error}") from error
    return None if crs is None else Frame(x, y, crs)


def _axis(dataset: xr.Dataset, axis: str, dims: set[Any]) -> str | None:
    standard, usual = AXES[axis]
    vectors = {str(name): v for name, v in dataset.variables.items() if v.ndim <= 1 and set(v.dims) <= dims}
    described = [name for name, v in vectors.items() if attribute(v, "standard_name") in standard]
    marked = [name for name, v in vectors.items() if attribute(v, "axis").upper() == axis]
    named = [name for name in vectors if name.lower() in usual]
    return next(iter(described + marked + named), None)


def _mapping(dataset: xr.Dataset, names: list[str], x: str, source: str) -> str | None:
    """The grid mapping that the variables name for the coordinate `x`; or else the only one in the Dataset."""
    named = []
    for text in (attribute(dataset[name], "grid_mapping") for name in names):
        pairs = re.findall(r"(\S+):((?:\s+[^\s:]+(?=\s|$))*)", text)  # the long form is "crs: x y other: lat lon"
        named += [mapping for mapping, coordinates in pairs if x in coordinates.split()] if pairs else [text]
    present = [str(name) for name, variable in dataset.variables.items() if is_mapping(variable)]
    found = [name for name in dict.fromkeys(named) if name in present] or present
    if any(not dataset.variables[name].identical(dataset.variables[found[0]]) for name in found):
        raise InputError(
            f"{source} has several grid mappings: {listed(found)}. Name one in the grid_mapping of {listed(names)}."
        )
    return next(iter(found), None)


def _crs(mapping: dict[Any, Any], units: tuple[str, str], angular: bool, source: str) -> pyproj.CRS | None:
    """The horizontal system of a grid mapping, in the units of its axes. It is None if it cannot be theirs."""
    lengths = {metres_in(unit) for unit in units if unit}
    length = next(iter(lengths), None)
    has_wkt = any(name in mapping for name in WKT_ATTRIBUTES)
    crs = pyproj.CRS.from_cf(mapping if has_wkt else _for_pyproj(mapping, length or 1))
    if crs.is_compound:
        crs = crs.sub_crs_list[0]
    if crs.is_geographic:
        return None if length else crs
    if not crs.is_projected:
        raise InputError(f"{source} is in {crs.name!r}, which is no map of the Earth. Reproject it.")
    if angular:
        return None
    if len(lengths) > 1 or None in lengths:
        raise InputError(f"{source} has its axes in {listed(map(repr, units))}. Give both in one unit of length.")
    if length is None or np.isclose(length, crs.axis_info[0].unit_conversion_factor, rtol=1e-9):
        return crs
    description = crs.to_json_dict()
    projected = description.get("source_crs", description)
    projected.pop("id", None)
    name = {1.0: "metre", 1000.0: "kilometre", 0.3048: "foot", SURVEY_FOOT: "US survey foot"}.get(length, f"{length} m")
    for axis in projected["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": name, "conversion_factor": length}
    return pyproj.CRS.from_json_dict(description)


def _for_pyproj(mapping: dict[Any, Any], metres: float) -> dict[Any, Any]:
    """CF's parameters, put so that pyproj takes them as CF means them. The axes' unit is `metres` long."""
    kind, given = mapping["grid_mapping_name"], dict(mapping)
    given |= {name: float(mapping[name]) * metres for name in FALSE_ORIGIN if name in mapping}
    for names in (MERIDIANS, SCALES):
        if stated := [mapping[name] for name in names if name in mapping]:
            given = dict.fromkeys(names, stated[0]) | given
    if MERIDIANS[0] not in given and not kind.endswith("latitude_longitude"):
        raise KeyError(MERIDIANS[0])
    if "semi_major_axis" in mapping and not (mapping.get("inverse_flattening") or "semi_minor_axis" in mapping):
        given.setdefault("earth_radius", given.pop("semi_major_axis"))
        given.pop("inverse_flattening", None)
    if PARALLEL not in mapping:
        return given
    listing = mapping[PARALLEL]
    parallels = np.array(re.findall(r"[-+.\deE]+", listing) if isinstance(listing, str) else listing, float, ndmin=1)
    if kind in ("albers_conical_equal_area", "lambert_conformal_conic"):
        # With one parallel, pyproj puts Albers' second at the equator, and passes over Lambert's latitude of origin.
        given[PARALLEL] = parallels[[0, -1]].tolist()
        if len(parallels) == 1:
            given.setdefault(LATITUDE, parallels[0])
    elif kind == "polar_stereographic" and mapping.get(LATITUDE):  # which alone tells the hemisphere
        given[PARALLEL] = float(np.copysign(parallels[0], float(mapping[LATITUDE])))
    return given


def in_degrees(crs: pyproj.CRS, x: Any, y: Any, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes and latitudes on WGS 84. A point that the projection does not reach is NaN."""
    try:
        transformer = pyproj.Transformer.from_crs(crs, WGS84, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"{source} is in {crs.name}, which has no known place on the Earth. Reproject it.") from error
    lon, lat = transformer.transform(np.asarray(x, float), np.asarray(y, float))
    reached = np.isfinite(lon) & np.isfinite(lat)
    return np.where(reached, lon, np.nan), np.where(reached, lat, np.nan)


def mapping_attributes(crs: pyproj.CRS) -> dict[str, Any]:
    """The attributes of a grid mapping. A projection that CF has no name for is given by its WKT alone."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the WKT keeps what CF's names lose
        attributes = crs.to_cf()
    horizontal: Any = crs.source_crs if crs.is_bound else crs
    # pyproj leaves each parameter in its own unit. CF has angles in degrees, and false eastings in the axes' unit.
    if "longitude_of_prime_meridian" in attributes:
        attributes["longitude_of_prime_meridian"] *= _degrees_in(horizontal.prime_meridian.unit_conversion_factor)
    for parameter in horizontal.coordinate_operation.params if crs.is_projected else ():
        size, words = parameter.unit_conversion_factor, parameter.name.lower()
        if "easting" in words:
            names, factor = [*FALSE_ORIGIN], size / crs.axis_info[0].unit_conversion_factor
        elif "longitude" in words:
            names, factor = [*MERIDIANS, PARALLEL, LATITUDE], _degrees_in(size)
        else:
            continue
        attributes |= {name: np.multiply(attributes[name], factor).tolist() for name in names if name in attributes}
    if attributes.get("grid_mapping_name") == "lambert_conformal_conic":
        attributes.setdefault(LATITUDE, attributes[PARALLEL])
    elif attributes.get("grid_mapping_name") == "polar_stereographic" and LATITUDE not in attributes:
        attributes[LATITUDE] = float(np.copysign(90, attributes[PARALLEL]))
    return {"long_name": "coordinate reference system", **attributes}


def _degrees_in(radians: float) -> float:
    return round(float(np.degrees(radians)), 12)


def axis_attributes(crs: pyproj.CRS, axis: str) -> dict[str, str]:
    """The attributes of the axis "X" or "Y" of a grid that is not in plain longitude and latitude."""
    projected, rotated = AXES[axis][0]
    size = crs.axis_info[0].unit_conversion_factor
    if crs.is_projected:
        units = next((name for metres, name in UNIT_NAMES.items() if np.isclose(size, metres, 1e-9)), f"{size!r} m")
        about = {"standard_name": projected, "long_name": f"{axis.lower()} of the projection", "units": units}
        # GDAL takes an axis X that is not in metres for a longitude, and moves 200 km to -160.
        return about | {"axis": axis} if units == "m" else about
    units = "degrees" if np.isclose(np.degrees(size), 1) else f"{np.degrees(size):.12g} degrees"
    return {"standard_name": rotated, "long_name": f"{rotated[5:]} in the grid's system", "units": units, "axis": axis}
