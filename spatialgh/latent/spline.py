"""Penalised cubic splines."""

from dataclasses import KW_ONLY, replace

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline

from spatialgh.errors import InputError, check_count
from spatialgh.language.context import TermContext
from spatialgh.latent.protocol import LatentModel
from spatialgh.latent.term import LatentTerm
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table, indicators


@stored("term.spline")
class Spline(LatentTerm):
    """A penalised cubic spline, which averages to zero over the data and so leaves the level to an intercept.

    Parameters
    ----------
    column
        The column of numbers or dates that the curve runs along.
    size
        The number of basis functions, from 5 to 500.
    period
        It makes the curve cyclic. Without it, the curve goes on as a straight line beyond the data.
    sd, replicate, name, key
        Its standard deviation, the columns whose levels get independent copies, its name in results, and its
        identity. See `LatentTerm`.

    Examples
    --------
    >>> sg.Spline("elevation") + sg.Spline("hour", size=8, period=24)
    Spline(elevation) + Spline(hour)
    """

    column: str
    _: KW_ONLY
    size: int = 20
    period: float | None = None
    smooth = True

    def model(self, table: Table, context: TermContext) -> PenalisedSpline:
        check_count(f"The size of {context.name}", self.size, 5, 500)
        if not (self.period is None or self.period > 0):
            raise InputError(f"{context.name} needs a positive period, or none.")
        x = table.numbers(self.column)
        if np.ptp(x) == 0:
            raise InputError(f"Column {self.column!r} has one value only, so no curve can be fitted along it.")
        low, high = (0, self.period) if self.period else (x.min(), x.max())
        model = PenalisedSpline(self.column, low, high, bool(self.period), np.eye(self.size))
        line_width = context.defaults.line_widths[context.outer]
        return replace(model, penalty=_penalty(model.design(table), model.cyclic, line_width))


@stored("model.spline")
class PenalisedSpline(LatentModel):
    """The coefficients of cubic B-splines on even knots from `low` to `high`."""

    column: str
    low: float
    high: float
    cyclic: bool
    penalty: np.ndarray

    @property
    def size(self) -> int:
        return len(self.penalty)

    def precision(self, *values: float) -> np.ndarray:
        return self.penalty

    def design(self, table: Table) -> sparse.csr_array:
        pieces = self.size if self.cyclic else self.size - 3
        x = (table.numbers(self.column) - self.low) / (self.high - self.low) * pieces
        within = x % pieces if self.cyclic else np.clip(x, 0, pieces)
        basis = BSpline.design_matrix(within, np.arange(-3.0, pieces + 4), 3)
        if self.cyclic:
            return basis @ indicators(np.arange(pieces + 3) % pieces, pieces)
        slopes = np.zeros((2, self.size))
        slopes[0, :3] = slopes[1, -3:] = [-0.5, 0, 0.5]
        beyond = np.column_stack([np.minimum(x, 0), np.maximum(x - pieces, 0)])
        return basis + sparse.csr_array(beyond) @ sparse.csr_array(slopes)


def _penalty(design: sparse.csr_array, cyclic: bool, line_width: float) -> np.ndarray:
    """Penalise second differences, so that the curve's wiggles have a variance of 1 over the rows.

    The curve's mean over the rows is held near 0, and its straight part has a prior sd of `line_width`.
    """
    (rows, count), mean = design.shape, design.mean(0)
    spread = (design.T @ design).toarray() / rows - np.outer(mean, mean)
    differences = np.diff(np.eye(count)[np.arange(count + 2 * cyclic) % count], 2, axis=0)
    penalty = differences.T @ differences
    penalty *= np.trace(spread @ np.linalg.pinv(penalty, hermitian=True))
    penalty += np.outer(mean, mean) * 1e6
    if not cyclic:
        line = np.arange(count) - (count - 1) / 2
        penalty += np.outer(line, line) * (line @ spread @ line) / (line_width * line @ line) ** 2
    return penalty
