"""Functions of a positive definite matrix times some vectors, from products with that matrix alone."""

from collections.abc import Callable

import numpy as np

from spatialgh.sparse.factor import NotPositiveDefiniteError

MOST_STEPS = 2000

type Function = Callable[[np.ndarray], np.ndarray]


class Lanczos:
    """The Krylov spaces of the (count, size) `vectors`, in which M^-1 v has a relative residual below `tolerance`."""

    def __init__(self, times: Function, vectors: np.ndarray, tolerance: float) -> None:
        self.norms = np.linalg.norm(vectors, axis=1)
        going, beside = self.norms > 0, np.zeros(len(vectors))
        self.basis, diagonals = [vectors / np.where(going, self.norms, 1)[:, None]], []
        besides: list[np.ndarray] = []
        pivots, residuals = np.ones((2, len(vectors)))
        for _ in range(MOST_STEPS):
            here = self.basis[-1]
            step = times(here) - beside[:, None] * self.basis[-2:][0]
            diagonals.append(np.where(going, np.vecdot(here, step), 1))
            if not ((pivots := diagonals[-1] - beside**2 / pivots) > 0).all():
                break
            step -= diagonals[-1][:, None] * here
            beside = np.linalg.norm(step, axis=1)
            residuals *= beside / pivots
            if not (going := going & (residuals > tolerance)).any():
                self._diagonalise(np.transpose(diagonals), np.reshape(besides, (-1, len(vectors))).T)
                return
            besides.append(beside := beside * going)
            self.basis.append(step / np.where(going, beside, np.inf)[:, None])
        raise NotPositiveDefiniteError

    def _diagonalise(self, diagonal: np.ndarray, beside: np.ndarray) -> None:
        steps, small = np.arange(len(self.basis)), np.zeros((*diagonal.shape, len(self.basis)))
        small[:, steps, steps], small[:, steps[1:], steps[:-1]] = diagonal, beside
        self.values, self.vectors = np.linalg.eigh(small)

    def applied(self, function: Function) -> np.ndarray:
        """Return f(M) v for each vector."""
        weights = np.matvec(self.vectors, function(self.values) * self.vectors[:, 0]) * self.norms[:, None]
        return sum((weight[:, None] * part for weight, part in zip(weights.T, self.basis, strict=True)), np.zeros(1))

    def trace(self, function: Function) -> float:
        """Return the sum of v' f(M) v."""
        return float(self.norms**2 @ np.vecdot(function(self.values), self.vectors[:, 0] ** 2))
