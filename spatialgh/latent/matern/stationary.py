"""The precision of a stationary, isotropic Matern field of smoothness 1, as a function of its range alone.

Each of the three powers in Q is that at a range of 1, times a power of the range. Both log|Q| and K^-1 are analytic
in t = log(range), and Q^-1 = 2 pi d(K^-1)/dt. So Chebyshev series in t give them, and a search or a sampler then
needs no more factors of K.
"""

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from spatialgh.latent.matern.chebyshev import DERIVATIVE, ChebyshevSeries
from spatialgh.latent.matern.precision import ROOTS, LocalScales, MaternOperator, MaternPrecision
from spatialgh.mesh import Mesh
from spatialgh.sparse import Design, Factor
from spatialgh.sparse.products import Stencil

EXPONENTS = np.array([-2.0, 0.0, 2.0])  # of the range, in each power
_BY_MESH: WeakKeyDictionary[Mesh, StationaryPrecision] = WeakKeyDictionary()


class StationaryPrecision:
    """Q on one mesh, at an sd of 1."""

    def __init__(self, mesh: Mesh) -> None:
        self.operator = MaternOperator(mesh.mass, [mesh.stiffness], 1.0, ROOTS[1.0])
        self.log_determinant = ChebyshevSeries.through(lambda range_: self._at(range_).log_determinant)
        self._inverse = ChebyshevSeries.through(lambda range_: self.factor(range_).selected_inverse())

    @classmethod
    def on(cls, mesh: Mesh) -> StationaryPrecision:
        """Return the one that all fits on this mesh share, with the series that they have built."""
        if mesh not in _BY_MESH:
            _BY_MESH[mesh] = cls(mesh)
        return _BY_MESH[mesh]

    def _at(self, range_: float) -> MaternPrecision:
        zeros = np.zeros(len(self.operator.areas))
        return MaternPrecision(self.operator, LocalScales(zeros + np.log(range_), zeros, np.zeros(2)))

    @cached_property
    def powers(self) -> tuple[Stencil, np.ndarray]:
        """The stencil of Q and its three powers there, so that its entries are range ** EXPONENTS @ powers.

        The right angles of a grid leave many entries at 0, and those are left out.
        """
        unit, whole = self._at(1.0), self.operator.stencils[-1]
        powers = np.array([unit.entries_with(weights) for weights in np.eye(3)])
        kept = powers.any(0)
        kept[self.operator.places[1]] = True
        kept |= kept[whole.mirror]
        matrix = sparse.csr_array((np.ones(kept.sum()), (whole.rows[kept], whole.columns[kept])))
        return Stencil.of(matrix), powers[:, kept]

    def root(self, range_: Any) -> Any:
        """Return K on the pattern of the operator's Cholesky analysis, for a NumPy or a JAX range."""
        return self.operator.shifted(self.operator.mass(range_), self.operator.stiffnesses[0])

    def noise_sds(self, range_: Any) -> Any:
        """Return the sds of the entries of K x, which are independent."""
        return (self.operator.mass(range_) / self.operator.constant) ** 0.5

    def factor(self, range_: float) -> Factor:
        """Return the Cholesky factor of K."""
        return self.operator.cholesky.factor(self.root(range_))

    def variances(self, projector: sparse.csr_array) -> ChebyshevSeries:
        """Return a' Q^-1 a for each row a of a projector, as a function of log(range)."""
        rows = Design([projector]).on(self.operator.cholesky.pattern)

        def coefficients(panel: int) -> np.ndarray:
            inverses = [rows.covariances(values).ravel() for values in self._inverse.coefficients(panel)]
            return 2 * np.pi * DERIVATIVE @ np.array(inverses)

        return ChebyshevSeries(coefficients)
