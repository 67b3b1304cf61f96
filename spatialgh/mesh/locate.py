"""Finding the triangle that holds a point."""

import numpy as np
from scipy.spatial import KDTree

from spatialgh.mesh.geometry import Surface


class Locator:
    """Searches triangles by the distance to their centres, nearest first, one class of sizes at a time."""

    def __init__(self, surface: Surface, corners: np.ndarray) -> None:
        self.centres = surface.onto(corners.sum(1))
        radii = np.linalg.norm(corners - self.centres[:, None], axis=2).max(1)
        # The normal of the plane through the origin and each side, scaled to 1 at the opposite corner.
        start, end = np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)
        self.start, self.normals = start, np.cross(start, end - start)
        self.normals /= np.vecdot(self.normals, corners - start)[..., None]
        sizes = np.floor(np.log2(radii / radii.min()) / 1.5)
        groups = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
        self.groups = [(group, KDTree(self.centres[group]), 1.01 * radii[group].max()) for group in groups]

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Return the triangle of each point, or -1 outside the mesh."""
        found = np.full(len(points), -1)
        for group, tree, radius in self.groups:
            todo, rank = np.flatnonzero(found < 0), 0
            while len(todo):
                ranks = list(range(rank + 1, 2 * rank + 2))
                nearest = tree.query(points[todo], ranks, distance_upper_bound=radius, workers=-1)[1]
                row, column = np.nonzero(nearest < len(group))
                triangle = group[nearest[row, column]]
                weights = np.vecdot(self.normals[triangle], points[todo[row], None] - self.start[triangle])
                inside = weights.min(1) > -1e-9
                found[todo[row[inside]]] = triangle[inside]
                todo, rank = todo[(found[todo] < 0) & (nearest[:, -1] < len(group))], ranks[-1]
        return found
