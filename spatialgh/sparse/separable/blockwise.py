"""The block Cholesky factor, time after time, for any weights. It costs times x places^3."""

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from spatialgh.sparse.factor import NotPositiveDefiniteError
from spatialgh.sparse.separable.prior import Moments, Pairs, SeparablePrior


class BlockwiseFactor:
    """Given the next time, x_t has the mean -gains[t] x_(t+1) and the covariance roots[t]' roots[t]."""

    def __init__(self, prior: SeparablePrior, weights: np.ndarray) -> None:
        self.prior, space = prior, np.asfortranarray(prior.space)
        # Each time's matrices lie column by column, as LAPACK wants them.
        self.roots, self.gains = np.empty((2, len(weights), *space.shape)).swapaxes(2, 3)
        carried = None
        for t, (root, gain) in enumerate(zip(self.roots, self.gains, strict=True)):
            np.multiply(space, prior.diagonal[t], out=root)
            np.einsum("ii->i", root)[:] += weights[t]
            if carried is not None:
                blas.dsyrk(-1.0, carried, 1.0, root, trans=1, lower=1, overwrite_c=1)
            if lapack.dpotrf(root, lower=1, overwrite_a=1)[1]:
                raise NotPositiveDefiniteError
            lapack.dtrtri(root, lower=1, overwrite_c=1)
            if t < len(prior.beside):
                carried = blas.dtrmm(prior.beside[t], root, space, lower=1)
                gain[:] = blas.dtrmm(1.0, root, carried, lower=1, trans_a=1)
        self.log_determinant = -2 * float(np.log(np.linalg.diagonal(self.roots)).sum())
        if not np.isfinite(self.log_determinant):
            raise NotPositiveDefiniteError

    def solve(self, x: np.ndarray) -> np.ndarray:
        return self.colour(self.whiten(x))

    def whiten(self, x: np.ndarray) -> np.ndarray:
        x = x.copy()
        for t in range(len(x) - 1):
            x[t + 1] -= x[t] @ self.gains[t]
        return x @ self.roots.mT

    def colour(self, x: np.ndarray) -> np.ndarray:
        x = x @ self.roots
        for t in reversed(range(len(x) - 1)):
            x[t] -= x[t + 1] @ self.gains[t].T
        return x

    def covariances(self, pairs: Pairs) -> np.ndarray:
        return self._inverse[0][pairs.times, *pairs.places[:, pairs.kinds]]

    def moments(self) -> Moments:
        return self._inverse[1]

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, Moments]:
        """Each time's own covariance, and the moments."""
        prior, own = self.prior, np.empty(self.roots.shape)
        across, following = np.zeros(prior.space.shape), np.zeros(len(prior.beside))
        for t in reversed(range(len(own))):
            own[t] = blas.dtrmm(1.0, self.roots[t], self.roots[t], lower=1, trans_a=1).T
            if t < len(following):
                carried = self.gains[t] @ own[t + 1]
                own[t] += carried @ self.gains[t].T
                across -= prior.beside[t] * carried
                following[t] = -np.vdot(prior.space, carried)
        space = np.tensordot(prior.diagonal, own, 1) + across + across.T
        return own, Moments(space, np.tensordot(own, prior.space), following)
