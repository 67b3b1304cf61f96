"""How a field's range or sd varies: functions of the data, carried to the vertices of a mesh."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from spatialgh.language.bases import Functions
from spatialgh.language.immutable import Immutable
from spatialgh.latent.protocol import LatentModel
from spatialgh.mesh import Mesh
from spatialgh.mesh.geometry import nearest_turn
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@stored("basis.whitened")
class WhitenedBasis(Immutable):
    """A latent model's design, combined by a `root` of its covariance so that the coefficients are independent."""

    model: LatentModel
    root: np.ndarray

    def __call__(self, table: Table) -> np.ndarray:
        return self.model.design(table) @ self.root


@stored("profile.part")
class ProfilePart(Immutable):
    """Functions of some `columns`, less their `means` over the covariates."""

    columns: tuple[str, ...]
    functions: Functions
    means: np.ndarray

    @classmethod
    def of(cls, columns: list[str], functions: Functions, covariates: Table) -> ProfilePart:
        return cls(tuple(columns), functions, functions(covariates).mean(0))

    def at(self, table: Table) -> np.ndarray:
        values = self.functions(table)
        return (values.toarray() if isinstance(values, sparse.csr_array) else values) - self.means

    def on_vertices(self, mesh: Mesh, covariates: Table) -> np.ndarray:
        """Evaluate a function of place at the vertices. Average any other over the rows around each vertex."""
        if set(self.columns) <= set(mesh.coords):
            places, seen = mesh.vertices.copy(), np.column_stack([covariates.numbers(name) for name in mesh.coords])
            low, high = seen.min(0), seen.max(0)
            if mesh.radius is not None:  # in the data's own convention
                places[:, 0] = nearest_turn(places[:, 0], (low[0] + high[0]) / 2)
            return self.at(Table.of(dict(zip(mesh.coords, places.clip(low, high).T, strict=True)), mesh.coords))
        sites, values = by_place(mesh, covariates, self.at(covariates))
        weights, nearest = mesh.projector(sites).T, values[KDTree(mesh.embed(sites)).query(mesh.points)[1]]
        return (weights @ values + 1e-6 * nearest) / (weights.sum(1)[:, None] + 1e-6)


@stored("profile")
class Profile(Immutable):
    """The log of a factor at each vertex: the sum of the `offsets`, plus the `varying` parts times coefficients."""

    offsets: tuple[ProfilePart, ...] = ()
    varying: tuple[ProfilePart, ...] = ()
    covariates: Table | None = None

    def columns(self, mesh: Mesh) -> np.ndarray:
        """Return the (1 + coefficients, vertices) values, with the offset first."""
        offset = np.zeros((len(mesh), 1))
        if self.covariates is None:
            return offset.T
        offset = sum((part.on_vertices(mesh, self.covariates) for part in self.offsets), offset)
        return np.vstack([offset.T, *(part.on_vertices(mesh, self.covariates).T for part in self.varying)])


def by_place(mesh: Mesh, table: Table, values: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the distinct places, and the mean of the rows' values at each."""
    means = pd.DataFrame(values).groupby([table.numbers(name) for name in mesh.coords]).mean()
    return means.index.to_frame(index=False, name=list(mesh.coords)), means.to_numpy()
