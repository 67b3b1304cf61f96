"""The two surfaces that meshes cover. Points are (n, 3) arrays on both.

The plane is z = 1, so that on either surface a point lies in a triangle exactly when it is a
non-negative combination of the corners.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull, Delaunay, KDTree

EARTH_RADIUS_KM = 6371.0


@dataclass(frozen=True)
class Plane:
    radius = None

    def embed(self, coordinates: np.ndarray) -> np.ndarray:
        return np.column_stack([coordinates, np.ones(len(coordinates))])

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        return points[:, :2]

    def onto(self, points: np.ndarray) -> np.ndarray:
        """Put combinations of points back on the surface."""
        return points / points[..., 2:]

    def length(self, chord: np.ndarray) -> np.ndarray:
        """Return the distance along the surface that a straight distance stands for."""
        return chord

    def area(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        return np.abs(np.cross(b - a, c - a)[..., 2]) / 2

    def directions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return unit vectors along the first and the second coordinate."""
        return np.broadcast_to([1.0, 0, 0], points.shape), np.broadcast_to([0, 1.0, 0], points.shape)

    def ring(self, points: np.ndarray, distance: float, angles: np.ndarray) -> np.ndarray:
        """Return the points at `distance` from each point, in the directions `angles`."""
        steps = distance * np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
        return (points[:, None] + steps).reshape(-1, 3)

    def hull_sides(self, points: np.ndarray) -> np.ndarray:
        """Return a vector n for each side of the convex hull, such that n . p is p's height above that side."""
        middle = points[:, :2].mean(0)
        sides = ConvexHull(points[:, :2] - middle).equations
        return np.column_stack([sides[:, :2], sides[:, 2] - sides[:, :2] @ middle])

    def height(self, product: np.ndarray) -> np.ndarray:
        """Return the distance from a side, given n . p."""
        return product

    def seeds(self, points: np.ndarray, reach: float, edge: float) -> np.ndarray:
        """Return the (m, 3, 3) corners of triangles that halve down to `edge`, and cover `reach` around the points."""
        low, high = points.min(0), points.max(0)
        side = edge * 2 ** np.ceil(np.log2((np.linalg.norm(high - low) + 2 * reach) / edge))
        rim = self.ring((low + high)[None] / 2, side, np.arange(6) * np.pi / 3)
        return np.stack([np.broadcast_to((low + high) / 2, (6, 3)), rim, np.roll(rim, 1, axis=0)], axis=1)

    def triangulate(self, points: np.ndarray) -> np.ndarray:
        """Return Delaunay's triangles. A slight shear chooses for four points on a circle, so that rounding cannot."""
        return Delaunay((points[:, :2] - points[:, :2].mean(0)) @ [[1, 7e-4], [0, 1.001]]).simplices


@dataclass(frozen=True)
class Sphere:
    radius: float = EARTH_RADIUS_KM

    def embed(self, coordinates: np.ndarray) -> np.ndarray:
        lon, lat = np.radians(coordinates).T
        return self.radius * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points.T
        return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))

    def onto(self, points: np.ndarray) -> np.ndarray:
        return self.radius * _unit(points)

    def length(self, chord: np.ndarray) -> np.ndarray:
        return 2 * self.radius * np.arcsin(np.minimum(chord / (2 * self.radius), 1))

    def area(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        """Return the spherical excess, by the formula of Van Oosterom and Strackee."""
        volume = np.abs(np.vecdot(a, np.cross(b - a, c - a))) / self.radius
        dots = self.radius**2 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a)
        return 2 * self.radius**2 * np.arctan2(volume, dots)

    def directions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lon = np.arctan2(points[:, 1], points[:, 0])
        east = np.column_stack([-np.sin(lon), np.cos(lon), np.zeros_like(lon)])
        return east, np.cross(_unit(points), east)

    def ring(self, points: np.ndarray, distance: float, angles: np.ndarray) -> np.ndarray:
        up = _unit(points)
        east = _unit(np.cross(up, np.eye(3)[np.abs(up).argmin(1)]))
        steps = np.cos(angles)[:, None, None] * east + np.sin(angles)[:, None, None] * np.cross(up, east)
        turn = min(distance / self.radius, np.pi / 2)
        return self.radius * (np.cos(turn) * up + np.sin(turn) * steps).reshape(-1, 3)

    def hull_sides(self, points: np.ndarray) -> np.ndarray:
        """Return the hull's faces through the centre. There are none if no hemisphere holds all the points."""
        hull = ConvexHull(np.vstack([np.zeros(3), points / self.radius]))
        return hull.equations[(hull.simplices == 0).any(1), :3]

    def height(self, product: np.ndarray) -> np.ndarray:
        return self.radius * np.arcsin(np.clip(product / self.radius, -1, 1))

    def seeds(self, points: np.ndarray, reach: float, edge: float) -> np.ndarray:
        """Return an icosahedron whose faces are cut so that halving ends near `edge`."""
        golden = (1 + 5**0.5) / 2
        signs = itertools.product([-1, 1], [-golden, golden], range(3))
        corners = self.onto(np.array([np.roll([0, a, b], shift) for a, b, shift in signs]))
        cuts = 1.2 * self.radius / edge
        parts = int(np.ceil(cuts / 2 ** max(0, np.ceil(np.log2(cuts / 16)))))
        weights = np.array([(i, j, parts - i - j) for i in range(parts + 1) for j in range(parts + 1 - i)])
        vertices = self.onto(weights @ corners[self.triangulate(corners)]).reshape(-1, 3)
        vertices = distinct(vertices, self.radius * 1e-6)
        return vertices[self.triangulate(vertices)]

    def triangulate(self, points: np.ndarray) -> np.ndarray:
        """Return Delaunay's triangles, for points all over the sphere."""
        return ConvexHull(points).simplices


type Surface = Plane | Sphere


def distinct(points: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the points without those that repeat an earlier one."""
    repeats = KDTree(points).query_pairs(tolerance, output_type="ndarray")[:, 1]
    return np.delete(points, repeats, axis=0)


def unbroken(lon: np.ndarray) -> np.ndarray:
    """Return longitudes in one run that starts after their widest gap. Those that are so stay as they are."""
    turned = np.unique(lon % 360)
    gaps = np.diff(turned, prepend=turned[-1] - 360)
    if 360 - np.ptp(lon) >= 0.99 * gaps.max():
        return lon
    return nearest_turn(lon, (turned[gaps.argmax()] + (360 - gaps.max()) / 2 + 180) % 360 - 180)


def nearest_turn(lon: np.ndarray, middle: float | np.ndarray) -> np.ndarray:
    """Return the same longitudes, within 180 degrees of `middle`."""
    return lon + 360 * np.round((middle - lon) / 360)


def subdivide(surface: Surface, corners: np.ndarray) -> np.ndarray:
    """Cut each triangle of `corners` (m, 3, 3) into four."""
    a, b, c = corners.swapaxes(0, 1)
    ab, bc, ca = (surface.onto(ends) for ends in (a + b, b + c, c + a))
    return np.concatenate([np.stack(t, axis=1) for t in ((a, ab, ca), (ab, b, bc), (ca, bc, c), (ab, bc, ca))])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
