"""What a station's neighbours say about its monthly anomalies.

The weights sum to 1, so whatever all stations share, such as a trend, cancels and is never taken for a break. They
come from month-to-month changes, which breaks hardly touch.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

CANDIDATES, NEIGHBOURS = 40, 24
FEWEST_SHARED = 18  # changes that two records have in common
LEAST_CORRELATION = 0.25
FARTHEST_KM = 1500.0
RIDGE = 0.1


@dataclass(frozen=True, eq=False)
class Reference:
    """A weighted mean of a station's neighbours, with their rows and their (neighbours, months) weights.

    `variances` are those of its error, up to a factor. They are infinite in a month without a neighbour.
    """

    neighbours: np.ndarray
    weights: np.ndarray
    variances: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the reference series of (stations, months) values."""
        total = (self.weights * np.nan_to_num(values[self.neighbours])).sum(0)
        return np.where(np.isfinite(self.variances), total, np.nan)


def references(anomalies: np.ndarray, points: np.ndarray | None) -> list[Reference]:
    """Return each station's reference. One whose `points` are missing picks from all stations, by correlation."""
    changes, present, everyone = np.diff(anomalies), np.isfinite(anomalies), np.arange(len(anomalies))
    points = np.full((len(anomalies), 3), np.nan) if points is None else points
    placed = np.isfinite(points).all(1)
    tree, found = KDTree(points[placed]), []
    for station in everyone:
        others = everyone
        if placed[station]:
            near = tree.query(points[station], CANDIDATES + 1, distance_upper_bound=FARTHEST_KM)[1]
            others = np.concatenate([everyone[placed][near[near < placed.sum()]], everyone[~placed]])
        found.append(_reference(changes[station], changes, others[others != station], present))
    return found


def _reference(record: np.ndarray, changes: np.ndarray, others: np.ndarray, present: np.ndarray) -> Reference:
    both = np.isfinite(record - changes[others])
    mine, theirs, counts = np.where(both, record, 0), np.where(both, changes[others], 0), both.sum(1)
    correlations = np.vecdot(mine, theirs) / np.sqrt(np.vecdot(mine, mine) * np.vecdot(theirs, theirs) + 1e-300)
    gaps = mine - theirs
    spreads = np.vecdot(gaps, gaps) / np.maximum(counts, 1)
    # A copy of the record, under another id, is no evidence.
    usable = np.flatnonzero((counts >= FEWEST_SHARED) & (correlations > LEAST_CORRELATION) & (correlations < 1 - 1e-6))
    chosen = usable[np.argsort((spreads / np.sqrt(np.maximum(counts, 1)))[usable])[:NEIGHBOURS]]
    neighbours, months = others[chosen], present.shape[1]
    if not len(chosen):
        return Reference(neighbours, np.zeros((0, months)), np.full(months, np.inf))
    sds, both = np.sqrt(spreads[chosen]), both[chosen].astype(float)
    scores = np.clip(gaps[chosen] / sds[:, None], -4, 4)
    # Pairs with little in common lean on 1/2, which is the correlation of two differences from one record.
    shared = (scores @ scores.T + 6) / (both @ both.T + 12)
    np.fill_diagonal(shared, 1)
    values, vectors = np.linalg.eigh(shared)
    covariance = (vectors * (np.maximum(values, 0) + RIDGE)) @ vectors.T * np.outer(sds, sds) / 2
    patterns, pattern_of = np.unique(present[neighbours].T, axis=0, return_inverse=True)
    systems = np.where(patterns[:, :, None] & patterns[:, None], covariance, np.eye(len(chosen)))
    weights = np.linalg.solve(systems, patterns[..., None].astype(float))[..., 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        variances = 1 / weights.sum(1)
        weights = np.nan_to_num(weights * variances[:, None])
    return Reference(neighbours, weights[pattern_of].T.astype(np.float32), variances[pattern_of])
