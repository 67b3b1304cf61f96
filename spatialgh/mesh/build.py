"""Graded meshes: even over the convex hull of the data, and coarser with distance from it."""

from dataclasses import dataclass

import numpy as np

from spatialgh.errors import InputError
from spatialgh.mesh.geometry import Surface, distinct, subdivide

MOST_VERTICES = 2_000_000
GROWTH = 0.4  # of the edge length, for each unit of distance from the hull


@dataclass(frozen=True, eq=False)
class Region:
    """The convex hull of some points, padded so that even one point or a line has an inside."""

    surface: Surface
    outline: np.ndarray  # points that span the hull
    sides: np.ndarray

    @classmethod
    def around(cls, surface: Surface, points: np.ndarray, padding: float) -> "Region":
        cells = np.floor((points - points.min(0)) / (padding / 4)).astype(np.int64)
        thinned = points[np.unique(np.ravel_multi_index(cells.T, cells.max(0) + 1), return_index=True)[1]]
        # A thinned point stands for others up to 0.43 paddings away.
        outline = surface.ring(thinned, padding, np.arange(16) * np.pi / 8)
        sides = surface.hull_sides(outline)
        return cls(surface, outline, sides)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """How far outside each point lies; 0 inside."""
        product = np.zeros(len(points))
        for side in self.sides:
            np.maximum(product, points @ side, out=product)
        return self.surface.height(product)

    def area(self) -> float:
        """The area, counted on a lattice to within a few per cent."""
        corners = self.surface.seeds(self.outline, 0, edge := diameter(self.surface, self.outline) / 100)
        while (size := _sizes(corners).mean()) > 1.4 * edge:
            corners = subdivide(self.surface, corners[self._distance_of(corners) < size])
        return float(self.surface.area(*corners[self._distance_of(corners) == 0].swapaxes(0, 1)).sum())

    def mesh(self, edge: float, margin: float, outer_edge: float) -> tuple[np.ndarray, np.ndarray]:
        """Vertices and triangles: nested halvings give the vertices, and Delaunay joins them."""
        if (count := vertex_count(self.area(), edge)) > MOST_VERTICES:
            raise InputError(
                f"An edge of {edge:g} would need about {count:,.0f} vertices, and the limit is "
                f"{MOST_VERTICES:,}. Lengths are in km on the sphere, and in the coordinates' units on the plane."
            )
        corners = self.surface.seeds(self.outline, 2 * margin + 4 * edge, edge)
        finished, size = [], _sizes(corners).mean()
        while size > 1.4 * edge:
            gap = np.maximum(self._distance_of(corners) - 0.6 * size, 0)
            wanted = edge + GROWTH * gap
            wanted = np.minimum(wanted, outer_edge + GROWTH * np.maximum(gap - margin, 0))
            finished.append(corners[size <= 1.4 * wanted])
            corners, size = subdivide(self.surface, corners[size > 1.4 * wanted]), size / 2
        vertices = distinct(np.concatenate([*finished, corners]).reshape(-1, 3), edge * 1e-3)
        triangles = self.surface.triangulate(vertices)
        triangles = triangles[self.distance(vertices)[triangles].min(1) <= margin]
        triangles = triangles[self.surface.area(*vertices[triangles].swapaxes(0, 1)) > 1e-3 * edge**2]
        used, triangles = np.unique(triangles, return_inverse=True)
        return vertices[used], triangles.reshape(-1, 3)

    def _distance_of(self, corners: np.ndarray) -> np.ndarray:
        return self.distance(self.surface.onto(corners.sum(1)))


def diameter(surface: Surface, points: np.ndarray) -> float:
    """Nearly the largest distance between two points: the farthest from the farthest from the first."""
    end = points[np.linalg.norm(points - points[0], axis=1).argmax()]
    return float(surface.length(np.linalg.norm(points - end, axis=1).max()))


def vertex_count(area: float, edge: float) -> float:
    return area / (3**0.5 / 2 * edge**2)


def _sizes(corners: np.ndarray) -> np.ndarray:
    return np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).mean(1)
