"""Terms with a few coefficients and a fixed prior: constants, slopes and categories."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from spatialgh.errors import InputError
from spatialgh.language.bases import ColumnBasis, ConstantBasis, Functions, LevelBasis
from spatialgh.language.context import TermContext
from spatialgh.language.expressions import Term, as_names, one_name
from spatialgh.language.links import Link
from spatialgh.language.priors import OuterParameter
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@stored("resolved.effects")
@dataclass(frozen=True, eq=False)
class ResolvedEffects:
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
    def bounded(self) -> bool:
        """Whether the priors bound the coefficients, which are then not linear in the raw values."""
        return any(parameter.link.name != "identity" for parameter in self.outer)


class Effect(Term):
    """A term with a few coefficients, each with a fixed prior."""

    _: KW_ONLY
    prior: dist.Distribution | None = None
    outer: bool | None = None

    def _effects(
        self, context: TermContext, labels: Sequence[str], functions: Functions, sizes: Any, level: bool
    ) -> ResolvedEffects:
        """Resolve the coefficients of columns with these typical `sizes`. With `level`, they set the sum's level."""
        ones = np.ones(len(labels))
        start = context.centre * level * ones
        prior_mean = context.centre if context.level_prior_mean is None else context.level_prior_mean
        mean, sd = prior_mean * level * ones, context.width / sizes * ones
        step = context.spread / sizes
        if estimate := context.estimate:
            start, sd, step = estimate.value * ones, estimate.width * ones, estimate.step
            mean = np.where(np.abs(start) > sd / 4, start, 0)  # near zero, neither sign is favoured
        normal = self.prior is None or type(self.prior) is dist.Normal
        if normal and self.prior is not None:
            if self.prior.shape() not in ((), ones.shape):
                raise InputError(f"The prior of {context.name} is not for its {len(labels)} coefficient(s).")
            mean, sd = (np.asarray(value, dtype=float) * ones for value in (self.prior.loc, self.prior.scale))
            start = np.clip(start, mean - 3 * sd, mean + 3 * sd)
        if not normal and self.outer is False:
            raise InputError(f"{context.name} can be integrated out only with a normal prior. Leave out outer=False.")
        if normal and not (context.outer or len(labels) <= context.few if self.outer is None else self.outer):
            return ResolvedEffects(context.name, tuple(labels), functions, mean, sd, (start - mean) / sd)
        scale = np.minimum(step, sd)
        priors = [
            dist.Normal(m, s, validate_args=False) if normal else self.prior for m, s in zip(mean, sd, strict=True)
        ]
        rows = zip(labels, priors, start.tolist(), scale.tolist(), strict=True)
        outer = [OuterParameter.of(label, prior, Link("identity", at, unit), at) for label, prior, at, unit in rows]
        return ResolvedEffects(context.name, tuple(labels), functions, start, scale, 0 * ones, outer)


@stored("term.constant")
class Constant(Effect):
    """One unknown number: an intercept, or a factor on another term.

    Parameters
    ----------
    prior
        A NumPyro distribution. The default is a wide normal one, scaled to the data.
    outer
        False integrates it out with the fields, and True makes it an outer parameter. By default the model decides.
    name
        What `summary` and `evaluate` call the term.
    key
        Terms with one key are the same random variable. Leave it out, and each term gets a new one.

    Examples
    --------
    >>> sg.Constant(name="level") + sg.Constant(prior=dist.LogNormal(0, 1), name="gain") * sg.IID("site")
    level + gain * IID(site)
    """

    level_priority = 3

    def resolve(self, table: Table, context: TermContext) -> ResolvedEffects:
        if self.prior is None and self.outer is not False and context.lowest is not None:
            normal = context.level_prior_mean, context.width
            prior = dist.TruncatedNormal(*normal, low=context.lowest, validate_args=False)
            return replace(self, prior=prior).resolve(table, context)
        if (estimate := context.estimate) and estimate.origin is not None:
            link = Link("log", estimate.origin, estimate.value.item() - estimate.origin)
            of_log = dist.Normal(0.0, estimate.width.item(), validate_args=False)
            outer, ones = [OuterParameter(context.name, link, of_log, 0.0, on_link=True)], np.ones(1)
            return ResolvedEffects(context.name, (context.name,), ConstantBasis(), 0 * ones, ones, 0 * ones, outer)
        effects = self._effects(context, [context.name], ConstantBasis(), 1.0, not context.has_level)
        if context.factor_mean is None or context.estimate or effects.bounded:
            return effects
        return replace(effects, means=np.array([context.factor_mean]), centred_by=context.centred_by)


@stored("term.linear")
class Linear(Effect):
    """A slope on a numeric column, or on each of a list of them.

    Parameters
    ----------
    column
        The column of numbers or dates, or a list of them.
    prior, outer, name, key
        Each coefficient's prior, whether they are outer parameters, the term's name in results, and its identity.
        See `Constant`.

    Examples
    --------
    >>> sg.Linear(["elevation", "latitude"], prior=dist.Normal(0, 1))
    Linear(elevation, latitude)
    """

    column: str | Sequence[str]

    def columns(self) -> list[str]:
        return list(as_names(self.column))

    def _values(self, table: Table) -> np.ndarray:
        try:
            return ColumnBasis(tuple(self.columns()))(table)
        except InputError as error:
            raise InputError(f"{error} For categories, use sg.Categorical or sg.IID.") from error

    def resolve(self, table: Table, context: TermContext) -> ResolvedEffects:
        names, x = self.columns(), self._values(table)
        functions = ColumnBasis(tuple(names))
        sizes = x.std(0) if context.has_level else np.sqrt((x * x).mean(0))
        flat = sizes <= 1e-12 * np.abs(x).max(0)
        if flat.any() and self.prior is None:
            raise InputError(f"Column {names[flat.argmax()]!r} never varies, so it has no slope. Leave it out.")
        labels = [context.name] if len(names) == 1 else [f"{context.name}[{name}]" for name in names]
        effects = self._effects(context, labels, functions, np.where(flat, 1, sizes), level=False)
        if context.centred_by is None or effects.bounded:
            return effects
        return replace(effects, means=x.mean(0), centred_by=context.centred_by)


@stored("term.categorical")
class Categorical(Effect):
    """A coefficient for each level of a column. Beside an intercept, the first level's is 0.

    A pandas Categorical keeps its own order, without the levels that no row has. Other labels are sorted.

    Parameters
    ----------
    column
        The column of labels. A prediction cannot have new ones; `IID` allows those.
    prior, outer, name, key
        Each coefficient's prior, whether they are outer parameters, the term's name in results, and its identity.
        See `Constant`.

    Examples
    --------
    >>> sg.Constant() + sg.Categorical("soil")
    Constant() + Categorical(soil)
    """

    column: str
    level_priority = 2

    def columns(self) -> list[str]:
        return [one_name(self.column)]

    def resolve(self, table: Table, context: TermContext) -> ResolvedEffects:
        levels, first = table.levels(self.column), int(context.has_level)
        if len(levels) == first:
            raise InputError(f"Column {self.column!r} has one level only, so it has no effect. Leave it out.")

        functions = LevelBasis(self.column, levels, first)
        labels = [f"{context.name}[{level}]" for level in levels[first:]]
        return self._effects(context, labels, functions, 1.0, level=not context.has_level)
