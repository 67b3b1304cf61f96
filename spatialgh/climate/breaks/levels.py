"""The posterior of a level that is constant between jumps, by a hidden Markov model on a grid of levels."""

import numpy as np

from spatialgh.caches import kernel
from spatialgh.latent.step_prior import FREEDOM

LEVELS = 80
OUTLIER = 3e-4  # the least density of a value, beside the peak's


def smoothed_level(
    values: np.ndarray, variances: np.ndarray, hazards: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the level's posterior mean, and each month's likelihood ratio for a jump just before it.

    A month is missing where its variance is infinite. `hazards` are the prior probabilities of those jumps, whose
    sizes are Student with the scale `scale`.
    """
    seen = np.isfinite(variances)
    window, margin = np.ones(min(seen.sum(), 9)), 1.5 * np.sqrt(np.median(variances[seen]))
    running = np.convolve(values[seen], window / len(window), "valid")
    grid = np.linspace(running.min() - margin, running.max() + margin, LEVELS)
    width = grid[1] - grid[0]
    jumps = (1 + (np.subtract.outer(grid, grid) / scale) ** 2 / FREEDOM) ** (-(FREEDOM + 1) / 2)
    jumps *= min(2 / (np.pi * np.sqrt(FREEDOM)) * width / scale, 1 / jumps.sum(1).max())
    densities = np.exp(-((np.nan_to_num(values)[:, None] - grid) ** 2) / (2 * variances[:, None] + width**2)) + OUTLIER
    posterior, ratios = _forward_backward(densities, jumps, hazards)
    return posterior @ grid, ratios


@kernel(nogil=True, fastmath=True)
def _forward_backward(densities: np.ndarray, jumps: np.ndarray, hazards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    forward, ratios = np.empty_like(densities), np.ones(len(densities))
    forward[0] = densities[0] / densities[0].sum()
    for t in range(1, len(densities)):
        forward[t] = densities[t] * ((1 - hazards[t]) * forward[t - 1] + hazards[t] * (jumps @ forward[t - 1]))
        forward[t] /= forward[t].sum()
    backward = np.ones(densities.shape[1])
    for t in range(len(densities) - 1, 0, -1):
        stay = densities[t] * backward
        move = jumps @ stay
        ratios[t] = (forward[t - 1] @ move) / (forward[t - 1] @ stay + 1e-100)
        backward = (1 - hazards[t]) * stay + hazards[t] * move
        backward /= backward.sum()
        forward[t - 1] *= backward
        forward[t - 1] /= forward[t - 1].sum()
    return forward, ratios
