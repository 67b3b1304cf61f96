"""The sites or the grid at which a climatology is wanted, or from which covariates are taken."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.files import PathLike, is_netcdf, is_zarr, open_result
from spatialgh.geo.georeferencing import Location, locate, mapping_name, unused_name, vertical_attributes, with_crs
from spatialgh.geo.rasters import check_place_count, is_tiff, read_geotiff
from spatialgh.geo.sea import LAND, MASKS, SEA, SEA_COUNT, find_sea, sea_by_mask, sea_coordinate
from spatialgh.geo.sites import sites_dataset
from spatialgh.mesh.geometry import nearest_turn
from spatialgh.stations.contents import ATTRIBUTES
from spatialgh.stations.conventions.mappings import axis_attributes
from spatialgh.stations.conventions.roles import roles
from spatialgh.stations.conventions.values import attribute, elevations, texts, unpacked, valid_values, without_repeats
from spatialgh.stations.delimited import read_spreadsheet
from spatialgh.stations.names import PLACE

type Places = xr.Dataset | xr.DataArray | pd.DataFrame | dict[str, Any] | PathLike
INSIDE = "inside_mask"  # a variable that is NaN at the places to leave out
COVARIATE = "covariate"  # the attribute that holds a covariate's name, where a result had to give it another
LABELS = {"station_id": {"long_name": "station id"}, "station_name": ATTRIBUTES["station_name"]}


def read_places(source: Any, covariates: Sequence[str] | None = None) -> xr.Dataset:
    """A Dataset with `lon`, `lat` and the covariates (by default all), on (lat, lon), a grid's own axes or `site`."""
    name = Path(source).name if isinstance(source, str | os.PathLike) else "The table of places"
    if isinstance(source, str | os.PathLike) and (is_zarr(source) or is_netcdf(source)):
        with open_result(source) as opened:
            return _standard(opened, covariates, name).load()
    if isinstance(source, str | os.PathLike) and is_tiff(source):
        return _standard(read_geotiff(source, covariates), covariates, name)
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix.lower() in (
            ".xlsx",
            ".xls",
            ".parquet",
            ".asc",
            ".bil",
            ".hgt",
            ".grib",
            ".shp",
            ".zip",
        ):
            raise InputError(f"{name} is no NetCDF, Zarr or GeoTIFF grid, nor a CSV table of sites. Save it as one.")
        source = read_spreadsheet(source, ["lon", "lat"])
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "elevation")
    if isinstance(source, pd.DataFrame | dict):
        source = sites_dataset(pd.DataFrame(source), ["elevation"] if covariates is None else covariates, name)
    if not isinstance(source, xr.Dataset):
        raise InputError(f"Places are a file, a DataFrame or a Dataset, not a {type(source).__name__}.")
    return _standard(source, covariates, "The grid" if "site" not in source.dims else name)


def _standard(dataset: xr.Dataset, covariates: Sequence[str] | None, source: str) -> xr.Dataset:
    dataset = unpacked(dataset)
    names = _variable_names(dataset, covariates, source)
    wanted = [*(covariates or ()), *([INSIDE] if INSIDE in dataset else [])]
    shown = [names[role] for role in covariates or ["elevation"] if role in names]
    gridded = [str(name) for name, variable in dataset.data_vars.items() if variable.ndim > 1]
    location = locate(dataset, names, shown or gridded, source)
    if location is None:
        raise InputError(
            f"{source} has no {'lat' if 'lon' in names else 'lon'}, nor axes with a grid mapping. "
            f"It has: {listed(dataset.variables, 12) or 'nothing usable'}."
        )
    dims = _place_dims(location, source)
    if covariates is None:
        layers = _layers(dataset, names, dims)
        names, wanted = names | layers, list(layers)
    if absent := [name for name in wanted if name not in names]:
        raise InputError(
            f"{source} has no {absent[0]}, which the fit uses as a covariate. It has: {listed(dataset.variables, 12)}."
        )

    def renamed(variable: xr.Variable) -> xr.Variable:
        ordered = variable.transpose(*dims, missing_dims="ignore")
        return xr.Variable([dims[dim] for dim in ordered.dims], ordered.values, ordered.attrs)

    coords = {name: renamed(variable) for name, variable in _coordinates(dataset, location, names, dims).items()}
    variables = {
        name: renamed(_covariate(dataset, names[name], name, dims, source))
        for name in wanted
        if name not in ("lon", "lat")
    }
    places = xr.Dataset(variables, {name: coordinate for name, coordinate in coords.items() if name not in variables})
    if len(dims) == 1:
        return places
    if "elevation" in places and places["elevation"].ndim == 2:
        places = _without_sea(places, dataset, dims, source)
    return with_sea_count(with_crs(places, location.crs))


def _variable_names(dataset: xr.Dataset, covariates: Sequence[str] | None, source: str) -> dict[str, str]:
    """What the Dataset calls each coordinate, label and covariate. A covariate is never taken for anything else."""
    exact = {name: name for name in (*(covariates or ()), INSIDE) if name in dataset.variables}
    renamed = {attribute(variable, COVARIATE): str(name) for name, variable in dataset.variables.items()}
    exact |= {name: renamed[name] for name in covariates or () if name in renamed}  # in a result of ours
    others = dataset.drop_vars([name for name in exact.values() if name not in (*PLACE, *LABELS)])
    wanted = ["lon", "lat", *LABELS, *["elevation"] * (covariates is None or "elevation" in covariates)]
    names = roles(others, wanted, source)
    plain = [str(name) for name in others.data_vars if str(name).lower() in ("z", "band1", "band_data")]
    if "elevation" in wanted and "elevation" not in names and plain:
        names["elevation"] = plain[0]
    # An axis in degrees may also be a covariate.
    axes = roles(dataset, {"lon", "lat"} - set(names), source)
    return axes | {role: name for role, name in names.items() if role not in LABELS or dataset[name].ndim == 1} | exact


def _layers(dataset: xr.Dataset, names: dict[str, str], dims: dict[Any, Any]) -> dict[str, str]:
    """Every variable that has a number for each place, under the name that it will have."""
    found = {"elevation": names["elevation"]} if "elevation" in names else {}
    for name, variable in dataset.data_vars.items():
        covers = set(dims) <= set(variable.dims) and variable.size == math.prod(dataset.sizes[dim] for dim in dims)
        if covers and variable.dtype.kind in "fiub" and name != SEA and (name == INSIDE or name not in names.values()):
            found[str(name)] = str(name)
    return found


def _place_dims(location: Location, source: str) -> dict[Any, Any]:
    """The places' dimensions, each with the name that it gets."""
    lon, lat = location.lon, location.lat
    sizes = {**lat.sizes, **lon.sizes}
    if len(sizes) not in (1, 2):
        raise InputError(f"{source} has its places on the axes {list(sizes)}. Give a list or a grid.")
    check_place_count(math.prod(sizes.values()), source)
    if (np.abs(lat) > 90).any() or (np.abs(lon) > 360).any():
        raise InputError(f"{source} has lon or lat beyond the range of degrees. Are they swapped, or projected?")
    if len(sizes) == 1:
        return dict.fromkeys(sizes, "site")
    if lat.ndim == lon.ndim == 1:
        return dict(zip(sizes, ("lat", "lon"), strict=True))
    return {dim: {"lon": "x", "lat": "y"}.get(str(dim), dim) for dim in sizes}


def _coordinates(
    dataset: xr.Dataset, location: Location, names: dict[str, str], dims: dict[Any, Any]
) -> dict[str, xr.Variable]:
    """The degrees, and either the sites' labels or a grid's own axes."""
    found = {
        name: xr.Variable(values.dims, values.data, ATTRIBUTES[name])
        for name, values in (("lon", location.lon), ("lat", location.lat))
    }
    if len(dims) == 1:
        for role in (role for role in LABELS if role in names and dataset[names[role]].dims == tuple(dims)):
            found[role] = xr.Variable(tuple(dims), texts(dataset[names[role]])[0], LABELS[role])
    elif location.crs and location.axes:
        for letter, axis in zip("YX", location.axes, strict=True):
            found[dims[axis.dims[0]]] = xr.Variable(axis.dims, axis.data, axis_attributes(location.crs, letter))
    else:
        for dim in (dim for dim in dims if dim in dataset.coords and dims[dim] not in found):
            about = {"long_name": str(dim), "units": attribute(dataset[dim], "units") or "1"}
            found[dims[dim]] = xr.Variable(dim, dataset[dim].to_numpy(), about)
    return found


def _covariate(dataset: xr.Dataset, name: str, role: str, dims: dict[Any, Any], source: str) -> xr.Variable:
    given = without_repeats(dataset[name], dims, source)
    if given.dtype.kind not in "fiub":
        raise InputError(f"{source}: {name} must hold numbers.")
    if role != "elevation":
        about = {key: attribute(given, key) for key in ("long_name", "units") if attribute(given, key)}
        return xr.Variable(given.dims, valid_values(given)[0], {"long_name": role, "units": "1"} | about)
    for level in dataset[name].coords.values():
        if level.size == 1 and attribute(level, "units") in ("Pa", "hPa", "mbar", "millibar", "millibars"):
            raise InputError(f"{source}: {name} is the height of a pressure level. Give that of the surface.")
    given = given.assign_attrs(vertical_attributes(dataset, name, source))
    return xr.Variable(given.dims, elevations(given), ATTRIBUTES["elevation"])


def _without_sea(places: xr.Dataset, dataset: xr.Dataset, dims: dict[Any, Any], source: str) -> xr.Dataset:
    """With no elevation at sea, and the coordinate that marks it. An earlier verdict stands: it saw the whole grid."""

    def on_grid(name: Any) -> np.ndarray:
        return valid_values(without_repeats(dataset[name], dims, source).transpose(*dims))[0]

    elevation = places["elevation"].variable
    masks = {
        attribute(variable, "standard_name"): name
        for name, variable in dataset.variables.items()
        if attribute(variable, "standard_name") in MASKS and set(dims) <= set(variable.dims)
    }
    if SEA in dataset.variables:
        kinds = np.where(elevation.isnull(), np.nan_to_num(on_grid(SEA)), LAND)
    elif not (elevation == 0).any():
        return places
    elif masks:
        standard_name, name = next(iter(masks.items()))
        kinds = sea_by_mask(elevation.values, on_grid(name), standard_name)
    else:
        lon, lat = (places[name].variable.set_dims(elevation.sizes).values for name in ("lon", "lat"))
        kinds = find_sea(elevation.values, lon, lat)
    places = places.assign(elevation=elevation.copy(data=np.where(kinds == LAND, elevation, np.nan)))
    return places.assign_coords({SEA: sea_coordinate(elevation.dims, kinds)})


def with_sea_count(places: xr.Dataset) -> xr.Dataset:
    """With the attribute that counts a grid's cells that were taken for sea, among those that are wanted."""
    if mapping_name(places) is None:
        return places
    sea = places[SEA] != LAND if SEA in places.coords else xr.DataArray(False)
    wanted = places[INSIDE].notnull() if INSIDE in places else True
    return places.assign_attrs({SEA_COUNT: int((sea & wanted).sum())})


def station_table(stations: xr.Dataset, covariates: Sequence[str]) -> pd.DataFrame:
    for name in covariates:
        if name not in stations.variables or stations[name].dims != ("station",):
            raise InputError(
                f"The stations have no {name}. Add it with stations.assign_coords({name}=('station', values))."
            )
    return pd.DataFrame({name: stations[name].to_numpy() for name in (*LABELS, "lon", "lat", *covariates)})


def sampled(grid: xr.Dataset, stations: pd.DataFrame) -> pd.DataFrame:
    """Each of a grid's variables in the cell that is nearest to each station; NaN if that is over a cell away."""
    if set(grid.dims) != {"lon", "lat"}:
        raise InputError("Covariates must be on a grid with the axes lon and lat. sg.grid(..., spacing=) makes one.")
    if SEA in grid.coords:  # where there is a station, there is land
        grid = grid.assign(elevation=grid["elevation"].where(grid[SEA] == LAND, 0.0))
    grid = grid.drop_vars(INSIDE, errors="ignore").sortby(["lon", "lat"])
    lon = nearest_turn(stations["lon"].to_numpy(), float(grid["lon"][[0, -1]].mean()))
    wanted = {"lon": lon, "lat": stations["lat"].to_numpy()}
    along = unused_name("station", grid.variables)
    cells = grid.sel({axis: xr.Variable(along, np.nan_to_num(v)) for axis, v in wanted.items()}, method="nearest")
    inside = np.all([np.abs(cells[a].values - v) <= np.diff(grid[a]).max(initial=0) for a, v in wanted.items()], axis=0)
    return pd.DataFrame({name: np.where(inside, cells[name], np.nan) for name in grid.data_vars}, stations.index)
