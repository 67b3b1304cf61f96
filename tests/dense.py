"""Dense Matern covariances, built from the finite elements alone."""

import numpy as np

import spatialgh as sg


def own_triangles(mesh):
    """The same mesh as the user's own, so that a field stays on it and has the covariances below."""
    return sg.Mesh(mesh.vertices, mesh.triangles, mesh.coords)


def vertex_covariance(mesh, reach):
    operator = np.linalg.inv(8 / reach**2 * np.diag(mesh.mass) + mesh.stiffness.toarray())
    return 32 * np.pi / reach**2 * operator * mesh.mass @ operator


def covariance(mesh, table, reach):
    projector = mesh.projector(table).toarray()
    return projector @ vertex_covariance(mesh, reach) @ projector.T


def correlation(mesh, table, reach):
    matrix = covariance(mesh, table, reach)
    return matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
