"""Basis functions: each is a plain value that gives a (rows, functions) matrix for a table, so it can be stored."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from spatialgh.language.expressions import Expression, known_values
from spatialgh.language.immutable import Immutable
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

type Functions = Callable[[Table], np.ndarray | sparse.csr_array]


@stored("basis.constant")
class ConstantBasis(Immutable):
    """The function that is 1 everywhere."""

    def __call__(self, table: Table) -> np.ndarray:
        return np.ones((len(table), 1))


@stored("basis.columns")
class ColumnBasis(Immutable):
    """Some numeric columns, as they are."""

    columns: tuple[str, ...]

    def __call__(self, table: Table) -> np.ndarray:
        return np.column_stack([table.numbers(name) for name in self.columns])


@stored("basis.known")
class KnownBasis(Immutable):
    """The value of an expression without terms."""

    expression: Expression

    def __call__(self, table: Table) -> np.ndarray:
        return known_values(self.expression, table)[:, None]


@stored("basis.levels")
class LevelBasis(Immutable):
    """An indicator of each of a column's `levels`, from the one numbered `first`."""

    column: str
    levels: pd.Index
    first: int

    def __call__(self, table: Table) -> sparse.csr_array:
        return table.indicators(self.column, self.levels, " (sg.IID allows new ones)")[:, self.first :]
