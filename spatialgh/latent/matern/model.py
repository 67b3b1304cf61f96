"""The latent model of a Matern field: its values at the vertices of a mesh."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from spatialgh.errors import InputError, listed
from spatialgh.language.priors import Parameter
from spatialgh.latent.closed_form import ClosedForm
from spatialgh.latent.kronecker import Precision
from spatialgh.latent.matern.precision import ROOTS, LocalScales, MaternOperator, MaternPrecision
from spatialgh.latent.matern.stationary import EXPONENTS, StationaryPrecision
from spatialgh.latent.matern.vertex_values import Profile
from spatialgh.mesh import Mesh
from spatialgh.sparse.products import Stencil
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@stored("model.matern")
class MaternModel(ClosedForm):
    """The parameters are the typical range, the two parts of the stretch, and the coefficients of the profiles.

    `roots` are the a_j of the precision. The `profiles` are those of the range and of the sd.
    """

    mesh: Mesh
    smoothness: float = 1.0
    roots: tuple[float, ...] = ROOTS[1.0]
    profiles: tuple[Profile, Profile] = (Profile(), Profile())

    @property
    def size(self) -> int:
        return len(self.mesh)

    @property
    def mesh_field(self) -> Self:
        return self

    @property
    def needs_places(self) -> bool:
        """Whether its smoothness has no form on a mesh. Its roots are then the nearest one's, which only stand in."""
        return self.smoothness not in ROOTS

    def refuse_mesh(self) -> None:
        """Refuse a smoothness that has no form on a mesh, for a field that must stay there."""
        if self.needs_places:
            raise InputError(
                "On your own triangles, in a point process, or with an anisotropy over much of the globe, a field "
                f"stays on its mesh. There its smoothness must be one of {listed(ROOTS)}, not {self.smoothness:g}."
            )

    @property
    def stretch(self) -> tuple[Parameter, ...]:
        return self.parameters[1:3]

    def design(self, table: Table) -> sparse.csr_array:
        return self.mesh.projector(table)

    def local_scales(self, values: Sequence[float]) -> LocalScales:
        parts = np.split(np.asarray(values[3:], float), [len(self._columns[0]) - 1])
        log_range, log_sd = (np.append(1, part) @ columns for part, columns in zip(parts, self._columns, strict=True))
        return LocalScales(log_range + np.log(values[0]), log_sd, np.asarray(values[1:3], float))

    def ranges(self, values: Sequence[float]) -> tuple[float, float]:
        """Return the typical range in its shortest and its longest direction."""
        factor = np.exp(np.hypot(values[1], values[2]) / 2)
        return values[0] / factor, values[0] * factor

    @cached_property
    def _columns(self) -> list[np.ndarray]:
        return [profile.columns(self.mesh) for profile in self.profiles]

    @cached_property
    def _operator(self) -> MaternOperator:
        stiffnesses = [self.mesh.stiffness, *self.mesh.directional_stiffness()]
        return MaternOperator(self.mesh.mass, stiffnesses, self.smoothness, self.roots)

    def _at(self, values: Sequence[float]) -> MaternPrecision:
        return MaternPrecision(self._operator, self.local_scales(values))

    @cached_property
    def stencil(self) -> Stencil:
        return self._operator.stencils[-1]

    def entries(self, values: Sequence[float]) -> np.ndarray:
        return self._at(values).entries

    def multiply(self, values: Sequence[float], x: np.ndarray) -> np.ndarray:
        return self._at(values).times(x)

    def evaluate(self, values: Sequence[float]) -> Precision:
        precision = self._at(values)

        def gradient(cotangent: np.ndarray, weight: float) -> np.ndarray:
            return self._by_parameter(values, precision.gradient(cotangent, weight))

        return Precision(precision.entries, precision.log_determinant, gradient)

    def _by_parameter(self, values: Sequence[float], by: LocalScales) -> np.ndarray:
        """Carry a gradient in the local scales back to the parameters."""
        profiles = (columns[1:] @ part for columns, part in zip(self._columns, by, strict=False))
        return np.concatenate([[by.log_range.sum() / values[0]], by.stretch, *profiles])


@stored("model.stationary_matern")
class StationaryMatern(MaternModel):
    """The usual field, of smoothness 1 and with no stretch or profile, which is far quicker to evaluate."""

    @cached_property
    def _stationary(self) -> StationaryPrecision:
        return StationaryPrecision.on(self.mesh)

    @cached_property
    def _operator(self) -> MaternOperator:
        return self._stationary.operator

    @cached_property
    def stencil(self) -> Stencil:
        return self._stationary.powers[0]

    def entries(self, values: Sequence[float]) -> np.ndarray:
        return values[0] ** EXPONENTS @ self._stationary.powers[1]

    def evaluate(self, values: Sequence[float]) -> Precision:
        reach, log_determinant = values[0], self._stationary.log_determinant

        def gradient(cotangent: np.ndarray, weight: float) -> list[float]:
            by_entries = (EXPONENTS * reach**EXPONENTS) @ (self._stationary.powers[1] @ cotangent)
            return [(by_entries + weight * float(log_determinant(np.log(reach), 1))) / reach, 0.0, 0.0]

        return Precision(self.entries(values), float(log_determinant(np.log(reach))), gradient)

    def variances(self, design: sparse.csr_array) -> Callable[[Sequence[float]], np.ndarray]:
        series = self._stationary.variances(design)
        return lambda values: series(np.log(values[0]))
