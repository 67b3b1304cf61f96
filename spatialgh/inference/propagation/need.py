"""Where expectation propagation can serve, and where Laplace's method is too far off to do without it."""

import numpy as np

from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace.conditional import LatentConditional
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.propagation.tilted import main_predictor, shifts_quantiles

MOST_ERROR = 0.07  # which moves a parameter by about 0.3 sds
MOST_SKEW = 0.7  # in posterior sds
MOST_LEVERAGE = 0.15  # the location's degrees of freedom for each row, beside a surface on another parameter
MOST_ROWS_AT_ONCE = 5000


def applies(resolved: ResolvedModel) -> bool:
    """Say whether it can take the place of Laplace's method, which is not exact here."""
    nested = resolved.layout.reshaping or any(part.form.private for part in resolved.likelihoods)
    return not nested and not all(map(_is_normal_in_main, resolved.likelihoods))


def _is_normal_in_main(likelihood: Likelihood) -> bool:
    """Say whether Laplace's method is exact in the rows' main predictor, as it is in a copula's field."""
    return likelihood.quadratic or (likelihood.form.copula and len(likelihood.record) == 1)


def comes_first(resolved: ResolvedModel) -> bool:
    """Say whether it is also the quicker of the two, since it need not compile a quantile function's inverse."""
    few = sum(len(part.table) for part in resolved.likelihoods) <= MOST_ROWS_AT_ONCE
    return few and applies(resolved) and any(map(shifts_quantiles, resolved.likelihoods))


def laplace_error(resolved: ResolvedModel, point: Evaluation) -> float:
    """Estimate how far Laplace's method may move the outer parameters, as a multiple of what is tolerated.

    The first term that it leaves out of the log evidence is about the rows' sum of l4 / 8 + l3 s / 4 + l3^2 / 12. The
    derivatives l3 and l4, and the mean's shift s from the mode, are in posterior sds of the main predictor. A variance
    that has f degrees of freedom moves by a few times that sum over sqrt(f), in its own posterior sds.
    """
    at, left_out, freedom, worst = LatentConditional(resolved, point.outer).expand(point.centre), 0.0, 1.0, 0.0
    for part, placed, eta, centre in zip(resolved.likelihoods, resolved.designs, at.eta, at.derivatives, strict=True):
        if _is_normal_in_main(part):
            continue
        main = main_predictor(part)
        index = centre.inner.index(main)
        sd = np.sqrt(placed.covariances(point.covariance)[:, index, index]) + 1e-150
        step = np.sqrt(3) * sd * (np.arange(len(eta)) == main)[:, None]
        sides = [part.expansion(eta + sign * step) for sign in (1, -1)]
        if not np.isfinite(sides[0].value + sides[1].value):
            return np.inf
        above, below = ((side.gradient[main] - centre.gradient[main]) * sd for side in sides)
        leverage, shift = (
            centre.curvature[:, index, index] * sd**2,
            placed.design.apply(point.mean - point.mode)[:, index] / sd,
        )
        third, fourth = (above + below) / 3, (above - below) / np.sqrt(3) + 2 * leverage
        left_out += np.abs(fourth / 8 + third * shift / 4 + third**2 / 12).sum()
        freedom += max(leverage.sum(), 0)
        if len(centre.inner) > 1 and not resolved.layout.reshaping:
            worst = max(worst, leverage.mean() / MOST_LEVERAGE)
    return max(np.nan_to_num(left_out / np.sqrt(freedom), nan=np.inf) / MOST_ERROR, point.skew / MOST_SKEW, worst)
