"""Terms with many coefficients that share an estimated standard deviation."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import numpyro.distributions as dist

from spatialgh.errors import InputError, check_count
from spatialgh.language.bases import CosineBasis, HarmonicBasis
from spatialgh.language.effects import as_names, one_name
from spatialgh.language.expressions import Term
from spatialgh.language.links import Link
from spatialgh.language.priors import OnLink, Setting, outer_or_fixed, sd_prior
from spatialgh.language.waves import DAYS_PER_YEAR
from spatialgh.latent.axes import Autoregression, Basis, Groups, KroneckerFactor, Smooth
from spatialgh.latent.blocks import Block, TermContext
from spatialgh.mesh.geometry import unbroken
from spatialgh.mesh.inputs import GEOGRAPHIC
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Random(Term):
    """
    Parameters
    ----------
    sd
        A number to fix it, or a NumPyro prior. The default is `sd_prior(3 * s)`, where s is the data's
        standard deviation for a location, and between 0.1 and 1 for a parameter on a link scale.
        s is at most twice what offsets and linear effects leave of that standard deviation.
    replicate
        A column, or several: each of their levels gets its own independent copy of the term.
    name
        What `summary` and `evaluate` call the term.
    """

    sd: Setting = None
    replicate: str | Sequence[str] | None = None

    def own_columns(self) -> list[str]:
        return [one_name(self.column)]  # type: ignore[attr-defined]

    def axes(self, table: Table, context: TermContext) -> tuple[KroneckerFactor, ...]:
        raise NotImplementedError

    def columns(self) -> list[str]:
        return [*self.own_columns(), *(as_names(self.replicate) if self.replicate else ())]

    def resolve(self, table: Table, context: TermContext) -> Block:
        return self._block(table, context, self.axes(table, context), self.sd)

    def _block(self, table: Table, context: TermContext, axes: tuple[KroneckerFactor, ...], setting: Setting) -> Block:
        copies = (Groups.of(table, as_names(self.replicate)),) if self.replicate else ()
        spread = min(context.spread, 2 * context.unexplained)
        default, start = sd_prior(context.defaults.sd_limit * spread, context.defaults.surprise), spread / 2
        sd = 1.0 if context.unit else outer_or_fixed(f"{context.name}.sd", setting, default, Link("log"), start)
        return Block(context.name, (*copies, *axes), sd, context.unit)


@stored("term.iid")
@dataclass(frozen=True, eq=False, repr=False)
class IID(Random):
    """An independent normal effect for each level of a column, or each combination of several."""

    column: str | Sequence[str]

    def own_columns(self) -> list[str]:
        return list(as_names(self.column))

    def axes(self, table: Table, context: TermContext) -> tuple[KroneckerFactor, ...]:
        return (Groups.of(table, as_names(self.column)),)


@stored("term.ar1")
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

    def axes(self, table: Table, context: TermContext) -> tuple[KroneckerFactor, ...]:
        if self.step is not None and not self.step > 0:
            raise InputError(f"The step of {context.name} must be positive, not {self.step}.")
        axis = Autoregression.of(table, self.column, self.step)
        link = Link("logit", -1.0, 2.0) if axis.regular else Link("logit")
        default = OnLink(dist.Normal(0.0, context.defaults.rho_width, validate_args=False))
        return (replace(axis, parameter=outer_or_fixed(f"{context.name}.rho", self.rho, default, link, 0.5)),)


@stored("term.spline")
@dataclass(frozen=True, eq=False, repr=False)
class Spline(Random):
    """A penalised cubic spline of `size` basis functions, which averages to zero over the data.

    With `period` it is cyclic. Otherwise it goes on as a straight line beyond the data.
    """

    column: str
    _: KW_ONLY
    size: int = 20
    period: float | None = None

    def axes(self, table: Table, context: TermContext) -> tuple[KroneckerFactor, ...]:
        check_count(f"The size of {context.name}", self.size, 5, 500)
        if not (self.period is None or self.period > 0):
            raise InputError(f"{context.name} needs a positive period, or none.")
        return (Smooth.of(table, self.column, self.size, self.period),)


@stored("term.harmonics")
@dataclass(frozen=True, eq=False, repr=False)
class Harmonics(Random):
    """A seasonal cycle of `order` harmonics without a level. The k-th has a prior sd in proportion to 1 / k.

    The default period, a year in days, suits a column of dates or of days of the year.
    """

    column: str
    _: KW_ONLY
    order: int = 3
    period: float = DAYS_PER_YEAR

    def axes(self, table: Table, context: TermContext, with_level: bool = False) -> tuple[KroneckerFactor, ...]:
        check_count(f"The order of {context.name}", self.order, most=50)
        if not self.period > 0:
            raise InputError(f"{context.name} needs a positive period.")
        if self.period == DAYS_PER_YEAR and np.ptp(table.numbers(self.column)) < 13:
            raise InputError(f"Column {self.column!r} does not look like days. Give its period, such as period=12.")
        first = 0 if with_level else 1
        sd = np.repeat(1 / np.maximum(np.arange(self.order + 1), 1), 2)[1:]
        sd /= np.sqrt((sd[2 * first :: 2] ** 2).sum())
        return (Basis(HarmonicBasis(self.column, self.period, sd, first), len(sd) - first),)


@stored("term.cosines")
@dataclass(frozen=True, eq=False, repr=False)
class Cosines(Random):
    """A smooth surface in one to three columns, without a level: the `size` slowest cosine waves over their span.

    A wave's prior sd falls with the square of its frequency. Beyond the data, the surface keeps its value at the edge.
    """

    column: str | Sequence[str]
    _: KW_ONLY
    size: int = 24

    def own_columns(self) -> list[str]:
        return list(as_names(self.column))

    def axes(self, table: Table, context: TermContext) -> tuple[KroneckerFactor, ...]:
        names = as_names(self.column)
        check_count(f"The size of {context.name}, its number of waves,", self.size, most=500)
        if len(names) > 3:
            raise InputError(f"{context.name} needs one to three columns.")
        turns = [column.lower() in {pair[0] for pair in GEOGRAPHIC} for column in names]
        seen = (unbroken(x) if turn else x for x, turn in zip(map(table.numbers, names), turns, strict=True))
        low, span = np.transpose([(x.min(), np.ptp(x)) for x in seen])
        if not span.all():
            raise InputError(f"Column {names[span.argmin()]!r} has one value only, so no surface can vary along it.")
        waves = np.indices([int(2 * self.size ** (1 / len(names))) + 1] * len(names)).reshape(len(names), -1).T
        waves = waves[np.argsort((waves**2).sum(1), kind="stable")[1 : self.size + 1]]
        sd = 1 / (4 + (waves**2).sum(1))
        sd *= np.sqrt(2.0 ** (waves > 0).sum(1) / (sd @ sd))
        return (Basis(CosineBasis(names, tuple(turns), low, span, waves, sd), self.size),)
