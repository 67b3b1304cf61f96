"""Basis functions: each is a plain value that gives a (rows, functions) matrix for a table, so it can be stored."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from spatialgh.language.expressions import Expression, known_values
from spatialgh.language.waves import harmonics
from spatialgh.mesh.geometry import nearest_turn
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

type Functions = Callable[[Table], np.ndarray | sparse.csr_array]


def indicators(columns: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix with a 1 in each row, at these columns."""
    return sparse.csr_array((np.ones(len(columns)), columns, np.arange(len(columns) + 1)), (len(columns), size))


@stored("basis.constant")
@dataclass(frozen=True, eq=False)
class ConstantBasis:
    """`count` functions that have one value everywhere."""

    value: float
    count: int

    def __call__(self, table: Table) -> np.ndarray:
        return np.full((len(table), self.count), self.value)


@stored("basis.columns")
@dataclass(frozen=True, eq=False)
class ColumnBasis:
    """Some numeric columns, as they are."""

    columns: tuple[str, ...]

    def __call__(self, table: Table) -> np.ndarray:
        return np.column_stack([table.numbers(name) for name in self.columns])


@stored("basis.known")
@dataclass(frozen=True, eq=False)
class KnownBasis:
    """The value of an expression without terms."""

    expression: Expression

    def __call__(self, table: Table) -> np.ndarray:
        return known_values(self.expression, table)[:, None]


@stored("basis.levels")
@dataclass(frozen=True, eq=False)
class LevelBasis:
    """An indicator of each of a column's `levels`, from the one numbered `first`."""

    column: str
    levels: pd.Index
    first: int

    def __call__(self, table: Table) -> sparse.csr_array:
        index = self.levels.get_indexer(table.labels(self.column))
        table.refuse(index < 0, self.column, "has a level that the fit has not seen (sg.IID allows new ones)")
        return indicators(index, len(self.levels))[:, self.first :]


@stored("basis.harmonics")
@dataclass(frozen=True, eq=False)
class HarmonicBasis:
    """A level, and a cosine and a sine of each harmonic, times their `sds`; from the one numbered `first`."""

    column: str
    period: float
    sds: np.ndarray
    first: int

    def __call__(self, table: Table) -> np.ndarray:
        waves = harmonics(table.numbers(self.column) / self.period, len(self.sds) // 2)
        return (waves * self.sds)[:, self.first :]


@stored("basis.cosines")
@dataclass(frozen=True, eq=False)
class CosineBasis:
    """Products of cosines over a box that starts at `low`, times their `sds`.

    `waves` has each function's number of half cycles along each column, and `turns` marks the longitudes.
    """

    columns: tuple[str, ...]
    turns: tuple[bool, ...]
    low: np.ndarray
    span: np.ndarray
    waves: np.ndarray
    sds: np.ndarray

    def __call__(self, table: Table) -> np.ndarray:
        x = ColumnBasis(self.columns)(table)
        x = np.where(self.turns, nearest_turn(x, self.low + self.span / 2), x)
        angles = np.pi * np.clip((x - self.low) / self.span, 0, 1)
        slowest = np.cos(angles.T[:, :, None] * np.arange(self.waves.max() + 1))
        return self.sds * math.prod(along[:, orders] for along, orders in zip(slowest, self.waves.T, strict=True))
