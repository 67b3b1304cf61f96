"""Triangulations of the plane and the sphere, their finite elements, and projection onto them."""

from spatialgh.mesh.geometry import EARTH_RADIUS_KM, Plane, Sphere
from spatialgh.mesh.mesh import Mesh, uncovered

__all__ = ["EARTH_RADIUS_KM", "Mesh", "Plane", "Sphere", "uncovered"]
