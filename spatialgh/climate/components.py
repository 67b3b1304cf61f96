"""The rotation of the seasonal coefficients into components that can be smoothed one by one."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from spatialgh.climate.marginals import Marginal
from spatialgh.climate.summaries import Summaries

TYPICAL_STATIONS = 3  # the weight of the typical differences between stations, beside the network's own


@dataclass(frozen=True, eq=False)
class Rotation:
    """coefficients = centre + matrix @ components. A component varies by about 1 between stations."""

    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, marginal: Marginal, summaries: Summaries, covariates: np.ndarray) -> "Rotation":
        """Within each harmonic, make both the stations' errors and their differences uncorrelated."""
        typical, count = marginal.typical, len(summaries.pull)
        scaled = summaries.precision * np.outer(typical, typical)
        pulls, identity = summaries.pull * typical, np.eye(len(typical))
        # No station counts for more than its typical difference from the others allows.
        discount = np.linalg.inv(identity + scaled)
        levels = np.where(marginal.harmonic == 0, 1e-6, 1e-3)
        centre = np.linalg.solve(
            (discount @ scaled).sum(0) + np.diag(levels), np.matvec(discount, pulls).sum(0)
        )
        errors = np.linalg.inv(scaled + identity / 100)
        differences = np.matvec(errors, pulls - scaled @ centre)
        matrix = np.zeros_like(identity)
        blocks = np.where(marginal.owner == marginal.count, -1, 1) * (1 + marginal.harmonic)
        for block in np.unique(blocks):
            own = np.flatnonzero(blocks == block)
            error = errors[:, *np.ix_(own, own)]
            size = np.einsum("skk->s", error)
            weights = 1 / (1 + size / np.median(size)) ** 2
            weights /= weights.max()
            root = np.sqrt(weights)[:, None]
            whole, drift = root * differences[:, own], root * np.column_stack([np.ones(count), covariates])
            rest = whole - drift @ np.linalg.lstsq(drift, whole)[0]
            rest_between, between = (
                (part.T @ part + TYPICAL_STATIONS * np.eye(len(own))) / (weights.sum() + TYPICAL_STATIONS)
                for part in (rest, whole)
            )
            vectors = linalg.eigh(rest_between, np.average(error, 0, weights))[1]
            vectors /= np.sqrt(np.vecdot(vectors, between @ vectors, axis=0))
            matrix[np.ix_(own, own)] = np.linalg.inv(vectors.T)
        return cls(centre * typical, typical[:, None] * matrix)

    def applied(self, summaries: Summaries) -> tuple[np.ndarray, np.ndarray]:
        """The stations' precisions and pulls in the components."""
        pull = summaries.pull - summaries.precision @ self.centre
        return self.matrix.T @ summaries.precision @ self.matrix, pull @ self.matrix
