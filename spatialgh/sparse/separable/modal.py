"""The factor for weights that are a product of one for each time and one for each place. It costs places^3.

In the basis U, with U' Q U = I for the precision in space and U' B U diagonal for the places' weights, each spatial
mode is a time series of its own with a tridiagonal precision.
"""

from functools import cached_property

import numpy as np
from scipy import linalg

from spatialgh.sparse.blas import threads_for
from spatialgh.sparse.factor import NotPositiveDefiniteError
from spatialgh.sparse.separable.prior import Moments, Pairs, SeparablePrior, rotated

MOST_AT_ONCE = 2_000_000  # products of two places' modes


class ModalFactor:
    """Given the next time, a mode's z_t has the mean -gains[t] z_(t+1) and the sd roots[t]."""

    def __init__(self, prior: SeparablePrior, by_time: np.ndarray, by_place: np.ndarray) -> None:
        self.prior = prior
        try:
            with threads_for(len(by_place) ** 3):
                strengths, modes = linalg.eigh(np.diag(by_place), prior.space, overwrite_a=True)
        except ValueError, np.linalg.LinAlgError:
            raise NotPositiveDefiniteError from None
        self.modes = np.ascontiguousarray(modes)
        pivots = prior.diagonal[:, None] + np.outer(by_time, strengths.clip(0))
        for t, beside in enumerate(prior.beside):
            pivots[t + 1] -= beside**2 / pivots[t]
        if not (pivots > 0).all():
            raise NotPositiveDefiniteError
        self.roots, self.gains = pivots**-0.5, prior.beside[:, None] / pivots[:-1]
        self.log_determinant = float(np.log(pivots).sum()) + len(pivots) * prior.log_determinant

    def forward(self, z: np.ndarray) -> np.ndarray:
        """Whiten the modes' series, in place."""
        for before, after, gain in zip(z, z[1:], self.gains, strict=False):
            after -= gain * before
        z *= self.roots[:, None]
        return z

    def backward(self, z: np.ndarray) -> np.ndarray:
        """Colour the modes' series, in place."""
        z *= self.roots[:, None]
        for after, before, gain in zip(z[::-1], z[-2::-1], self.gains[::-1], strict=False):
            before -= gain * after
        return z

    def solve(self, x: np.ndarray) -> np.ndarray:
        return self.colour(self.whiten(x))

    def whiten(self, x: np.ndarray) -> np.ndarray:
        return self.forward(rotated(x, self.modes))

    def colour(self, x: np.ndarray) -> np.ndarray:
        return rotated(self.backward(x.copy()), self.modes.T)

    @cached_property
    def variances(self) -> np.ndarray:
        """Those of the modes, (times, modes)."""
        variances = self.roots**2
        for t in reversed(range(len(self.gains))):
            variances[t] += self.gains[t] ** 2 * variances[t + 1]
        return variances

    def covariances(self, pairs: Pairs) -> np.ndarray:
        parts = np.array_split(pairs.places, 1 + pairs.places.shape[1] * len(self.modes) // MOST_AT_ONCE, axis=1)
        table = np.concatenate([self.modes[first] * self.modes[second] @ self.variances.T for first, second in parts])
        return table[pairs.kinds, pairs.times]

    def moments(self) -> Moments:
        following = -self.gains * self.variances[1:]
        of_modes = self.prior.diagonal @ self.variances + 2 * self.prior.beside @ following
        return Moments(rotated(self.modes * of_modes, self.modes.T), self.variances.sum(1), following.sum(1))
