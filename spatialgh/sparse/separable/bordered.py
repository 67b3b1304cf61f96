"""The factor of a whole precision: a separable field, bordered by a few other values that are solved for densely."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from spatialgh.sparse.blas import one_thread
from spatialgh.sparse.factor import NotPositiveDefiniteError
from spatialgh.sparse.pattern import Pattern
from spatialgh.sparse.separable.prior import FieldFactor, Moments, Pairs, SeparablePrior


@dataclass(frozen=True, eq=False)
class Border:
    """Where the entries of a `pattern` lie, if its part `field` is a separable field with this many `places`."""

    pattern: Pattern
    field: slice
    places: int

    @cached_property
    def others(self) -> np.ndarray:
        return np.r_[: self.field.start, self.field.stop : self.pattern.size]

    @cached_property
    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's lesser and greater index, where the field's are negative and come first."""
        index = np.arange(self.pattern.size) - self.field.stop
        index[self.others] = np.arange(len(self.others))
        ends = index[self.pattern.rows], index[self.pattern.columns]
        return np.minimum(*ends), np.maximum(*ends)

    @cached_property
    def inside(self) -> np.ndarray:
        """The entries within the field."""
        return np.flatnonzero(self._ends[1] < 0)

    @cached_property
    def diagonal(self) -> np.ndarray:
        """The field's diagonal entries, (times, places)."""
        return self.pattern.column_start[self.field].reshape(-1, self.places)

    @cached_property
    def pairs(self) -> Pairs:
        """What the entries `inside` join."""
        rows, columns = (ends[self.inside] - self.field.start for ends in (self.pattern.rows, self.pattern.columns))
        assert np.array_equal(rows // self.places, columns // self.places), "No row sees a field at two times."
        distinct, kinds = np.unique(rows % self.places * self.places + columns % self.places, return_inverse=True)
        return Pairs(rows // self.places, kinds, np.array(np.divmod(distinct, self.places)))

    @cached_property
    def outside(self) -> tuple[np.ndarray, np.ndarray]:
        """The other entries, and where they are in the (others, others + field) array of the others' columns."""
        entries = np.flatnonzero(self._ends[1] >= 0)
        return entries, self._ends[1][entries] * self.pattern.size + self._ends[0][entries] % self.pattern.size

    def folded(self, vectors: np.ndarray) -> np.ndarray:
        """Return the field's values in some (count, values) vectors as (times, count, places)."""
        return np.ascontiguousarray(vectors.reshape(len(vectors), *self.diagonal.shape).swapaxes(0, 1), float)

    def unfolded(self, x: np.ndarray) -> np.ndarray:
        return x.swapaxes(0, 1).reshape(x.shape[1], self.diagonal.size)


class BorderedFactor:
    """The factor of the `prior` of a field plus `values` on the pattern. `field` is that of the field's own part.

    Given the others y, the field has the mean -slopes' y. The others' own covariance is root' root.
    """

    @one_thread()
    def __init__(self, border: Border, prior: SeparablePrior, field: FieldFactor, values: np.ndarray) -> None:
        self.border, self.prior, self.field = border, prior, field
        (entries, positions), count = border.outside, len(border.others)
        columns = np.zeros((count, border.pattern.size))
        columns.ravel()[positions] = values[entries]
        own, across = np.hsplit(columns, [count])
        self.slopes = border.unfolded(field.solve(border.folded(across))) if count else across
        try:
            lower = linalg.cholesky(own - across @ self.slopes.T, lower=True)
        except ValueError, np.linalg.LinAlgError:
            raise NotPositiveDefiniteError from None
        self.root = linalg.solve_triangular(lower, np.eye(count), lower=True)

    @property
    def log_determinant(self) -> float:
        return self.field.log_determinant - 2 * float(np.log(np.diag(self.root)).sum())

    @one_thread()
    def solve(self, right: np.ndarray) -> np.ndarray:
        field, others = self._split(right)
        others = (others - field @ self.slopes.T) @ self.root.T @ self.root
        field = self.border.unfolded(self.field.solve(self.border.folded(field)))
        return self._joined(field - others @ self.slopes, others).reshape(right.shape)

    @one_thread()
    def colour(self, noise: np.ndarray) -> np.ndarray:
        field, others = self._split(noise)
        field, others = self.border.unfolded(self.field.colour(self.border.folded(field))), others @ self.root
        return self._joined(field - others @ self.slopes, others).reshape(noise.shape)

    @one_thread()
    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        field, others = self._split(gradient)
        others = (others - field @ self.slopes.T) @ self.root.T
        field = self.border.unfolded(self.field.whiten(self.border.folded(field)))
        return self._joined(field, others).reshape(gradient.shape)

    @one_thread()
    def selected_inverse(self) -> np.ndarray:
        border, (entries, positions) = self.border, self.border.outside
        values, loadings = np.empty(len(border.pattern.keys)), self.root @ self.slopes
        values[entries] = (self.root.T @ np.hstack([self.root, -loadings])).ravel()[positions]
        values[border.inside] = self.field.covariances(border.pairs) + border.pairs.products(border.folded(loadings))
        return values

    def moments(self, mean: np.ndarray, shift: np.ndarray | None = None) -> Moments:
        """Return the field's moments with this `mean`, less those of the vector `shift`."""
        border = self.border
        vectors = border.folded(np.vstack([self.root @ self.slopes, mean[border.field]]))
        moments = self.field.moments().plus(self.prior.moments(vectors))
        if shift is None or not shift.any():
            return moments
        return moments.plus(self.prior.moments(border.folded(shift[None, border.field])), -1)

    def _split(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = vectors.reshape(len(vectors), -1).T
        return rows[:, self.border.field], rows[:, self.border.others]

    def _joined(self, field: np.ndarray, others: np.ndarray) -> np.ndarray:
        result = np.empty((self.border.pattern.size, len(field)))
        result[self.border.field], result[self.border.others] = field.T, others.T
        return result
