"""Quantiles of a mixture of normal distributions for each row."""

import numpy as np
from scipy.special import ndtr, ndtri

SMOOTHING = 0.3  # the share of the variance between the components that is moved into them, so that none stands out
_GRID = np.sinh(np.linspace(-3, 3, 33))  # in sds of the whole


def quantiles_at_scores(
    weights: np.ndarray, means: np.ndarray, variances: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Return (rows, m) quantiles at m normal scores, from (components, rows) means and variances."""
    mean = weights @ means
    between = weights @ (means - mean) ** 2
    sd = np.sqrt(between + weights @ variances) + 1e-300
    centres, widths = (
        np.sqrt(1 - SMOOTHING) * (means - mean) / sd,
        np.sqrt(variances + SMOOTHING * between) / sd + 1e-12,
    )
    below = np.column_stack([weights @ ndtr((point - centres) / widths) for point in _GRID])
    found = ndtri(below.clip(1e-15, 1 - 1e-15)) + 1e-6 * _GRID
    # One interpolation serves all rows, once each has its own stretch of the axis and reaches its ends.
    ends = np.broadcast_to([[-20.0], [20.0]], (len(mean), 2, 1)).swapaxes(0, 1)
    offsets, grid = 50.0 * np.arange(len(mean))[:, None], np.tile([-25, *_GRID, 25], len(mean))
    standard = np.interp(scores + offsets, (np.hstack([ends[0], found, ends[1]]) + offsets).ravel(), grid)
    return mean[:, None] + sd[:, None] * standard
