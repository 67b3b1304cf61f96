"""Linear constraints C x = 0, met exactly by a change of variables.

With x = B z for a basis B of the null space of C, z has the precision B' Q B and the design A B. That is a proper
latent model even where Q is intrinsic, so inference never sees a constraint. B is a wavelet basis whose vanishing
moments are the constraints. It is orthonormal, which keeps the conditioning of Q, and each of its rows has about
log2(size) entries for each constraint that the row is in.
"""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from spatialgh.latent.protocol import LatentModel
from spatialgh.sparse.products import Stencil
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@stored("model.constrained")
class Constrained(LatentModel):
    """The coefficients z of a model's values x = `basis` z."""

    model: LatentModel
    basis: sparse.csr_array

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @cached_property
    def stencil(self) -> Stencil:
        return Stencil.of(sparse.csr_array(abs(self.basis).T @ self.model.stencil.matrix() @ abs(self.basis)))

    def precision(self, *values: float) -> sparse.csr_array:
        return self.basis.T @ (self.model.stencil.matrix(self.model.entries(values)) @ self.basis)

    def design(self, table: Table) -> sparse.csr_array:
        return self.model.checked_design(table) @ self.basis

    def extended(self, table: Table) -> tuple[Self, np.ndarray]:
        model, places = self.model.checked_extension(table)
        if model is self.model:
            return self, np.arange(self.size)
        identity = sparse.eye_array(model.size, format="csc")
        new = np.setdiff1d(np.arange(model.size), places)
        basis = sparse.hstack([identity[:, places] @ self.basis, identity[:, new]], format="csr")
        return replace(self, model=model, basis=basis), np.arange(self.size)


def null_space(constraints: sparse.csr_array, order: np.ndarray) -> sparse.csr_array:
    """Return a sparse orthonormal basis of the x with `constraints` x = 0. Repeated constraints do no harm.

    Values that are close in `order` share basis vectors, so it should keep the neighbours in the precision together.
    """
    involved = constraints != 0
    graph = sparse.block_array([[None, involved.T], [involved, None]])
    group_of_value, group_of_constraint = np.split(connected_components(graph)[1], [len(order)])
    identity = sparse.eye_array(len(order), format="csc")
    columns = [identity[:, ~np.isin(group_of_value, group_of_constraint)]]
    for group in np.intersect1d(group_of_value, group_of_constraint):
        rows = order[group_of_value[order] == group]
        dense = constraints[group_of_constraint == group][:, rows].toarray()
        wavelets: list[tuple[int, np.ndarray]] = []
        _split(linalg.orth(dense.T / np.abs(dense).max(1)), 0, wavelets)
        if wavelets:
            supports = [rows[first : first + len(vector)] for first, vector in wavelets]
            parts = np.concatenate([vector for _, vector in wavelets]), np.concatenate(supports)
            starts = np.cumsum([0, *map(len, supports)])
            columns.append(sparse.csc_array((*parts, starts), (len(order), len(wavelets))))
    basis = sparse.hstack(columns, format="csr")
    basis.eliminate_zeros()
    return basis


def _split(moments: np.ndarray, first: int, wavelets: list[tuple[int, np.ndarray]]) -> np.ndarray:
    """Add to `wavelets` the vectors on a run of values that meet the constraints, and return those that are left.

    `moments` is the (run, k) part of the constraints, and the run starts at the value `first`.
    """
    count, half = moments.shape[1], len(moments) // 2
    if len(moments) <= count:
        return np.eye(len(moments))
    left, right = _split(moments[:half], first, wavelets), _split(moments[half:], first + half, wavelets)
    rotation = np.linalg.qr(np.vstack([left.T @ moments[:half], right.T @ moments[half:]]), "complete").Q
    vectors = np.vstack([left @ rotation[: left.shape[1]], right @ rotation[left.shape[1] :]])
    wavelets += [(first, vector) for vector in vectors.T[count:]]
    return vectors[:, :count]
