"""Stations as points on the sphere, and their nearest neighbours."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from spatialgh.mesh import Sphere

SPHERE = Sphere()


def on_sphere(places: pd.DataFrame) -> np.ndarray:
    """Return the (places, 3) Cartesian coordinates of `lon` and `lat`, in km."""
    return SPHERE.embed(places[["lon", "lat"]].to_numpy(float))


def nearest_others(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the chords in km to each point's nearest `count` others, and their rows. There may be fewer."""
    chords, rows = KDTree(points).query(points, range(1, min(count + 1, len(points)) + 1))
    return chords[:, 1:], rows[:, 1:]
