"""Telling the sea from land in an elevation model that gives both as 0 m.

Land at sea level is narrow or speckled, and it slopes gently into its surroundings. So a patch is sea only if it is
too wide to be land, or if it is open to the outside and meets the land at a step.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage
from scipy.spatial import KDTree

from spatialgh.mesh.geometry import Sphere

SEA = "taken_for_sea"  # a coordinate of the places, with the values below
SEA_COUNT = "cells_taken_for_sea"  # an attribute of places and of results
LAND, INSHORE, OCEAN = 0, 1, 2
OCEAN_KM = 200.0  # no land is at exactly 0 m over a square of this side
OPEN_WATER_KM = 50.0
STEEP_SHORE_METRES = 10.0
SEA_LEVEL_METRES = 1.0  # a station below this is at sea level
FEWEST_CELLS = 25
NEIGHBOURS = np.ones((3, 3), bool)
# The standard names of land-sea masks, each with its value on land.
MASKS = {"land_binary_mask": 1, "land_area_fraction": 1, "sea_binary_mask": 0, "sea_area_fraction": 0}


def sea_coordinate(dims: Any, kinds: np.ndarray) -> xr.Variable:
    about = {
        "long_name": "cell of 0 m that was taken for sea",
        "flag_values": np.array([LAND, INSHORE, OCEAN], np.int8),
        "flag_meanings": "land inshore_water ocean",
    }
    return xr.Variable(dims, kinds.astype(np.int8), about)


def find_sea(elevation: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """LAND, INSHORE or OCEAN for each cell of a grid, judged by the shapes of its patches of 0 m."""
    zero, kinds = elevation == 0, np.zeros(elevation.shape, np.int8)
    if min(zero.shape) < 2 or not (np.abs(elevation) > 0).any():
        return kinds
    outside = np.pad(np.isnan(elevation), 1, constant_values=True)
    at_edge = ndimage.binary_dilation(outside, NEIGHBOURS)[1:-1, 1:-1]

    # Opening parts the water from the specks and strips of low land that touch it.
    patches = ndimage.label(ndimage.binary_opening(zero, NEIGHBOURS))[0]
    cell_km = _cell_sizes(lon, lat)
    large = np.bincount(patches.ravel()) >= FEWEST_CELLS
    open_water = _holding(patches, _squares(zero, OPEN_WATER_KM / cell_km)) & _holding(patches, at_edge)
    kinds[(large & open_water)[patches]] = INSHORE
    kinds[(large & _holding(patches, _squares(zero, OCEAN_KM / cell_km)))[patches]] = OCEAN

    patches = ndimage.label(zero & (kinds == LAND))[0]
    large = np.bincount(patches.ravel()) >= FEWEST_CELLS
    beside_sea = _holding(patches, ndimage.binary_dilation(kinds != LAND))
    opens = beside_sea | (large & _holding(patches, at_edge))
    kinds[(opens & _steep(patches, elevation))[patches]] = INSHORE
    return kinds


def _cell_sizes(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """The usual distance in km between cells, along each axis."""
    sizes = []
    for axis in (0, 1):
        middle = lon.shape[1 - axis] // 2
        line = np.column_stack([np.take(values, middle, 1 - axis) for values in (lon, lat)]).astype(float)
        steps = np.linalg.norm(np.diff(Sphere().embed(line), axis=0), axis=1)
        sizes.append(np.median(steps[steps > 0]) if (steps > 0).any() else 1e-3)
    return np.array(sizes)


def _squares(zero: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The centres of the squares that hold nothing but 0 m. `sides` is in cells."""
    cells = np.clip(np.ceil(sides), 3, np.array(zero.shape) + 1).astype(int)
    return ndimage.minimum_filter(zero, cells, mode="constant")


def _holding(patches: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each patch's number, whether it holds any of the cells. The number 0 is no patch."""
    found = np.bincount(patches[cells], minlength=patches.max() + 1) > 0
    found[0] = False
    return found


def _steep(patches: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    """For each patch's number, whether most of its shore is well above it."""
    shore = np.where(np.abs(elevation) > 0, ndimage.maximum_filter(patches, footprint=NEIGHBOURS), 0)
    length, high = (
        np.bincount(cells, minlength=patches.max() + 1)
        for cells in (shore.ravel(), shore[elevation >= STEEP_SHORE_METRES])
    )
    return high > length / 2


def sea_by_mask(elevation: np.ndarray, mask: np.ndarray, standard_name: str) -> np.ndarray:
    """The cells of 0 m that the grid's own land-sea mask gives as mostly sea. A fraction may be in per cent."""
    share = mask / (100 if np.nanmax(mask, initial=0) > 1.5 else 1)
    land = share if MASKS[standard_name] else 1 - share
    return np.where((elevation == 0) & (land < 0.5), OCEAN, LAND)


def with_stations_on_land(places: xr.Dataset, stations: pd.DataFrame) -> xr.Dataset:
    """A station shows that its own cell is land. One at sea level, and off the shore, shows it of an inshore patch.

    A station on the coast or on an islet often falls in a cell of the sea, and says nothing of the rest.
    """
    if SEA not in places.coords or not places[SEA].any():
        return places
    kinds = places[SEA].to_numpy().copy()
    lon, lat = (places[name].variable.set_dims(places[SEA].sizes).to_numpy() for name in ("lon", "lat"))
    centres = Sphere().embed(np.nan_to_num(np.column_stack([lon.ravel(), lat.ravel()])).astype(float))
    stations = stations.reindex(columns=["lon", "lat", "elevation"]).dropna(subset=["lon", "lat"])
    points = Sphere().embed(stations[["lon", "lat"]].to_numpy(float))
    reach = np.hypot(*_cell_sizes(lon, lat)) / 2
    cells = KDTree(centres, balanced_tree=False).query(points, distance_upper_bound=reach)[1]
    numbers = np.arange(kinds.size).reshape(kinds.shape)
    occupied, low = np.isin(numbers, cells), np.isin(numbers, cells[~(stations["elevation"] >= SEA_LEVEL_METRES)])
    off_shore = ndimage.binary_erosion(kinds != LAND, NEIGHBOURS, border_value=1)
    patches = ndimage.label(kinds == INSHORE)[0]
    land = (occupied & (kinds != LAND)) | _holding(patches, low & off_shore)[patches]
    kinds[land] = LAND
    elevation = places["elevation"].variable
    restored = elevation.copy(data=np.where(land, 0, elevation))
    return places.assign(elevation=restored).assign_coords({SEA: sea_coordinate(places[SEA].dims, kinds)})


def describe_sea(result: xr.Dataset) -> str:
    """A sentence on how much of a grid was taken for sea. It is empty for sites."""
    count = result.attrs.get(SEA_COUNT)
    return "" if count is None else f"{count:,} cells of 0 m were taken for sea."
