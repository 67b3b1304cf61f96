"""Observations: a family whose parameters are expressions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import shapely

from spatialgh.distributions.interval import INTERVAL_FAMILIES, has_intervals
from spatialgh.distributions.standard import PointIntensity
from spatialgh.distributions.support import outer_support
from spatialgh.errors import InputError, listed
from spatialgh.language.effects import Constant
from spatialgh.language.expressions import Column, Expression, Number, columns_of, expression, known_values, log
from spatialgh.language.families import Family, usual_link
from spatialgh.language.links import Link
from spatialgh.language.parameters import FIELDS, Given, Parametrised
from spatialgh.language.transformed import UnitField, transforms
from spatialgh.storage.kinds import stored
from spatialgh.tables import Data, Table

type Known = float | str | Expression | None
AREA = "area of the domain"  # a column name that no user's table has
OBSERVED_FIELDS = (*FIELDS, "copula", "nugget", "settings")


@stored("observed", fields=OBSERVED_FIELDS)
class Observed(Parametrised):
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
    copula
        A latent term such as `sg.Matern`, or a sum of them, which is scaled to variance 1. The family is then each
        value's marginal distribution, and the values' normal scores are this field plus a nugget.
    nugget
        The share of the scores' variance that is independent between rows: a number above 0, a prior, or an
        expression on the logit scale. By default its square root, the share of the sd, is uniform.

    Examples
    --------
    >>> sg.Observed(dist.Poisson, rate=sg.Constant() + sg.IID("site"), exposure="hours")
    Poisson(rate=Constant() + IID(site), exposure=Column('hours'))
    """

    def __init__(
        self,
        family: Family,
        *,
        links: Mapping[str, str] | None = None,
        exposure: Known = None,
        weights: Known = None,
        rounding: Known = None,
        lower: Known = None,
        upper: Known = None,
        copula: Expression | None = None,
        nugget: Given = None,
        **parameters: Given,
    ) -> None:
        super().__init__(family, links, parameters)
        if copula is None and nugget is not None:
            raise InputError("A nugget belongs to a copula. Without one, the family's scale is the noise.")
        self.copula = None if copula is None else UnitField(copula)
        self.nugget = None if copula is None else _nugget(nugget)
        settings = {"exposure": exposure, "weights": weights, "rounding": rounding, "lower": lower, "upper": upper}
        self.settings = {name: _known(name, value) for name, value in settings.items() if value is not None}
        if (self.coarse or self.copula) and not has_intervals(self.family):
            raise InputError(f"Rounding, censoring and copulas work with {listed(INTERVAL_FAMILIES, 9)} only.")
        if "exposure" in self.settings and self.link(self.location) != Link("log"):
            raise InputError(f"Exposure multiplies a location with a log link, which {self.location} has not.")

    @property
    def coarse(self) -> bool:
        """Whether values stand for intervals."""
        return any(name in self.settings for name in ("rounding", "lower", "upper"))

    @property
    def discrete(self) -> bool:
        """Whether values are counts."""
        return _support(self, {}).is_discrete

    def largest_counts(self, table: Table) -> np.ndarray:
        """Return the upper end of a discrete family's support at each row."""
        known = {name: known_values(value, table) for name, value in self.parameters.items() if not value.terms()}
        support = _support(self, known)
        most = 1 if support is dist.constraints.boolean else getattr(support, "upper_bound", np.inf)
        return np.broadcast_to(most, len(table))

    @property
    def names(self) -> tuple[str, ...]:
        """The names that `value` takes."""
        return (*self.parameters, *(("copula", "nugget") if self.copula else ()))

    def value(self, name: str) -> Expression:
        """Return a parameter on its own scale, the copula's field, or its nugget."""
        if self.copula and name == "copula":
            return self.copula.value
        if self.nugget and name == "nugget":
            return self.nugget if is_share(self.nugget) else Link("logit").expression(self.nugget)
        if name == self.location and "exposure" in self.settings:
            return self.link(name).expression(self.parameters[name] + log(self.settings["exposure"]))
        return super().value(name)

    def values(self) -> list[Expression]:
        return [self.value(name) for name in self.names]

    @property
    def _dependence(self) -> dict[str, Expression]:
        return {"copula": self.copula.given, "nugget": self.nugget} if self.copula and self.nugget else {}

    def columns(self) -> list[str]:
        return columns_of([*self.parameters.values(), *self.settings.values(), *self._dependence.values()])

    def rows(self, name: str, table: Table) -> Table:
        """Return the rows at which `name` was observed."""
        table.require([name])
        return table.take(np.flatnonzero(~np.isnan(table.numbers(name))))

    def __repr__(self) -> str:
        parts = [f"{name}={value!r}" for name, value in (self.parameters | self.settings | self._dependence).items()]
        return f"{self.family.__name__}({', '.join(parts)})"


@stored("point_process", fields=(*OBSERVED_FIELDS, "over"))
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

    Examples
    --------
    >>> cells = pd.DataFrame({"slope": [0.1, 0.4, 0.2], "area": 25.0})
    >>> sg.PointProcess(sg.Constant() + sg.Linear("slope"), over=cells).columns()
    ['slope']
    """

    def __init__(self, intensity: Expression, *, over: shapely.Geometry | Data) -> None:
        super().__init__(PointIntensity, intensity=intensity, area=Column(AREA))
        if isinstance(over, shapely.Geometry):
            if not (meshes := self.parameters["intensity"].meshes()):
                raise InputError("Without a field there is no mesh. Give over=mesh.integration_points(polygon).")
            over = max(meshes, key=len).integration_points(over)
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
        rows = pd.concat([events.assign(**{name: 1.0, AREA: 0.0}), pieces])
        for column, values in (*events.items(), *pieces.items()):  # joining unlike types loses the levels' order
            if values.dtype == "category" and rows[column].dtype != "category":
                levels = values.cat.categories.union(rows[column].dropna().unique(), sort=False)
                rows[column] = pd.Categorical(rows[column], levels)
        return Table(rows)


def _nugget(given: Given) -> Expression:
    if given is None or isinstance(given, dist.Distribution):
        prior = dist.Beta(0.5, 1.0, validate_args=False) if given is None else given
        link = Link.onto(outer_support(prior))
        if link.name != "logit" or link.shift < 0 or link.shift + link.scale > 1:
            raise InputError("A nugget is a share of the variance, so its prior lies between 0 and 1: use dist.Beta.")
        return Constant(prior=prior)
    return expression(given)


def is_share(nugget: Expression) -> bool:
    """A known nugget, or a constant with a bounded prior, is the share itself. Any other is its logit."""
    prior = nugget.prior if isinstance(nugget, Constant) else None
    bounded = prior is not None and Link.onto(outer_support(prior)) != Link()
    return bounded or not nugget.terms()


def constant_links(model: Mapping[str, Observed]) -> dict[str, Link]:
    """Return the link of each constant that is a whole parameter, by its key."""
    marginals: list[Parametrised] = list(model.values())
    marginals += [part.marginal for observed in model.values() for part in transforms(*observed.values())]
    parameters = ((value, part.link(name)) for part in marginals for name, value in part.parameters.items())
    nuggets = ((o.nugget, Link() if is_share(o.nugget) else Link("logit")) for o in model.values() if o.nugget)
    return {value.key: link for value, link in (*parameters, *nuggets) if isinstance(value, Constant)}


def _known(name: str, value: Known) -> Expression:
    known = Column(value) if isinstance(value, str) else expression(value)
    if known.terms():
        raise InputError(f"{name} must be known: give a number or the name of a column.")
    return known


def check_support(observed: Parametrised, name: str, table: Table, parameters: dict[str, np.ndarray]) -> None:
    """Refuse known parameters and responses that the family does not allow."""
    family = observed.family
    for parameter, values in parameters.items():
        if (bad := ~np.asarray(family.arg_constraints[parameter](values))).any():
            raise InputError(
                f"{name}: {parameter}={observed.parameters[parameter]!r} is not a value that "
                f"{family.__name__} allows, in {table.name_rows(bad)}."
            )
    if name in table and isinstance(observed, Observed):
        _check_response(observed, name, table, parameters)


def _example(observed: Observed, known: dict[str, np.ndarray], raw: float) -> dist.Distribution:
    """Return the family with its known parameters, and with this value on their links for the rest."""
    values = {name: known.get(name, usual_link(observed.family, name).value(raw)) for name in observed.parameters}
    return observed.family(**values, validate_args=False)


def _support(observed: Observed, known: dict[str, np.ndarray]) -> Any:
    support = observed.family.support
    return _example(observed, known, 0.0).support if isinstance(support, property) else support


def _check_response(observed: Observed, name: str, table: Table, known: dict[str, np.ndarray]) -> None:
    y, support = table.numbers(name), _support(observed, known)
    low, high = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    edge = np.isfinite(y) & np.asarray((y == low) | (y == high)) & (not support.is_discrete)
    outside = np.isinf(y) | ~(np.asarray(support(y)) | np.isnan(y))
    if (edge & ~outside).any():  # NumPyro's intervals include their ends, even where they have no density
        outside |= edge & ~np.isfinite(_example(observed, known, 0.37).log_prob(y))
    step, limit = (known_values(observed.settings.get(n, Number(np.nan)), table) for n in ("rounding", "lower"))
    outside &= ~(edge & ((step > 0) | (limit > y)))
    interval = (
        "give rounding= or lower=" if has_intervals(observed.family) else "move it inside by the data's precision"
    )
    counts = [parameter for parameter in known if observed.family.arg_constraints[parameter].is_discrete]
    fraction = support.is_discrete & (y != np.floor(y))
    causes = {
        f"That is on the edge, where there is no density. If it stands for a value near the edge, {interval}.": edge,
        "Counts are whole numbers: give the count itself, and not a rate or a share.": fraction,
        f"That is above {counts[0] if counts else 'its upper end'}.": np.asarray(y > high),
        "Correct it, or choose another family.": outside,
    }
    for cause, rows in causes.items():
        if (bad := outside & rows).any():
            fault = table.fault(bad, name, f"is outside the support of {observed.family.__name__}")
            raise InputError(f"{fault} {cause}")
