"""The start and the default prior of each coefficient of a curve."""

import numpy as np

from spatialgh.compiler.curves.curve import Curve, rms
from spatialgh.compiler.curves.dimensions import Starts
from spatialgh.compiler.curves.least_squares import Coefficients
from spatialgh.compiler.curves.targets import Target
from spatialgh.language.context import Estimate, TermContext
from spatialgh.language.effects import Constant

WIDTH = 10.0  # of a prior, in natural sizes or in standard errors
LOG_WIDTH = 2.5  # the same in natural sizes, for a log
CLEAR = 6.0  # standard errors from zero, beyond which an amplitude keeps its sign


def fitted_estimates(
    starts: Starts, best: Coefficients, target: Target, context: TermContext, has_level: bool
) -> dict[str, Estimate]:
    """Centre the priors on a rough fit, with the widths that `Linear` would have for the curve's derivatives.

    A coefficient that the data do not settle gets no more than several times its natural size.
    """
    curve: Curve = starts.curve
    eta = curve.at(best.values(best.raw))
    slopes, information = best.slopes(curve, eta)[0], target.score_and_information(eta)[1][0]
    widest = np.where(best.logged, LOG_WIDTH, WIDTH) * best.natural + np.abs(best.raw[0] - best.usual)
    by_size = _marginal_sds(slopes / context.width / np.sqrt(slopes.shape[1]), widest)
    by_error = _marginal_sds(slopes * np.sqrt(information) / WIDTH, widest)
    width = np.maximum(by_size, by_error)
    step = np.minimum(context.spread / rms(slopes)[:, 0], width / 4)
    contrasts = slopes - has_level * (slopes @ information / information.sum())[:, None]
    return _estimates(starts, best, width, step, clear=contrasts**2 @ information > CLEAR**2)


def plain_estimates(starts: Starts, drawn: Coefficients) -> dict[str, Estimate]:
    """Return what dimensional analysis alone suggests."""
    width = np.where(drawn.logged, LOG_WIDTH * drawn.natural, 4 * (drawn.natural + np.abs(drawn.raw[0] - drawn.usual)))
    return _estimates(starts, drawn, width, drawn.natural / 2, clear=np.zeros(len(width), bool))


def _marginal_sds(roots: np.ndarray, widest: np.ndarray) -> np.ndarray:
    """Return the marginal sds under the precision roots @ roots.T + diag(1 / widest^2)."""
    scaled = np.nan_to_num(roots * widest[:, None]).clip(-1e100, 1e100)
    return widest * np.linalg.norm(np.linalg.inv(np.linalg.qr(np.vstack([scaled.T, np.eye(len(widest))]), "r")), axis=1)


def _estimates(
    starts: Starts, sets: Coefficients, width: np.ndarray, step: np.ndarray, clear: np.ndarray
) -> dict[str, Estimate]:
    value, estimates = sets.flat(sets.raw)[0], {}
    distance = np.abs(value - sets.origin[0])
    per_raw = np.where(sets.logged, distance, 1)
    for key in map(str, dict.fromkeys(sets.keys)):
        term, at = starts.curve.effects[key], sets.keys == key
        free = isinstance(term, Constant) and term.prior is None and term.outer is not False
        if free and key in starts.origins and (key not in starts.amplitudes or clear[at].all()):
            estimates[key] = Estimate(value[at], width[at], step[at], origin=sets.origin[0, at].item())
        elif key in starts.origins:
            wide = WIDTH * np.maximum(distance, np.exp(sets.usual))
            estimates[key] = Estimate(value[at], wide[at], (step * per_raw)[at])
        else:
            estimates[key] = Estimate(value[at], width[at], step[at])
    return estimates
