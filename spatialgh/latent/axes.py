"""Axes: Gaussian vectors of about unit variance over groups, time or a covariate. `fields` has those on a mesh.

A random term is its standard deviation times the Kronecker product of one to three axes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import BSpline

from spatialgh.errors import InputError
from spatialgh.language.bases import Functions, indicators
from spatialgh.language.priors import OuterParameter
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


class Precision(NamedTuple):
    """An axis's precision entries and log-determinant.

    `pull_back(cotangent, weight)` is the gradient of cotangent . values + weight log_determinant in its parameters.
    """

    values: np.ndarray
    log_determinant: float
    pull_back: Callable[[np.ndarray, float], Any] = lambda cotangent, weight: [0.0]

    @classmethod
    def sloped(cls, values: np.ndarray, log_determinant: float, slopes: np.ndarray, slope: float) -> Precision:
        """With the derivatives of both in one parameter."""
        return cls(values, log_determinant, lambda cotangent, weight: [cotangent @ slopes + weight * slope])


class KroneckerFactor:
    parameter: OuterParameter | float = 0.0
    couples = True  # whether the data or the prior tie its values together

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns of the precision's entries, in both triangles."""
        return np.arange(self.size), np.arange(self.size)

    @property
    def parameters(self) -> tuple[OuterParameter | float, ...]:
        return (self.parameter,)

    def precision(self, values: Sequence[float]) -> Precision:
        """At these values of the `parameters`."""
        return Precision(np.ones(self.size), 0.0)

    def multiply(self, values: Sequence[float], x: np.ndarray) -> np.ndarray:
        """The precision times (size, m) values."""
        return sparse.coo_array((self.precision(values).values, self.entries), (self.size,) * 2) @ x

    def design(self, table: Table) -> sparse.csr_array:
        raise NotImplementedError

    def extended(self, table: Table) -> tuple[Self, np.ndarray]:
        """The axis with any new levels in `table`, and where the present ones are on it."""
        return self, np.arange(self.size)


def group_labels(table: Table, columns: tuple[str, ...]) -> np.ndarray:
    labels = table.labels(columns[0])
    for name in columns[1:]:
        labels = np.strings.add(np.strings.add(labels, " | "), table.labels(name))
    return labels


@stored("axis.groups")
@dataclass(frozen=True, eq=False)
class Groups(KroneckerFactor):
    """Independent values, one for each level."""

    columns: tuple[str, ...]
    levels: pd.Index
    couples = False

    @classmethod
    def of(cls, table: Table, columns: tuple[str, ...]) -> Groups:
        return cls(columns, pd.Index(np.unique(group_labels(table, columns))))

    @property
    def size(self) -> int:
        return len(self.levels)

    def design(self, table: Table) -> sparse.csr_array:
        return indicators(self.levels.get_indexer(group_labels(table, self.columns)), self.size)

    def extended(self, table: Table) -> tuple[Self, np.ndarray]:
        new = pd.Index(np.unique(group_labels(table, self.columns))).difference(self.levels)
        return replace(self, levels=self.levels.append(new)) if len(new) else self, np.arange(self.size)


@stored("axis.basis")
@dataclass(frozen=True, eq=False)
class Basis(KroneckerFactor):
    """Independent coefficients of a few functions of the data."""

    functions: Functions
    count: int

    @property
    def size(self) -> int:
        return self.count

    def design(self, table: Table) -> sparse.csr_array:
        return sparse.csr_array(self.functions(table))


@stored("axis.spline")
@dataclass(frozen=True, eq=False)
class Smooth(KroneckerFactor):
    """Cubic B-splines on even knots, with a penalty on second differences of their coefficients.

    The curve averages to zero over the training rows, which leaves the level to the intercept. Its
    straight part has a prior 30 times as wide as its wiggles, and it goes on straight beyond the data.
    """

    column: str
    low: float
    high: float
    cyclic: bool
    matrix: np.ndarray

    @classmethod
    def of(cls, table: Table, column: str, count: int, period: float | None) -> Smooth:
        x = table.numbers(column)
        if np.ptp(x) == 0:
            raise InputError(f"Column {column!r} has one value only, so no curve can be fitted along it.")
        low, high = (0, period) if period else (x.min(), x.max())
        axis = cls(column, low, high, bool(period), np.eye(count))
        design = axis.design(table)
        mean = design.mean(0)
        spread = (design.T @ design).toarray() / len(x) - np.outer(mean, mean)
        differences = np.diff(np.eye(count)[np.arange(count + 2 * bool(period)) % count], 2, axis=0)
        penalty = differences.T @ differences
        penalty *= np.trace(spread @ np.linalg.pinv(penalty, hermitian=True))
        penalty += np.outer(mean, mean) * 1e6
        if not period:
            line = np.arange(count) - (count - 1) / 2
            penalty += np.outer(line, line) * (line @ spread @ line) / (30 * line @ line) ** 2
        return replace(axis, matrix=penalty)

    @property
    def size(self) -> int:
        return len(self.matrix)

    @property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(np.arange(self.size**2), self.size)

    def precision(self, values: Sequence[float]) -> Precision:
        return Precision(self.matrix.ravel(), np.linalg.slogdet(self.matrix)[1])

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


@stored("axis.ar1")
@dataclass(frozen=True, eq=False)
class Autoregression(KroneckerFactor):
    """A stationary AR(1) process, kept only at the times that occur: rho^gap spans each gap."""

    column: str
    origin: float
    step: float
    times: np.ndarray  # sorted, in steps from the origin
    parameter: OuterParameter | float = 0.0

    @classmethod
    def of(cls, table: Table, column: str, step: float | None) -> Autoregression:
        times = np.unique(table.numbers(column))
        gaps = np.diff(times)
        gaps = gaps[gaps > 1e-9 * np.ptp(times)]
        if step is None and len(gaps):
            step = gaps.min() if _whole(gaps / gaps.min()).all() else np.median(gaps)
        return cls(column, times[0], step or 1.0, np.zeros(1)).extended(table)[0]

    @property
    def size(self) -> int:
        return len(self.times)

    @property
    def regular(self) -> bool:
        """Whether all gaps are whole steps, so that rho may be negative."""
        return bool(_whole(self.times).all())

    @property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        nodes = np.arange(self.size)
        return np.concatenate([nodes, nodes[1:], nodes[:-1]]), np.concatenate([nodes, nodes[:-1], nodes[1:]])

    def precision(self, values: Sequence[float]) -> Precision:
        if (value := values[0]) < 0 and not self.regular:
            raise InputError(f"With a negative rho, times in {self.column!r} must be whole steps of {self.step:g}.")
        gaps = np.diff(self.times).round() if self.regular else np.diff(self.times)
        r, r_slope = value**gaps, gaps * value ** (gaps - 1)
        gain = 1 / (1 - r * r)

        def tridiagonal(base: float, ends: np.ndarray, links: np.ndarray) -> np.ndarray:
            return np.concatenate([base + np.append(ends, 0) + np.append(0, ends), links, links])

        return Precision.sloped(
            tridiagonal(1, gain - 1, -r * gain),
            np.log(gain).sum(),
            tridiagonal(0, 2 * r * gain**2 * r_slope, -(1 + r * r) * gain**2 * r_slope),
            (2 * r * gain * r_slope).sum(),
        )

    def design(self, table: Table) -> sparse.csr_array:
        return indicators(np.searchsorted(self.times, self._steps(table)), self.size)

    def extended(self, table: Table) -> tuple[Self, np.ndarray]:
        times = np.union1d(self.times, self._steps(table))
        return replace(self, times=times) if len(times) > self.size else self, np.searchsorted(times, self.times)

    def _steps(self, table: Table) -> np.ndarray:
        steps = (table.numbers(self.column) - self.origin) / self.step
        return np.where(_whole(steps), steps.round(), steps.round(6))


def _whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - values.round()) < 1e-4
