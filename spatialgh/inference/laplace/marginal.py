"""Laplace's approximation to the marginal posterior of the outer parameters psi, with its exact gradient.

With xhat the mode of the latent vector and H = Q + sum_i A_i' W_i A_i the curvature there,

    log p(psi, y) = sum_i l_i - xhat' Q xhat / 2 + (log|Q| - log|H|) / 2 + log p(psi).

The gradient takes one selected inverse, and one solve for the dependence of log|H| on xhat. Reshaping terms are
held at their starting values here; see `reshaping`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spatialgh.compiler.likelihood import Derivatives
from spatialgh.compiler.precision import Prior
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.language.priors import log_prior
from spatialgh.sparse import Factor, NotPositiveDefiniteError, PartFactor

MOST_NEWTON_STEPS = 200
TOLERANCE = 1e-7  # of the Newton decrement: the squared distance from the mode, in posterior sds


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The marginal posterior at one value of the raw outer parameters."""

    outer: np.ndarray
    value: float
    gradient: np.ndarray
    mode: np.ndarray
    centre: np.ndarray  # where H was taken: one tiny Newton step from the mode
    mean: np.ndarray  # the mode, corrected for skewness to second order
    covariance: np.ndarray  # H^-1 on the problem's pattern
    skew: float  # the size of that correction in posterior sds, which a tenth of the rows exceed
    held_gradient: np.ndarray  # of `value`, in the latent values that were held


class TaylorExpansion(NamedTuple):
    """The log joint density around a latent vector."""

    latent: np.ndarray
    value: float
    gradient: np.ndarray
    leaves: list[np.ndarray]
    derivatives: list[Derivatives]

    @property
    def curvatures(self) -> list[np.ndarray]:
        return [part.curvature for part in self.derivatives]


class LatentConditional:
    """The latent vector's posterior given the outer parameters."""

    def __init__(self, resolved: ResolvedModel, outer: np.ndarray) -> None:
        self.resolved, self.outer = resolved, outer
        self.prior: Prior = resolved.structure.at(outer)
        self.times_prior = resolved.pattern.multiplier(self.prior.values)

    def expand(self, latent: np.ndarray) -> TaylorExpansion:
        likelihoods = self.resolved.likelihoods
        leaves = [likelihood.predictors.linear_predictors(latent, self.outer) for likelihood in likelihoods]
        parts = [likelihood.expansion(values) for likelihood, values in zip(likelihoods, leaves, strict=True)]
        pull = self.times_prior(latent)
        value, gradient = sum(part.value for part in parts) - latent @ pull / 2, self.row_gradient(parts) - pull
        return TaylorExpansion(latent, value if np.isfinite(gradient).all() else -np.inf, gradient, leaves, parts)

    def log_density(self, latent: np.ndarray) -> float:
        """The `value` of an expansion, without its derivatives."""
        rows = (
            part.by_row(part.predictors.linear_predictors(latent, self.outer)) for part in self.resolved.likelihoods
        )
        return sum(values.sum() for values in rows) - latent @ self.times_prior(latent) / 2

    def row_gradient(self, parts: list[Derivatives]) -> np.ndarray:
        """The log likelihood's gradient in the latent vector."""
        rows = zip(self.resolved.likelihoods, parts, strict=True)
        return np.sum([own.predictors.design.transpose(part.gradient[part.inner].T) for own, part in rows], axis=0)

    def hessian(self, curvatures: Sequence[np.ndarray]) -> np.ndarray:
        parts = zip(self.resolved.designs, curvatures, strict=True)
        return self.prior.values + sum(design.gram(curvature) for design, curvature in parts)

    def factor(self, curvatures: Sequence[np.ndarray]) -> Factor:
        return self.resolved.cholesky.factor(self.hessian(curvatures))

    def inner_factor(self, curvatures: Sequence[np.ndarray]) -> Factor | PartFactor:
        return self.resolved.inner_cholesky.factor(self.hessian(curvatures))

    def curvatures_at(self, mode: np.ndarray) -> Sequence[np.ndarray]:
        """Those of the Gaussian that stands for the whole latent vector's posterior."""
        return self.resolved.curvatures or self.expand(mode).curvatures

    def mode(self, tolerance: float, *starts: np.ndarray) -> tuple[TaylorExpansion, Factor | PartFactor, np.ndarray]:
        """The expansion at the mode, the factor of H there, and the tiny Newton step that remains.

        The search begins at the first of `starts` where the data have a positive density.
        """
        here = next((e for e in map(self.expand, starts) if np.isfinite(e.value)), None)
        if here is None:
            raise ConvergenceError("Some observations have no density at the starting values.")
        for _ in range(MOST_NEWTON_STEPS):
            factor, exact = self.damped_factor(here.curvatures)
            step = factor.solve(here.gradient)
            decrement = step @ here.gradient
            if self.resolved.quadratic:
                return self.expand(here.latent + step), factor, 0 * step
            if decrement < tolerance:
                if exact:
                    return here, factor, step
                break
            here = self._line_search(here, step, decrement)
        raise ConvergenceError("The latent values have no clear mode.")

    def log_marginal(self, value: float, factor: Factor | PartFactor) -> float:
        """log p(psi, y), from the log joint density `value` at the mode and the factor of H there."""
        log_outer = log_prior(self.resolved.layout.outer, self.outer)[0]
        return value + log_outer + (self.prior.log_determinant - factor.log_determinant) / 2

    def damped_factor(self, curvatures: list[np.ndarray]) -> tuple[Factor | PartFactor, bool]:
        """The factor of H if it has one; else with the rows' negative curvature taken out, in two stages."""
        try:
            return self.inner_factor(curvatures), True
        except NotPositiveDefiniteError:
            convex = [without_negative_part(curvature) for curvature in curvatures]
        try:
            return self.inner_factor([0.7 * a + 0.3 * b for a, b in zip(curvatures, convex, strict=True)]), False
        except NotPositiveDefiniteError:
            return self.inner_factor(convex), False

    def _line_search(self, here: TaylorExpansion, step: np.ndarray, decrement: float) -> TaylorExpansion:
        noise = 1e-13 * abs(here.value)
        for length in 0.4 ** np.arange(25):
            trial = self.expand(here.latent + length * step)
            if trial.value >= here.value + 0.05 * length * decrement - noise:
                return trial
        raise ConvergenceError("Newton's method found no better latent values.")


def without_negative_part(curvature: np.ndarray) -> np.ndarray:
    if curvature.shape[1] == 1:
        return np.abs(curvature)
    typical = np.abs(curvature).mean(0)
    size = np.sqrt(np.maximum(np.diag(typical), 1e-3 * typical.max(0))) + 1e-150  # a diagonal entry may be 0
    sizes = np.outer(size, size)
    values, vectors = np.linalg.eigh(curvature / sizes)
    return (vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2) * sizes


def evaluate(
    resolved: ResolvedModel, outer: np.ndarray, *starts: np.ndarray, tolerance: float = TOLERANCE
) -> Evaluation:
    """The marginal posterior at `outer`; the search for the latent mode begins at one of `starts`."""
    conditional = LatentConditional(resolved, outer)
    at, factor, remainder = conditional.mode(tolerance, *starts)
    prior, covariance = conditional.prior, factor.selected_inverse()
    value, gradient = conditional.log_marginal(at.value, factor), log_prior(resolved.layout.outer, outer)[1]

    rows = list(zip(resolved.likelihoods, resolved.designs, at.leaves, at.derivatives, strict=True))
    sds = []
    pull = np.zeros(len(at.latent))  # the gradient of -log|H| / 2 in x
    for likelihood, design, leaves, part in rows:
        covariances = design.covariances(covariance)
        sds.append(np.sqrt(np.einsum("ikk->ik", covariances)))
        skewness = likelihood.skewness(leaves, covariances)
        gradient = gradient + likelihood.predictors.outer_gradient(outer, part.gradient + skewness)
        pull += design.design.transpose(skewness[part.inner].T)

    shift, skew, held = np.zeros_like(pull), 0.0, at.gradient + pull
    if not resolved.quadratic:
        shift = factor.solve(pull)
        value += (pull + at.gradient / 2) @ remainder
        for (likelihood, design, _, part), sd in zip(rows, sds, strict=True):
            skew = max(skew, np.quantile(np.abs(design.design.apply(shift)) / (sd + 1e-300), 0.9))
            change = np.einsum("kli,ik->li", part.hessian, design.design.apply(shift + remainder))
            gradient = gradient + likelihood.predictors.outer_gradient(outer, change)
            held += design.design.transpose(change[part.inner].T) if resolved.layout.reshaping else 0

    mode = at.latent + remainder
    gradient = gradient + prior.expected_gradient(covariance, mode + shift, shift)
    if not np.isfinite(gradient).all() or not np.isfinite(value):
        raise ConvergenceError("The marginal posterior is not finite.")
    # A unimodal distribution's mean is within sqrt(3) sds of its mode.
    mean, held = mode + shift / max(1, skew / 3**0.5), held * resolved.layout.held
    return Evaluation(outer, value, gradient, mode, at.latent, mean, covariance, skew, held)
