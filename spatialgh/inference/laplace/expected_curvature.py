"""The rows' expected curvatures, from simulated data. The outer of the three levels in `reshaping` needs them.

A row's Fisher information gives about half of what the data say about a scale. The rest comes from the variance of the
row's cross-curvature between the reshaping terms b and the other terms x, times the variance that the noise in all
the data causes in the mode of x there.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spatialgh.compiler.form import realise
from spatialgh.compiler.likelihood import Derivatives, Likelihood, as_recorded, recorded
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace.conditional import LatentConditional
from spatialgh.inference.spectral import without_negative_part
from spatialgh.language.observed import Observed, PointProcess

SIMULATIONS = 24
PROBES = 8


class Simulated(NamedTuple):
    """What simulated data say of one likelihood's rows."""

    information: np.ndarray  # (rows, K, K)
    scores: np.ndarray  # (rows, K, PROBES)
    departures: np.ndarray  # (PROBES, rows, K, K), of the curvature from the information


def with_expected_curvatures(resolved: ResolvedModel, outer: np.ndarray, latent: np.ndarray) -> ResolvedModel:
    """Return the model with its rows' expected curvatures at this state."""
    rng, conditional, held = np.random.default_rng(0), LatentConditional(resolved, outer), resolved.layout.held
    at = conditional.mode(1e-3, latent)[0]
    rows = zip(resolved.likelihoods, at.eta, at.derivatives, strict=True)
    pairs = [(part.predictors, _simulated(resolved.model[part.name], part, eta, seen, rng)) for part, eta, seen in rows]
    factor = conditional.inner_factor([simulated.information for _, simulated in pairs])
    scores: Any = sum(predictors.design.stacked.T @ found.scores.reshape(-1, PROBES) for predictors, found in pairs)
    mode_noise, curvatures = factor.solve(scores), []
    for predictors, (information, _, departures) in pairs:
        of_b_alone = np.isin(predictors.inner, np.setdiff1d(predictors.touching(held), predictors.touching(~held)))
        changes = departures * of_b_alone[:, None] @ predictors.design.apply(mode_noise)
        changes = changes.transpose(1, 2, 0, 3).reshape(*information.shape[:2], -1)
        curvatures.append(information + changes @ changes.mT / changes.shape[2])
    return resolved.with_curvatures(curvatures)


def _simulated(
    observed: Observed, likelihood: Likelihood, eta: np.ndarray, seen: Derivatives, rng: np.random.Generator
) -> Simulated:
    predictors, table = likelihood.predictors, likelihood.table
    if isinstance(observed, PointProcess) or not predictors.latent:
        information = without_negative_part(seen.curvature)
        return Simulated(information, np.zeros((*information.shape[:2], PROBES)), np.zeros((1, *information.shape)))
    draws = realise(likelihood.form, np.repeat(eta[..., None], SIMULATIONS, 2), predictors.known, rng)
    records = (recorded(observed, table, y) for y in as_recorded(observed, table, draws.T))
    parts = [replace(likelihood, record=record).expansion(eta) for record in records]
    scores = np.nan_to_num(np.stack([part.gradient[part.inner].T for part in parts], axis=2))
    scores /= np.sqrt(np.maximum(likelihood.weights, 1e-300))[:, None, None]
    curvatures = np.nan_to_num([part.curvature for part in parts])
    information = scores @ scores.mT / SIMULATIONS
    # The mean curvature is far less noisy, though not always positive. It sets each row's size.
    first = int(np.argmax(np.isin(seen.inner, predictors.touching(~predictors.layout.held))))
    sizes = curvatures[:, :, first, first].mean(0) / (information[:, first, first] + 1e-300)
    information *= sizes.clip(0.4, 2.5)[:, None, None]
    return Simulated(information, scores[..., :PROBES], curvatures[-PROBES:] - information)
