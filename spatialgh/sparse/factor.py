"""The factor interface that the rest of the package uses."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spatialgh.errors import check_choice
from spatialgh.sparse import kernels
from spatialgh.sparse.blas import one_thread
from spatialgh.sparse.cholmod import cholmod_blocks
from spatialgh.sparse.lanes import Lanes
from spatialgh.sparse.pattern import Pattern
from spatialgh.sparse.symbolic import analyse


class NotPositiveDefiniteError(np.linalg.LinAlgError):
    """The matrix has no Cholesky factor."""

    def __str__(self) -> str:
        return (
            "The precision matrix is not positive definite to working precision. "
            "Look for terms that repeat each other, or for a prior that is far too wide."
        )


class Cholesky:
    """The analysis of one pattern, which then factors any matrix on it.

    Parameters
    ----------
    pattern
        The entries that may be non-zero.
    engine
        "numba", the package's own kernels, or "cholmod", which needs the extra of that name.
    """

    def __init__(self, pattern: Pattern, engine: str = "numba") -> None:
        check_choice("engine", engine, ["numba", "cholmod"])
        self.pattern, self.engine = pattern, engine
        self.order, self.nodes = analyse(pattern)
        self.position = np.argsort(self.order)
        rows, columns = self.position[pattern.rows], self.position[pattern.columns]
        self.entries = self.nodes.locate(np.maximum(rows, columns), np.minimum(rows, columns))
        self.diagonal = self.entries[pattern.rows == pattern.columns]
        widths = np.diff(self.nodes.first)
        self.lanes = Lanes.of(self.nodes)
        self.is_top = np.isin(np.arange(len(widths)), self.lanes.top)
        below = np.diff(self.nodes.row_start) - widths
        self.most_below, self.largest_panel = int(below.max()), int((below * widths).max())
        self._last: tuple[np.ndarray, Factor] | None = None

    def factor(self, values: np.ndarray) -> Factor:
        """Factor the matrix with these values on the pattern."""
        status = np.zeros((3, 1), np.int32)
        if self.engine == "cholmod":
            blocks = cholmod_blocks(self.pattern.matrix(values)[self.order][:, self.order], self.nodes)
        else:
            blocks = np.zeros(self.nodes.block_start[-1])
            blocks[self.entries] = values
            self._factorise(blocks, status)
        pivots = blocks[self.diagonal]
        if status.any() or not np.all((pivots > 0) & np.isfinite(pivots)):
            raise NotPositiveDefiniteError
        return Factor(self, blocks)

    def remembered(self, values: np.ndarray) -> Factor:
        """As `factor`, and free if the last call had the same values, as a solve and its derivative have."""
        last = self._last
        if last is None or not np.array_equal(last[0], values):
            self._last = last = values.copy(), self.factor(values)
        return last[1]

    def _factorise(self, blocks: np.ndarray, status: np.ndarray) -> None:
        def eliminate(index: int, spare: np.ndarray, lane: np.ndarray) -> None:
            kernels.factorise(self.nodes, lane, blocks, spare, self.is_top, *self.workspace(), status[index])

        with one_thread():
            if not self.is_top.all():
                # Both lanes update the top, so one does it in a copy. Its untouched pages take no memory.
                spare, starts = np.zeros(len(blocks)), self.nodes.block_start
                self.lanes.run(partial(eliminate, 0, blocks), partial(eliminate, 1, spare))
                for node in self.lanes.top:
                    blocks[starts[node] : starts[node + 1]] += spare[starts[node] : starts[node + 1]]
            eliminate(2, blocks, self.lanes.top)

    def workspace(self) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(self.most_below**2), np.empty(self.most_below, np.int64)


@dataclass(frozen=True, eq=False)
class Factor:
    """The Cholesky factor of a sparse symmetric positive definite matrix Q."""

    analysis: Cholesky
    blocks: np.ndarray

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.blocks[self.analysis.diagonal]).sum())

    def solve(self, right: np.ndarray) -> np.ndarray:
        """Return Q^-1 right, for `right` of shape (size,) or (size, k)."""
        return self._substitute(right, (False, True))

    def colour(self, noise: np.ndarray) -> np.ndarray:
        """Turn standard normal `noise`, (size,) or (size, k), into draws from N(0, Q^-1)."""
        return self._substitute(noise, (True,))

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """Apply the transpose of `colour`, which turns a gradient in the draw into one in the noise."""
        return self._substitute(gradient, (False,))

    def selected_inverse(self) -> np.ndarray:
        """Return the values of Q^-1 on the pattern."""
        analysis, blocks = self.analysis, self.blocks.copy()

        def invert(lane: np.ndarray) -> None:
            panel = np.empty(analysis.largest_panel)
            kernels.invert(analysis.nodes, lane, blocks, analysis.is_top, *analysis.workspace(), panel)

        with one_thread():
            invert(analysis.lanes.top)
            analysis.lanes.run(invert, invert)
        return blocks[analysis.entries]

    def _substitute(self, right: np.ndarray, sweeps: tuple[bool, ...]) -> np.ndarray:
        analysis = self.analysis
        x = np.ascontiguousarray(right[analysis.order], dtype=np.float64)
        if (count := x.size // len(x)) == 1:
            for backward in sweeps:
                kernels.substitute_vector(analysis.nodes, self.blocks, x.reshape(-1), np.empty(len(x)), backward)
        elif count:
            work = np.empty(analysis.most_below * count)
            with one_thread():
                for backward in sweeps:
                    kernels.substitute(analysis.nodes, self.blocks, x.reshape(-1), count, work, backward)
        return x[analysis.position]
