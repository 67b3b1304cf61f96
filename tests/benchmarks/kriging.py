"""The baseline: empirical monthly quantiles, each kriged with a Matern field, a nugget and an elevation drift."""

import numpy as np
from scipy import linalg, optimize, special
from scipy.spatial.distance import cdist

from spatialgh.mesh import Sphere

PROBABILITIES = [0.05, 0.5, 0.95]


def monthly_quantiles(values):
    """(probabilities, months, stations), from a DataArray on (station, time)."""
    months = values["time"].dt.month.to_numpy()
    return np.stack([np.nanquantile(values.to_numpy()[:, months == m], PROBABILITIES, axis=1) for m in range(1, 13)], 1)


class Kriging:
    def __init__(self, places):
        points = Sphere().embed(places[["lon", "lat"]].to_numpy())
        self.distance = cdist(points, points)
        self.drift = np.column_stack([np.ones(len(places)), places["elevation"] / 1000])

    def covariance(self, raw):
        scaled = np.sqrt(8) * self.distance / np.exp(raw[0]) + 1e-9
        return scaled * special.k1(scaled) + np.exp(raw[1]) * np.eye(len(scaled))

    def _residual_operator(self, covariance, rows):
        """The matrix P of REML, and the sum of the two log-determinants."""
        factor, drift = linalg.cho_factor(covariance[np.ix_(rows, rows)]), self.drift[rows]
        inverse = linalg.cho_solve(factor, np.eye(len(rows)))
        gram = drift.T @ inverse @ drift
        operator = inverse - inverse @ drift @ np.linalg.solve(gram, drift.T @ inverse)
        return operator, 2 * np.log(np.diag(factor[0])).sum() + np.linalg.slogdet(gram)[1]

    def reml(self, values, rows):
        """The log range and log nugget ratio of (months, stations) values, each month with its own drift and sd."""

        def loss(raw):
            operator, determinants = self._residual_operator(self.covariance(raw), rows)
            squares = np.vecdot(values[:, rows] @ operator, values[:, rows])
            return len(values) * determinants + (len(rows) - 2) * np.log(squares).sum()

        return optimize.minimize(
            loss, [6.0, 0.0], method="Nelder-Mead", bounds=[(3, 9), (-6, 5)], options={"xatol": 0.02, "fatol": 0.02}
        ).x

    def predict(self, values, raw, rows, held):
        covariance = self.covariance(raw)
        system = np.block([[covariance[np.ix_(rows, rows)], self.drift[rows]], [self.drift[rows].T, np.zeros((2, 2))]])
        weights = np.linalg.solve(system, np.vstack([covariance[np.ix_(rows, held)], self.drift[held].T]))
        return values[:, rows] @ weights[:-2]
