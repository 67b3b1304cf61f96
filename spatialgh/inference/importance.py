"""How far a Laplace fit is from the posterior, by importance weights.

Draws of the outer parameters from the fit's Gaussian are weighted by their marginal posterior. Laplace's value of
that is corrected by weights on draws of the latent vector. Those would degenerate even where the fit is good, so
the log of their mean is taken from the first two cumulants of their logs, with the same noise at every draw.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.cubature import cubature
from spatialgh.inference.expectation_propagation import objective_around, was_used
from spatialgh.inference.laplace.marginal import Evaluation, LatentConditional
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.progress import each

DRAWS = 32


@dataclass(frozen=True)
class Reweighted:
    """The draws' effective share, and the move of each outer parameter's mean, in its sds."""

    share: float
    shifts: np.ndarray


def reweighted(posterior: GaussianPosterior) -> Reweighted:
    root = np.linalg.cholesky(posterior.outer_covariance)
    nodes, weights = cubature(len(root), DRAWS)
    objective, logs = objective_around(posterior, 1e-3), np.full(len(nodes), -np.inf)
    for index, node in enumerate(each(list(nodes), "Checking")):
        if point := objective.attempt(posterior.outer_mean + root @ node):
            logs[index] = point.value + _correction(posterior.resolved, point) + node @ node / 2
    new = np.nan_to_num(softmax(np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf) + np.log(weights)))
    share = 1 / (new**2 / weights).sum() if new.any() else 0.0
    return Reweighted(share, root @ (new @ nodes) / np.linalg.norm(root, axis=1))


def _correction(resolved: ResolvedModel, point: Evaluation) -> float:
    if resolved.quadratic or was_used(resolved):
        return 0.0
    conditional, logs = LatentConditional(resolved, point.outer), []
    factor, rng = conditional.inner_factor(conditional.expand(point.centre).curvatures), np.random.default_rng(0)
    for _ in range(DRAWS // 2):
        noise = rng.standard_normal(len(point.mode)) * ~resolved.layout.held
        step = factor.colour(noise)
        logs += [conditional.log_density(point.mode + sign * step) + noise @ noise / 2 for sign in (1, -1)]
    finite = np.array(logs)[np.isfinite(logs)] - conditional.log_density(point.mode)
    return finite.mean() + finite.var() / 2 + np.log(len(finite) / DRAWS) if len(finite) else -np.inf
