"""Step two's marginal posterior in a small network, from the dense covariance of its stations.

All components share that covariance, as a function of the range. So it is tabulated once, and a search then takes a
tenth of the time that it takes on the mesh.
"""

from functools import partial

import numpy as np
from scipy import linalg

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.marginal_posterior import LONGEST_STEP
from spatialgh.inference.optimiser import BFGS, Point, run
from spatialgh.language.priors import log_prior
from spatialgh.latent.matern.chebyshev import ChebyshevSeries

MOST_STATIONS = 200  # The table grows with their square, and a step with their cube.
SEARCH = BFGS(tolerance=1e-3, longest_step=LONGEST_STEP)


class DenseMarginal:
    """log p(y, hyperparameters) under the component model `resolved`, in the logs of the hyperparameters."""

    def __init__(self, resolved: ResolvedModel) -> None:
        self.resolved, layout = resolved, resolved.layout
        self.design = resolved.designs[0].design.stacked.T.toarray()
        self.in_field = np.zeros(layout.size, bool)
        for key, block in layout.blocks.items():
            self.in_field[layout.slices[key]] = bool(block.outer)
        self.effects = self._covariance(~self.in_field, 1.0)
        self.field = ChebyshevSeries.through(lambda range_km: self._covariance(self.in_field, range_km).ravel())

    def _covariance(self, latent: np.ndarray, range_km: float) -> np.ndarray:
        """Return the prior covariance that some latent values give the stations, if the field has an sd of 1."""
        prior = self.resolved.structure.at(np.log([range_km, 1.0, 1.0]))
        root = self.resolved.cholesky.factor(prior.values).whiten(self.design)[latent]
        return root.T @ root

    def at(self, estimates: np.ndarray, errors: np.ndarray, logs: np.ndarray) -> Point:
        """Return the log density less a constant, its gradient, and as its detail the average information."""
        field_variance, station_variance = np.exp(2 * logs[1:])
        field, slope = (field_variance * self.field(logs[0], order).reshape(self.effects.shape) for order in (0, 1))
        factor = np.linalg.cholesky(self.effects + field + np.diag(errors**2 + station_variance))
        root = linalg.lapack.dtrtri(factor.T)[0]
        inverse = root @ root.T
        weights = inverse @ estimates
        # The covariance's slope in each log, times the weights, and the trace of each slope times the inverse.
        moves = np.array([slope @ weights, 2 * field @ weights, 2 * station_variance * weights])
        traces = np.array(
            [np.vdot(inverse, slope), 2 * np.vdot(inverse, field), 2 * station_variance * inverse.trace()]
        )
        value, gradient = log_prior(self.resolved.layout.outer, logs)
        value -= estimates @ weights / 2 + np.log(factor.diagonal()).sum()
        return Point(logs, value, gradient + (moves @ weights - traces) / 2, moves @ inverse @ moves.T / 2)

    def mode(self, estimates: np.ndarray, errors: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return the logs of the hyperparameters at the mode, for estimates that have these standard errors."""
        at = partial(self.at, estimates, errors)

        def attempt(_: Point, logs: np.ndarray) -> Point | None:
            try:
                return at(logs)
            except np.linalg.LinAlgError, OverflowError:
                return None

        end = run(SEARCH.search(at(start), lambda point: np.linalg.inv(point.detail + np.eye(3))), attempt)
        if not end.converged:
            raise ConvergenceError("The search for a field's range and sds did not converge.")
        return end.point.position
