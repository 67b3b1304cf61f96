"""Sharing the elimination tree between two threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from spatialgh.caches import kernel
from spatialgh.sparse.symbolic import Supernodes

LEAST_WORK = 1e8  # below this many operations a second thread costs more than it saves
MOST_CUTS = 40


class Lanes(NamedTuple):
    """Supernodes in order: two sets of whole subtrees, which are independent, and their ancestors in `top`."""

    left: np.ndarray
    right: np.ndarray
    top: np.ndarray

    @classmethod
    def of(cls, nodes: Supernodes) -> Lanes:
        """Move the heaviest subtree's root to the top, again and again, and keep the split that ends soonest."""
        widths, heights = np.diff(nodes.first), np.diff(nodes.row_start)
        below, everything = heights - widths, np.arange(len(widths))
        work = widths * heights * (below + widths / 3) + 20.0 * below**2
        best, least = cls(everything[:0], everything[:0], everything), work.sum()
        if least < LEAST_WORK:
            return best
        first_below = nodes.rows[np.minimum(nodes.row_start[:-1] + widths, len(nodes.rows) - 1)]
        parent = np.where(below > 0, nodes.owner[first_below], -1)
        subtree, is_top = _subtree_sums(parent, work), np.zeros(len(work) + 1, bool)
        is_top[-1] = True  # the parent of a root
        for _ in range(MOST_CUTS):
            roots = np.flatnonzero(is_top[parent] & ~is_top[:-1])
            if not len(roots):
                break
            roots = roots[np.argsort(-subtree[roots], kind="stable")]
            lane, longest = _dealt(parent, roots, subtree)
            if (length := work[lane < 0].sum() + longest) < least:
                best, least = cls(*(np.flatnonzero(lane == k) for k in (0, 1, -1))), length
            is_top[roots[0]] = True
        return best

    def run(self, left: Callable[[np.ndarray], object], right: Callable[[np.ndarray], object]) -> None:
        if len(self.left) + len(self.right):
            with ThreadPoolExecutor(1) as pool:
                other = pool.submit(right, self.right)
                left(self.left)
                other.result()


@kernel()
def _subtree_sums(parent: np.ndarray, work: np.ndarray) -> np.ndarray:
    sums = work.copy()
    for node in range(len(parent)):
        if parent[node] >= 0:
            sums[parent[node]] += sums[node]
    return sums


@kernel()
def _dealt(parent: np.ndarray, roots: np.ndarray, subtree: np.ndarray) -> tuple[np.ndarray, float]:
    """Deal each subtree to the lighter lane. Return each node's lane, or -1 above `roots`, and the heavier load."""
    lane, loads = np.full(len(parent), -1), np.zeros(2)
    for root in roots:
        lane[root] = loads.argmin()
        loads[lane[root]] += subtree[root]
    for node in range(len(parent) - 1, -1, -1):
        if lane[node] < 0 and parent[node] >= 0:
            lane[node] = lane[parent[node]]
    return lane, loads.max()
