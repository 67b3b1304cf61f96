"""NUTS on the outer parameters alone, for a latent vector that is exactly Gaussian given them.

The likelihood is then quadratic in that vector, so one Newton step from any reference point reaches its mode.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spatialgh.compiler.likelihood import Derivatives, log_likelihood, row_derivatives
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace.conditional import (
    LatentConditional,
    latent_gradient,
    linear_predictors,
    outer_gradient,
)
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.mcmc.hamiltonian import DEEPEST_TREE, Signature, Target, Transition
from spatialgh.inference.mcmc.independence import IndependenceSampler
from spatialgh.inference.mcmc.kernel import FAILURES, ChainState, Kernel
from spatialgh.inference.mcmc.transport import Transport
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.priors import traced_log_prior

MOST_FOR_INDEPENDENCE = 4  # outer parameters; with more, few independent proposals would be accepted
SHALLOW_TREE = 2  # where those proposals make the long moves


class CollapsedKernel(Kernel):
    """Each NUTS transition is followed by independence proposals, if there are few outer parameters."""

    def __init__(self, guide: GaussianPosterior, rng: np.random.Generator) -> None:
        super().__init__(guide, len(guide.outer_mean), rng)
        self.step_size.goal = 0.88  # these steps are long, and the tails are narrower than the middle
        if 0 < len(guide.outer_mean) <= MOST_FOR_INDEPENDENCE:
            self.independence = IndependenceSampler(self._log_density, guide.outer_mean, guide.marginal_covariance, rng)

    def adapt(self, transport: Transport, points: Sequence[Evaluation], states: Sequence[ChainState]) -> None:
        super().adapt(transport, points, states)
        self.target = CollapsedTarget(self.resolved, self.guide.mean, transport)

    def advance(self, state: ChainState, learning: bool) -> Transition:
        if not len(state.outer):
            return Transition(1.0, False, 0, 0.0)
        position, depth = self.transport.standard(state.outer), SHALLOW_TREE if self.independence else DEEPEST_TREE
        position, transition = self.target.transition(position, self.step_size.value, self.rng, depth)
        state.outer = self.transport.outer(position)[0]
        if self.independence:
            state.outer = self.independence.moved(state.outer)
        if learning:
            self.step_size.learn(transition.acceptance_rate)
        return transition

    def latent(self, state: ChainState) -> np.ndarray:
        conditional = LatentConditional(self.resolved, state.outer)
        at = conditional.expand(self.guide.mean)
        factor = conditional.factor(at.curvatures)
        return at.latent + factor.colour(factor.whiten(at.gradient) + self.rng.standard_normal(len(at.latent)))

    def _state_if_possible(self, outer: np.ndarray, spread: float) -> ChainState | None:
        return ChainState(outer) if np.isfinite(self._log_density(outer)) else None

    def _log_density(self, outer: np.ndarray) -> float:
        try:
            conditional = LatentConditional(self.resolved, outer)
            at = conditional.expand(self.guide.mean)
            factor = conditional.factor(at.curvatures)
        except FAILURES:
            return -np.inf
        value = conditional.log_marginal(at.value + (factor.whiten(at.gradient) ** 2).sum() / 2, factor)
        return value if np.isfinite(value) else -np.inf


class CollapsedTarget(Target):
    """The density of e, where psi = transport.outer(e), with the latent vector integrated out."""

    def __init__(self, resolved: ResolvedModel, reference: np.ndarray, transport: Transport) -> None:
        super().__init__(resolved)
        outer, self.reference = resolved.layout.outer, reference
        self.links = tuple(parameter.prior_link for parameter in outer)
        self.constants = jax.device_put((self.constants, [parameter.prior for parameter in outer], transport))

    @staticmethod
    def log_density(host: Callable[..., Any], signatures: Any, links: Any, constants: Any, position: Any) -> Any:
        (data, priors, transport), count = constants, len(signatures)
        (outer, log_jacobian), transpose = jax.vjp(transport.outer, position)
        shapes = [signature.shape for signature in signatures]
        eta, covariances = host("predictors", shapes, outer), [None] * count
        if any(signature.latent for signature in signatures):
            at_reference = map(_derivatives, signatures, eta, covariances, data, strict=True)
            slopes = [array for part in at_reference for array in part[1:3]]
            blocks = [(*[len(signature.latent) or 1] * 2, signature.shape[1]) for signature in signatures]
            solved = host("solve", shapes + blocks, *slopes)
            eta, covariances = solved[:count], solved[count:]
        parts = list(map(_derivatives, signatures, eta, covariances, data, strict=True))
        value, gradient = host("gradient", [(), outer.shape], *(part[1] + part[3].sum(0) / 2 for part in parts))
        prior, prior_slope = jax.value_and_grad(partial(traced_log_prior, priors, links))(outer)
        total = value + prior + log_jacobian + sum(part[0] for part in parts)
        return total, transpose((gradient + prior_slope, 1.0))[0]

    def predictors(self, outer: np.ndarray) -> list[np.ndarray]:
        self._outer, self._value, self._gradient = outer, 0.0, np.zeros(len(outer))
        return linear_predictors(self.resolved, self.reference, outer)

    def solve(self, *slopes: np.ndarray) -> list[np.ndarray]:
        """Take each likelihood's gradient and Hessian. Return its predictors at the mode, then their covariances."""
        self._value = np.nan  # unless the factor exists
        resolved, conditional = self.resolved, LatentConditional(self.resolved, self._outer)
        inner = [list(part.predictors.inner) for part in resolved.likelihoods]
        parts = [Derivatives(0.0, *row) for row in zip(slopes[::2], slopes[1::2], inner, strict=True)]
        factor = conditional.factor([part.curvature for part in parts])
        gradient = latent_gradient(resolved, (part.gradient[part.inner] for part in parts))
        mode = self.reference + factor.solve(gradient - conditional.times_prior(self.reference))
        covariance, prior = factor.selected_inverse(), conditional.prior
        self._value = (prior.log_determinant - factor.log_determinant - mode @ conditional.times_prior(mode)) / 2
        self._gradient = prior.expected_gradient(factor, covariance, mode)
        covariances = [design.covariances(covariance).transpose(1, 2, 0) for design in resolved.designs]
        return linear_predictors(resolved, mode, self._outer) + covariances

    def gradient(self, *gradients: np.ndarray) -> list[Any]:
        return [self._value, self._gradient + outer_gradient(self.resolved, self._outer, gradients)]


def _derivatives(signature: Signature, eta: Any, covariances: Any, data: Any) -> tuple[Any, ...]:
    """Return one likelihood's value and three orders of derivatives, as `row_derivatives` does."""
    if signature.latent:
        return row_derivatives(signature.form, signature.latent, eta, covariances, *data)
    value, gradient = jax.value_and_grad(partial(log_likelihood, signature.form))(eta, *data)
    return value, gradient, *jnp.zeros((2, 1, *signature.shape))
