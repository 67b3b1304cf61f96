"""Neural networks as terms, and the features of their inputs."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from spatialgh.errors import InputError, check_count
from spatialgh.language.context import TermContext
from spatialgh.language.expressions import Expression, Operation, Term, as_names
from spatialgh.language.families import Family, family_class, parameter_names
from spatialgh.language.networks import NeuralNetwork
from spatialgh.language.priors import OuterParameter
from spatialgh.language.waves import harmonics
from spatialgh.mesh import Sphere
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

MOST_WEIGHTS = 50_000_000


@stored("input.fourier")
@dataclass(frozen=True)
class Fourier:
    """Inputs of a network that let it follow fine detail: some columns, with random plane waves along them.

    Parameters
    ----------
    column
        A numeric column, or several in one unit.
    shortest
        The shortest wavelength, in the columns' common unit. The default is a twentieth of the data's extent.
        The others are spread evenly on a log scale up to that extent.
    count
        The number of waves. The default is 64.
    period
        For a cyclic column: its first `count` harmonics (3 by default) stand in for it.

    Examples
    --------
    >>> sg.Neural([sg.Fourier(["x", "y"], shortest=0.1), sg.Fourier("hour", period=24)])
    Neural(x, y, hour)
    """

    column: str | Sequence[str]
    _: KW_ONLY
    shortest: float | None = None
    count: int | None = None
    period: float | None = None

    def __post_init__(self) -> None:
        if any(value is not None and not 0 < value < np.inf for value in (self.shortest, self.count, self.period)):
            raise InputError(f"The shortest wavelength, the count and the period of {self!r} must be positive.")
        object.__setattr__(self, "count", self.count or (3 if self.period else 64))  # a stored fit needs the number
        check_count("The count of waves", self.count)

    def values(self, table: Table) -> np.ndarray:
        values = np.column_stack([table.numbers(name) for name in as_names(self.column)])
        if self.period and self.count:
            return np.hstack([harmonics(column / self.period, self.count)[:, 1:] for column in values.T])
        return values

    def waves(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the (columns, waves) frequencies, in radians for one unit."""
        extent, count = float(np.linalg.norm(np.ptp(values, axis=0))), self.count
        if self.period or not (extent and count):
            return np.zeros((values.shape[1], 0))
        directions = rng.standard_normal((values.shape[1], count))
        lengths = np.geomspace(self.shortest or extent / 20, extent, count)
        return 2 * np.pi * directions / np.linalg.norm(directions, axis=0) / lengths


@stored("input.spherical")
@dataclass(frozen=True)
class Spherical(Fourier):
    """Inputs of a network that are random waves on the sphere, with no seam at the dateline or the poles.

    Parameters
    ----------
    column
        The columns of longitude and latitude.
    shortest
        The shortest wavelength, in km. The default is a twentieth of the data's extent.
    count
        The number of waves. The default is 64.
    period
        It must be left out.

    Examples
    --------
    >>> sg.Neural([sg.Spherical(shortest=200), "elevation"])
    Neural(lon, lat, elevation)
    """

    column: str | Sequence[str] = ("lon", "lat")

    def values(self, table: Table) -> np.ndarray:
        names = as_names(self.column)
        if len(names) != 2 or self.period:
            raise InputError("sg.Spherical takes the columns of longitude and latitude, and no period.")
        table.refuse(np.abs(table.numbers(names[1])) > 90, names[1], "is not a latitude")
        return Sphere().embed(super().values(table))


@stored("resolved.output")
@dataclass(frozen=True, eq=False)
class NetworkOutput:
    """A resolved neural term: shift + scale * (one output of the network with the key `network`)."""

    name: str
    network: str
    shift: float
    scale: float
    effective_range: tuple[float, float]  # members that differ only beyond these ends agree
    outer: tuple[OuterParameter, ...] = ()


@stored("term.neural")
class Neural(Term):
    """A neural network's output, as a function of some columns.

    `network["name"]` is another output of the same network. A network that stands in several parameters of one
    family gives each its own output, which has the parameter's name.

    Parameters
    ----------
    inputs
        Names of numeric columns, `sg.Fourier` and `sg.Spherical`. They are standardised by the training data.
    hidden
        The widths of the hidden layers.
    batch_norm
        Whether hidden layers are normalised over each minibatch.
    name, key
        Its name in results, and its identity. See `Constant`.

    Examples
    --------
    >>> network = sg.Neural("x", hidden=(16, 16), name="net")
    >>> sg.Observed(dist.Normal, **network.outputs(dist.Normal))
    Normal(loc=net[loc], scale=net[scale])
    """

    inputs: str | Fourier | Sequence[str | Fourier]
    _: KW_ONLY
    hidden: Sequence[int] = (64, 64)
    batch_norm: bool = False
    level_priority = 1

    def __post_init__(self) -> None:
        widths = list(self.hidden) if isinstance(self.hidden, Sequence) else [0]
        if not all(isinstance(width, int | np.integer) and width > 0 for width in widths):
            raise InputError(f"hidden is a list of the layers' widths, such as (64, 64), not {self.hidden!r}.")
        if sum(a * b for a, b in zip([100, *widths], widths, strict=False)) > MOST_WEIGHTS:
            raise InputError(f"A network may have {MOST_WEIGHTS:,} weights, and hidden={self.hidden} needs more.")
        self.columns()

    @property
    def network(self) -> str:
        """The key that all of a network's outputs share."""
        return self.key.partition("/")[0]

    def __getitem__(self, output: str) -> Neural:
        if not isinstance(output, str):
            raise InputError(f"A network's outputs have names, such as network['loc'], not {output!r}.")
        return replace(self, key=f"{self.network}/{output}", name=self.name and f"{self.name}[{output}]")

    def outputs(self, family: Family) -> dict[str, Neural]:
        """Return an output for each of a family's parameters, by their names.

        Parameters
        ----------
        family
            A family, as `sg.Observed` takes it.
        """
        return {name: self[name] for name in parameter_names(family_class(family, ()))}

    @property
    def _inputs(self) -> list[Any]:
        return list(self.inputs) if isinstance(self.inputs, list | tuple) and self.inputs else [self.inputs]

    def columns(self) -> list[str]:
        names = (as_names(part.column if isinstance(part, Fourier) else part) for part in self._inputs)
        return list(dict.fromkeys(name for group in names for name in group))

    def _parts(self, table: Table) -> list[np.ndarray]:
        return [(part if isinstance(part, Fourier) else Fourier(part)).values(table) for part in self._inputs]

    def values(self, table: Table) -> np.ndarray:
        """Return the (rows, inputs) values, before they are standardised."""
        return np.hstack(self._parts(table))

    def untrained(self, table: Table) -> NeuralNetwork:
        """Return the network without weights, with its inputs' scales and waves. A constant input is ignored."""
        parts, rng = self._parts(table), np.random.default_rng(0)
        values = np.hstack(parts)
        sds = np.where(np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(0), values.std(0), 0)
        pairs = zip(self._inputs, parts, strict=True)
        waves = block_diag(*(part.waves(v, rng) if isinstance(part, Fourier) else v[:0].T for part, v in pairs))
        return NeuralNetwork(
            values.mean(0), (sds > 0) / np.where(sds > 0, sds, 1), (sds[:, None] * waves).astype(np.float32)
        )

    def resolve(self, table: Table, context: TermContext) -> NetworkOutput:
        shift, effective_range = (
            (0.0, (-np.inf, np.inf)) if context.has_level else (context.centre, context.effective_range)
        )
        return NetworkOutput(context.name, self.network, shift, context.spread, effective_range)


def with_separate_outputs(parameters: dict[str, Expression]) -> dict[str, Expression]:
    """Give each parameter its own output of a network that stands in several."""
    uses = [term for value in parameters.values() for term in value.terms() if isinstance(term, Neural)]
    keys = [term.key for term in uses if term.key == term.network]

    def indexed(part: Expression, name: str) -> Expression:
        if isinstance(part, Neural) and keys.count(part.key) > 1:
            return part[name]
        if type(part) is Operation:
            return Operation(part.name, tuple(indexed(argument, name) for argument in part.arguments))
        return part

    return {name: indexed(value, name) for name, value in parameters.items()} if keys else parameters
