"""A resolved latent term: one block of the latent vector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from spatialgh.language.priors import OuterParameter, Parameter
from spatialgh.latent.protocol import LatentModel
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

if TYPE_CHECKING:
    from spatialgh.latent.matern.model import MaternModel


@stored("resolved.block")
@dataclass(frozen=True, eq=False)
class Block:
    """A Gaussian vector with the precision (Q_1 x Q_2 x ...) / sd^2, the Kronecker product of its factors'.

    A `unit` block is divided by its standard deviation at each row.
    """

    name: str
    factors: tuple[LatentModel, ...]
    sd: Parameter = 1.0
    unit: bool = False

    @property
    def size(self) -> int:
        return math.prod(factor.size for factor in self.factors)

    @property
    def sizes(self) -> str:
        return " x ".join(f"{factor.size:,}" for factor in self.factors)

    @property
    def outer(self) -> list[OuterParameter]:
        parameters = (*(parameter for factor in self.factors for parameter in factor.parameters), self.sd)
        return [parameter for parameter in parameters if isinstance(parameter, OuterParameter)]

    @property
    def field(self) -> MaternModel | None:
        """Its factor on a mesh, if it has one."""
        return self.factors[-1].mesh_field

    @property
    def value_names(self) -> Sequence[str]:
        """The names of its values, if `summary` should list them."""
        return self.factors[0].value_names if len(self.factors) == 1 else ()

    @staticmethod
    def kronecker_stencil(factors: Sequence[LatentModel]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the columns of the entries of some factors' Kronecker product."""
        rows = columns = np.zeros(1, np.int64)
        for factor in factors:
            rows = np.add.outer(rows * factor.size, factor.stencil.rows).ravel()
            columns = np.add.outer(columns * factor.size, factor.stencil.columns).ravel()
        return rows, columns

    def design(self, table: Table) -> sparse.csr_array:
        return reduce(_rowwise_kronecker, (factor.checked_design(table) for factor in self.factors))

    def extended(self, table: Table) -> tuple[Block, np.ndarray]:
        """Return the block with any new groups and times in `table`, and the positions of its present values there."""
        factors, places = zip(*(factor.checked_extension(table) for factor in self.factors), strict=True)
        if factors == self.factors:
            return self, np.arange(self.size)
        index = np.ravel_multi_index(np.ix_(*places), [factor.size for factor in factors]).ravel()
        return replace(self, factors=factors), index


def _rowwise_kronecker(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    rows = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    copies = right[rows]
    lengths = np.diff(copies.indptr)
    columns = np.repeat(left.indices.astype(np.int64), lengths) * right.shape[1] + copies.indices
    parts = (np.repeat(left.data, lengths) * copies.data, columns, copies.indptr[left.indptr])
    return sparse.csr_array(parts, shape=(left.shape[0], left.shape[1] * right.shape[1]))
