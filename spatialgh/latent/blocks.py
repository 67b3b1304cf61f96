"""Terms bound to data: blocks of the latent vector, or coefficients among the outer parameters."""

import math
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from scipy import sparse

from spatialgh.compiler.defaults import Defaults
from spatialgh.language.bases import Functions
from spatialgh.language.priors import OuterParameter
from spatialgh.latent.axes import KroneckerFactor
from spatialgh.latent.fields import Field
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@dataclass(frozen=True)
class TermContext:
    """Where a term first stands, which sets its default prior. All values are on the link scale."""

    defaults: Defaults
    name: str = ""
    centre: float = 0.0  # the level that the data suggest
    spread: float = 1.0  # how much the parameter may vary between rows
    unexplained: float = math.inf  # the same, after offsets and linear effects
    width: float = math.inf  # the prior sd of its level
    level_prior_mean: float | None = None  # if not the centre
    lowest: float | None = None  # where the default prior of a lone constant is cut off
    telling: tuple[float, float] = (-math.inf, math.inf)  # beyond which the parameter makes no difference
    outer: bool = False  # whether effects with a few coefficients are outer parameters here
    few: int = 0  # effects with at most this many coefficients are outer anyway
    unit: bool = False  # whether it is a field of variance 1
    has_level: bool = False  # whether another term of the same sum sets the level
    rank: int = 0  # how many fields on the same mesh come before it in its sum
    centred_by: str | None = None  # the key of the intercept that takes up covariates' means


@stored("bound.block")
@dataclass(frozen=True, eq=False)
class Block:
    """A Gaussian vector with precision (Q_1 x Q_2 x ...) / sd^2, the Kronecker product of its axes'.

    A `unit` field is divided by its own sd at each row, which on a mesh is not quite 1.
    """

    name: str
    axes: tuple[KroneckerFactor, ...]
    sd: OuterParameter | float = 1.0
    unit: bool = False

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def sizes(self) -> str:
        return " x ".join(f"{axis.size:,}" for axis in self.axes)

    @property
    def outer(self) -> list[OuterParameter]:
        return [
            p for p in (*(p for axis in self.axes for p in axis.parameters), self.sd) if isinstance(p, OuterParameter)
        ]

    @property
    def field(self) -> Field | None:
        return self.axes[-1] if isinstance(self.axes[-1], Field) else None

    def design(self, table: Table) -> sparse.csr_array:
        return reduce(_rowwise_kronecker, (axis.design(table) for axis in self.axes))

    def extended(self, table: Table) -> tuple[Block, np.ndarray]:
        """The block with any new groups and times in `table`, and where its present values are in it."""
        axes, places = zip(*(axis.extended(table) for axis in self.axes), strict=True)
        if axes == self.axes:
            return self, np.arange(self.size)
        index = np.ravel_multi_index(np.ix_(*places), [axis.size for axis in axes]).ravel()
        return replace(self, axes=axes), index


@stored("bound.effects")
@dataclass(frozen=True, eq=False)
class Effects:
    """A few coefficients, each shift + scale * raw, of columns computed from the data.

    The raw values are standard normal latent values, or, if `outer` is given, those outer parameters.
    """

    name: str
    labels: tuple[str, ...]
    functions: Functions
    shift: np.ndarray
    scale: np.ndarray
    start: np.ndarray  # raw
    outer: list[OuterParameter] = field(default_factory=list)
    means: np.ndarray | None = None  # of the columns, if the intercept `centred_by` takes them up
    centred_by: str | None = None

    @property
    def constrained(self) -> bool:
        """Whether the priors bound the coefficients, which are then not linear in the raw values."""
        return any(parameter.link.name != "identity" for parameter in self.outer)


@stored("bound.output")
@dataclass(frozen=True, eq=False)
class Output:
    """shift + scale * (one output of the network with the key `network`)."""

    name: str
    network: str
    shift: float
    scale: float
    telling: tuple[float, float]  # members that differ only beyond these ends agree
    outer: tuple[OuterParameter, ...] = ()


def _rowwise_kronecker(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    rows = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    copies = right[rows]
    lengths = np.diff(copies.indptr)
    columns = np.repeat(left.indices.astype(np.int64), lengths) * right.shape[1] + copies.indices
    parts = (np.repeat(left.data, lengths) * copies.data, columns, copies.indptr[left.indptr])
    return sparse.csr_array(parts, shape=(left.shape[0], left.shape[1] * right.shape[1]))
