"""Markov chains that the Laplace fit guides, and what they learn during warm-up."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace.marginal import Evaluation, LatentConditional, without_negative_part
from spatialgh.inference.mcmc.hamiltonian import DEEPEST_TREE, CollapsedTarget, Transition, WhitenedTarget, Whitening
from spatialgh.inference.mcmc.independence import MOST_PARAMETERS, IndependenceSampler
from spatialgh.inference.mcmc.transport import Transport
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.sparse import NotPositiveDefiniteError

BLOCK = 3  # outer parameters that move together
FREEDOM = 6.0  # of the Student distribution that joint moves keep invariant
SHALLOW_TREE = 2  # where jumps make the long moves
FAILURES = (NotPositiveDefiniteError, ArithmeticError)


@dataclass
class AdaptedScale:
    """A positive number that is raised while an acceptance rate is above its goal, ever more gently."""

    value: float
    goal: float
    largest: float
    count: int = 0

    def learn(self, rate: float) -> None:
        self.count += 1
        self.value = min(self.value * np.exp(3 * (rate - self.goal) / (self.count + 10) ** 0.75), self.largest)


@dataclass
class ChainState:
    """One chain. `z` is the latent vector in the coordinates of `frame`."""

    outer: np.ndarray
    z: np.ndarray = field(default_factory=lambda: np.zeros(0))
    frame: Whitening | None = None


class Kernel:
    """What all chains share. `transport` whitens the outer parameters."""

    jumps: IndependenceSampler | None = None

    def __init__(self, guide: GaussianPosterior, dimension: int, rng: np.random.Generator) -> None:
        self.guide, self.resolved, self.rng = guide, guide.resolved, rng
        self.step_size = AdaptedScale(min(0.8, 1.6 * max(dimension, 1) ** -0.25), 0.8, 1.2)
        self.whiten(Transport.linear(guide.outer_mean, guide.own_covariance))

    def whiten(self, transport: Transport, points: Sequence[Evaluation] = ()) -> None:
        """`points` are values of the marginal posterior that are spread as it is."""
        self.transport, self.step_size.count = transport, 0

    def start(self) -> ChainState:
        """A draw from the guide, drawn inwards until the data have a density there."""
        for spread in 0.7 ** np.arange(30):
            try:
                outer = self.transport.outer(spread * self.rng.standard_normal(len(self.guide.outer_mean)))[0]
                if state := self._possible(outer, spread):
                    return state
            except FAILURES:
                continue
        raise ConvergenceError("The sampler found no starting point at which all observations have a density.")

    def _possible(self, outer: np.ndarray, spread: float) -> ChainState | None:
        raise NotImplementedError

    def reframe(self, state: ChainState) -> None:
        """Bring a chain into new coordinates."""

    def advance(self, state: ChainState, learning: bool) -> Transition:
        raise NotImplementedError

    def latent(self, state: ChainState) -> np.ndarray:
        raise NotImplementedError


class CollapsedKernel(Kernel):
    """NUTS on the outer parameters alone, for a latent vector that is exactly Gaussian given them."""

    def __init__(self, guide: GaussianPosterior, rng: np.random.Generator) -> None:
        super().__init__(guide, len(guide.outer_mean), rng)
        self.step_size.goal = 0.88  # these steps are long, and the tails are narrower than the middle
        self.jumps = IndependenceSampler(guide, rng) if 0 < len(guide.outer_mean) <= MOST_PARAMETERS else None

    def whiten(self, transport: Transport, points: Sequence[Evaluation] = ()) -> None:
        super().whiten(transport)
        self.target = CollapsedTarget(self.resolved, self.guide.mean, transport)

    def _possible(self, outer: np.ndarray, spread: float) -> ChainState | None:
        return (
            ChainState(outer)
            if np.isfinite(LatentConditional(self.resolved, outer).expand(self.guide.mean).value)
            else None
        )

    def advance(self, state: ChainState, learning: bool) -> Transition:
        if not len(state.outer):
            return Transition(1.0, False, 0, 0.0)
        depth = SHALLOW_TREE if self.jumps else DEEPEST_TREE
        position, step = self.target.transition(
            self.transport.standard(state.outer), self.step_size.value, self.rng, depth
        )
        state.outer = self.transport.outer(position)[0]
        state.outer = self.jumps(state.outer) if self.jumps else state.outer
        if learning:
            self.step_size.learn(step.acceptance_rate)
        return step

    def latent(self, state: ChainState) -> np.ndarray:
        conditional = LatentConditional(self.resolved, state.outer)
        at = conditional.expand(self.guide.mean)
        factor = conditional.factor(at.curvatures)
        return at.latent + factor.colour(factor.whiten(at.gradient) + self.rng.standard_normal(len(at.latent)))


class JointKernel(Kernel):
    """NUTS on the latent vector, whitened by its Gaussian approximation given the outer parameters.

    Those move by Metropolis steps that hold the whitened vector, so a field rescales with its sd and the funnel
    between them is gone. The approximation is a fixed function of the outer parameters, which keeps this exact.
    """

    def __init__(self, guide: GaussianPosterior, rng: np.random.Generator) -> None:
        super().__init__(guide, len(guide.mean), rng)
        self.target, self.skew = WhitenedTarget(self.resolved), (guide.means - guide.modes).mean(0)
        central = LatentConditional(self.resolved, guide.points[0]).curvatures_at(guide.modes[0])
        self.central = [without_negative_part(curvature) for curvature in central]
        count = len(guide.outer_mean)
        self.blocks = np.array_split(np.arange(count), -(-count // BLOCK)) * (1 + (count <= BLOCK)) if count else []
        self.strides = [AdaptedScale(0.7, 0.35, 1.0) for _ in self.blocks]

    def whiten(self, transport: Transport, points: Sequence[Evaluation] = ()) -> None:
        """The latent mode bends with the outer parameters too."""
        super().whiten(transport)
        self.bends = None
        if points:
            design = np.array([transport.features(point.outer) for point in points])
            misses = np.array([point.mode - self._linear(point.outer) for point in points])
            self.bends = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T) @ misses

    def _linear(self, outer: np.ndarray) -> np.ndarray:
        return self.guide.mean - self.skew + self.guide.slopes @ (outer - self.guide.outer_mean)

    def _frame(self, outer: np.ndarray) -> Whitening:
        """One Newton step from the predicted mode, where that step is sound."""
        conditional = LatentConditional(self.resolved, outer)
        mode = self._linear(outer) + (0 if self.bends is None else self.transport.features(outer) @ self.bends)
        if not (self.resolved.layout.reshaping or self.resolved.curvatures) and np.isfinite(
            (at := conditional.expand(mode)).value
        ):
            factor = conditional.damped_factor(at.curvatures)[0]
            step = factor.solve(at.gradient)
            return Whitening(conditional, mode + self.skew + step * (step @ at.gradient < 50 + len(step)), factor)
        return Whitening(conditional, mode + self.skew, conditional.factor(self.central))

    def reframe(self, state: ChainState) -> None:
        state.frame = self._frame(state.outer)
        if not np.isfinite(self._log_density(state.frame, state.z)):
            vars(state).update(vars(self.start()))

    def _log_density(self, frame: Whitening, z: np.ndarray) -> float:
        """Of the outer parameters and z."""
        total = frame.conditional.log_marginal(frame.conditional.log_density(frame.latent(z)), frame.factor)
        return total if np.isfinite(total) else -np.inf

    def _possible(self, outer: np.ndarray, spread: float) -> ChainState | None:
        frame, z = self._frame(outer), spread * self.rng.standard_normal(len(self.skew))
        # A Gaussian draw can land far up an exponential wall, where no step is small enough.
        near = self._log_density(frame, z) > self._log_density(frame, 0 * z) - len(z) - 10
        return ChainState(outer, z, frame) if near else None

    def advance(self, state: ChainState, learning: bool) -> Transition:
        assert state.frame
        self.target.frame = state.frame
        state.z, step = self.target.transition(state.z, self.step_size.value * self.rng.uniform(0.8, 1.2), self.rng)
        if learning:
            self.step_size.learn(step.acceptance_rate)
        here = self._log_density(state.frame, state.z)
        for block, stride in zip(self.blocks, self.strides, strict=True):
            outer, correction = self._proposal(state.outer, block, stride.value)
            try:
                there = self._log_density(frame := self._frame(outer), state.z)
            except FAILURES:
                there = -np.inf
            rate = np.exp(min(there - here + correction, 0))
            if self.rng.random() < rate:
                state.outer, state.frame, here = outer, frame, there
            if learning:
                stride.learn(rate)
        return step

    def _proposal(self, outer: np.ndarray, block: np.ndarray, stride: float) -> tuple[np.ndarray, float]:
        """An autoregressive step under a Student distribution, and its log Hastings ratio."""
        e, shape = self.transport.standard(outer), FREEDOM + len(block)
        old, before = e[block], self.transport.outer(e)[1]
        size = np.sqrt((FREEDOM + old @ old) / self.rng.chisquare(shape))
        e[block] = new = np.sqrt(1 - stride**2) * old + stride * size * self.rng.standard_normal(len(block))
        outer, after = self.transport.outer(e)
        return outer, after - before + shape / 2 * np.log((FREEDOM + new @ new) / (FREEDOM + old @ old))

    def latent(self, state: ChainState) -> np.ndarray:
        assert state.frame
        return state.frame.latent(state.z)
