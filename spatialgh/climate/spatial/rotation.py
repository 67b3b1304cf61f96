"""The rotation of the seasonal coefficients into components that can be smoothed one by one."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from spatialgh.climate.local.pseudo_observations import PseudoObservations
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.neighbours import nearest_others, on_sphere
from spatialgh.climate.spatial.network import StationNetwork
from spatialgh.storage.kinds import stored

TYPICAL_STATIONS = 1  # the weight of the typical differences between stations, beside the network's own
FEW_STATIONS = 40
NEIGHBOURS = 3
CYCLE_SIZES = (1000, 20, 2)  # of the level, the annual wave and the faster ones, in typical differences


@stored("rotation")
@dataclass(frozen=True, eq=False)
class Rotation:
    """The coefficients are centre + matrix @ components. A component varies by about 1 between stations."""

    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, marginal: SeasonalMarginal, observed: PseudoObservations, network: StationNetwork) -> Rotation:
        """Find components that, within each harmonic, are uncorrelated both overall and between neighbours.

        Then the smooth fields and the station-level terms are each nearly independent across components.
        """
        typical, identity = marginal.typical, np.eye(len(marginal.typical))
        precision, vector = observed.precision * np.outer(typical, typical), observed.information_vector * typical
        # No station counts for more than its typical difference from the others allows.
        discount = np.linalg.inv(identity + precision)
        prior = np.diag(np.take(CYCLE_SIZES, marginal.harmonic, mode="clip") ** -2.0)
        centre = np.linalg.solve((discount @ precision).sum(0) + prior, np.matvec(discount, vector).sum(0))
        errors = np.linalg.inv(precision + identity / 9)
        departures = np.matvec(errors, vector - precision @ centre)

        blocks = np.where(marginal.owner == marginal.count, -1, 1) * (1 + marginal.harmonic)
        matrix = np.zeros_like(identity)
        for members in blocks == np.unique(blocks)[:, None]:
            block = np.ix_(members, members)
            matrix[block] = _decorrelating(departures[:, members], errors[:, *block], network)
        return cls(centre * typical, typical[:, None] * matrix)

    def coefficients(self, components: np.ndarray) -> np.ndarray:
        return self.centre + components @ self.matrix.T

    def applied(self, observed: PseudoObservations) -> tuple[np.ndarray, np.ndarray]:
        """Return the stations' precisions and information vectors for the components."""
        vector = observed.information_vector - observed.precision @ self.centre
        return self.matrix.T @ observed.precision @ self.matrix, vector @ self.matrix


def _decorrelating(departures: np.ndarray, errors: np.ndarray, network: StationNetwork) -> np.ndarray:
    """Return one block of the matrix, from the stations' estimated departures and the covariances of their errors."""
    variances, size = np.linalg.trace(errors), departures.shape[1]
    weights = np.minimum(np.median(variances) / variances, 1)  # Short records count for less.
    roots, drift = np.sqrt(weights)[:, None], network.drift
    residuals = departures - drift @ np.linalg.lstsq(roots * drift, roots * departures)[0]

    near = nearest_others(on_sphere(network.stations), NEIGHBOURS)[1]
    differences = (residuals[:, None] - residuals[near]).reshape(-1, size)
    between_neighbours = _covariance(differences, (roots * roots[near, 0]).ravel() / max(near.shape[1], 1))
    # A small network would find smooth components by chance, so it leans on its errors' covariance.
    error = np.average(errors, 0, weights)
    error *= np.exp((np.linalg.slogdet(between_neighbours)[1] - np.linalg.slogdet(error)[1]) / size)
    between_neighbours += error * (FEW_STATIONS / weights.sum()) ** 2

    axes = linalg.eigh(_covariance(residuals, weights), between_neighbours)[1]
    axes /= np.sqrt(np.diag(axes.T @ _covariance(departures, weights) @ axes))
    return np.linalg.inv(axes.T)


def _covariance(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted covariance of rows that are in typical differences, shrunk towards the identity."""
    total = values.T * weights @ values + TYPICAL_STATIONS * np.eye(values.shape[1])
    return total / (weights.sum() + TYPICAL_STATIONS)
