"""The density that NUTS follows: of the whitened latent vector z, and of any outer parameters that travel with it.

Where a field follows single rows, the residuals pin the noise's shape, so a step in it that holds z must be tiny.
Along a trajectory the residuals give way. The parameters that travel are not in the prior precision, and the whitening
takes them only as a linear shift, so one factor serves a whole trajectory.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from spatialgh.compiler.likelihood import Likelihood
from spatialgh.inference.laplace.conditional import latent_gradient, linear_predictors
from spatialgh.inference.mcmc.hamiltonian import Transition, transition
from spatialgh.inference.mcmc.state import ChainState, Whitening
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.priors import log_prior

STIFFNESS = 12.0  # the curvature in a travelling coordinate when z is held, where z's own is about 1


class Trajectories:
    """NUTS on z and on c, which moves the parameters numbered `travelling` by `steps @ c`.

    `slopes` are those of the two arguments of `Whitening.corrected` in all outer parameters. The steps are scaled
    by the rows' information at the chains' `states`.
    """

    def __init__(
        self, guide: GaussianPosterior, slopes: np.ndarray, travelling: list[int], states: Sequence[ChainState]
    ) -> None:
        self.resolved, self.slopes, self.travelling = guide.resolved, slopes, travelling
        self.parameters = [self.resolved.layout.outer[index] for index in travelling]
        self.steps = np.eye(len(guide.outer_mean))[:, travelling]
        if travelling:
            information = np.median([self._information(state) for state in states], axis=0)
            marginal = np.diag(np.linalg.inv(guide.marginal_covariance))[travelling]
            self.steps *= (information / STIFFNESS + marginal) ** -0.5

    def moved(self, state: ChainState, step_size: float, rng: np.random.Generator) -> tuple[ChainState, Transition]:
        """Take one transition."""
        (conditional, centre, factor), count = state.whitening, len(self.travelling)
        parts, at_centre = self.resolved.likelihoods, linear_predictors(self.resolved, centre, state.outer)
        shifts, moves = self._changes(state)

        def density(position: np.ndarray) -> tuple[float, np.ndarray]:
            c, deviation = position[:count], factor.colour(position[count:])
            latent, eta = centre + deviation + shifts @ c, [values.copy() for values in at_centre]
            for part, values in zip(parts, eta, strict=True):
                values[list(part.predictors.inner)] += part.predictors.design.apply(deviation).T
            for changes, values in zip(moves, eta, strict=False):
                values += changes @ c
            rows, slopes = zip(*map(Likelihood.slope, parts, eta, strict=True), strict=True)
            inner = (slope[list(part.predictors.inner)] for slope, part in zip(slopes, parts, strict=True))
            prior_slope, (prior, by_outer) = -conditional.times_prior(latent), self._prior(state.outer + self.steps @ c)
            by_c = by_outer @ self.steps[self.travelling] + prior_slope @ shifts
            by_c += sum(np.tensordot(slope, changes) for slope, changes in zip(slopes, moves, strict=False))
            by_z = factor.whiten(latent_gradient(self.resolved, inner) + prior_slope)
            return sum(rows) + latent @ prior_slope / 2 + prior, np.concatenate([by_c, by_z])

        end, statistics = transition(density, np.concatenate([np.zeros(count), state.z]), step_size, rng)
        c, there = end.position[:count], copy(conditional)
        there.outer = state.outer + self.steps @ c
        value = there.log_marginal(end.value - self._prior(there.outer)[0], factor)
        whitening = Whitening(there, centre + shifts @ c, factor)
        return ChainState(there.outer, value, whitening, end.position[count:]), statistics

    def _changes(self, state: ChainState) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the slopes in c of the whitening's centre, and of each likelihood's linear predictors."""
        if not self.travelling:
            return np.zeros((len(state.z), 0)), []
        shifts = state.whitening.corrected(*self.slopes @ self.steps)
        return shifts, [part.predictors.changes(state.outer, shifts, self.steps) for part in self.resolved.likelihoods]

    def _prior(self, outer: np.ndarray) -> tuple[float, np.ndarray]:
        return log_prior(self.parameters, outer[self.travelling])

    def _information(self, state: ChainState) -> np.ndarray:
        """Return about the curvature in each travelling parameter when z is held, from the rows' squared scores."""
        eta = linear_predictors(self.resolved, state.whitening.latent(state.z), state.outer)
        shifts, moves = self._changes(state)
        total = (shifts * state.whitening.conditional.times_prior(shifts)).sum(0)
        for part, values, changes in zip(self.resolved.likelihoods, eta, moves, strict=True):
            scores = np.einsum("ki,kic->ic", part.slope(values)[1], changes)
            total += (scores**2).T @ (1 / np.maximum(part.weights, 1e-300))
        return total
