"""NUTS on the outer parameters alone, for a latent vector that is exactly Gaussian given them.

The likelihood is then quadratic in that vector, so one Newton step from any reference point reaches its mode.
"""

import numpy as np

from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace.conditional import LatentConditional
from spatialgh.inference.laplace.marginal import evaluate
from spatialgh.inference.mcmc.hamiltonian import DEEPEST_TREE, Transition, transition
from spatialgh.inference.mcmc.independence import IndependenceSampler
from spatialgh.inference.mcmc.kernel import FAILURES, Kernel
from spatialgh.inference.mcmc.state import ChainState, Whitening
from spatialgh.inference.posterior import GaussianPosterior

MOST_FOR_INDEPENDENCE = 4  # outer parameters; with more, few independent proposals would be accepted
SHALLOW_TREE = 2  # where those proposals make the long moves
FURTHEST = 1e7  # squared sds from the reference to the mode, beyond which a quadratic loses the value to rounding
LEAST_SHARE = 0.1  # of the moves that then end in such a tree


class CollapsedKernel(Kernel):
    """If there are few outer parameters, independence proposals do most of the work, and NUTS takes a turn at times."""

    def __init__(self, guide: GaussianPosterior, draws: int, rng: np.random.Generator) -> None:
        super().__init__(guide, len(guide.outer_mean), rng)
        self.step_size.goal = 0.88  # these steps are long, and the tails are narrower than the middle
        if 0 < len(guide.outer_mean) <= MOST_FOR_INDEPENDENCE:
            self.independence = IndependenceSampler(
                self._state_at, guide.outer_mean, guide.marginal_covariance, draws, rng
            )

    def advance(self, state: ChainState, rng: np.random.Generator, learning: bool) -> tuple[ChainState, Transition]:
        if not len(state.outer):
            return state, Transition(1.0, False, 0, 0.0)
        if not self.independence:
            return self._hamiltonian(state, rng, learning, DEEPEST_TREE)
        state, rate = self.independence.moved(state, rng)
        if learning or rng.random() < max(self.independence.failure, LEAST_SHARE):
            return self._hamiltonian(state, rng, learning, SHALLOW_TREE)
        value = state.value + self.transport.straightened(state.outer)[1]
        return state, Transition(rate, False, 0, rng.chisquare(len(state.outer)) / 2 - value)

    def latent(self, state: ChainState, rng: np.random.Generator) -> np.ndarray:
        return state.whitening.latent(rng.standard_normal(len(self.guide.mean)))

    def _hamiltonian(
        self, state: ChainState, rng: np.random.Generator, learning: bool, depth: int
    ) -> tuple[ChainState, Transition]:
        position = self.transport.straightened(state.outer)[0]
        end, statistics = transition(self._density, position, self.step_size.value, rng, depth)
        if learning:
            self.step_size.learn(statistics.acceptance_rate)
        return self._state_at(self.transport.outer(end.position)[0]) or state, statistics

    def _density(self, e: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density of e, where psi = transport.outer(e), and its gradient."""
        outer, log_jacobian = self.transport.outer(e)
        try:
            point = evaluate(self.resolved, outer, self.guide.mean)
        except (*FAILURES, ConvergenceError):
            return -np.inf, e
        return point.value + log_jacobian, self.transport.gradient(outer, point.gradient)

    def _state_if_possible(self, outer: np.ndarray, spread: float) -> ChainState | None:
        return self._state_at(outer)

    def _state_at(self, outer: np.ndarray) -> ChainState | None:
        try:
            conditional = LatentConditional(self.resolved, outer)
            at = conditional.expand(self.guide.mean)
            factor = conditional.factor(at.curvatures)
        except FAILURES:
            return None
        if not np.isfinite(at.value):
            return None
        step = factor.solve(at.gradient)
        if step @ at.gradient > FURTHEST:
            at = conditional.expand(at.latent + step)
            step = 0 * step
        value = conditional.log_marginal(at.value + step @ at.gradient / 2, factor)
        return (
            ChainState(outer, value, Whitening(conditional, at.latent + step, factor)) if np.isfinite(value) else None
        )
