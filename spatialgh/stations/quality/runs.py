"""Runs of consecutive days, and how often a record repeats a value by chance."""

import numpy as np

LONGEST_COUNTED = 5  # days of a run, so that a stuck sensor does not make repeats look usual


def runs(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first index of each run of True, and the first index after it."""
    edges = np.flatnonzero(np.diff(inside, prepend=False, append=False))
    return edges[::2], edges[1::2]


def level_runs(values: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The start and length of each run in which no value differs from the one before by more than `tolerance`."""
    changed = np.abs(np.diff(values)) > tolerance
    edges = np.flatnonzero(np.concatenate([[True], changed, [True]]))
    return edges[:-1], np.diff(edges)


def repeat_chance(lengths: np.ndarray, prior: float = 0.5, prior_days: int = 2) -> float:
    """The probability that a value repeats the day before's, from the lengths of a record's runs and a prior guess."""
    repeats = (np.minimum(lengths, LONGEST_COUNTED) - 1).sum()
    changes = (lengths < LONGEST_COUNTED).sum()
    return float((repeats + prior * prior_days) / (repeats + changes + prior_days))
