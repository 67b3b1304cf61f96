"""The Matern field, as a term."""

import math
import numbers
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from spatialgh.errors import InputError
from spatialgh.language.context import TermContext
from spatialgh.language.expressions import Expression, Term, columns_of
from spatialgh.language.links import Link
from spatialgh.language.priors import OuterParameter, Parameter, Setting, range_prior
from spatialgh.latent.blocks import Block
from spatialgh.latent.matern.model import MaternModel, StationaryMatern
from spatialgh.latent.matern.profiles import check_cover, profile_of, typical_value
from spatialgh.latent.term import LatentTerm
from spatialgh.mesh import Mesh
from spatialgh.mesh.build import diameter, local_span
from spatialgh.mesh.geometry import unbroken
from spatialgh.storage.kinds import stored
from spatialgh.tables import Data, Table

STRETCHES = ("stretch_xx", "stretch_xy")


@stored("term.matern")
class Matern(LatentTerm):
    """A Matern field on a mesh. Times `sg.Column`, it is a spatially varying coefficient.

    Parameters
    ----------
    mesh
        The triangles that carry the field.
    range
        The distance at which the correlation falls to 0.14: a number to fix it, or a prior. It is in km
        on the sphere. The default is `range_prior` of a twentieth of the data's diameter, or less for tight clusters.
        For a range that varies, give its log as a sum of `sg.Linear`, `sg.Categorical`, `sg.Spline` and `sg.Cosines`.
        The typical range is estimated with them, and an `sg.Constant` in the sum can give its log a prior.
    sd
        The same, for the standard deviation.
    smoothness
        A number from 0.1 to 5, where 0.5 is the exponential. Only 0.5, 1, 1.5 and 2 have a form on a mesh, so any
        other field is computed at the places where it is seen.
    anisotropy
        True to estimate it, or (ratio, angle) to fix it: the longest range over the shortest, and the longest one's
        direction in degrees, anticlockwise from east or from the first coordinate. `range` is their geometric mean.
    covariates
        A table or a grid with the mesh's coordinates and the other columns that `range` and `sd` use. It should
        cover the places that you will predict at. The mesh takes its values from it, once and for all.
    time
        `sg.AR1(column)` for a field that evolves, or `sg.Harmonics(column)` for one whose level and
        seasonal cycle both vary in space. Any other latent term makes a separable field in the same way.
    replicate, name, key
        The columns whose levels get independent copies, its name in results, and its identity. See `LatentTerm`.

    Examples
    --------
    >>> mesh = sg.Mesh.around({"lon": [5, 9, 7], "lat": [58, 59, 62]}, edge=50)
    >>> sg.Matern(mesh, range=sg.range_prior(30), smoothness=1.5, time=sg.AR1("date"))
    Matern(lon, lat, date)
    """

    mesh: Mesh
    _: KW_ONLY
    range: Setting | Expression = None
    sd: Setting | Expression = None  # type: ignore[assignment]
    smoothness: float = 1
    anisotropy: bool | tuple[float, float] = False
    covariates: Data | None = None
    time: LatentTerm | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.mesh, Mesh):
            raise InputError("sg.Matern takes a mesh: build one with sg.Mesh.around(data, coords).")
        if not isinstance(self.time, LatentTerm | None) or (self.time and self.time.meshes()):
            raise InputError("A field's time is a latent term such as sg.AR1(column) or sg.Harmonics(column).")
        if self.time and (self.time.sd is not None or self.time.replicate):
            raise InputError("Give sd and replicate to sg.Matern itself, not to its time.")
        if not (isinstance(self.smoothness, numbers.Real) and 0.1 <= float(self.smoothness) <= 5):
            raise InputError(f"smoothness must be a number from 0.1 to 5, not {self.smoothness!r}.")
        if not isinstance(self.anisotropy, bool) and not _is_ratio_and_angle(self.anisotropy):
            raise InputError(
                f"anisotropy is True, False or (ratio, angle), with a ratio from 1 up, not {self.anisotropy!r}."
            )
        needed = self._needed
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

    @property
    def _needed(self) -> list[str]:
        """The columns that its covariates must have."""
        return list(dict.fromkeys([*self.mesh.coords, *columns_of(self.varying)]))

    def nested_terms(self) -> list[Term]:
        return [term for setting in self.varying for term in setting.terms()]

    def meshes(self) -> list[Mesh]:
        return [self.mesh]

    def design_columns(self) -> list[str]:
        return [*self.mesh.coords, *(self.time.columns() if self.time else ())]

    def resolve(self, table: Table, context: TermContext) -> Block:
        field = self.model(table, context)
        times = [self.time.model(table, replace(context, as_time=True))] if self.time else []
        return self._block(table, context, [*times, field], typical_value(self.sd, self._covariates(table)))

    def model(self, table: Table, context: TermContext) -> MaternModel:
        name, mesh, covariates, defaults = context.name, self.mesh, self._covariates(table), context.defaults
        of_range, range_coefficients = profile_of(f"{name}.range", self.range, mesh, covariates, defaults)
        of_sd, sd_coefficients = profile_of(f"{name}.sd", self.sd, mesh, covariates, defaults)
        stretch = self._stretch(context)
        parameters = (self._range(table, covariates, context), *stretch, *range_coefficients, *sd_coefficients)
        if not (self.varying or self.anisotropy or self.smoothness != 1):
            return StationaryMatern(mesh, parameters=parameters)
        mesh = mesh if isinstance(stretch[1], OuterParameter) else mesh.cut_along(stretch[1])
        smoothness = float(self.smoothness)
        roots = defaults.roots[min(defaults.roots, key=lambda known: abs(known - smoothness))]
        return MaternModel(mesh, smoothness, roots, (of_range, of_sd), parameters=parameters)

    def _covariates(self, table: Table) -> Table:
        """Return the rows that the range and the sd read, with no seam in their longitudes."""
        table, lon = table if self.covariates is None else Table.of(self.covariates, self._needed), self.mesh.coords[0]
        if self.mesh.radius is None or not self.varying:
            return table
        return Table(table.frame.assign(**{lon: unbroken(table.numbers(lon))}))

    def _range(self, table: Table, covariates: Table, context: TermContext) -> Parameter:
        mesh, points = self.mesh, self.mesh.embed(table)
        whole = diameter(mesh.surface, points)
        span = max(whole, diameter(mesh.surface, mesh.points) / 20)
        local = span * local_span(mesh.surface, points) / whole if whole else span
        if self.covariates is not None:
            check_cover(context.name, mesh, covariates, table, span)
        start = min(span / 5, 30 * mesh.edge) / 4**context.rank  # fields that start alike would stay alike
        default = range_prior(context.defaults.range_limit * local, context.defaults.surprise)
        return context.parameter("range", typical_value(self.range, covariates), default, start)

    def _stretch(self, context: TermContext) -> tuple[Parameter, ...]:
        """Return the log of the ratio, times the cosine and the sine of twice the angle."""
        if self.anisotropy is True:
            prior = dist.Normal(0.0, context.defaults.stretch_width, validate_args=False)
            names = (f"{context.name}.{part}" for part in STRETCHES)
            return tuple(OuterParameter(name, Link(), prior, 0.0, shown=False) for name in names)
        ratio, angle = self.anisotropy or (1.0, 0.0)
        return tuple(np.log(ratio) * np.array([np.cos(np.radians(2 * angle)), np.sin(np.radians(2 * angle))]))


def _is_ratio_and_angle(pair: Any) -> bool:
    finite = isinstance(pair, tuple | list) and all(isinstance(x, numbers.Real) and math.isfinite(x) for x in pair)
    return finite and len(pair) == 2 and pair[0] >= 1
