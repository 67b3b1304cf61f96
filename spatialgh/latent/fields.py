"""The axis of a Matern field: the plain one, and one with any smoothness, anisotropy, or varying range and sd."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from spatialgh.language.priors import OuterParameter
from spatialgh.latent.axes import KroneckerFactor, Precision
from spatialgh.latent.vertex_values import Profile
from spatialgh.mesh import Mesh
from spatialgh.mesh.shaped import LocalScales, ShapedOperator, ShapedPrecision
from spatialgh.sparse import Pattern
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

CACHED_COVARIANCES = 30_000_000  # values, over all of a field's shapes


@stored("axis.matern")
@dataclass(frozen=True, eq=False)
class Field(KroneckerFactor):
    """A Matern field of smoothness 1: Q = K C^-1 K / (4 pi kappa^2), K = kappa^2 C + G, kappa = sqrt(8) / range."""

    mesh: Mesh
    parameter: OuterParameter | float = 1.0

    @property
    def size(self) -> int:
        return len(self.mesh)

    @cached_property
    def _parts(self) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        mass, stiffness = sparse.diags_array(self.mesh.mass), self.mesh.stiffness
        squared = stiffness @ sparse.diags_array(1 / self.mesh.mass) @ stiffness
        pattern = Pattern.of(stiffness, squared)
        both = np.concatenate([np.arange(len(pattern.keys)), np.flatnonzero(pattern.multiplicity == 2)])
        upper = np.arange(len(both)) >= len(pattern.keys)
        rows, columns = pattern.rows[both], pattern.columns[both]
        values = np.array([pattern.values(matrix)[both] for matrix in (mass, stiffness, squared)])
        return (np.where(upper, columns, rows), np.where(upper, rows, columns)), values

    @property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        return self._parts[0]

    def precision(self, values: Sequence[float]) -> Precision:
        value = values[0]
        k2, parts, log_determinant = 8 / value**2, self._parts[1], self.mesh.operator.log_determinant
        return Precision.sloped(
            np.array([k2, 2, 1 / k2]) / (4 * np.pi) @ parts,
            float(log_determinant(np.log(value))),
            np.array([-k2, 0, 1 / k2]) / (2 * np.pi * value) @ parts,
            float(log_determinant(np.log(value), 1)) / value,
        )

    def design(self, table: Table) -> sparse.csr_array:
        return self.mesh.projector(table)

    @property
    def adapts(self) -> bool:
        """Whether a fit may change its mesh."""
        return self.mesh.recipe is not None

    def shape(self, values: Sequence[float]) -> LocalScales:
        return LocalScales(np.full(self.size, np.log(values[0])), np.zeros(self.size), np.zeros(2))

    def ranges(self, values: Sequence[float]) -> tuple[float, float]:
        """The typical range in its shortest and its longest direction."""
        return values[0], values[0]


@stored("axis.shaped_matern")
@dataclass(frozen=True, eq=False)
class ShapedField(Field):
    """`parameter` is the typical range, and the profiles are those of the range and of the sd.

    `roots` are the constants of the precision for this smoothness, as in `mesh.shaped`.
    """

    smoothness: float = 1.0
    roots: tuple[float, ...] = (1.0, 1.0)
    stretch: tuple[OuterParameter | float, OuterParameter | float] = (0.0, 0.0)
    profiles: tuple[Profile, Profile] = field(default=(Profile(), Profile()))

    @property
    def parameters(self) -> tuple[OuterParameter | float, ...]:
        return self.parameter, *self.stretch, *self.profiles[0].coefficients, *self.profiles[1].coefficients

    @property
    def adapts(self) -> bool:
        return super().adapts or (self.mesh.cells is not None and isinstance(self.stretch[1], OuterParameter))

    @cached_property
    def _operator(self) -> ShapedOperator:
        return ShapedOperator(self.mesh, self.smoothness, self.roots)

    @cached_property
    def _columns(self) -> list[np.ndarray]:
        return [profile.columns(self.mesh) for profile in self.profiles]

    def shape(self, values: Sequence[float]) -> LocalScales:
        parts = np.split(np.asarray(values[3:], float), [len(self.profiles[0].coefficients)])
        log_range, log_sd = (np.append(1, part) @ columns for part, columns in zip(parts, self._columns, strict=True))
        return LocalScales(log_range + np.log(values[0]), log_sd, np.asarray(values[1:3], float))

    def _at(self, values: Sequence[float]) -> ShapedPrecision:
        return ShapedPrecision(self._operator, self.shape(values))

    @property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        return self._operator.stencils[-1].rows, self._operator.stencils[-1].columns

    def precision(self, values: Sequence[float]) -> Precision:
        precision = self._at(values)

        def pull_back(cotangent: np.ndarray, weight: float) -> np.ndarray:
            by = precision.pull_back(cotangent, weight)
            profiles = (columns[1:] @ part for columns, part in zip(self._columns, by, strict=False))
            return np.concatenate([[by.log_range.sum() / values[0]], by.stretch, *profiles])

        return Precision(precision.values, precision.log_determinant, pull_back)

    def multiply(self, values: Sequence[float], x: np.ndarray) -> np.ndarray:
        return self._at(values).times(x)

    def ranges(self, values: Sequence[float]) -> tuple[float, float]:
        factor = np.exp(np.hypot(values[1], values[2]) / 2)
        return values[0] / factor, values[0] * factor

    @cached_property
    def covariances(self) -> Callable[[tuple[float, ...]], np.ndarray]:
        """Between each vertex and its neighbours, for values of the parameters."""
        return lru_cache(CACHED_COVARIANCES // (4 * self.size))(lambda values: self._at(values).covariances())
