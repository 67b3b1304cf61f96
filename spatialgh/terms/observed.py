"""Observations: a family whose parameters are expressions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import shapely

from spatialgh.distributions.interval import INTERVAL_FAMILIES, has_intervals
from spatialgh.distributions.standard import PointIntensity
from spatialgh.errors import InputError, check_choice, listed
from spatialgh.tables import Table
from spatialgh.terms.effects import Constant
from spatialgh.terms.expressions import Column, Expression, expression, log
from spatialgh.terms.families import family_class, parameter_names, usual_link
from spatialgh.terms.links import LINKS, Link
from spatialgh.terms.random import Matern

Known = float | str | Expression | None
AREA = "area of the domain"  # a column name that no user's table has


class Observed:
    """How one column of data arises.

    Parameters
    ----------
    family
        A NumPyro distribution class with a differentiable density.
    **parameters
        The family's parameters. Each is one of:

        - an expression with terms, which stands on the link scale: log for a positive parameter, logit
          for a bounded one, softplus for the h of `TukeyGH`;
        - a number or an expression of `sg.Column`, which is the known value itself;
        - a NumPyro distribution, which is the prior of an estimated constant value.

        One that is left out is an estimated constant.
    links
        Other links, by parameter: "identity", "log", "softplus", "logit", "probit" or "cloglog".
    exposure
        A column, or a number, that multiplies a location with a log link.
    weights
        A column of factors on the rows' log densities.
    rounding
        The width of the interval that each value stands for.
    lower, upper
        Censoring limits: a value at or beyond one only says that the truth is beyond it.
    """

    def __init__(
        self,
        family: Any,
        *,
        links: Mapping[str, str] | None = None,
        exposure: Known = None,
        weights: Known = None,
        rounding: Known = None,
        lower: Known = None,
        upper: Known = None,
        **parameters: Any,
    ) -> None:
        self.family = family_class(family, parameters)
        names = parameter_names(self.family)
        self.link_names = dict(links or {})
        for name in (*parameters, *self.link_names):
            check_choice(f"A parameter of {self.family.__name__}", name, names)
        self.parameters: dict[str, Expression] = {}
        for name in names:
            self.parameters[name] = self._expression(name, parameters.get(name))
        settings = {"exposure": exposure, "weights": weights, "rounding": rounding, "lower": lower, "upper": upper}
        self.settings = {name: _known(name, value) for name, value in settings.items() if value is not None}
        if self.coarse and not has_intervals(self.family):
            raise InputError(f"Rounding and censoring work with {listed(INTERVAL_FAMILIES, 9)} only.")
        if "exposure" in self.settings and self.link(self.location) != Link("log"):
            raise InputError(f"Exposure multiplies a location with a log link, which {self.location} has not.")

    def _expression(self, name: str, given: Any) -> Expression:
        if isinstance(given, dist.Distribution):
            self.link_names[name] = "identity"
            return Constant(prior=given)
        value = Constant() if given is None else expression(given)
        if value.terms() and self.family.arg_constraints[name].is_discrete:
            raise InputError(f"{name} must be known: give a number or sg.Column(...).")
        check_choice(f"The link of {name}", self.link_names.get(name, "identity"), LINKS)
        return value

    @property
    def location(self) -> str:
        return next(iter(self.parameters))

    @property
    def coarse(self) -> bool:
        """Whether values stand for intervals."""
        return any(name in self.settings for name in ("rounding", "lower", "upper"))

    def link(self, name: str) -> Link:
        if not self.parameters[name].terms():
            return Link()
        usual = usual_link(self.family, name)
        chosen = self.link_names.get(name, usual.name)
        return Link() if chosen == "identity" else Link(chosen, usual.shift, usual.scale)

    def value(self, name: str) -> Expression:
        """A parameter on its own scale."""
        raw = self.parameters[name]
        if name == self.location and "exposure" in self.settings:
            raw = raw + log(self.settings["exposure"])
        return self.link(name).expression(raw)

    def values(self) -> list[Expression]:
        return [self.value(name) for name in self.parameters]

    def columns(self) -> list[str]:
        parts = (*self.parameters.values(), *self.settings.values())
        return list(dict.fromkeys(name for part in parts for name in part.columns()))

    def rows(self, name: str, table: Table) -> Table:
        """The rows at which `name` was observed."""
        table.require([name])
        return table.take(np.flatnonzero(~np.isnan(table.numbers(name))))

    def arguments(self) -> dict[str, Any]:
        """Keywords that build this again."""
        return {"family": self.family, "links": self.link_names, **self.settings, **self.parameters}

    def __repr__(self) -> str:
        parts = [f"{name}={value!r}" for name, value in {**self.parameters, **self.settings}.items()]
        return f"{self.family.__name__}({', '.join(parts)})"


class PointProcess(Observed):
    """Events of a Poisson process. They are the data's rows, or those marked true in a column of its name.

    Parameters
    ----------
    intensity
        An expression for the log of the expected events per unit area (per km^2 on the sphere).
    over
        Where events were looked for: a shapely polygon, which is integrated over the mesh of the
        intensity's field, or a table of integration points with an `area` column and every covariate.
        `Mesh.integration_points` starts such a table.
    """

    def __init__(self, intensity: Any, *, over: Any) -> None:
        super().__init__(PointIntensity, intensity=intensity, area=Column(AREA))
        if isinstance(over, shapely.Geometry):
            fields = [term for term in self.parameters["intensity"].terms() if isinstance(term, Matern)]
            if not fields:
                raise InputError("Without a field there is no mesh. Give over=mesh.integration_points(polygon).")
            over = max((field.mesh for field in fields), key=len).integration_points(over)
        try:
            domain = Table.of(over, [*self.columns(), "area"])
        except InputError as error:
            raise InputError(f"The integration points need every covariate. {error}") from error
        domain.refuse(~(domain.numbers("area") >= 0), "area", "is not a non-negative number")
        self.over = domain.frame.reset_index(drop=True)

    def columns(self) -> list[str]:
        return self.parameters["intensity"].columns()

    def rows(self, name: str, table: Table) -> Table:
        events = table.frame[table.numbers(name) > 0] if name in table else table.frame
        pieces = self.over.rename(index="integration point {}".format).assign(
            **{name: 0.0, AREA: self.over.area.to_numpy()}
        )
        return Table(pd.concat([events.assign(**{name: 1.0, AREA: 0.0}), pieces]))

    def arguments(self) -> dict[str, Any]:
        return {"intensity": self.parameters["intensity"], "over": self.over}


def _known(name: str, value: Known) -> Expression:
    known = Column(value) if isinstance(value, str) else expression(value)
    if known.terms():
        raise InputError(f"{name} must be known: give a number or the name of a column.")
    return known


def check_support(observed: Observed, name: str, table: Table, parameters: dict[str, np.ndarray]) -> None:
    """Refuse known parameters and responses that the family does not allow."""
    family = observed.family
    for parameter, values in parameters.items():
        if (bad := ~np.asarray(family.arg_constraints[parameter](values))).any():
            raise InputError(
                f"{name}: {parameter}={observed.parameters[parameter]!r} is not a value that "
                f"{family.__name__} allows, in {table.name_rows(bad)}."
            )
    if name not in table:
        return
    y = table.numbers(name)
    support = family.support
    if isinstance(support, property):
        placeholders = {p: parameters.get(p, usual_link(family, p).value(0.0)) for p in observed.parameters}
        support = family(**placeholders, validate_args=False).support
    allowed = np.asarray(support(y)) | (observed.coarse & (y == 0))
    table.refuse(~np.isfinite(y) | ~allowed, name, f"is outside the support of {family.__name__}")
