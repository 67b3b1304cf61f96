"""The precision of a Matern field with any of the smoothnesses, an anisotropy, and a range and sd at each vertex.

With the mass M = diag(kappa^2 C), kappa = sqrt(8 smoothness) / range, the stiffness G in the field's own metric,
K_j = a_j M + G and D = diag(sd),

    Q = c D^-1 K_1 M^-1 K_2 [M^-1 K_3] D^-1 = c D^-1 sum_k p_k M (M^-1 G)^k D^-1,

where the p_k are the coefficients of the polynomial prod(a_j + x). The sum gives the entries, and the product the
determinant. The spectrum is 1 / prod(a_j + w^2 / kappa^2), and c gives that a variance of 1 whatever kappa is.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.integrate import quad

from spatialgh.sparse import Cholesky, Factor, Pattern
from spatialgh.sparse.products import Stencil

# The a_j of each smoothness. Whole ones are exact. The others are fitted to the Matern correlation, which
# they match to within 0.05 and 0.005.
ROOTS = {0.5: (0.4, 25.0), 1.0: (1.0, 1.0), 1.5: (0.77, 0.77, 9.3), 2.0: (1.0, 1.0, 1.0)}


class LocalScales(NamedTuple):
    """The logs of the range and the sd at each vertex, and the stretch (u, v) of the metric exp([[u, v], [v, -u]])."""

    log_range: np.ndarray
    log_sd: np.ndarray
    stretch: np.ndarray


class MaternOperator:
    """What does not depend on the local scales.

    `areas` is the diagonal of C. `stiffnesses` are the isotropic one and, for a field that may be stretched, the two
    directional ones.
    """

    def __init__(
        self, areas: np.ndarray, stiffnesses: Sequence[sparse.csr_array], smoothness: float, roots: tuple[float, ...]
    ) -> None:
        self.areas, self.smoothness, self.roots = areas, smoothness, roots
        self.stiffnesses = np.array([matrix.data for matrix in stiffnesses])
        self.constant = quad(lambda x: 1 / np.prod(np.add(roots, x)), 0, np.inf)[0] / (4 * np.pi)
        self.coefficients = np.polynomial.polynomial.polyfromroots(np.negative(roots))
        self.stencils = [first := Stencil.of(stiffnesses[0])]  # of G, G M^-1 G, and so on
        for _ in roots[1:]:
            self.stencils.append(Stencil.of(self.stencils[-1].matrix() @ first.matrix()))
        keys = [stencil.rows.astype(np.int64) * len(areas) + stencil.columns for stencil in self.stencils]
        self.places = [
            self.stencils[-1].diagonal,
            *(np.searchsorted(keys[-1], narrow) for narrow in keys),
        ]  # of each power
        self.cholesky = Cholesky(Pattern.of(stiffnesses[0]))  # of every K_j
        self.lower = np.flatnonzero(first.rows <= first.columns)
        self._on_diagonal = (first.rows == first.columns)[self.lower]
        self.lower_of = self.cholesky.pattern.find(first.rows, first.columns)

    def mass(self, range_: Any) -> Any:
        """Return the diagonal of M, for a NumPy or a JAX range."""
        return 8 * self.smoothness * self.areas / range_**2

    def shifted(self, mass: Any, stiffness: np.ndarray) -> Any:
        """Return diag(mass) + G on the pattern of `cholesky`, for a NumPy or a JAX mass."""
        return mass[self.cholesky.pattern.rows] * self._on_diagonal + stiffness[self.lower]


@dataclass(frozen=True, eq=False)
class MaternPrecision:
    """Q at one set of local scales. Its `entries` lie on the operator's last stencil."""

    operator: MaternOperator
    scales: LocalScales

    @cached_property
    def _mass(self) -> np.ndarray:
        return self.operator.mass(np.exp(self.scales.log_range))

    @cached_property
    def _stiffness(self) -> np.ndarray:
        return metric(self.scales.stretch)[: len(self.operator.stiffnesses)] @ self.operator.stiffnesses

    @cached_property
    def _step(self) -> sparse.csr_array:
        """M^-1 G, which takes one power to the next."""
        first = self.operator.stencils[0]
        return first.matrix(self._stiffness / self._mass[first.rows])

    @cached_property
    def _powers(self) -> list[np.ndarray]:
        """The entries of M, G, G M^-1 G, and so on."""
        powers, stencils = [self._mass, self._stiffness], self.operator.stencils
        for narrow, wide in pairwise(stencils):
            powers.append(wide.product(narrow.matrix(powers[-1]), self._step))
        return powers

    @cached_property
    def _gains(self) -> np.ndarray:
        """c / (sd_i sd_j) for each entry."""
        stencil, inverse = self.operator.stencils[-1], np.sqrt(self.operator.constant) * np.exp(-self.scales.log_sd)
        return inverse[stencil.rows] * inverse[stencil.columns]

    def entries_with(self, weights: np.ndarray) -> np.ndarray:
        """Return the entries of Q, with a weight on each power of the sum."""
        weights = weights * self.operator.coefficients
        total = weights[-1] * self._powers[-1]
        for weight, places, power in zip(weights[:-1], self.operator.places, self._powers, strict=False):
            total[places] += weight * power
        return total * self._gains

    @cached_property
    def entries(self) -> np.ndarray:
        return self.entries_with(np.ones(len(self._powers)))

    @cached_property
    def _factors(self) -> list[tuple[float, int, Factor]]:
        """Each distinct root, how often it occurs, and the Cholesky factor of its K."""
        operator = self.operator
        return [
            (root, count, operator.cholesky.factor(operator.shifted(root * self._mass, self._stiffness)))
            for root, count in Counter(operator.roots).items()
        ]

    @property
    def log_determinant(self) -> float:
        diagonals = np.log(self.operator.constant) - 2 * self.scales.log_sd
        diagonals -= (len(self.operator.roots) - 1) * np.log(self._mass)
        return sum(count * factor.log_determinant for _, count, factor in self._factors) + diagonals.sum()

    def times(self, x: np.ndarray) -> np.ndarray:
        """Return Q x for (vertices, m) values, without building Q."""
        inverse = np.exp(-self.scales.log_sd)[:, None]
        x = inverse * x
        for root in self.operator.roots:
            x = root * x + self._step @ x
        return self.operator.constant * inverse * self._mass[:, None] * x

    def gradient(self, cotangent: np.ndarray, weight: float) -> LocalScales:
        """Return the gradient of cotangent . entries + weight log|Q| in the local scales, by reverse accumulation."""
        operator, mass = self.operator, self._mass
        stencils, coefficients, places = operator.stencils, operator.coefficients, operator.places
        first, last = stencils[0], stencils[-1]
        cotangent = (cotangent + cotangent[last.mirror]) / 2
        by_log_sd = -2 * (last.row_sums(cotangent * self.entries) + weight)

        by_sum = cotangent * self._gains
        by_power, by_step = coefficients[-1] * by_sum, 0 * self._stiffness
        transposed_step = first.matrix(self._stiffness / mass[first.columns])
        for k in range(len(stencils) - 1, 0, -1):  # power k + 1 is power k times the step
            later, stencil = stencils[k].matrix(by_power), stencils[k - 1]
            by_step += first.product(stencil.matrix(self._powers[k]), later)
            by_power = stencil.product(later, transposed_step) + coefficients[k] * by_sum[places[k]]
        by_stiffness = by_power + by_step / mass[first.rows]
        by_log_mass = coefficients[0] * mass * by_sum[places[0]] - first.row_sums(by_step * self._step.data)

        by_log_mass -= weight * (len(operator.roots) - 1)
        for root, count, factor in self._factors:
            inverse = weight * count * factor.selected_inverse()[operator.lower_of]
            by_stiffness += inverse
            by_log_mass += root * mass * inverse[first.diagonal]
        slopes = metric_slopes(self.scales.stretch)
        return LocalScales(-2 * by_log_mass, by_log_sd, slopes @ (operator.stiffnesses @ by_stiffness))


def metric(stretch: np.ndarray) -> np.ndarray:
    """Return exp([[u, v], [v, -u]]) as weights on the identity and on the matrices of u and of v."""
    size = np.sqrt(stretch @ stretch + 1e-12)
    return np.array([np.cosh(size), *(np.sinh(size) / size * stretch)])


def metric_slopes(stretch: np.ndarray) -> np.ndarray:
    """Return the (2, 3) derivatives of `metric`. A complex step makes them exact, at the isotropic point too."""
    return np.array([metric(stretch + 1e-20j * unit).imag / 1e-20 for unit in np.eye(2)])
