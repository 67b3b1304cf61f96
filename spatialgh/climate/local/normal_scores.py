"""Days as normal scores, and the likelihood's score as a series in their Hermite polynomials.

A day's normal score is the standard normal quantile of its value's probability. Both rest on one table of quantiles.
"""

from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.special import ndtr

from spatialgh.climate.daily import Cells
from spatialgh.climate.families.linked import LinkedFamily
from spatialgh.climate.local.likelihoods import scored
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.seasons import PENTADS
from spatialgh.compiled import in_batches
from spatialgh.distributions.special import normal_log_pdf, trapezoid
from spatialgh.executables import cached_jit

HERMITE_ORDERS = 4
NODES, WEIGHTS = trapezoid(0.25, 3.5)  # the normal scores at which quantiles are tabulated, as a quadrature


@cached_jit()
def _quantiles(family: LinkedFamily, links: Any) -> jax.Array:
    return family.distribution(links).icdf(ndtr(NODES[:, None]))


def quantile_table(marginal: SeasonalMarginal, links: np.ndarray) -> np.ndarray:
    """Return the (distributions, nodes) quantiles at the normal scores NODES."""
    flat = links[: marginal.count].reshape(marginal.count, -1)
    return in_batches(partial(_quantiles, marginal.linked), flat.shape[1], 1024, lambda i: (flat[:, i],)).T


def normal_scores(cells: Cells, quantiles: np.ndarray, length: int) -> np.ndarray:
    """Return a station's days as normal scores, NaN where missing, from its (pentads, nodes) `quantiles`."""
    offsets = 2 * np.ptp(quantiles) * np.arange(PENTADS)  # With these, one increasing table serves all pentads.
    side = np.isinf(cells.high).astype(int) - np.isinf(cells.low)
    values = np.select([side < 0, side > 0], [cells.high, cells.low], cells.middle)
    within = np.clip(values, quantiles[cells.pentad, 0], quantiles[cells.pentad, -1])
    z = np.interp(within + offsets[cells.pentad], (quantiles + offsets[:, None]).ravel(), np.tile(NODES, PENTADS))
    scores = np.full(length, np.nan)
    scores[cells.present] = with_atoms(z, side).clip(NODES[0], NODES[-1])[cells.cell_of]
    return scores


def with_atoms(scores: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Replace each score at the low end of the support (`side` -1) or the high end (1) by the mean of those beyond it.

    The score of an atom's edge would give all days a common offset, which passes for a long memory.
    """
    scores, ends = scores.copy(), np.nonzero(side)
    edge = np.clip(scores[ends], -6, 6)
    scores[ends] = side[ends] * np.exp(normal_log_pdf(edge)) / ndtr(-side[ends] * edge)
    return scores


def hermite(scores: np.ndarray, first: int = 1) -> np.ndarray:
    """Return HERMITE_ORDERS orthonormal Hermite polynomials of normal scores, from the order `first`."""
    norms = np.sqrt(np.cumprod([1, *range(1, HERMITE_ORDERS + 1)]))
    return (np.polynomial.hermite_e.hermevander(scores, HERMITE_ORDERS) / norms)[..., first : first + HERMITE_ORDERS]


def score_moments(marginal: SeasonalMarginal, links: np.ndarray, quantiles: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each distribution's Fisher information, and the (parameters, orders) Hermite series of its score."""
    bounds = marginal.support + marginal.scale * np.array([0.05, -0.05])
    ends = np.pad(np.clip(quantiles, *bounds), [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    group = np.repeat(np.arange(len(ends)), ends.shape[1] - 1)
    values, scores = scored(marginal, links, group, ends[:, :-1].ravel(), ends[:, 1:].ravel())
    scores = scores.reshape(marginal.count, len(ends), -1).swapaxes(0, 1)
    weighted = scores * np.exp(values).reshape(len(ends), 1, -1)
    # The first and the last interval hold any atoms, so they reach to the bounds' normal scores.
    passed = np.clip((bounds[:, None, None] - quantiles[:, :-1]) / np.maximum(np.diff(quantiles), 1e-30), 0, 1)
    low, high = NODES[0] + passed @ np.diff(NODES)[:, None]
    edges = np.pad(np.clip(NODES, low, high), [(0, 0), (1, 1)], constant_values=(-30, 30))
    # The integral of h_k phi is -h_(k-1) phi / sqrt(k).
    integrals = -np.diff(hermite(edges, 0) * np.exp(normal_log_pdf(edges))[..., None], axis=1)
    means = integrals / np.sqrt(np.arange(HERMITE_ORDERS) + 1) / np.maximum(np.diff(ndtr(edges)), 1e-12)[..., None]
    return weighted @ scores.swapaxes(1, 2), weighted @ means
