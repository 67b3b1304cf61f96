"""What depends on a Matern field's range and needs a factorisation: its determinant and its variances.

With K = kappa^2 C + G and kappa = sqrt(8) / range, the precision at an sd of 1 is Q = K C^-1 K / (4 pi kappa^2).
Both log|K| and K^-1 are analytic in t = log(range), and Q^-1 = 2 pi d(K^-1)/dt. So Chebyshev series in t give
them, with all derivatives, to about 1e-10, and a search or a sampler then needs no more factors of K.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from spatialgh.sparse import Cholesky, Factor, Pattern

DEGREE = 21
_NODES = chebyshev.chebpts2(DEGREE + 1)  # with both ends, so that neighbouring panels meet
_FIT = np.linalg.inv(chebyshev.chebvander(_NODES, DEGREE))
_DERIVATIVE = np.pad(chebyshev.chebder(np.eye(DEGREE + 1)), [(0, 1), (0, 0)])
LARGEST_LOG = 60.0


def uncovered(projector: sparse.csr_array) -> np.ndarray:
    """The rows that lie outside the mesh, or have no coordinates."""
    return np.diff(projector.indptr) == 0


class ChebyshevSeries:
    """A function of log(range). The series on the panel from 2k - 1 to 2k + 1 is built on first use."""

    def __init__(self, coefficients: Callable[[int], np.ndarray]) -> None:
        self._build, self._built = coefficients, dict[int, np.ndarray]()

    def coefficients(self, panel: int) -> np.ndarray:
        if panel not in self._built:
            self._built[panel] = self._build(panel)
        return self._built[panel]

    @classmethod
    def through(cls, function: Callable[[float], Any]) -> ChebyshevSeries:
        return cls(lambda panel: _FIT @ np.array([function(np.exp(2 * panel + node)) for node in _NODES]))

    def __call__(self, log_range: Any, derivative: int = 0) -> np.ndarray:
        """The values at one log(range), or at several along a first axis."""
        if np.ndim(log_range):
            return np.array([self(value, derivative) for value in log_range])
        if not abs(log_range) < LARGEST_LOG:
            raise OverflowError("A Matern range is out of bounds.")
        panel = round(log_range / 2)
        basis = np.cos(np.arange(DEGREE + 1) * np.arccos(np.clip(log_range - 2 * panel, -1, 1)))
        return basis @ np.linalg.matrix_power(_DERIVATIVE, derivative) @ self.coefficients(panel)


class Operator:
    """K on one mesh, from its lumped `mass` and its `stiffness`."""

    def __init__(self, mass: np.ndarray, stiffness: sparse.csr_array) -> None:
        self.pattern = Pattern.of(stiffness)
        self.cholesky = Cholesky(self.pattern)
        self.mass, self.stiffness = self.pattern.values(sparse.diags_array(mass)), self.pattern.values(stiffness)
        self._unit_sds = np.sqrt(32 * np.pi * mass)
        self.log_determinant = ChebyshevSeries.through(  # of Q
            lambda range_: 2 * (self.factor(range_).log_determinant - np.log(self.noise_sds(range_)).sum())
        )
        self._inverse = ChebyshevSeries.through(lambda range_: self.factor(range_).selected_inverse())

    def noise_sds(self, range_: Any) -> Any:
        """Of K x, whose entries are independent, for a field x with an sd of 1."""
        return self._unit_sds / range_

    def factor(self, range_: float) -> Factor:
        return self.cholesky.factor(8 / range_**2 * self.mass + self.stiffness)

    def pairs(self, projector: sparse.csr_array) -> sparse.csr_array:
        """The matrix that gives a' S a, for each row a of a projector, from the values of S on the pattern."""
        vertices, weights = projector.indices.reshape(-1, 3), projector.data.reshape(-1, 3)
        places = self.pattern.find(vertices[:, :, None], vertices[:, None]).ravel()
        products = (weights[:, :, None] * weights[:, None]).ravel()
        return sparse.csr_array((products, places, 3 * projector.indptr), (projector.shape[0], len(self.pattern.keys)))

    def variances(self, projector: sparse.csr_array) -> ChebyshevSeries:
        """a' Q^-1 a for each row a of a projector; 1 for an empty row."""
        pairs, ones = 2 * np.pi * self.pairs(projector), np.outer(np.arange(DEGREE + 1) == 0, uncovered(projector))
        return ChebyshevSeries(lambda panel: _DERIVATIVE @ (pairs @ self._inverse.coefficients(panel).T).T + ones)
