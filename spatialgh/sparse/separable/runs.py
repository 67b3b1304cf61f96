"""A preconditioner for the gaps' matrix M: its exact blocks along each run of gaps at one place.

A station that was out of order for a month leaves gaps that depend strongly on each other, and hardly on any others.
"""

import numpy as np
from scipy.linalg import lapack

from spatialgh.caches import kernel
from spatialgh.sparse.factor import NotPositiveDefiniteError
from spatialgh.sparse.separable.modal import ModalFactor

LONGEST = 128  # A longer run is cut into several.


class Runs:
    """The Cholesky factor R of those blocks, for gaps at these `times` and `places`, with these roots of shortfalls."""

    def __init__(self, complete: ModalFactor, times: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> None:
        self.order = np.lexsort([times, places])
        times, places, sizes, numbers = times[self.order], places[self.order], sizes[self.order], np.arange(len(times))
        continues = (np.diff(places, prepend=-1) == 0) & (np.diff(times, prepend=0) == 1)
        earlier = (numbers - np.maximum.accumulate(numbers * ~continues)) % LONGEST
        bands = np.zeros((len(times), earlier.max() + 1))
        _fill(bands, times, places, earlier, sizes, complete.modes, complete.variances, complete.gains)
        self.bands, failed = lapack.dpbtrf(bands.T, lower=1, overwrite_ab=1)
        if failed:
            raise NotPositiveDefiniteError
        self.log_determinant = 2 * float(np.log(self.bands[0]).sum())

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """Return R^-1 times some (count, gaps) vectors."""
        return self._solved(vectors, "N")

    def colour(self, vectors: np.ndarray) -> np.ndarray:
        """Return the transpose of R^-1 times them."""
        return self._solved(vectors, "T")

    def _solved(self, vectors: np.ndarray, transposed: str) -> np.ndarray:
        result = np.empty(vectors.shape)
        result[:, self.order] = lapack.dtbtrs(self.bands, vectors.take(self.order, 1).T, "L", transposed)[0].T
        return result


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def _fill(
    bands: np.ndarray,
    times: np.ndarray,
    places: np.ndarray,
    earlier: np.ndarray,
    sizes: np.ndarray,
    modes: np.ndarray,
    variances: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Write M between each gap and the `earlier` ones of its run, as bands[gap - lag, lag]."""
    shares = np.empty(len(modes))
    for gap in range(len(times)):
        t, loadings, covariance = times[gap], modes[places[gap]], 0.0
        for k in range(len(shares)):
            shares[k] = loadings[k] ** 2 * variances[t, k]
            covariance += shares[k]
        bands[gap, 0] = 1 - sizes[gap] ** 2 * covariance
        for lag in range(1, earlier[gap] + 1):
            gain, covariance = gains[t - lag], 0.0
            for k in range(len(shares)):
                shares[k] *= -gain[k]
                covariance += shares[k]
            bands[gap - lag, lag] = -sizes[gap] * sizes[gap - lag] * covariance
