"""The rotation of the seasonal coefficients into components that can be smoothed one by one."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from spatialgh.climate.local.summaries import Summaries
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.spatial.network import Network
from spatialgh.storage.kinds import stored

TYPICAL_STATIONS = 1  # the weight of the typical differences between stations, beside the network's own
FEW_STATIONS = 40
NEIGHBOURS = 3
CYCLE_SIZES = (1000, 20, 2)  # of the level, the annual wave and the faster ones, in typical differences


@stored("rotation")
@dataclass(frozen=True, eq=False)
class Rotation:
    """coefficients = centre + matrix @ components. A component varies by about 1 between stations."""

    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, marginal: Marginal, summaries: Summaries, network: Network) -> Rotation:
        """Within each harmonic, make the components uncorrelated both overall and between neighbours.

        Then the smooth fields and the station-level terms are each nearly independent across components.
        """
        typical, identity = marginal.typical, np.eye(len(marginal.typical))
        scaled, pulls = summaries.precision * np.outer(typical, typical), summaries.pull * typical
        # No station counts for more than its typical difference from the others allows.
        discount = np.linalg.inv(identity + scaled)
        levels = np.diag(np.take(CYCLE_SIZES, marginal.harmonic, mode="clip") ** -2.0)
        centre = np.linalg.solve((discount @ scaled).sum(0) + levels, np.matvec(discount, pulls).sum(0))
        errors = np.linalg.inv(scaled + identity / 9)
        differences = np.matvec(errors, pulls - scaled @ centre)
        drift = network.standardised(network.stations).drop(columns=["lon", "lat"]).assign(level=1.0).to_numpy()
        near, matrix = network.neighbours(NEIGHBOURS), np.zeros_like(identity)
        blocks = np.where(marginal.owner == marginal.count, -1, 1) * (1 + marginal.harmonic)
        for block in np.unique(blocks):
            own = np.flatnonzero(blocks == block)
            size = errors[:, own, own].sum(1)
            roots = np.minimum(np.median(size) / size, 1) ** 0.5  # short records count for less
            whole = differences[:, own]
            rest = whole - drift @ np.linalg.lstsq(roots[:, None] * drift, roots[:, None] * whole)[0]
            gaps = (rest[:, None] - rest[near]).reshape(-1, len(own))
            local = _covariance(gaps, (roots[:, None] * roots[near]).ravel() / max(near.shape[1], 1))
            # A small network would find smooth components by chance, so it leans on its errors' covariance.
            error = np.average(errors[:, own[:, None], own], 0, roots**2)
            error *= np.exp((np.linalg.slogdet(local)[1] - np.linalg.slogdet(error)[1]) / len(own))
            local += error * (FEW_STATIONS / (roots**2).sum()) ** 2
            vectors = linalg.eigh(_covariance(rest, roots**2), local)[1]
            vectors /= np.sqrt(np.diag(vectors.T @ _covariance(whole, roots**2) @ vectors))
            matrix[np.ix_(own, own)] = np.linalg.inv(vectors.T)
        return cls(centre * typical, typical[:, None] * matrix)

    def applied(self, summaries: Summaries) -> tuple[np.ndarray, np.ndarray]:
        """The stations' precisions and pulls in the components."""
        pull = summaries.pull - summaries.precision @ self.centre
        return self.matrix.T @ summaries.precision @ self.matrix, pull @ self.matrix


def _covariance(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of rows in typical units, shrunk towards the identity."""
    total = values.T * weights @ values + TYPICAL_STATIONS * np.eye(values.shape[1])
    return total / (weights.sum() + TYPICAL_STATIONS)
