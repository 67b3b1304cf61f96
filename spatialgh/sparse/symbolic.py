"""Symbolic analysis: a fill-reducing order, and the layout of the factor as dense supernodes."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pymetis
from scipy import sparse

from spatialgh.caches import kernel
from spatialgh.sparse.pattern import Pattern


class Supernodes(NamedTuple):
    """Where each entry of a Cholesky factor is kept.

    Supernode s owns the columns first[s]:first[s + 1]. Its rows are rows[row_start[s]:row_start[s + 1]],
    its own columns first, and its values are one column-major block from block_start[s] on.
    """

    first: np.ndarray
    row_start: np.ndarray
    rows: np.ndarray
    block_start: np.ndarray
    owner: np.ndarray  # the supernode of each column

    def locate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Offsets of the entries (rows, columns) of the factor, with rows >= columns."""
        heights, size = np.diff(self.row_start), len(self.owner)
        keys = np.repeat(np.arange(len(heights)), heights) * size + self.rows
        node = self.owner[columns]
        within = np.searchsorted(keys, node * size + rows) - self.row_start[node]
        return self.block_start[node] + (columns - self.first[node]) * heights[node] + within


def analyse(pattern: Pattern) -> tuple[np.ndarray, Supernodes]:
    """Return the elimination order (new position to old index) and the supernodes of the factor."""
    graph = pattern.matrix((pattern.rows != pattern.columns).astype(float))
    graph.eliminate_zeros()
    order = _nested_dissection(graph)
    order = order[_postorder(_elimination_tree(*_permuted(graph, order))[0])]
    starts, neighbours = _permuted(graph, order)
    parent, counts = _elimination_tree(starts, neighbours)

    first = _merge_columns(parent, counts)
    widths = np.diff(first)
    heights = widths + counts[first[1:] - 1] - 1
    owner = np.repeat(np.arange(len(widths)), widths)
    row_start = np.concatenate([[0], np.cumsum(heights)])
    above = parent[first[1:] - 1]
    rows = _supernode_rows(starts, neighbours, owner, np.where(above < 0, -1, owner[above]), row_start)
    block_start = np.concatenate([[0], np.cumsum(heights * widths)])
    return order, Supernodes(first, row_start, rows, block_start, owner)


def _nested_dissection(graph: sparse.csc_array) -> np.ndarray:
    """Return METIS's order, with dense rows such as intercepts last: they would join every separator."""
    degree = np.diff(graph.indptr)
    dense = degree > max(40, 4 * np.sqrt(len(degree)))
    order = np.flatnonzero(~dense)
    rest = graph[order][:, order]
    if rest.nnz:
        adjacency = pymetis.CSRAdjacency(rest.indptr, rest.indices)
        order = order[np.asarray(pymetis.nested_dissection(adjacency)[0])]
    return np.concatenate([order, np.flatnonzero(dense)])


def _permuted(graph: sparse.csc_array, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each vertex's earlier neighbours under `order`, in compressed rows."""
    lower = sparse.tril(graph[order][:, order], format="csr")
    return lower.indptr.astype(np.int64), lower.indices.astype(np.int64)


@kernel()
def _elimination_tree(starts: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's parent (-1 at a root) and its number of entries, by walking every row's subtree."""
    size = len(starts) - 1
    parent, counts, seen = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    for row in range(size):
        parent[row], counts[row], seen[row] = -1, 1, row
        for entry in range(starts[row], starts[row + 1]):
            column = neighbours[entry]
            while seen[column] != row:
                seen[column] = row
                counts[column] += 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]
    return parent, counts


def _postorder(parent: np.ndarray) -> np.ndarray:
    """Return an order in which every subtree is contiguous and ends with its root."""
    above = parent.tolist()
    sizes = [1] * (len(above) + 1)  # the last slot, index -1, stands above all roots
    for node, up in enumerate(above):
        sizes[up] += sizes[node]
    free = [len(above) - 1] * (len(above) + 1)
    order = [0] * len(above)
    for node in reversed(range(len(above))):
        position = free[above[node]]
        order[position], free[node] = node, position - 1
        free[above[node]] -= sizes[node]
    return np.array(order)


def _merge_columns(parent: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the first column of each supernode, and the size.

    A run of columns joins its parent's if few zeros are added. Small blocks may take more,
    since a BLAS call costs more than they do.
    """
    chained = parent[:-1] == np.arange(1, len(parent))
    same = chained & (counts[:-1] == counts[1:] + 1)
    bounds = [0, *(np.flatnonzero(~same) + 1).tolist(), len(parent)]
    entries = np.concatenate([[0], np.cumsum(counts)]).tolist()
    first = [0]
    for start, end in pairwise(bounds[1:]):
        width = end - first[-1]
        stored = width * (width + 1) // 2 + width * (int(counts[end - 1]) - 1)
        zeros = 1 - (entries[end] - entries[first[-1]]) / stored
        if not (chained[start - 1] and zeros < (0.7 if width <= 16 else 0.25 if width <= 48 else 0.05)):
            first.append(start)
    return np.array([*first, len(parent)])


@kernel()
def _supernode_rows(
    starts: np.ndarray, neighbours: np.ndarray, owner: np.ndarray, parent: np.ndarray, row_start: np.ndarray
) -> np.ndarray:
    """The sorted rows of every supernode: row i belongs to those in its subtree."""
    rows = np.empty(row_start[-1], np.int64)
    filled, seen = np.empty(len(parent), np.int64), np.empty(len(parent), np.int64)
    for node in range(len(parent)):
        filled[node], seen[node] = row_start[node], -1
    for row in range(len(owner)):
        for entry in range(starts[row] - 1, starts[row + 1]):
            node = owner[row if entry < starts[row] else neighbours[entry]]
            while seen[node] != row:
                seen[node] = row
                rows[filled[node]] = row
                filled[node] += 1
                if node != owner[row]:
                    node = parent[node]
    return rows
