"""The Gaussian posterior of the seasonal coefficients at some places."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The covariance at a place is R R' + shared shared', with R = rotation diag(sds) mixing.

    At the places that are fitted stations, whose rows are `fitted`, R is given by `station_roots`.
    """

    mean: np.ndarray
    sds: np.ndarray
    mixing: np.ndarray
    rotation: np.ndarray
    shared: np.ndarray
    fitted: np.ndarray
    station_roots: np.ndarray

    def covariance(self, place: int) -> np.ndarray:
        roots = self.station_roots[self.fitted == place]
        root = roots[0] if len(roots) else self.rotation * self.sds[place] @ self.mixing
        return root @ root.T + self.shared @ self.shared.T

    def variance(self, slopes: np.ndarray) -> np.ndarray:
        """Return the (m, places) variances of linear functions, whose `slopes` are (m, places or 1, coefficients)."""
        arrays = slopes, self.rotation, self.sds, self.mixing, self.shared
        # Single precision is ample for a variance, and twice as fast.
        slopes, rotation, sds, mixing, shared = (array.astype(np.float32, copy=False) for array in arrays)
        total = _squares(slopes @ rotation * sds @ mixing)
        at_stations = np.broadcast_to(slopes, (len(slopes), *sds.shape))[:, self.fitted]
        total[:, self.fitted] = _squares(at_stations.swapaxes(0, 1) @ self.station_roots).T
        return total + _squares(slopes @ shared)


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("...k,...k->...", values, values)
