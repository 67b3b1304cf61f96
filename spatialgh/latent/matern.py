"""The Matern field, as a term."""

import math
import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import numpyro.distributions as dist

from spatialgh.errors import InputError, check_choice
from spatialgh.language.expressions import Expression, columns_of
from spatialgh.language.links import Link
from spatialgh.language.priors import OuterParameter, Setting, outer_or_fixed, range_prior
from spatialgh.latent.axes import KroneckerFactor
from spatialgh.latent.blocks import Block, TermContext
from spatialgh.latent.fields import Field, ShapedField
from spatialgh.latent.profiles import check_cover, level_and_profile
from spatialgh.latent.random import AR1, Harmonics, Random
from spatialgh.mesh import Mesh
from spatialgh.mesh.build import diameter, local_span
from spatialgh.mesh.shaped import ROOTS
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

STRETCHES = ("stretch_xx", "stretch_xy")


@stored("term.matern")
@dataclass(frozen=True, eq=False, repr=False)
class Matern(Random):
    """A Matern field on a mesh. Times `sg.Column`, it is a spatially varying coefficient.

    Parameters
    ----------
    range
        The distance at which the correlation falls to 0.14: a number to fix it, or a prior. It is in km
        on the sphere. The default is `range_prior` of a twentieth of the data's diameter, or less for tight clusters.
        For a range that varies, give its log as a sum of `sg.Linear`, `sg.Categorical`, `sg.Spline` and `sg.Cosines`.
        The typical range is estimated with them, and an `sg.Constant` in the sum can give its log a prior.
    sd
        The same, for the standard deviation.
    smoothness
        0.5 (the exponential), 1, 1.5 or 2.
    anisotropy
        True to estimate it, or (ratio, angle) to fix it: the longest range over the shortest, and the longest one's
        direction in degrees, anticlockwise from east or from the first coordinate. `range` is their geometric mean.
    covariates
        A table or a grid with the mesh's coordinates and the other columns that `range` and `sd` use. It should
        cover the places that you will predict at. The mesh takes its values from it, once and for all.
    time
        `sg.AR1(column)` for a field that evolves, or `sg.Harmonics(column)` for one whose level and
        seasonal cycle both vary in space.
    """

    mesh: Mesh
    _: KW_ONLY
    range: Setting | Expression = None
    sd: Setting | Expression = None  # type: ignore[assignment]
    smoothness: float = 1
    anisotropy: bool | tuple[float, float] = False
    covariates: Any = None
    time: AR1 | Harmonics | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.mesh, Mesh):
            raise InputError("sg.Matern takes a mesh: build one with sg.Mesh.around(data, coords).")
        if not isinstance(self.time, AR1 | Harmonics | None):
            raise InputError("A field's time is sg.AR1(column) or sg.Harmonics(column).")
        if self.time and (self.time.sd is not None or self.time.replicate):
            raise InputError("Give sd and replicate to sg.Matern itself, not to its time.")
        check_choice("smoothness", self.smoothness, list(ROOTS))
        if not isinstance(self.anisotropy, bool) and not _is_ratio_and_angle(self.anisotropy):
            raise InputError(
                f"anisotropy is True, False or (ratio, angle), with a ratio from 1 up, not {self.anisotropy!r}."
            )
        needed = list(dict.fromkeys([*self.mesh.coords, *columns_of(self.varying)]))
        if self.covariates is None and needed[2:]:
            raise InputError(
                f"A range or sd that varies with {needed[2]!r} needs it all over the mesh. Give sg.Matern "
                "covariates=: your data, or better the grid that you will predict on."
            )
        if isinstance(self.covariates, str | list | tuple):
            raise InputError("A field's covariates are a table or a grid, not names. Name columns in range= or sd=.")
        if self.covariates is not None:
            table = Table.of(self.covariates, needed)
            if not (whole := ~np.any([table.unusable(name) for name in needed], axis=0)).any():
                raise InputError(f"No row of the field's covariates has all of {needed}.")
            object.__setattr__(self, "covariates", table.frame[whole])

    @property
    def varying(self) -> list[Expression]:
        """The expressions of its range and sd."""
        return [setting for setting in (self.range, self.sd) if isinstance(setting, Expression)]

    def own_columns(self) -> list[str]:
        return [*self.mesh.coords, *(self.time.columns() if self.time else ())]

    def resolve(self, table: Table, context: TermContext) -> Block:
        name, mesh, covariates = context.name, self.mesh, table if self.covariates is None else Table(self.covariates)
        reach, by_range = level_and_profile(f"{name}.range", self.range, mesh, covariates, context.defaults)
        sd, by_sd = level_and_profile(f"{name}.sd", self.sd, mesh, covariates, context.defaults)
        points = mesh.embed(table)
        whole = diameter(mesh.surface, points)
        span = max(whole, diameter(mesh.surface, mesh.points) / 20)
        local = span * local_span(mesh.surface, points) / whole if whole else span
        if self.covariates is not None:
            check_cover(name, mesh, covariates, table, span)
        # Fields that start alike would stay alike.
        start = min(span / 5, 30 * mesh.edge) / 4**context.rank
        default = range_prior(context.defaults.range_limit * local, context.defaults.surprise)
        field = Field(mesh, outer_or_fixed(f"{name}.range", reach, default, Link("log"), start))
        if self.varying or self.anisotropy or self.smoothness != 1:
            stretch = self._stretch(context)
            mesh = mesh if self.anisotropy is True else mesh.cut_along(stretch[1])
            smoothness = float(self.smoothness)
            field = ShapedField(
                mesh, field.parameter, smoothness, context.defaults.roots[smoothness], stretch, (by_range, by_sd)
            )
        return self._block(table, context, (*self._times(table, context), field), sd)

    def _times(self, table: Table, context: TermContext) -> tuple[KroneckerFactor, ...]:
        if isinstance(self.time, Harmonics):
            return self.time.axes(table, context, with_level=True)
        return self.time.axes(table, context) if self.time else ()

    def _stretch(self, context: TermContext) -> Any:
        """The log of the ratio, times the cosine and the sine of twice the angle."""
        if self.anisotropy is True:
            prior = dist.Normal(0.0, context.defaults.stretch_width, validate_args=False)
            return tuple(
                OuterParameter(f"{context.name}.{part}", Link(), prior, 0.0, shown=False) for part in STRETCHES
            )
        ratio, angle = self.anisotropy or (1.0, 0.0)
        return tuple(np.log(ratio) * np.array([np.cos(np.radians(2 * angle)), np.sin(np.radians(2 * angle))]))


def _is_ratio_and_angle(pair: Any) -> bool:
    finite = isinstance(pair, tuple | list) and all(isinstance(x, numbers.Real) and math.isfinite(x) for x in pair)
    return finite and len(pair) == 2 and pair[0] >= 1
