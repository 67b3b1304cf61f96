"""Laplace's approximation to the marginal posterior of the outer parameters psi, with its exact gradient.

With xhat the mode of the latent vector, Q its prior precision and H the posterior's curvature at xhat,

    log p(psi, y) = sum_i l_i - xhat' Q xhat / 2 + (log|Q| - log|H|) / 2 + log p(psi).

The gradient takes one selected inverse, and one solve for the dependence of log|H| on xhat. Reshaping terms are
held at their starting values here; see `reshaping`.
"""

from dataclasses import dataclass

import numpy as np

from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace.conditional import LatentConditional, latent_gradient, outer_gradient
from spatialgh.language.priors import log_prior

TOLERANCE = 1e-7  # of the Newton decrement: the squared distance from the mode, in posterior sds


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The marginal posterior at one value of the raw outer parameters, and the latent vector's posterior there."""

    outer: np.ndarray
    value: float
    gradient: np.ndarray
    mode: np.ndarray
    centre: np.ndarray  # where H was taken: one tiny Newton step from the mode
    mean: np.ndarray  # the mode, corrected for skewness to second order
    covariance: np.ndarray  # H^-1 on the model's pattern
    skew: float  # the size of that correction in posterior sds, which a tenth of the rows exceed
    held_gradient: np.ndarray  # of `value`, in the latent values that were held
    sites: tuple[np.ndarray, ...] = ()  # of expectation propagation: each likelihood's (rows, K, K) precisions


def evaluate(
    resolved: ResolvedModel,
    outer: np.ndarray,
    *starts: np.ndarray,
    tolerance: float = TOLERANCE,
    value_only: bool = False,
) -> Evaluation:
    """Evaluate the marginal posterior at `outer`. The search for the latent mode begins at one of `starts`."""
    conditional = LatentConditional(resolved, outer)
    at, factor, remainder = conditional.mode(tolerance, *starts)
    value, covariance = conditional.log_marginal(at.value, factor), factor.selected_inverse()

    # Through the third derivatives, -log|H| / 2 depends on each row's predictors, and so on psi and on x.
    covariances = [design.covariances(covariance) for design in resolved.designs]
    skewness = list(map(Likelihood.skewness, resolved.likelihoods, at.eta, covariances, strict=True))
    parts = list(zip(at.derivatives, skewness, strict=True))
    gradient = log_prior(resolved.layout.outer, outer)[1]
    gradient = gradient + outer_gradient(resolved, outer, (part.gradient + third for part, third in parts))
    determinant_slope = latent_gradient(resolved, (third[part.inner] for part, third in parts))

    # The mode moves with psi. One solve carries that into the gradient, and also shifts the mode to the mean.
    shift, skew, held_gradient = np.zeros(len(at.latent)), 0.0, at.gradient + determinant_slope
    if not resolved.quadratic:
        shift = factor.solve(determinant_slope)
        value += (determinant_slope + at.gradient / 2) @ remainder
        for placed, row_covariances in zip(resolved.designs, covariances, strict=True):
            sds = np.sqrt(np.linalg.diagonal(row_covariances))
            skew = max(skew, np.quantile(np.abs(placed.design.apply(shift)) / (sds + 1e-300), 0.9))
        moves = (placed.design.apply(shift + remainder) for placed in resolved.designs)
        changes = [
            np.einsum("kli,ik->li", part.hessian, move) for part, move in zip(at.derivatives, moves, strict=True)
        ]
        gradient += outer_gradient(resolved, outer, changes)
        if resolved.layout.reshaping:
            pairs = zip(at.derivatives, changes, strict=True)
            held_gradient += latent_gradient(resolved, (change[part.inner] for part, change in pairs))

    mode = at.latent + remainder
    if not value_only:
        gradient += conditional.prior.expected_gradient(factor, covariance, mode + shift, shift)
    if not np.isfinite(gradient).all() or not np.isfinite(value):
        raise ConvergenceError("The marginal posterior is not finite.")
    mean = mode + shift / max(1, skew / 3**0.5)  # a unimodal distribution's mean is within sqrt(3) sds of its mode
    held_gradient *= resolved.layout.held
    return Evaluation(outer, value, gradient, mode, at.latent, mean, covariance, skew, held_gradient)
