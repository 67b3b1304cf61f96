"""The marginal posterior's curvature in the prior's parameters, at the cost of two factors however many they are.

The observed and the expected information each need traces. Their average (Gilmour, Thompson and Cullis 1995) does not:

    I_ij = u_i' (Q^-1 - H^-1) u_j / 2,    u_i = (dQ / dpsi_i) xhat.
"""

import numpy as np

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace.conditional import LatentConditional
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.language.priors import log_prior

FEWEST_PARAMETERS, FEWEST_VALUES = 13, 100_000  # below both, differences of the gradient are cheap, and better


def averaged(resolved: ResolvedModel) -> list[int]:
    """Return the numbers of the outer parameters whose curvature is best taken from `average_information`."""
    layout = resolved.layout
    of_prior = [layout.outer.index(parameter) for block in layout.blocks.values() for parameter in block.outer]
    worthwhile = len(of_prior) >= FEWEST_PARAMETERS or layout.size >= FEWEST_VALUES
    return of_prior if worthwhile and not layout.reshaping else []


def average_information(resolved: ResolvedModel, point: Evaluation) -> np.ndarray:
    """Return the curvature in the parameters of `averaged`, including that of their priors."""
    conditional, outer = LatentConditional(resolved, point.outer), resolved.layout.outer
    changes = resolved.structure.changes(point.outer, point.mode)
    u = np.column_stack(list(changes.values()))
    curvatures = point.sites or conditional.curvatures_at(point.centre)
    solved = conditional.factor([0 * part for part in curvatures]).solve(u) - conditional.factor(curvatures).solve(u)
    bends = (log_prior(outer, point.outer - 1e-4)[1] - log_prior(outer, point.outer + 1e-4)[1]) / 2e-4
    return (u.T @ solved + solved.T @ u) / 4 + np.diag(bends[list(changes)])
