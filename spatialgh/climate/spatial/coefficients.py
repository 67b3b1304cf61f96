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

    def covariances(self) -> np.ndarray:
        """Return the (places, coefficients, coefficients) covariances, in single precision."""
        rotation, sds, mixing, shared = _single(self.rotation, self.sds, self.mixing, self.shared)
        roots = ((rotation * sds[:, None]).reshape(-1, len(mixing)) @ mixing).reshape(len(sds), *rotation.shape)
        covariances = roots @ np.ascontiguousarray(roots.mT)
        covariances[self.fitted] = self.station_roots @ self.station_roots.mT
        return covariances + shared @ shared.T

    def variance(self, slopes: np.ndarray, basis: np.ndarray | None = None) -> np.ndarray:
        """Return the (m, places) variances of linear functions, whose `slopes` are (m, places or 1, k).

        The slopes are in the coefficients, or else in the (m, k, coefficients) combinations of them in `basis`.
        """
        basis = np.eye(len(self.rotation)) if basis is None else basis
        slopes, basis, sds, mixing = _single(slopes, basis, self.sds, self.mixing)
        rotation, shared = (basis @ matrix for matrix in _single(self.rotation, self.shared))
        total = _squares(slopes @ rotation * sds @ mixing)
        at_stations = np.broadcast_to(slopes, (len(slopes), len(sds), slopes.shape[2]))[:, self.fitted] @ basis
        total[:, self.fitted] = _squares(at_stations.swapaxes(0, 1) @ self.station_roots).T
        return total + np.einsum("...k,...k->...", slopes @ (shared @ shared.mT), slopes).clip(0)


def _single(*arrays: np.ndarray) -> list[np.ndarray]:
    """Single precision is ample for a variance, and twice as fast."""
    return [array.astype(np.float32, copy=False) for array in arrays]


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("...k,...k->...", values, values)
