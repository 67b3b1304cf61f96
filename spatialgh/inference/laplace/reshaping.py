"""Three levels, for models whose reshaping terms b scale or bend other latent terms x.

Laplace's method integrates x out with b held, which gives f(b, psi). A second Laplace approximation integrates b out:

    log p(psi, y) = max_b f(b, psi) - (log|H| - log|H_xx|) / 2.

The Schur complement of H_xx in H stands for the Fisher information of f. For that, H is built from expected
curvatures of the rows, which are held fixed during a search and renewed between searches.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from spatialgh.compiler.form import realise
from spatialgh.compiler.likelihood import Derivatives, Likelihood, as_recorded, recorded
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace import marginal
from spatialgh.inference.laplace.marginal import Evaluation, LatentConditional, without_negative_part
from spatialgh.language.observed import Observed, PointProcess
from spatialgh.sparse import Factor, NotPositiveDefiniteError

MOST_STEPS = 100
SIMULATIONS = 24
PROBES = 8


def evaluate(
    resolved: ResolvedModel, outer: np.ndarray, *starts: np.ndarray, tolerance: float = marginal.TOLERANCE
) -> Evaluation:
    """As `marginal.evaluate`, with the reshaping terms integrated out too."""
    conditional = LatentConditional(resolved, outer)
    whole, inner = conditional.factor(resolved.curvatures), conditional.inner_factor(resolved.curvatures)
    point, rest = _maximised(
        resolved, marginal.evaluate(resolved, outer, *starts, tolerance=tolerance / 10), whole, tolerance
    )
    covariance, prior = whole.selected_inverse(), conditional.prior
    cotangent = resolved.pattern.multiplicity * (inner.selected_inverse() - covariance) / 2
    return replace(
        point,
        value=point.value + rest - (whole.log_determinant - inner.log_determinant) / 2,
        gradient=point.gradient + prior.gradient(cotangent) - prior.gradient(0 * cotangent),
        covariance=covariance,
    )


def held(
    resolved: ResolvedModel, outer: np.ndarray, *starts: np.ndarray, tolerance: float = marginal.TOLERANCE
) -> Evaluation:
    """As `marginal.evaluate`, with any reshaping terms held, and their ranges and sds too. A search begins so."""
    point, layout = marginal.evaluate(resolved, outer, *starts, tolerance=tolerance), resolved.layout
    own = [parameter for key in layout.reshaping for parameter in layout.blocks[key].outer]
    return replace(point, gradient=point.gradient * [parameter not in own for parameter in layout.outer])


def _maximised(resolved: ResolvedModel, here: Evaluation, factor: Factor, tolerance: float) -> tuple[Evaluation, float]:
    """By L-BFGS around H^-1, whose steps carry x along with b. The second result is the gain that is left."""
    history: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(MOST_STEPS):
        step = _quasi_newton(factor, history, here.held_gradient)
        decrement = step @ here.held_gradient
        if decrement < tolerance:
            return here, decrement / 2
        for length in 0.3 ** np.arange(5):
            moved = here.mode + length * step
            try:
                starts = moved, np.where(resolved.layout.held, moved, here.mode)
                there = marginal.evaluate(resolved, here.outer, *starts, tolerance=tolerance / 10)
            except ConvergenceError, NotPositiveDefiniteError:
                continue
            if there.value >= here.value + 0.05 * length * decrement - tolerance - 1e-12 * abs(here.value):
                break
        else:
            break
        move, change = there.mode - here.mode, here.held_gradient - there.held_gradient
        history, here = [*history[-11:], (move, change)] if move @ change > 0 else history, there
    raise ConvergenceError("The terms that reshape a field have no clear mode.")


def _quasi_newton(factor: Factor, history: list[tuple[np.ndarray, np.ndarray]], gradient: np.ndarray) -> np.ndarray:
    if not history:
        return factor.solve(gradient)
    move, change = history[-1]
    share = move @ gradient / (move @ change)
    step = _quasi_newton(factor, history[:-1], gradient - share * change)
    return step + (share - change @ step / (move @ change)) * move


def with_information(resolved: ResolvedModel, outer: np.ndarray, latent: np.ndarray) -> ResolvedModel:
    """The problem with its rows' expected curvatures at this state.

    A row's Fisher information gives about half of f's in a scale. The rest comes from the variance of the
    row's cross-curvature between b and x, times the variance that noise in all the data causes in xhat there.
    """
    rng, conditional = np.random.default_rng(0), LatentConditional(resolved, outer)
    at = conditional.mode(1e-3, latent)[0]
    rows = zip(resolved.likelihoods, at.leaves, at.derivatives, strict=True)
    moments = [_simulated(resolved.model[part.name], part, leaves, seen, rng) for part, leaves, seen in rows]
    factor = conditional.inner_factor([information for information, _, _ in moments])
    designs = [design.design for design in resolved.designs]
    pulls: Any = sum(
        design.stacked.T @ scores.reshape(-1, PROBES) for design, (_, scores, _) in zip(designs, moments, strict=True)
    )
    noise, curvatures = factor.solve(pulls), []
    for part, design, (information, _, departures) in zip(resolved.likelihoods, designs, moments, strict=True):
        own = np.isin(part.predictors.inner, part.predictors.touching(resolved.layout.held))
        own &= ~np.isin(part.predictors.inner, part.predictors.touching(~resolved.layout.held))
        changes = (
            (departures * own[:, None] @ design.apply(noise)).transpose(1, 2, 0, 3).reshape(*information.shape[:2], -1)
        )
        curvatures.append(information + changes @ changes.swapaxes(1, 2) / changes.shape[2])
    return resolved.with_curvatures(curvatures)


def _simulated(
    observed: Observed, likelihood: Likelihood, leaves: np.ndarray, seen: Derivatives, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From simulated data: the (rows, K, K) information, (rows, K, PROBES) scores, and (PROBES, rows, K, K)
    departures of the curvature from the information."""
    if isinstance(observed, PointProcess) or not likelihood.predictors.latent:
        information = without_negative_part(seen.curvature)
        return information, np.zeros((*information.shape[:2], PROBES)), np.zeros((1, *information.shape))
    table, repeated = likelihood.table, np.repeat(leaves[..., None], SIMULATIONS, 2)
    values = as_recorded(observed, table, realise(likelihood.form, repeated, likelihood.predictors.known, rng).T)
    parts = [replace(likelihood, record=recorded(observed, table, y)).expansion(leaves) for y in values]
    scores = np.nan_to_num(np.stack([part.gradient[part.inner].T for part in parts], axis=2))
    scores /= np.sqrt(np.maximum(likelihood.weights, 1e-300))[:, None, None]
    curvatures = np.nan_to_num([part.curvature for part in parts])
    information = scores @ scores.swapaxes(1, 2) / SIMULATIONS
    # The mean curvature is far less noisy, though not always positive. It sets each row's size.
    first = int(np.argmax(np.isin(seen.inner, likelihood.predictors.touching(~likelihood.predictors.layout.held))))
    information *= np.clip(curvatures[:, :, first, first].mean(0) / (information[:, first, first] + 1e-300), 0.4, 2.5)[
        :, None, None
    ]
    return information, scores[..., :PROBES], curvatures[-PROBES:] - information
