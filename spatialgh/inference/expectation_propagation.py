"""Expectation propagation in place of Laplace's method, for heavy-tailed noise around a flexible location.

A heavy-tailed density is sharper at its peak than its spread suggests. Where a field can follow single rows, its mode
puts them near their peaks, and Laplace's method then favours too large a scale and tails that are too light. Here each
row stands in as a Gaussian site, exp(information eta - precision eta^2 / 2), that gives its predictor eta the mean and
variance that its likelihood would (Minka 2001). Once all agree, the gradient in psi needs no derivative of the sites.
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
from spatialgh.inference.approximation import around_mode
from spatialgh.inference.laplace.conditional import (
    LatentConditional,
    latent_gradient,
    linear_predictors,
    outer_gradient,
)
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.marginal_posterior import MarginalPosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.priors import log_prior
from spatialgh.sparse import NotPositiveDefiniteError

FAMILIES = (dist.StudentT, dist.Cauchy, TukeyGH)
LEAST_LEVERAGE = 0.15  # the field's degrees of freedom for each row. The bias in the log scale is about half of it.
MOST_SWEEPS = 60
DAMPING = 0.8
WIDEST = 1.5  # an outlier may widen its cavity's variance by this factor. More would unsettle its neighbours.


def is_needed(resolved: ResolvedModel, point: Evaluation) -> bool:
    """Say whether Laplace's method has come to a point where the location follows single rows."""
    rows = zip(resolved.designs, LatentConditional(resolved, point.outer).expand(point.centre).curvatures, strict=True)
    leverages = np.concatenate([design.covariances(point.covariance) * curvature for design, curvature in rows])
    return leverages.mean() > LEAST_LEVERAGE


def applies(resolved: ResolvedModel) -> bool:
    """Say whether some noise has heavy tails, and each row's location alone is latent."""
    forms = [(part.form, part.predictors.latent) for part in resolved.likelihoods]
    simple = all(form.centre == ("predictor", *latent) and not (form.copula or form.private) for form, latent in forms)
    return simple and not resolved.layout.reshaping and any(form.family in FAMILIES for form, _ in forms)


class ExpectationPropagation(MarginalPosterior):
    """log p(psi, y) by expectation propagation. What it remembers is the sites' (2, rows) precision and information."""

    def __init__(self, resolved: ResolvedModel, outer: np.ndarray, latent: np.ndarray) -> None:
        super().__init__(resolved, latent)
        self.ends = np.cumsum([len(part.table) for part in resolved.likelihoods])[:-1]
        parts = LatentConditional(resolved, outer).expand(latent).derivatives
        precision = np.concatenate([np.maximum(part.curvature.ravel(), 0) for part in parts])
        slope = np.concatenate([part.gradient[part.inner[0]] for part in parts])
        self.visited = [(outer, np.concatenate([precision, slope + precision * self._locations(latent)]))]

    def __call__(self, outer: np.ndarray) -> Evaluation:
        conditional, sites = LatentConditional(self.resolved, outer), self._starts(outer)[0].reshape(2, -1)
        last_sound, last_mismatch, damping = self._safe_sites(outer), np.inf, DAMPING
        tolerance = 0.1 / np.sqrt(sites.shape[1] + 400)  # the rows' errors add up in the gradient
        for _ in range(MOST_SWEEPS):
            try:
                with np.errstate(all="ignore"):
                    point, wanted, mismatch = self._sweep(conditional, sites)
            except NotPositiveDefiniteError:
                sites, damping = (sites + last_sound) / 2, 0.7 * damping
                continue
            if mismatch < tolerance:
                self._remember(point, sites.ravel())
                return point
            if mismatch > last_mismatch:
                damping *= 0.7
            last_sound, last_mismatch = sites, mismatch
            sites = sites + damping * (wanted - sites)
        raise ConvergenceError("Expectation propagation did not settle.")

    def posterior(self, mode: Evaluation, covariance: np.ndarray) -> GaussianPosterior:
        """Average around the mode. The sites' precisions there become the model's fixed curvatures."""
        precisions = np.split(self._safe_sites(mode.outer)[0, :, None, None], self.ends)
        posterior, resolved = around_mode(self, mode, covariance), self.resolved.with_curvatures(precisions)
        return replace(posterior, resolved=resolved, known_covariance=None, latent_method="expectation propagation")

    def _safe_sites(self, outer: np.ndarray) -> np.ndarray:
        """Return the nearest sites so far, without negative precisions."""
        return self._starts(outer)[-1].reshape(2, -1).clip(np.array([[0], [-np.inf]]))

    def _locations(self, latent: np.ndarray) -> np.ndarray:
        return np.concatenate([placed.design.apply(latent).ravel() for placed in self.resolved.designs])

    def _sweep(self, conditional: LatentConditional, sites: np.ndarray) -> tuple[Evaluation, np.ndarray, float]:
        """Return the approximation with these sites, the sites that the rows ask for, and how far apart the two are."""
        resolved, outer, (precision, information) = self.resolved, conditional.outer, sites
        factor = conditional.factor(np.split(precision[:, None, None], self.ends))
        total_information = latent_gradient(resolved, np.split(information, self.ends))
        latent, covariance = factor.solve(total_information), factor.selected_inverse()
        mean = self._locations(latent)
        variance = np.concatenate([design.covariances(covariance).ravel() for design in resolved.designs])
        variance += 1e-12 * variance.mean()

        # The cavity is a row's predictor without the row's site, and the tilted distribution has its likelihood.
        kept = np.maximum(1 - precision * variance, 1e-6)
        cavity_sd = np.sqrt(variance / kept)
        cavity_mean = mean - cavity_sd**2 * (information - precision * mean)
        cavities = np.split(np.array([cavity_mean - mean, cavity_sd]), self.ends, 1)
        rows = zip(resolved.likelihoods, linear_predictors(resolved, latent, outer), cavities, strict=True)
        tilted = [jax.device_get(_tilted(part.form, eta, cavity, *part.data)) for part, eta, cavity in rows]
        log_masses, slopes, moments = zip(*tilted, strict=True)

        slope = information - precision * cavity_mean
        site_terms = (information + slope) @ cavity_mean + slope**2 @ variance + np.log(kept).sum()
        value = sum(log_masses) + (total_information @ latent - site_terms) / 2
        gradient = outer_gradient(resolved, outer, slopes) + log_prior(resolved.layout.outer, outer)[1]
        gradient += conditional.prior.expected_gradient(covariance, latent)
        if not np.isfinite(value + gradient.sum()):
            raise NotPositiveDefiniteError
        value = conditional.log_marginal(value, factor)
        point = Evaluation(outer, value, gradient, latent, latent, latent, covariance, 0.0, 0 * latent)

        shift, share = np.concatenate(moments, axis=1)
        share, tilted_mean = np.minimum(share, WIDEST), cavity_mean + cavity_sd * shift
        new_precision = (1 / share - 1) / cavity_sd**2
        mismatch = np.sqrt(np.mean((tilted_mean - mean) ** 2 / variance + np.log(share / kept) ** 2 / 2))
        return point, np.array([new_precision, new_precision * tilted_mean + shift / cavity_sd]), mismatch


@jax.jit(static_argnums=0)
def _tilted(form: LikelihoodForm, eta: Any, cavity: Any, known: Any, record: Any, weights: Any) -> tuple[Any, ...]:
    """Average each row's likelihood over its cavity, which is a shift of the location and an sd.

    The results are the sum of the averages' logs, its gradient in `eta`, and the mean and variance of each
    cavity's normal score given its row.
    """

    def given(eta: Any, scores: Any) -> jax.Array:
        rows = list(eta)
        rows[form.centre[1]] += cavity[0] + cavity[1] * scores
        return jnp.where(weights > 0, weights * form.log_densities(rows, known, record), 0)

    nodes, log_weights = quadrature.rule(lambda scores: given(eta, scores))

    def log_mass(eta: Any) -> Any:
        logs = log_weights + given(eta, nodes)
        shares = jax.nn.softmax(logs, axis=0)
        mean = (shares * nodes).sum(0)
        return logsumexp(logs, axis=0).sum(), jnp.stack([mean, (shares * (nodes - mean) ** 2).sum(0)])

    (value, moments), gradient = jax.value_and_grad(log_mass, has_aux=True)(eta)
    return value, gradient, moments
