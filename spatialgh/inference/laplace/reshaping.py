"""Three levels, for models whose reshaping terms b scale or bend other latent terms x.

Laplace's method integrates x out with b held, which gives f(b, psi). A second Laplace approximation integrates b out:

    log p(psi, y) = max_b f(b, psi) - (log|H| - log|H_xx|) / 2.

The Schur complement of H_xx in H stands for the Fisher information of f. For that, H is built from expected
curvatures of the rows, which are held fixed during a search and renewed between searches.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace import marginal
from spatialgh.inference.laplace.conditional import LatentConditional, WholeFactor
from spatialgh.inference.laplace.marginal import TOLERANCE, Evaluation
from spatialgh.inference.optimiser import BFGS, Point, run
from spatialgh.sparse import NotPositiveDefiniteError


def evaluate(
    resolved: ResolvedModel, outer: np.ndarray, *starts: np.ndarray, tolerance: float = TOLERANCE
) -> Evaluation:
    """Evaluate the marginal posterior, with the reshaping terms integrated out too."""
    conditional = LatentConditional(resolved, outer)
    whole, inner = conditional.factor(resolved.curvatures), conditional.inner_factor(resolved.curvatures)
    start = marginal.evaluate(resolved, outer, *starts, tolerance=tolerance / 10)
    point = _maximised(resolved, start, whole, tolerance)
    covariance, prior = whole.selected_inverse(), conditional.prior
    cotangent = resolved.pattern.multiplicity * (inner.selected_inverse() - covariance) / 2
    return replace(
        point,
        value=point.value - (whole.log_determinant - inner.log_determinant) / 2,
        gradient=point.gradient + prior.gradient(cotangent) - prior.gradient(0 * cotangent),
        covariance=covariance,
    )


def evaluate_held(
    resolved: ResolvedModel, outer: np.ndarray, *starts: np.ndarray, tolerance: float = TOLERANCE
) -> Evaluation:
    """Evaluate f with the reshaping terms held, and with no slope in their ranges and sds. A search begins so."""
    point, layout = marginal.evaluate(resolved, outer, *starts, tolerance=tolerance), resolved.layout
    held = [parameter for key in layout.reshaping for parameter in layout.blocks[key].outer]
    return replace(point, gradient=point.gradient * [parameter not in held for parameter in layout.outer])


def _maximised(resolved: ResolvedModel, start: Evaluation, factor: WholeFactor, tolerance: float) -> Evaluation:
    """Maximise f over b. The search's covariance starts as H^-1, so its steps carry x along with b."""

    def as_point(found: Evaluation) -> Point:
        return Point(found.mode, found.value, found.held_gradient, found)

    def attempt(here: Point, latent: np.ndarray) -> Point | None:
        only_b_moved = np.where(resolved.layout.held, latent, here.position)
        try:
            return as_point(marginal.evaluate(resolved, start.outer, latent, only_b_moved, tolerance=tolerance / 10))
        except ConvergenceError, NotPositiveDefiniteError:
            return None

    inverse = LinearOperator((len(start.mode),) * 2, factor.solve, dtype=float)
    settings = BFGS(tolerance, stalled_tolerance=10 * tolerance, noise=tolerance)
    end = run(settings.search(as_point(start), lambda _: inverse), attempt)
    if not end.converged:
        raise ConvergenceError("The terms that reshape a field have no clear mode.")
    gain_left = end.point.gradient @ (end.covariance @ end.point.gradient) / 2
    return replace(end.point.detail, value=end.point.value + gain_left)
