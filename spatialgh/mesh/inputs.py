"""Checking what users build a mesh from: coordinates, lengths, vertices and triangles."""

from typing import Any

import numpy as np

from spatialgh.errors import InputError, listed
from spatialgh.mesh.geometry import EARTH_RADIUS_KM, Plane, Sphere, Surface
from spatialgh.tables import Table

GEOGRAPHIC = {("lon", "lat"), ("longitude", "latitude"), ("long", "lat")}


def surface_of(coords: Any, radius: float | None) -> Surface:
    if isinstance(coords, str) or len(coords) != 2:
        raise InputError(f'coords names two columns, such as ("lon", "lat") or ("x", "y"), not {coords!r}.')
    names = tuple(name.lower() for name in coords)
    if names[::-1] in GEOGRAPHIC:
        raise InputError(f"Longitude comes first: write coords={tuple(coords)[::-1]}.")
    return Sphere(radius or EARTH_RADIUS_KM) if radius or names in GEOGRAPHIC else Plane()


def check_lengths(**lengths: float | None) -> None:
    for name, length in lengths.items():
        if length is not None and not 0 < length < np.inf:
            raise InputError(f"{name} must be a positive length, not {length}.")


def known_places(surface: Surface, data: Any, coords: Any) -> np.ndarray:
    """Return the coordinates of the rows that have both."""
    places = coordinates(surface, Table.of(data, coords), coords)
    if not len(places := places[np.isfinite(places).all(1)]):
        raise InputError(f"No row has both of the coordinates {listed(coords)}.")
    return places


def coordinates(surface: Surface, table: Table, coords: Any) -> np.ndarray:
    coordinates = np.column_stack([table.numbers(name) for name in coords])
    if isinstance(surface, Sphere):
        table.refuse(np.abs(coordinates[:, 1]) > 90, coords[1], "is not a latitude in degrees")
        table.refuse(np.abs(coordinates[:, 0]) > 360, coords[0], "is not a longitude in degrees")
    return coordinates


def vertex_points(surface: Surface, vertices: np.ndarray) -> np.ndarray:
    if vertices.ndim != 2 or vertices.shape[1] not in (2, 3) or not np.isfinite(vertices).all():
        raise InputError(f"vertices must be finite, with two or three columns; their shape is {vertices.shape}.")
    if isinstance(surface, Sphere) and vertices.shape[1] == 3:
        if np.ptp(lengths := np.linalg.norm(vertices, axis=1)) > 1e-3 * lengths.max():
            raise InputError('These vertices are not on a sphere. For a plane, name its columns: coords=("x", "y").')
        return surface.onto(vertices)
    if vertices.shape[1] == 3 and np.ptp(vertices[:, 2]) > 0:
        raise InputError('These vertices are not in a plane. For a sphere, use coords=("lon", "lat").')
    names = ("first coordinate", "second coordinate")
    return surface.embed(coordinates(surface, Table.of(dict(zip(names, vertices.T, strict=False)), names), names))


def checked_triangles(triangles: np.ndarray, size: int) -> np.ndarray:
    if triangles.ndim != 2 or triangles.shape[1] != 3 or not len(triangles) or np.any(triangles % 1):
        raise InputError(f"triangles must be whole numbers in three columns; their shape is {triangles.shape}.")
    triangles = triangles.astype(np.int64)
    if triangles.min() < 0 or triangles.max() >= size:
        raise InputError(
            f"triangles refer to vertices {triangles.min()} to {triangles.max()}, but there are {size}, "
            "counted from 0. Subtract 1 from a mesh made in R."
        )
    if (unused := np.setdiff1d(np.arange(size), triangles)).size:
        raise InputError(f"These vertices are in no triangle: {listed(unused)}.")
    return triangles
