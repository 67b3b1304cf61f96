"""The order of places in Vecchia's approximation, and the neighbours that each is conditioned on."""

import numpy as np
from scipy.spatial import KDTree

from spatialgh.caches import kernel

THINNING = 4  # from one scale's places to the next coarser one's
APART = 0.35  # the least distance between two neighbours, as a share of the further one's from their place
BATCH = 20_000


def coarse_to_fine(points: np.ndarray) -> np.ndarray:
    """Return distinct points so ordered that each stretch from the first is spread evenly, whatever their own order."""
    points = np.unique(points, axis=0)
    points = points[np.random.default_rng(0).permutation(len(points))]
    unit = (points - points.min(0)) / (1.0123 * np.ptp(points, axis=0).max() or 1)
    levels, bits = np.full(len(points), 20), 60 // points.shape[1]
    for level in reversed(range(min(np.log2(len(points)).astype(int) + 4, bits))):
        cells = np.floor(unit * 2**level).astype(np.int64) @ 2 ** (bits * np.arange(points.shape[1]))
        levels[np.unique(cells, return_index=True)[1]] = level
    return points[np.argsort(levels, kind="stable")]


def earlier_neighbours(points: np.ndarray, first: int, count: int) -> np.ndarray:
    """Return about the `count` nearest earlier points of each from the one numbered `first`, padded with -1."""
    found = [np.full((int(first == 0), count), -1)]
    while (first := max(first, 1)) < len(points):
        wanted = np.arange(first, min(2 * first, len(points)))
        near, old = KDTree(points[:first]).query(points[wanted], np.arange(1, count + 1))
        close, new = KDTree(points[wanted]).query(points[wanted], np.arange(1, 2 * count + 1))
        distances = np.hstack([near, np.where(new + first < wanted[:, None], close, np.inf)])
        best = np.argsort(distances, axis=1, kind="stable")[:, :count]
        numbers = np.take_along_axis(np.hstack([old, new + first]), best, 1)
        found.append(np.where(np.isfinite(np.take_along_axis(distances, best, 1)), numbers, -1))
        first = wanted[-1] + 1
    return np.concatenate(found)


def surrounding(points: np.ndarray, ordered: int, places: np.ndarray, nearest: np.ndarray, kept: int) -> np.ndarray:
    """Return as many neighbours of each of the `places` as its `nearest` points are, but from all around it.

    Beside a transect or a tight cluster, the nearest all lie together and say the same. Others are found among ever
    fewer of the first `ordered` points, which run from coarse to fine. The nearest `kept` always stay.
    """
    count, trees = nearest.shape[1], []
    while (ordered := ordered // THINNING) > count // THINNING:
        trees.append(KDTree(points[:ordered]))
    chosen = np.full(nearest.shape, -1)
    for first in range(0, len(places), BATCH):
        part = slice(first, first + BATCH)
        others = (tree.query(places[part], np.arange(min(count, tree.n)) + 1)[1] for tree in trees)
        _choose(points, places[part], np.hstack([nearest[part], *others]).astype(np.int64), kept, chosen[part])
    return chosen


@kernel(nogil=True)
def _choose(points: np.ndarray, places: np.ndarray, candidates: np.ndarray, kept: int, chosen: np.ndarray) -> None:
    """Take candidates from near to far, unless one that is taken lies close beside. Then fill up with the rest."""
    squares = np.empty(candidates.shape[1])
    for row in range(len(places)):
        for index, point in enumerate(candidates[row]):
            squares[index] = _square(points[point], places[row])
        order, taken = np.argsort(squares), 0
        for share in (APART**2, 0.0):
            for k in order:
                point, free = candidates[row, k], candidates[row, k] >= 0 and taken < chosen.shape[1]
                least = share * squares[k] * (taken >= kept)
                for other in range(taken):
                    free = free and _square(points[point], points[chosen[row, other]]) > least
                if free:
                    chosen[row, taken] = point
                    taken += 1


@kernel(nogil=True, inline="always")
def _square(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(first)):
        total += (first[axis] - second[axis]) ** 2
    return total
