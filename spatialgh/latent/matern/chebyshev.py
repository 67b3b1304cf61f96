"""Functions of a field's log range that are costly but analytic, as Chebyshev series that hold to about 1e-10."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

DEGREE = 21
_NODES = chebyshev.chebpts2(DEGREE + 1)  # with both ends, so that neighbouring panels meet
_FIT = np.linalg.inv(chebyshev.chebvander(_NODES, DEGREE))
DERIVATIVE = np.pad(chebyshev.chebder(np.eye(DEGREE + 1)), [(0, 1), (0, 0)])
LARGEST_LOG = 60.0


class ChebyshevSeries:
    """A function of log(range). The series on the panel from 2k - 1 to 2k + 1 is built on first use."""

    def __init__(self, coefficients: Callable[[int], np.ndarray]) -> None:
        self._build, self._built = coefficients, dict[int, np.ndarray]()

    @classmethod
    def through(cls, function: Callable[[float], Any]) -> ChebyshevSeries:
        """Interpolate a function of the range itself."""
        return cls(lambda panel: _FIT @ np.array([function(np.exp(2 * panel + node)) for node in _NODES]))

    def coefficients(self, panel: int) -> np.ndarray:
        if panel not in self._built:
            self._built[panel] = self._build(panel)
        return self._built[panel]

    def __call__(self, log_range: Any, derivative: int = 0) -> np.ndarray:
        if not abs(log_range) < LARGEST_LOG:
            raise OverflowError("A Matern range is out of bounds.")
        panel = round(float(log_range) / 2)
        basis = np.cos(np.arange(DEGREE + 1) * np.arccos(np.clip(log_range - 2 * panel, -1, 1)))
        return basis @ np.linalg.matrix_power(DERIVATIVE, derivative) @ self.coefficients(panel)
