"""Terms with many coefficients that share an estimated standard deviation."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import numpyro.distributions as dist

from spatialgh.errors import InputError
from spatialgh.mesh import Mesh
from spatialgh.mesh.build import diameter
from spatialgh.tables import Table
from spatialgh.terms.axes import Autoregression, Axis, Basis, Field, Groups, Smooth, harmonics
from spatialgh.terms.blocks import Block, Usage
from spatialgh.terms.effects import as_names
from spatialgh.terms.expressions import Term
from spatialgh.terms.links import Link
from spatialgh.terms.priors import OnLink, Setting, outer_or_fixed, range_prior, sd_prior

DAYS_PER_YEAR = 365.2425


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Random(Term):
    """
    Parameters
    ----------
    sd
        A number to fix it, or a NumPyro prior. The default is `sd_prior(3 * s)`, where s is the data's
        standard deviation for a location, and between 0.1 and 1 for a parameter on a link scale.
    replicate
        A column, or several: each of their levels gets its own independent copy of the term.
    name
        What `summary` and `evaluate` call the term.
    """

    sd: Setting = None
    replicate: str | Sequence[str] | None = None

    def own_columns(self) -> list[str]:
        return list(as_names(self.column))  # type: ignore[attr-defined]

    def axes(self, table: Table, name: str) -> tuple[Axis, ...]:
        raise NotImplementedError

    def columns(self) -> list[str]:
        return [*self.own_columns(), *(as_names(self.replicate) if self.replicate else ())]

    def bind(self, table: Table, usage: Usage) -> Block:
        copies = (Groups.of(table, as_names(self.replicate)),) if self.replicate else ()
        default, start = sd_prior(3 * usage.spread), usage.spread / 2
        sd = 1.0 if usage.unit else outer_or_fixed(f"{usage.name}.sd", self.sd, default, Link("log"), start)
        return Block(usage.name, (*copies, *self.axes(table, usage.name)), sd, usage.unit)


@dataclass(frozen=True, eq=False, repr=False)
class IID(Random):
    """An independent normal effect for each level of a column, or each combination of several."""

    column: str | Sequence[str]

    def axes(self, table: Table, name: str) -> tuple[Axis, ...]:
        return (Groups.of(table, as_names(self.column)),)


@dataclass(frozen=True, eq=False, repr=False)
class AR1(Random):
    """A stationary autoregression along a column of numbers or dates. Gaps and new times are allowed.

    `rho` (a number or a prior) is the correlation over one `step`, which is in days for dates. The
    default step is the shortest gap where all gaps are multiples of it, else the median gap.
    """

    column: str
    _: KW_ONLY
    rho: Setting = None
    step: float | None = None

    def axes(self, table: Table, name: str) -> tuple[Axis, ...]:
        if self.step is not None and not self.step > 0:
            raise InputError(f"The step of {name} must be positive, not {self.step}.")
        axis = Autoregression.of(table, self.column, self.step)
        link = Link("logit", -1.0, 2.0) if axis.regular else Link("logit")
        default = OnLink(dist.Normal(0.0, 0.15**-0.5, validate_args=False))
        return (replace(axis, parameter=outer_or_fixed(f"{name}.rho", self.rho, default, link, 0.5)),)


@dataclass(frozen=True, eq=False, repr=False)
class Spline(Random):
    """A penalised cubic spline of `size` basis functions, which averages to zero over the data.

    With `period` it is cyclic. Otherwise it goes on as a straight line beyond the data.
    """

    column: str
    _: KW_ONLY
    size: int = 20
    period: float | None = None

    def axes(self, table: Table, name: str) -> tuple[Axis, ...]:
        if not 5 <= self.size <= 500 or not (self.period is None or self.period > 0):
            raise InputError(f"{name} needs a size from 5 to 500, and a positive period if it has one.")
        return (Smooth.of(table, self.column, self.size, self.period),)


@dataclass(frozen=True, eq=False, repr=False)
class Harmonics(Random):
    """A seasonal cycle of `order` harmonics without a level. The k-th has a prior sd in proportion to 1 / k.

    The default period, a year in days, suits a column of dates or of days of the year.
    """

    column: str
    _: KW_ONLY
    order: int = 3
    period: float = DAYS_PER_YEAR

    def axes(self, table: Table, name: str, with_level: bool = False) -> tuple[Axis, ...]:
        if not 1 <= self.order <= 50 or not self.period > 0:
            raise InputError(f"{name} needs an order from 1 to 50 and a positive period.")
        if self.period == DAYS_PER_YEAR and np.ptp(table.numbers(self.column)) < 13:
            raise InputError(f"Column {self.column!r} does not look like days. Give its period, such as period=12.")
        first = 0 if with_level else 1
        sd = np.repeat(1 / np.maximum(np.arange(self.order + 1), 1), 2)[1:]
        sd /= np.sqrt((sd[2 * first :: 2] ** 2).sum())

        def functions(rows: Table) -> np.ndarray:
            return (harmonics(rows.numbers(self.column) / self.period, self.order) * sd)[:, first:]

        return (Basis(functions, len(sd) - first),)


@dataclass(frozen=True, eq=False, repr=False)
class Matern(Random):
    """A Matern field of smoothness 1 on a mesh. Times `sg.Column`, it is a spatially varying coefficient.

    Parameters
    ----------
    range
        The distance at which the correlation falls to 0.14: a number to fix it, or a prior. It is in km
        on the sphere. The default is `range_prior` of a twentieth of the data's diameter.
    time
        `sg.AR1(column)` for a field that evolves, or `sg.Harmonics(column)` for one whose level and
        seasonal cycle both vary in space.
    """

    mesh: Mesh
    _: KW_ONLY
    range: Setting = None
    time: AR1 | Harmonics | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.mesh, Mesh):
            raise InputError("sg.Matern takes a mesh: build one with sg.Mesh.around(data, coords).")
        if not isinstance(self.time, AR1 | Harmonics | None):
            raise InputError("A field's time is sg.AR1(column) or sg.Harmonics(column).")
        if self.time and (self.time.sd is not None or self.time.replicate):
            raise InputError("Give sd and replicate to sg.Matern itself, not to its time.")

    def own_columns(self) -> list[str]:
        return [*self.mesh.coords, *(self.time.columns() if self.time else ())]

    def axes(self, table: Table, name: str) -> tuple[Axis, ...]:
        surface = self.mesh.surface
        span = max(diameter(surface, self.mesh.embed(table)), diameter(surface, self.mesh.points) / 20)
        reach = outer_or_fixed(f"{name}.range", self.range, range_prior(span / 20), Link("log"), span / 5)
        if isinstance(self.time, Harmonics):
            return (*self.time.axes(table, name, with_level=True), Field(self.mesh, reach))
        return (*(self.time.axes(table, name) if self.time else ()), Field(self.mesh, reach))
