"""How far a Laplace fit is from the posterior, by importance weights.

Draws of the outer parameters from the fit's Gaussian are weighted by their marginal posterior. Laplace's value of
that is corrected by weights on draws of the latent vector. Those would degenerate even where the fit is good, so
the log of their mean is taken from the first two cumulants of their logs, with the same noise at every draw.
"""

import numpy as np
from scipy.special import softmax

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.cubature import cubature
from spatialgh.inference.fitting import marginal_posterior_of
from spatialgh.inference.laplace.conditional import LatentConditional
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.progress import each

DRAWS = 32


def reweighted(posterior: GaussianPosterior) -> tuple[float, np.ndarray]:
    """Return the draws' effective share, and how far the weights move each outer parameter's mean, in its sds."""
    resolved, root = posterior.resolved, np.linalg.cholesky(posterior.outer_covariance)
    nodes, weights = cubature(len(root), DRAWS)
    objective, log_ratios = marginal_posterior_of(posterior, 1e-3), np.full(len(nodes), -np.inf)
    objective.rough = objective.values_only = True
    needs_correction = posterior.latent_method == "laplace" and not resolved.quadratic
    for index, node in enumerate(each(list(nodes), "Checking")):
        if point := objective.attempt(posterior.outer_mean + root @ node):
            log_ratios[index] = point.value + node @ node / 2 + (needs_correction and _correction(resolved, point))
    log_ratios[np.isnan(log_ratios)] = -np.inf
    new_weights = np.nan_to_num(softmax(log_ratios + np.log(weights)))
    share = 1 / (new_weights**2 / weights).sum() if new_weights.any() else 0.0
    return share, root @ (new_weights @ nodes) / np.linalg.norm(root, axis=1)


def _correction(resolved: ResolvedModel, point: Evaluation) -> float:
    """Estimate the log of the ratio between the true marginal posterior and Laplace's."""
    conditional, logs = LatentConditional(resolved, point.outer), []
    factor, rng = conditional.inner_factor(conditional.expand(point.centre).curvatures), np.random.default_rng(0)
    for _ in range(DRAWS // 2):
        noise = rng.standard_normal(len(point.mode)) * ~resolved.layout.held
        step = factor.colour(noise)
        logs += [conditional.log_density(point.mode + sign * step) + noise @ noise / 2 for sign in (1, -1)]
    finite = np.array(logs)[np.isfinite(logs)] - conditional.log_density(point.mode)
    return finite.mean() + finite.var() / 2 + np.log(len(finite) / DRAWS) if len(finite) else -np.inf
