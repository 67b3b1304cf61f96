"""The precision of a Matern field with any of the smoothnesses, an anisotropy, and a range and sd at each vertex.

With M = diag(kappa^2 C), G the stiffness in the field's own metric, K_j = a_j M + G and D = diag(sd),

    Q = c D^-1 K_1 M^-1 K_2 [M^-1 K_3] D^-1.

Its spectrum is 1 / prod(a_j + w^2 / kappa^2), and c gives that a variance of 1 whatever kappa is.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.integrate import quad

from spatialgh.mesh.mesh import Mesh
from spatialgh.sparse import Cholesky, Factor, Pattern
from spatialgh.sparse.products import Stencil

# The a_j of each smoothness. Whole ones are exact. The others are fitted to the Matern correlation, which
# they match to within 0.05 and 0.005.
ROOTS = {0.5: (0.4, 25.0), 1.0: (1.0, 1.0), 1.5: (0.77, 0.77, 9.3), 2.0: (1.0, 1.0, 1.0)}


class LocalScales(NamedTuple):
    """Logs of the range and the sd at each vertex, and the stretch (u, v): the metric is exp([[u, v], [v, -u]])."""

    log_range: np.ndarray
    log_sd: np.ndarray
    stretch: np.ndarray


class ShapedOperator:
    """What does not depend on the shape."""

    def __init__(self, mesh: Mesh, smoothness: float, roots: tuple[float, ...]) -> None:
        self.mesh, self.smoothness, self.roots = mesh, smoothness, roots
        self.stencils = [first := Stencil.of(mesh.stiffness)]
        for _ in self.roots[1:]:
            self.stencils.append(Stencil.of(self.stencils[-1].matrix() @ first.matrix()))
        self.stiffnesses = np.array([part.data for part in (mesh.stiffness, *mesh.directional_stiffness())])
        self.constant = quad(lambda x: 1 / np.prod(np.add(self.roots, x)), 0, np.inf)[0] / (4 * np.pi)
        self.lower_of = mesh.operator.pattern.find(first.rows, first.columns)
        self.lower = np.flatnonzero(first.rows <= first.columns)

    @cached_property
    def cholesky(self) -> Cholesky:
        """Of Q."""
        return Cholesky(Pattern.of(self.stencils[-1].matrix()))


@dataclass(frozen=True, eq=False)
class ShapedPrecision:
    """Q at one shape. Its `values` lie on the operator's last stencil."""

    operator: ShapedOperator
    shape: LocalScales

    @cached_property
    def _mass(self) -> np.ndarray:
        return 8 * self.operator.smoothness * self.operator.mesh.mass * np.exp(-2 * self.shape.log_range)

    @cached_property
    def _stiffness(self) -> np.ndarray:
        return _metric(self.shape.stretch) @ self.operator.stiffnesses

    def _shifted(self, root: float) -> np.ndarray:
        values = self._stiffness.copy()
        values[self.operator.stencils[0].diagonal] += root * self._mass
        return values

    @cached_property
    def _chain(self) -> list[sparse.csr_array]:
        """K_1, K_1 M^-1 K_2, and so on."""
        (first, *wider), roots = self.operator.stencils, self.operator.roots
        chain = [first.matrix(self._shifted(roots[0]))]
        for stencil, root in zip(wider, roots[1:], strict=True):
            right = first.matrix(self._shifted(root) / self._mass[first.rows])
            chain.append(stencil.matrix(stencil.product(chain[-1], right)))
        return chain

    @cached_property
    def _gains(self) -> np.ndarray:
        stencil, inverse = self.operator.stencils[-1], np.sqrt(self.operator.constant) * np.exp(-self.shape.log_sd)
        return inverse[stencil.rows] * inverse[stencil.columns]

    @cached_property
    def values(self) -> np.ndarray:
        return self._chain[-1].data * self._gains

    @cached_property
    def _factors(self) -> list[tuple[float, int, Factor]]:
        """Each distinct root, how often it occurs, and the factor of its K."""
        own = self.operator
        factor = own.mesh.operator.cholesky.factor
        return [(root, count, factor(self._shifted(root)[own.lower])) for root, count in Counter(own.roots).items()]

    @property
    def log_determinant(self) -> float:
        diagonals = np.log(self.operator.constant) - 2 * self.shape.log_sd
        diagonals -= (len(self.operator.roots) - 1) * np.log(self._mass)
        return sum(count * factor.log_determinant for _, count, factor in self._factors) + diagonals.sum()

    def times(self, x: np.ndarray) -> np.ndarray:
        """Q x for (vertices, m) values, without building Q."""
        mass, inverse = self._mass[:, None], np.exp(-self.shape.log_sd)[:, None]
        stiffness, x = self.operator.stencils[0].matrix(self._stiffness), inverse * x
        for root in self.operator.roots:
            x = root * x + stiffness @ x / mass
        return self.operator.constant * inverse * mass * x

    def covariances(self) -> np.ndarray:
        """Q^-1 on the pattern of `mesh.operator`."""
        cholesky, last, near = self.operator.cholesky, self.operator.stencils[-1], self.operator.mesh.operator.pattern
        inverse = cholesky.factor(self.values[last.rows <= last.columns]).selected_inverse()
        return inverse[cholesky.pattern.find(near.rows, near.columns)]

    def pull_back(self, cotangent: np.ndarray, weight: float) -> LocalScales:
        """The gradient of cotangent . values + weight log|Q| in the shape."""
        own, mass = self.operator, self._mass
        first, last = own.stencils[0], own.stencils[-1]
        cotangent = (cotangent + cotangent[last.mirror]) / 2
        by_log_sd = -2 * (last.row_sums(cotangent * self.values) + weight)
        by_log_mass = np.full(len(mass), -weight * (len(own.roots) - 1))
        by_shifted = [(root, weight * n * factor.selected_inverse()[own.lower_of]) for root, n, factor in self._factors]
        cotangent = cotangent * self._gains
        for level in range(len(own.roots) - 1, 0, -1):
            outer, inner, root = own.stencils[level].matrix(cotangent), own.stencils[level - 1], own.roots[level]
            by_right = first.product(self._chain[level - 1], outer) / mass[first.rows]
            by_shifted.append((root, by_right))
            by_log_mass -= first.row_sums(by_right * (values := self._shifted(root)))
            cotangent = inner.product(outer, first.matrix(values / mass[first.columns]))
        by_shifted.append((own.roots[0], cotangent))
        by_log_mass += mass * sum(root * part[first.diagonal] for root, part in by_shifted)
        by_metric = own.stiffnesses @ sum(part for _, part in by_shifted)
        # A complex step differentiates the metric exactly, at the isotropic point too.
        slopes = np.array([_metric(self.shape.stretch + 1e-20j * unit).imag / 1e-20 for unit in np.eye(2)])
        return LocalScales(-2 * by_log_mass, by_log_sd, slopes @ by_metric)


def _metric(stretch: np.ndarray) -> np.ndarray:
    """exp([[u, v], [v, -u]]) as weights on the identity and on the matrices of u and of v."""
    size = np.sqrt(stretch @ stretch + 1e-12)
    return np.array([np.cosh(size), *(np.sinh(size) / size * stretch)])
