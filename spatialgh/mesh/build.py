"""Graded meshes: even over the convex hull of the data, and coarser with distance from it."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from spatialgh.errors import InputError
from spatialgh.mesh.geometry import Surface, distinct, subdivide

MOST_VERTICES = 2_000_000
MOST_CLUSTERS = 30
GROWTH = 0.4  # of the edge length, for each unit of distance from the hull
ASKEW = np.sqrt([0.2, 0.07, 0.03])  # no lattice lines up with it, so it breaks ties that order or rounding would


@dataclass(frozen=True, eq=False)
class Hull:
    """The convex hull of some points, padded so that even one point or a line has an inside."""

    surface: Surface
    outline: np.ndarray  # points that span the hull
    sides: np.ndarray

    @classmethod
    def around(cls, surface: Surface, points: np.ndarray, padding: float) -> Hull:
        # A thinned point stands for others up to 0.43 paddings away.
        outline = surface.ring(points[_thinned(points, padding / 4)[0]], padding, np.arange(16) * np.pi / 8)
        return cls(surface, outline, surface.hull_sides(outline))

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Return how far outside each point lies, which is 0 inside."""
        product = np.zeros(len(points))
        for side in self.sides:
            np.maximum(product, points @ side, out=product)
        return self.surface.height(product)

    @cached_property
    def area(self) -> float:
        """The area, counted on a lattice to within a few per cent."""
        corners = self.surface.seeds(self.outline, 0, edge := diameter(self.surface, self.outline) / 100)
        while (size := _sizes(corners).mean()) > 1.4 * edge:
            corners = subdivide(self.surface, corners[self.distance(_centres(self.surface, corners)) < size])
        inside = corners[self.distance(_centres(self.surface, corners)) == 0]
        return float(self.surface.area(*inside.swapaxes(0, 1)).sum())


@dataclass(frozen=True, eq=False)
class Region:
    """Where a mesh is fine: the hull of the `points`, or one for each cluster of them."""

    surface: Surface
    points: np.ndarray
    hulls: tuple[Hull, ...]

    @classmethod
    def around(cls, surface: Surface, points: np.ndarray, padding: float) -> Region:
        return cls(surface, points, (Hull.around(surface, points, padding),))

    def clustered(self, gap: float, padding: float) -> Region:
        """Give a hull to each cluster that lies over `gap` from the others. The gap grows until they are few."""
        kept, cell_of = _thinned(self.points, gap / 2)
        near = KDTree(self.points[kept]).query_pairs(2 * gap, output_type="ndarray")
        count, labels = connected_components(sparse.coo_array((np.ones(len(near)), near.T), (len(kept),) * 2))
        if count > MOST_CLUSTERS:
            return self.clustered(2 * gap, padding)
        clusters = (self.points[labels[cell_of] == label] for label in range(count))
        hulls = (Hull.around(self.surface, part, max(padding, diameter(self.surface, part) / 50)) for part in clusters)
        return Region(self.surface, self.points, tuple(hulls))

    @property
    def outline(self) -> np.ndarray:
        return np.concatenate([hull.outline for hull in self.hulls])

    def distance(self, points: np.ndarray) -> np.ndarray:
        return reduce(np.minimum, (hull.distance(points) for hull in self.hulls))

    def area(self) -> float:
        return sum(hull.area for hull in self.hulls)

    def mesh(self, edge: float, margin: float, outer_edge: float) -> tuple[np.ndarray, np.ndarray]:
        """Return vertices and triangles. Nested halvings give the vertices, and Delaunay's method joins them."""
        if (count := vertex_count(self.area(), edge)) > MOST_VERTICES:
            raise InputError(
                f"An edge of {edge:g} would need about {count:,.0f} vertices, and the limit is "
                f"{MOST_VERTICES:,}. Lengths are in km on the sphere, and in the coordinates' units on the plane."
            )
        corners = self.surface.seeds(self.outline, 2 * margin + 4 * edge, edge)
        finished, size = [], _sizes(corners).mean()
        while size > 1.4 * edge:
            gap = np.maximum(self.distance(_centres(self.surface, corners)) - 0.6 * size, 0)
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


def diameter(surface: Surface, points: np.ndarray) -> float:
    """Estimate the largest distance between two points, from the one that is farthest from the middle."""
    middle = points.min(0) + np.ptp(points, axis=0) * (0.5 + ASKEW / 100)
    end = points[np.linalg.norm(points - middle, axis=1).argmax()]
    return float(surface.length(np.linalg.norm(points - end, axis=1).max()))


def local_span(surface: Surface, points: np.ndarray) -> float:
    """Return the diameter, or less if the points lie in tight clusters or a few of them stray."""
    each = np.unique(((points - points.min(0)) * ASKEW).sum(1), return_index=True)[1]
    places = points[np.random.default_rng(0).permutation(each)[:2000]]
    rank = max(len(places) // 20, 10)  # in an even square, that neighbour is a tenth of the diameter away
    return min(diameter(surface, points), 25 * float(np.median(KDTree(places).query(places, [rank + 1])[0])))


def vertex_count(area: float, edge: float) -> float:
    return area / (3**0.5 / 2 * edge**2)


def _sizes(corners: np.ndarray) -> np.ndarray:
    return np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).mean(1)


def _centres(surface: Surface, corners: np.ndarray) -> np.ndarray:
    return surface.onto(corners.sum(1))


def _thinned(points: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """Return one point in each occupied cube of this side, whatever their order, and each point's cube's number."""
    scaled = (points - points.min(0)) / side + ASKEW
    cells = np.floor(scaled).astype(np.int64)
    occupied, cube = np.unique(np.ravel_multi_index(cells.T, cells.max(0) + 1), return_inverse=True)
    height, greatest = (scaled * ASKEW).sum(1), np.zeros(len(occupied))
    np.maximum.at(greatest, cube, height)
    highest, kept = np.flatnonzero(height == greatest[cube]), np.empty_like(occupied)
    kept[cube[highest]] = highest
    return kept, cube
