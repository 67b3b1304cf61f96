"""The mesh that users build or bring, with its finite elements."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
from scipy import sparse

from spatialgh.errors import InputError, check_count, listed
from spatialgh.mesh import inputs
from spatialgh.mesh.build import Region, diameter, vertex_count
from spatialgh.mesh.geometry import nearest_turn, subdivide
from spatialgh.mesh.lattice import halved, lattice
from spatialgh.mesh.locate import Locator
from spatialgh.storage.kinds import stored
from spatialgh.tables import Data, Table

FIRST_VERTICES = 300


@dataclass(frozen=True)
class Recipe:
    """What a default mesh was built from, so that a fit can build a finer one."""

    region: Region
    edge: float
    margin: float


def _state(mesh: Mesh) -> dict[str, Any]:
    arguments = {"vertices": mesh.points, "triangles": mesh.triangles, "coords": mesh.coords, "radius": mesh.radius}
    return arguments | {"given": mesh.given}


def _restored(state: dict[str, Any]) -> Mesh:
    mesh = Mesh(state["vertices"], state["triangles"], state["coords"], radius=state["radius"])
    mesh.given = state["given"]
    return mesh


@stored("mesh", state=_state, restore=_restored)
class Mesh:
    """Triangles on the plane or the sphere, carrying piecewise linear functions.

    Parameters
    ----------
    vertices : (n, 2) or (n, 3)
        Coordinates. On the sphere: longitude and latitude in degrees, or 3-vectors of any length.
        On the plane a constant third column is ignored.
    triangles : (m, 3)
        Vertex numbers, counted from 0.
    coords
        The two data columns that hold coordinates. ("lon", "lat") means the sphere, with lengths in km.
    radius
        It puts the mesh on a sphere of this radius, whatever `coords` are called.

    Examples
    --------
    >>> square = sg.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]], coords=("x", "y"))
    >>> square.projector({"x": [0.5], "y": [0.25]}).toarray()
    array([[0.5 , 0.25, 0.25, 0.  ]])
    >>> float(square.integration_points()["area"].sum())
    1.0
    """

    given = True  # whether the triangles are the user's own, whose finite elements are then the model
    recipe: Recipe | None = None
    cells: np.ndarray | None = None  # of a grid, which `rising` says how its triangles halve
    rising = True

    def __init__(
        self,
        vertices: ArrayLike,
        triangles: ArrayLike,
        coords: tuple[str, str] = ("lon", "lat"),
        *,
        radius: float | None = None,
    ) -> None:
        self.coords, self.surface = tuple(coords), inputs.surface_of(coords, radius)
        self.points = inputs.vertex_points(self.surface, np.asarray(vertices, dtype=float))
        self.triangles = inputs.checked_triangles(np.asarray(triangles), len(self.points))
        self.areas = self.surface.area(*self.points[self.triangles].swapaxes(0, 1))
        if (flat := np.flatnonzero(self.areas <= 1e-12 * np.median(self.areas))).size:
            raise InputError(f"These triangles have no area: {listed(flat)}.")

    @classmethod
    def around(
        cls,
        data: Data,
        coords: tuple[str, str] = ("lon", "lat"),
        *,
        edge: float | None = None,
        margin: float | None = None,
        padding: float | None = None,
        radius: float | None = None,
    ) -> Mesh:
        """Build a mesh that is even over the data's convex hull, with a coarser band around it.

        Parameters
        ----------
        data
            A DataFrame or Dataset with the columns `coords`. Include the places you will predict at.
        edge
            The length of the inner edges. Left out, the mesh starts coarse, and each fit refines its own
            copy from the range that it finds.
        margin
            The width of the outer band, which should be about the field's range. Default: 30% of the
            data's diameter.
        padding
            How far the fine part reaches beyond the hull. Default: 2% of the diameter.
        coords, radius
            The coordinates' columns, and any sphere's radius, as for `Mesh`.

        Examples
        --------
        >>> sg.Mesh.around({"lon": [5, 9, 7], "lat": [58, 59, 62]}, edge=50).radius
        6371.0
        """
        surface = inputs.surface_of(coords, radius)
        inputs.check_lengths(edge=edge, margin=margin, padding=padding)
        points = surface.embed(inputs.known_places(surface, data, coords))
        span = max(diameter(surface, points), padding or 0, edge or 0)
        if span == 0:
            raise InputError("All rows are at one place, so the mesh has no size. Give edge=.")
        region = Region.around(surface, points, max(padding or 0.02 * span, 1e-3 * span))
        first_edge = max(np.sqrt(vertex_count(region.area(), 1) / FIRST_VERTICES), span / 100)
        recipe = Recipe(region, edge or float(first_edge), margin or 0.3 * span)
        mesh = cls._following(recipe, coords, np.inf)
        mesh.recipe = recipe if edge is None else None
        return mesh

    @classmethod
    def from_grid(
        cls,
        data: Data,
        coords: tuple[str, str] = ("lon", "lat"),
        *,
        every: int = 1,
        margin: float | None = None,
        radius: float | None = None,
    ) -> Mesh:
        """Build a mesh whose vertices are the nodes of a grid, with ever wider rows and columns around it.

        Parameters
        ----------
        data
            A Dataset on the axes `coords`, or a table of a grid's cells. It may have gaps.
        every
            The mesh keeps one row and one column in this many.
        margin
            The width of the outer band, which should be about the field's range. Default: 10% of the
            grid's diameter.
        coords, radius
            The coordinates' columns, and any sphere's radius, as for `Mesh`.

        Examples
        --------
        >>> cells = {"x": np.tile(np.arange(4), 3), "y": np.repeat(np.arange(3), 4)}
        >>> sg.Mesh.from_grid(cells, ("x", "y"), margin=1)
        Mesh(30 vertices on the plane, coords=('x', 'y'))
        """
        surface = inputs.surface_of(coords, radius)
        inputs.check_lengths(margin=margin)
        check_count("every", every)
        places = inputs.known_places(surface, data, coords)
        margin = margin or 0.1 * diameter(surface, surface.embed(places))
        return cls._halving(*lattice(surface, places, every, margin), True, coords, surface.radius)

    @classmethod
    def _halving(cls, vertices: np.ndarray, cells: np.ndarray, rising: bool, coords: Any, radius: Any) -> Mesh:
        mesh = cls(vertices, halved(cells, rising), coords, radius=radius)
        mesh.cells, mesh.rising, mesh.given = cells, rising, False
        return mesh

    def cut_along(self, stretch: float) -> Mesh:
        """Return a grid's mesh with its cells cut along the diagonal that a field is stretched in.

        Parameters
        ----------
        stretch
            It is positive for the diagonal from south-west to north-east, and negative for the other.
        """
        if self.cells is None or abs(stretch) < 0.05 or (stretch > 0) == self.rising:
            return self
        return self._halving(self.points, self.cells, stretch > 0, self.coords, self.radius)

    @classmethod
    def _following(cls, recipe: Recipe, coords: Any, outer_edge: float) -> Mesh:
        points, triangles = recipe.region.mesh(recipe.edge, recipe.margin, outer_edge)
        mesh = cls(points, triangles, coords, radius=recipe.region.surface.radius)
        mesh.recipe, mesh.given = recipe, False
        return mesh

    def rebuilt(self, recipe: Recipe, outer_edge: float) -> Mesh:
        """Return a default mesh that is built again, as a fit does to refine it.

        Parameters
        ----------
        recipe
            The region, the inner edge and the margin.
        outer_edge
            The longest edge within the margin.
        """
        return self._following(recipe, self.coords, outer_edge)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        where = type(self.surface).__name__.lower()
        return f"Mesh({len(self):,} vertices on the {where}, coords={self.coords})"

    @property
    def vertices(self) -> np.ndarray:
        """The (n, 2) coordinates of the vertices."""
        return self.surface.coordinates(self.points)

    @property
    def radius(self) -> float | None:
        """The sphere's radius; None on the plane."""
        return self.surface.radius

    @property
    def is_open(self) -> bool:
        """Whether it has a boundary. By Euler's formula, a whole sphere has 2n - 4 triangles."""
        return len(self.triangles) < 2 * len(self) - 4 or self.radius is None

    @cached_property
    def mass(self) -> np.ndarray:
        """The lumped mass matrix's diagonal: the area that each vertex stands for."""
        return np.bincount(self.triangles.ravel(), np.repeat(self.areas / 3, 3), len(self))

    @cached_property
    def edge(self) -> float:
        """The length of a typical edge."""
        return float(np.sqrt(np.median(self.mass) / (3**0.5 / 2)))

    @cached_property
    def stiffness(self) -> sparse.csr_array:
        """The stiffness matrix G, where G_ij is the integral of grad(phi_i) . grad(phi_j) over flat triangles."""
        sides = self._sides()
        return self._assembled(sides @ sides.swapaxes(1, 2))

    def directional_stiffness(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Return G_xx - G_yy and G_xy + G_yx, where x points east on the sphere."""
        east, north = self.surface.directions(self.points[self.triangles].sum(1))
        x, y = np.moveaxis(self._sides() @ np.stack([north, -east], axis=2), 2, 0)  # a gradient is a side, turned
        mixed = x[:, :, None] * y[:, None]
        difference = x[:, :, None] * x[:, None] - y[:, :, None] * y[:, None]
        return self._assembled(difference), self._assembled(mixed + mixed.swapaxes(1, 2))

    def _sides(self) -> np.ndarray:
        """Return the side opposite each corner, over twice the root of its triangle's area."""
        corners = self.points[self.triangles]
        sides = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
        return sides / np.sqrt(2 * np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1))[:, None, None]

    def _assembled(self, local: np.ndarray) -> sparse.csr_array:
        rows, columns = np.repeat(self.triangles, 3, axis=1), np.tile(self.triangles, 3)
        return sparse.csr_array((local.ravel(), (rows.ravel(), columns.ravel())), shape=(len(self),) * 2)

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.surface, self.points[self.triangles])

    def embed(self, data: Data) -> np.ndarray:
        """Return the rows' places as (rows, 3) points on the surface.

        Parameters
        ----------
        data
            A DataFrame or Dataset with the mesh's coordinates.
        """
        return self.surface.embed(inputs.coordinates(self.surface, Table.of(data, self.coords), self.coords))

    def projector(self, data: Data) -> sparse.csr_array:
        """Return the (rows, vertices) matrix that interpolates to the rows' places.

        A row outside the mesh, or without coordinates, is empty.

        Parameters
        ----------
        data
            A DataFrame or Dataset with the mesh's coordinates.
        """
        return self.projector_at(self.embed(data))

    def projector_at(self, points: np.ndarray) -> sparse.csr_array:
        """Return the same matrix for points on the surface.

        Parameters
        ----------
        points
            A (rows, 3) array, as `embed` gives it.
        """
        triangle = np.full(len(points), -1)
        known = np.isfinite(points).all(1)
        triangle[known] = self._locator.locate(points[known])
        inside = triangle >= 0
        vertices = self.triangles[triangle[inside]]
        corners = self.points[vertices]
        weights = self.surface.area(points[inside, None], np.roll(corners, -1, 1), np.roll(corners, -2, 1))
        weights[weights < 1e-8 * weights.max(1, keepdims=True)] = 0  # a row on a vertex then takes that one alone
        weights /= weights.sum(1, keepdims=True)
        starts = np.concatenate([[0], np.cumsum(3 * inside)])
        return sparse.csr_array((weights.ravel(), vertices.ravel(), starts), shape=(len(points), len(self)))

    def integration_points(self, region: shapely.Geometry | None = None) -> pd.DataFrame:
        """Return points, with an `area` each, for integrals over the mesh.

        Parameters
        ----------
        region
            A shapely polygon in the mesh's coordinates, to integrate over its inside alone.
        """
        corners = subdivide(self.surface, self.points[self.triangles])
        areas = self.surface.area(*corners.swapaxes(0, 1))
        places = np.array(self.surface.coordinates(self.surface.onto(corners.sum(1))))
        if region is not None:
            outlines = np.array(self.surface.coordinates(corners.reshape(-1, 3))).reshape(-1, 3, 2)
            if self.radius is not None:  # keep each triangle in one piece, on the region's side of the dateline
                places[:, 0] = nearest_turn(places[:, 0], (region.bounds[0] + region.bounds[2]) / 2)
                outlines[..., 0] = nearest_turn(outlines[..., 0], places[:, :1])
            cells = shapely.polygons(outlines)
            if shapely.difference(region, shapely.union_all(cells)).area > 1e-3 * region.area:
                raise InputError("The region reaches outside the mesh. Build the mesh around the whole region.")
            parts = shapely.intersection(cells, region)
            share = shapely.area(parts) / shapely.area(cells)
            kept = share > 1e-9
            places, areas = shapely.get_coordinates(shapely.centroid(parts[kept])), (areas * share)[kept]
        return pd.DataFrame(places, columns=list(self.coords)).assign(area=areas)


def uncovered(projector: sparse.csr_array) -> np.ndarray:
    """Return which rows of a projector lie outside the mesh, or have no coordinates."""
    return np.diff(projector.indptr) == 0
