"""NUTS on the latent vector, whitened by its Gaussian approximation given the outer parameters.

Those move by Metropolis steps that hold the whitened vector, so a field rescales with its sd and the funnel
between them is gone. The approximation is a fixed function of the outer parameters, which keeps this exact.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from spatialgh.compiled import chunks
from spatialgh.compiler.likelihood import log_likelihood
from spatialgh.inference.laplace.conditional import LatentConditional, latent_gradient, linear_predictors
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.mcmc.hamiltonian import Target, Transition
from spatialgh.inference.mcmc.kernel import FAILURES, AdaptedScale, ChainState, Kernel
from spatialgh.inference.mcmc.transport import Transport
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.inference.spectral import without_negative_part

BLOCK = 3  # outer parameters that move together
FREEDOM = 6.0  # of the Student distribution that their proposals keep invariant


class Whitening(NamedTuple):
    """Coordinates z for the latent vector at one value of psi: x = centre + factor.colour(z)."""

    conditional: LatentConditional
    centre: np.ndarray
    factor: Any

    def latent(self, z: np.ndarray) -> np.ndarray:
        return self.centre + self.factor.colour(z)

    def log_density(self, z: np.ndarray) -> float:
        """Return the joint log density of psi and z."""
        total = self.conditional.log_marginal(self.conditional.log_density(self.latent(z)), self.factor)
        return total if np.isfinite(total) else -np.inf


class JointKernel(Kernel):
    """One NUTS transition of z alternates with a Metropolis step for each block of outer parameters."""

    def __init__(self, guide: GaussianPosterior, rng: np.random.Generator) -> None:
        super().__init__(guide, len(guide.mean), rng)
        self.target, self.mode_to_mean = WhitenedTarget(self.resolved), (guide.means - guide.modes).mean(0)
        curvatures = guide.curvatures(LatentConditional(self.resolved, guide.points[0]), 0)
        self.central_curvatures = [without_negative_part(curvature) for curvature in curvatures]
        self.follows_mode = guide.latent_method == "laplace" and not self.resolved.layout.reshaping
        count = len(guide.outer_mean)
        self.blocks = chunks(np.arange(count), BLOCK) * (2 if count <= BLOCK else 1) if count else []
        self.strides = [AdaptedScale(0.7, goal=0.35, largest=1.0) for _ in self.blocks]

    def adapt(self, transport: Transport, points: Sequence[Evaluation], states: Sequence[ChainState]) -> None:
        """Also learn from `points` how the latent mode bends with the outer parameters."""
        super().adapt(transport, points, states)
        self.bends = None
        if points:
            design = np.array([transport.features(point.outer) for point in points])
            misses = np.array([point.mode - self._linear_mode(point.outer) for point in points])
            self.bends = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T) @ misses
        for state in states:
            state.whitening = self._whitening(state.outer)
            if not np.isfinite(state.whitening.log_density(state.z)):
                vars(state).update(vars(self.start()))

    def advance(self, state: ChainState, learning: bool) -> Transition:
        self.target.whitening = state.whitening
        step_size = self.step_size.value * self.rng.uniform(0.8, 1.2)
        state.z, transition = self.target.transition(state.z, step_size, self.rng)
        if learning:
            self.step_size.learn(transition.acceptance_rate)
        here = state.whitening.log_density(state.z)
        for block, stride in zip(self.blocks, self.strides, strict=True):
            outer, log_hastings = self._proposal(state.outer, block, stride.value)
            try:
                whitening = self._whitening(outer)
                there = whitening.log_density(state.z)
            except FAILURES:
                there = -np.inf
            rate = np.exp(min(there - here + log_hastings, 0))
            if self.rng.random() < rate:
                state.outer, state.whitening, here = outer, whitening, there
            if learning:
                stride.learn(rate)
        return transition

    def latent(self, state: ChainState) -> np.ndarray:
        return state.whitening.latent(state.z)

    def _linear_mode(self, outer: np.ndarray) -> np.ndarray:
        return self.guide.mean - self.mode_to_mean + self.guide.slopes @ (outer - self.guide.outer_mean)

    def _whitening(self, outer: np.ndarray) -> Whitening:
        """Centre the coordinates one Newton step from the predicted mode, where that step is sound."""
        conditional, mode = LatentConditional(self.resolved, outer), self._linear_mode(outer)
        if self.bends is not None:
            mode = mode + self.transport.features(outer) @ self.bends
        if self.follows_mode and np.isfinite((at := conditional.expand(mode)).value):
            factor = conditional.damped_factor(at.curvatures)[0]
            step = factor.solve(at.gradient)
            is_sound = step @ at.gradient < 50 + len(step)
            return Whitening(conditional, mode + self.mode_to_mean + step * is_sound, factor)
        return Whitening(conditional, mode + self.mode_to_mean, conditional.factor(self.central_curvatures))

    def _state_if_possible(self, outer: np.ndarray, spread: float) -> ChainState | None:
        whitening, z = self._whitening(outer), spread * self.rng.standard_normal(len(self.guide.mean))
        # A Gaussian draw can land far up an exponential wall, where no step is small enough.
        is_near = whitening.log_density(z) > whitening.log_density(0 * z) - len(z) - 10
        return ChainState(outer, z, whitening) if is_near else None

    def _proposal(self, outer: np.ndarray, block: np.ndarray, stride: float) -> tuple[np.ndarray, float]:
        """Return an autoregressive step under a Student distribution, and its log Hastings ratio."""
        e, shape = self.transport.standard(outer), FREEDOM + len(block)
        old, before = e[block], self.transport.outer(e)[1]
        size = np.sqrt((FREEDOM + old @ old) / self.rng.chisquare(shape))
        e[block] = new = np.sqrt(1 - stride**2) * old + stride * size * self.rng.standard_normal(len(block))
        outer, after = self.transport.outer(e)
        return outer, after - before + shape / 2 * np.log((FREEDOM + new @ new) / (FREEDOM + old @ old))


class WhitenedTarget(Target):
    """The density of z given the outer parameters."""

    whitening: Whitening

    @staticmethod
    def log_density(host: Callable[..., Any], signatures: Any, links: Any, constants: Any, position: Any) -> Any:
        predictors = host("predictors", [signature.shape for signature in signatures], position)
        total, gradients = 0.0, []
        for signature, eta, data in zip(signatures, predictors, constants, strict=True):
            value, gradient = jax.value_and_grad(partial(log_likelihood, signature.form))(eta, *data)
            total += value
            gradients.append(gradient[np.array(signature.latent or (0,))])
        prior, gradient = host("gradient", [(), position.shape], *gradients)
        return prior + total, gradient

    def predictors(self, z: np.ndarray) -> list[np.ndarray]:
        self._latent = self.whitening.latent(z)
        return linear_predictors(self.resolved, self._latent, self.whitening.conditional.outer)

    def gradient(self, *gradients: np.ndarray) -> list[Any]:
        prior_slope = -self.whitening.conditional.times_prior(self._latent)
        slope = latent_gradient(self.resolved, gradients) + prior_slope
        return [self._latent @ prior_slope / 2, self.whitening.factor.whiten(slope)]
