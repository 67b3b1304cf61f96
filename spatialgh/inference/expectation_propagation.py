"""Expectation propagation in place of Laplace's method, for heavy-tailed noise around a flexible location.

A heavy-tailed density is sharper at its peak than its spread suggests. Where a field can follow single rows, its mode
puts them near their peaks, and Laplace's method then favours too large a scale and tails that are too light. Here each
row stands in as a Gaussian factor, exp(pull eta - precision eta^2 / 2), that gives its predictor eta the mean and
variance that its own likelihood would (Minka 2001). Once all agree, the gradient in psi needs no derivative of them.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import logsumexp

from spatialgh.compiler import quadrature
from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.distributions import TukeyGH
from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace.approximation import around_mode
from spatialgh.inference.laplace.marginal import Evaluation, LatentConditional
from spatialgh.inference.marginal_posterior import ROUGH, MarginalPosterior, find_mode
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.priors import log_prior
from spatialgh.sparse import NotPositiveDefiniteError

FAMILIES = (dist.StudentT, dist.Cauchy, TukeyGH)
LEAST_LEVERAGE = 0.15  # the field's degrees of freedom for each row. The bias in the log scale is about half of it.
MOST_SWEEPS = 60
DAMPING = 0.8
WIDEST = 1.5  # an outlier may widen its cavity's variance by this factor. More would unsettle its neighbours.


def applies(resolved: ResolvedModel) -> bool:
    """Whether some noise has heavy tails, and each row's location alone is latent."""
    forms = [(part.form, part.predictors.latent) for part in resolved.likelihoods]
    simple = all(form.centre == ("predictor", *latent) and not (form.copula or form.private) for form, latent in forms)
    return simple and not resolved.layout.reshaping and any(form.family in FAMILIES for form, _ in forms)


def rough_mode(
    objective: MarginalPosterior, outer: np.ndarray, covariance: np.ndarray | None
) -> tuple[MarginalPosterior, Evaluation, np.ndarray]:
    """By Laplace's method; or by expectation propagation, if that search ends where the field follows single rows."""
    plain = not isinstance(objective, ExpectationPropagation)
    try:
        point, covariance = find_mode(objective, outer, covariance, ROUGH)
        if not (plain and _leverage(objective.resolved, point) > LEAST_LEVERAGE):
            return objective, point, covariance
    except ConvergenceError:  # the latent vector may have many modes there
        if not (plain and objective.best and _leverage(objective.resolved, objective.best) > LEAST_LEVERAGE):
            raise
        point, covariance = objective.best, None
    return rough_mode(ExpectationPropagation(objective.resolved, point.outer, point.centre), point.outer, covariance)


def _leverage(resolved: ResolvedModel, point: Evaluation) -> float:
    rows = zip(resolved.designs, LatentConditional(resolved, point.outer).expand(point.centre).curvatures, strict=True)
    return np.concatenate([design.covariances(point.covariance) * curvature for design, curvature in rows]).mean()


def was_used(resolved: ResolvedModel) -> bool:
    return bool(resolved.curvatures) and not resolved.layout.reshaping


def objective_around(posterior: GaussianPosterior, tolerance: float) -> MarginalPosterior:
    """The marginal posterior that a fit approximated."""
    resolved, latent = posterior.resolved, posterior.modes.mean(0)
    if was_used(resolved):
        return ExpectationPropagation(resolved, posterior.outer_mean, latent)
    return MarginalPosterior(resolved, latent, tolerance)


class ExpectationPropagation(MarginalPosterior):
    """The marginal posterior. It remembers the (2, rows) precisions and pulls of the rows' factors."""

    def __init__(self, resolved: ResolvedModel, outer: np.ndarray, latent: np.ndarray) -> None:
        super().__init__(resolved, latent)
        self.ends = np.cumsum([len(part.table) for part in resolved.likelihoods])[:-1]
        parts = LatentConditional(resolved, outer).expand(latent).derivatives
        precision = np.concatenate([np.maximum(part.curvature.ravel(), 0) for part in parts])
        slope = np.concatenate([part.gradient[part.inner[0]] for part in parts])
        self.visited = [(outer, np.concatenate([precision, slope + precision * self._predictors(latent)]))]

    def posterior(self, mode: Evaluation, covariance: np.ndarray) -> GaussianPosterior:
        """It keeps the rows' precisions at the mode as the problem's curvatures."""
        precisions = np.split(self._safe_start(mode.outer)[0, :, None, None], self.ends)
        posterior = around_mode(self, mode, covariance)
        return replace(posterior, resolved=self.resolved.with_curvatures(precisions), known_covariance=None)

    def _safe_start(self, outer: np.ndarray) -> np.ndarray:
        """The nearest factors so far, without negative precisions."""
        return self._starts(outer)[-1].reshape(2, -1).clip(np.array([[0], [-np.inf]]))

    def __call__(self, outer: np.ndarray) -> Evaluation:
        conditional, factors = LatentConditional(self.resolved, outer), self._starts(outer)[0].reshape(2, -1)
        sound, damping, last = self._safe_start(outer), DAMPING, np.inf
        tolerance = 0.1 / np.sqrt(factors.shape[1] + 400)  # the rows' errors add up in the gradient
        for _ in range(MOST_SWEEPS):
            try:
                with np.errstate(all="ignore"):
                    point, wanted, mismatch = self._sweep(conditional, factors)
            except NotPositiveDefiniteError:
                factors, damping = (factors + sound) / 2, 0.7 * damping
                continue
            if mismatch < tolerance:
                self.remember(point, factors.ravel())
                return point
            damping, last, sound = damping * (0.7 if mismatch > last else 1), mismatch, factors
            factors = factors + damping * (wanted - factors)
        raise ConvergenceError("Expectation propagation did not settle.")

    def _predictors(self, latent: np.ndarray) -> np.ndarray:
        return np.concatenate([design.design.apply(latent).ravel() for design in self.resolved.designs])

    def _sweep(self, conditional: LatentConditional, factors: np.ndarray) -> tuple[Evaluation, np.ndarray, float]:
        """The approximation with these factors, those that the rows ask for, and how far apart the two are."""
        resolved, outer, (precision, pull) = self.resolved, conditional.outer, factors
        factor = conditional.factor(np.split(precision[:, None, None], self.ends))
        pulls = zip(resolved.designs, np.split(pull, self.ends), strict=True)
        total: Any = sum(design.design.transpose(own) for design, own in pulls)
        latent, covariance = factor.solve(total), factor.selected_inverse()
        mean = self._predictors(latent)
        variance = np.concatenate([design.covariances(covariance).ravel() for design in resolved.designs])
        variance += 1e-12 * variance.mean()

        # The cavity is a row's predictor without its own factor.
        kept = np.maximum(1 - precision * variance, 1e-6)
        sd = np.sqrt(variance / kept)
        centre = mean - sd**2 * (pull - precision * mean)
        value, gradient, (shift, share) = self._given_cavities(latent, outer, np.array([centre - mean, sd]))
        gradient += log_prior(resolved.layout.outer, outer)[1] + conditional.prior.expected_gradient(covariance, latent)
        slope = pull - precision * centre
        value += (total @ latent - (pull + slope) @ centre - slope**2 @ variance - np.log(kept).sum()) / 2
        if not np.isfinite(value + gradient.sum()):
            raise NotPositiveDefiniteError
        value = conditional.log_marginal(value, factor)
        point = Evaluation(outer, value, gradient, latent, latent, latent, covariance, 0.0, 0 * latent)

        share, target = np.minimum(share, WIDEST), centre + sd * shift
        wanted = (1 / share - 1) / sd**2
        mismatch = np.sqrt(np.mean((target - mean) ** 2 / variance + np.log(share / kept) ** 2 / 2))
        return point, np.array([wanted, wanted * target + shift / sd]), mismatch

    def _given_cavities(self, latent: np.ndarray, outer: np.ndarray, cavities: np.ndarray) -> tuple[Any, ...]:
        """`_tilted` over all columns, with the gradient in the outer parameters."""
        value, gradient, moments = 0.0, np.zeros(len(outer)), []
        for part, cavity in zip(self.resolved.likelihoods, np.split(cavities, self.ends, 1), strict=True):
            (log_mass, own), slopes = _tilted(
                part.form, part.predictors.linear_predictors(latent, outer), cavity, *part.data
            )
            value += float(log_mass)
            gradient += part.predictors.outer_gradient(outer, np.asarray(slopes))
            moments.append(own)
        return value, gradient, np.concatenate(moments, axis=1)


@jax.jit(static_argnums=0)
def _tilted(form: LikelihoodForm, leaves: Any, cavity: Any, known: Any, record: Any, weights: Any) -> Any:
    """The log of each row's likelihood averaged over its cavity, summed, with its gradient in the leaves; and the
    mean and variance of the cavity's normal score, given the row. `cavity` is a shift of the location, and an sd."""

    def given(leaves: Any, scores: Any) -> jax.Array:
        rows = list(leaves)
        rows[form.centre[1]] += cavity[0] + cavity[1] * scores
        return jnp.where(weights > 0, weights * form.log_densities(rows, known, record), 0)

    nodes, log_weights = quadrature.rule(lambda scores: given(leaves, scores))

    def log_mass(leaves: Any) -> Any:
        logs = log_weights + given(leaves, nodes)
        shares = jax.nn.softmax(logs, axis=0)
        mean = (shares * nodes).sum(0)
        return logsumexp(logs, axis=0).sum(), jnp.stack([mean, (shares * (nodes - mean) ** 2).sum(0)])

    return jax.value_and_grad(log_mass, has_aux=True)(leaves)
