"""How far a Laplace fit is from the posterior, by importance weights.

Draws of the outer parameters from the fit's Gaussian are weighted by their marginal posterior. Laplace's value of
that is corrected row by row: the ratio of a row's likelihood to its quadratic expansion is averaged over the row's
own Gaussian. Weights on the whole latent vector would degenerate even where the fit is good.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from spatialgh.inference.cubature import cubature
from spatialgh.inference.marginal import Conditional, Point
from spatialgh.inference.optimise import Objective
from spatialgh.inference.posterior import Posterior
from spatialgh.progress import each
from spatialgh.terms.problem import Problem

DRAWS = 32


@dataclass(frozen=True)
class Reweighted:
    """The draws' effective share, and the move of each outer parameter's mean, in its sds."""

    share: float
    shifts: np.ndarray


def reweighted(posterior: Posterior) -> Reweighted:
    root = np.linalg.cholesky(posterior.outer_covariance)
    nodes, weights = cubature(len(root), DRAWS)
    objective, logs = Objective(posterior.problem, posterior.modes.mean(0), 1e-3), np.full(len(nodes), -np.inf)
    for index, node in enumerate(each(list(nodes), "Checking")):
        if point := objective.attempt(posterior.outer_mean + root @ node):
            logs[index] = point.value + _row_correction(posterior.problem, point) + node @ node / 2
    new = np.nan_to_num(softmax(np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf) + np.log(weights)))
    share = 1 / (new**2 / weights).sum() if new.any() else 0.0
    return Reweighted(share, root @ (new @ nodes) / np.linalg.norm(root, axis=1))


def _row_correction(problem: Problem, point: Point) -> float:
    if problem.quadratic or problem.layout.reshaping:
        return 0.0
    at, total = Conditional(problem, point.outer).expand(point.centre), 0.0
    for likelihood, design, leaves, part in zip(
        problem.likelihoods, problem.designs, at.leaves, at.derivatives, strict=True
    ):
        values, vectors = np.linalg.eigh(design.covariances(point.covariance))
        roots, (nodes, weights) = vectors * np.sqrt(np.maximum(values, 0))[:, None], cubature(len(part.inner), 16)
        remainders, curvature = [], part.curvature
        for node in [0 * nodes[0], *nodes]:
            step, moved = roots @ node, leaves.copy()
            moved[part.inner] += step.T
            expected = np.vecdot(part.gradient[part.inner].T - np.matvec(curvature, step) / 2, step)
            remainders.append(likelihood.by_row(moved) - expected)
        total += logsumexp(np.array(remainders[1:]) - remainders[0], 0, weights[:, None]).sum()
    return total
