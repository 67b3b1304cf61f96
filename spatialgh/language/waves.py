"""Harmonic series in the time of year, or in any other cycle."""

import numpy as np

DAYS_PER_YEAR = 365.2425


def harmonics(phase: np.ndarray, order: int) -> np.ndarray:
    """Return the columns 1, cos, sin, cos 2, sin 2, ... of `phase`, which is counted in whole turns."""
    angles = 2 * np.pi * np.asarray(phase)[..., None] * np.arange(1, order + 1)
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(*angles.shape[:-1], 2 * order)
    return np.concatenate([np.ones((*waves.shape[:-1], 1)), waves], axis=-1)
