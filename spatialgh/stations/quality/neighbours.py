"""Which stations can bear witness to a station's weather."""

import numpy as np
from scipy.spatial import KDTree

CANDIDATES, WITNESSES = 10, 7
LEAST_CORRELATION = 0.3
FEWEST_SHARED = 20  # days
TWIN_CORRELATION = 0.998  # two thermometers differ by more than this allows


def candidates(points: np.ndarray, anomalies: np.ndarray) -> np.ndarray:
    """(stations, candidates) rows of the nearest stations, or of the most alike for one without a place.

    `points` are on the unit sphere, and `anomalies` are 0 where missing. A station is among its own candidates.
    """
    count = min(CANDIDATES + 1, len(points))
    placed = np.isfinite(points).all(1)
    placed &= placed.sum() >= count
    rows = np.empty((len(points), count), int)
    if placed.any():
        nearest = KDTree(points[placed]).query(points[placed], range(1, count + 1))[1]
        rows[placed] = np.flatnonzero(placed)[nearest]
    lost = np.flatnonzero(~placed)
    if len(lost):
        sizes = np.linalg.norm(anomalies, axis=1) + 1e-6
        for part in np.array_split(lost, 1 + len(lost) // 500):
            likeness = anomalies[part] @ anomalies.T / sizes
            rows[part] = np.argpartition(-likeness, count - 1, axis=1)[:, :count]
    return rows


def witnesses(
    targets: np.ndarray, others: np.ndarray, anomalies: np.ndarray, present: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best of the candidates `others` for the stations `targets`, and whether each is good enough.

    A twin, which is the same record under another id, shares the errors and so is no witness.
    """
    theirs, they_have = anomalies[others], present[others]
    products = np.matvec(theirs, anomalies[targets])
    own_squares = np.matvec(they_have, anomalies[targets] ** 2)
    their_squares = np.matvec(theirs**2, present[targets])
    correlation = products / np.sqrt(own_squares * their_squares + 1e-6)
    shared = np.matvec(they_have, present[targets])
    useful = (correlation > LEAST_CORRELATION) & (correlation < TWIN_CORRELATION) & (shared >= FEWEST_SHARED)
    merit = np.where(useful, correlation * np.sqrt(shared), 0)
    best = np.argsort(-merit, axis=1, kind="stable")[:, :WITNESSES]
    return np.take_along_axis(others, best, 1), np.take_along_axis(useful, best, 1)
