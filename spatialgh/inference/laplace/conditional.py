"""The posterior of the latent vector x given the outer parameters, and Newton's method for its mode.

Q is the prior precision of x. H = Q + sum_i A_i' W_i A_i is the posterior's curvature, where A_i gives row i's linear
predictors and W_i is the curvature of its log likelihood in them.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from spatialgh.compiler.likelihood import Derivatives, Likelihood
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.spectral import without_negative_part
from spatialgh.language.priors import log_prior
from spatialgh.sparse import Factor, NotPositiveDefiniteError, PartFactor
from spatialgh.sparse.separable.bordered import BorderedFactor
from spatialgh.sparse.separable.gaps import Probing

MOST_NEWTON_STEPS = 200
# Beyond this sum of its diagonal terms, rounding swamps x'Qx, and an absurd range could pass for the best one.
LARGEST_SUM = 1e15

type WholeFactor = Factor | BorderedFactor


class TaylorExpansion(NamedTuple):
    """The log joint density around a latent vector, with each likelihood's linear predictors `eta` and derivatives."""

    latent: np.ndarray
    value: float
    gradient: np.ndarray
    eta: list[np.ndarray]
    derivatives: list[Derivatives]

    @property
    def curvatures(self) -> list[np.ndarray]:
        return [part.curvature for part in self.derivatives]


def linear_predictors(resolved: ResolvedModel, latent: np.ndarray, outer: np.ndarray) -> list[np.ndarray]:
    """Return each likelihood's (predictors, rows) values."""
    return [likelihood.predictors.linear_predictors(latent, outer) for likelihood in resolved.likelihoods]


def latent_gradient(resolved: ResolvedModel, gradients: Iterable[np.ndarray]) -> np.ndarray:
    """Carry each likelihood's (inner predictors, rows) gradient back to the latent vector, and add them up."""
    pairs = zip(resolved.likelihoods, gradients, strict=True)
    return np.sum([likelihood.predictors.design.transpose(gradient.T) for likelihood, gradient in pairs], axis=0)


def outer_gradient(resolved: ResolvedModel, outer: np.ndarray, gradients: Iterable[np.ndarray]) -> np.ndarray:
    """Carry each likelihood's (predictors, rows) gradient back to the outer parameters, and add them up."""
    pairs = zip(resolved.likelihoods, gradients, strict=True)
    return np.sum([likelihood.predictors.outer_gradient(outer, gradient) for likelihood, gradient in pairs], axis=0)


class LatentConditional:
    """p(x | psi, y) at one value of the raw outer parameters psi."""

    def __init__(self, resolved: ResolvedModel, outer: np.ndarray, probing: Probing | None = None) -> None:
        self.resolved, self.outer, self.probing = resolved, outer, probing or Probing()
        self.prior = resolved.structure.at(outer)
        self.times_prior = self.prior.multiplier()
        self._diagonal = self.prior.values[resolved.pattern.column_start[:-1]]

    def expand(self, latent: np.ndarray) -> TaylorExpansion:
        eta = linear_predictors(self.resolved, latent, self.outer)
        parts = list(map(Likelihood.expansion, self.resolved.likelihoods, eta, strict=True))
        prior_slope = -self.times_prior(latent)
        value = sum(part.value for part in parts) + latent @ prior_slope / 2
        gradient = latent_gradient(self.resolved, (part.gradient[part.inner] for part in parts)) + prior_slope
        sound = np.isfinite(gradient).all() and self._diagonal @ latent**2 < LARGEST_SUM
        return TaylorExpansion(latent, value if sound else -np.inf, gradient, eta, parts)

    def log_density(self, latent: np.ndarray) -> float:
        """Return the `value` of an expansion, without computing its derivatives."""
        eta = linear_predictors(self.resolved, latent, self.outer)
        rows = map(Likelihood.by_row, self.resolved.likelihoods, eta, strict=True)
        return sum(values.sum() for values in rows) - latent @ self.times_prior(latent) / 2

    def hessian(self, curvatures: Sequence[np.ndarray]) -> np.ndarray:
        """Return the values of H on the model's pattern, given each likelihood's (rows, K, K) curvatures."""
        parts = zip(self.resolved.designs, curvatures, strict=True)
        return self.prior.values + sum(design.gram(curvature) for design, curvature in parts)

    def factor(self, curvatures: Sequence[np.ndarray]) -> WholeFactor:
        values, separable, prior = self.hessian(curvatures), self.resolved.separable, self.prior.separable
        if not (separable and prior):
            return self.resolved.cholesky.factor(values)
        border = self.resolved.structure.border
        return BorderedFactor(border, prior, separable.factor(prior, values[border.diagonal], self.probing), values)

    def inner_factor(self, curvatures: Sequence[np.ndarray]) -> WholeFactor | PartFactor:
        """Factor H without the rows and columns of the reshaping terms."""
        if not self.resolved.layout.reshaping:
            return self.factor(curvatures)
        return self.resolved.inner_cholesky.factor(self.hessian(curvatures))

    def damped_factor(self, curvatures: list[np.ndarray]) -> tuple[WholeFactor | PartFactor, bool]:
        """Factor H, and say whether it was exact. If it has no factor, negative curvature is removed in two stages."""
        try:
            return self.inner_factor(curvatures), True
        except NotPositiveDefiniteError:
            convex = [without_negative_part(curvature) for curvature in curvatures]
        try:
            return self.inner_factor([0.7 * a + 0.3 * b for a, b in zip(curvatures, convex, strict=True)]), False
        except NotPositiveDefiniteError:
            return self.inner_factor(convex), False

    def curvatures_at(self, mode: np.ndarray) -> Sequence[np.ndarray]:
        """Return the curvatures of the Gaussian approximation: the model's fixed ones, or else those at the mode."""
        return self.resolved.curvatures or self.expand(mode).curvatures

    def log_marginal(self, value: float, factor: WholeFactor | PartFactor) -> float:
        """Return log p(psi, y), from the log joint density `value` at the mode and the factor of H there."""
        log_outer = log_prior(self.resolved.layout.outer, self.outer)[0]
        return value + log_outer + (self.prior.log_determinant - factor.log_determinant) / 2

    def mode(
        self, tolerance: float, *starts: np.ndarray
    ) -> tuple[TaylorExpansion, WholeFactor | PartFactor, np.ndarray]:
        """Return the expansion at the mode, the factor of H there, and the tiny Newton step that remains.

        The search begins at the first of `starts` where the data have a positive density.
        """
        here = next((start for start in map(self.expand, starts) if np.isfinite(start.value)), None)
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

    def _line_search(self, here: TaylorExpansion, step: np.ndarray, decrement: float) -> TaylorExpansion:
        noise = 1e-13 * abs(here.value)
        for length in 0.4 ** np.arange(25):
            trial = self.expand(here.latent + length * step)
            if trial.value >= here.value + 0.05 * length * decrement - noise:
                return trial
        raise ConvergenceError("Newton's method found no better latent values.")
