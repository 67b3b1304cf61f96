"""Terms with a few coefficients and a fixed prior: constants, slopes and categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from spatialgh.errors import InputError
from spatialgh.language.bases import ColumnBasis, ConstantBasis, Functions, LevelBasis
from spatialgh.language.expressions import Term
from spatialgh.language.links import Link
from spatialgh.language.priors import Outer
from spatialgh.latent.blocks import Effects, Usage
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


def as_names(columns: str | Sequence[str]) -> tuple[str, ...]:
    names = (columns,) if isinstance(columns, str) else tuple(columns) if isinstance(columns, Sequence) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"Terms take the name of a column, or a list of names, not {type(columns).__name__}.")
    return names


def one_name(column: str) -> str:
    if not isinstance(column, str):
        raise InputError(f"This term takes the name of one column, not {column!r}. Add a term for each.")
    return column


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Effect(Term):
    """
    Parameters
    ----------
    prior
        A NumPyro distribution for each coefficient. The default is wide, and scaled to the data.
    outer
        Overrides the split: False integrates the coefficients out with the fields, True makes them
        outer parameters.
    name
        What `summary` and `evaluate` call the term.
    """

    prior: dist.Distribution | None = None
    outer: bool | None = None

    def bind(self, table: Table, usage: Usage) -> Effects:
        raise NotImplementedError

    def _effects(self, usage: Usage, labels: Sequence[str], functions: Functions, sizes: Any, level: bool) -> Effects:
        """Coefficients of columns whose typical `sizes` are given; `level` if they set the sum's level."""
        ones = np.ones(len(labels))
        start = usage.centre * level * ones
        prior_mean = usage.centre if usage.level_prior_mean is None else usage.level_prior_mean
        mean, sd = prior_mean * level * ones, usage.width / sizes * ones
        normal = self.prior is None or type(self.prior) is dist.Normal
        if normal and self.prior is not None:
            if self.prior.shape() not in ((), ones.shape):
                raise InputError(f"The prior of {usage.name} is not for its {len(labels)} coefficient(s).")
            mean, sd = (np.asarray(value, dtype=float) * ones for value in (self.prior.loc, self.prior.scale))
            start = np.clip(start, mean - 3 * sd, mean + 3 * sd)
        if not normal and self.outer is False:
            raise InputError(f"{usage.name} can be integrated out only with a normal prior. Leave out outer=False.")
        if normal and not (usage.outer or len(labels) <= usage.few if self.outer is None else self.outer):
            return Effects(usage.name, tuple(labels), functions, mean, sd, (start - mean) / sd)
        scale = np.minimum(usage.spread / sizes, sd)
        priors = [
            dist.Normal(m, s, validate_args=False) if normal else self.prior for m, s in zip(mean, sd, strict=True)
        ]
        rows = zip(labels, priors, start.tolist(), scale.tolist(), strict=True)
        outer = [Outer.of(label, prior, Link("identity", at, unit), at) for label, prior, at, unit in rows]
        return Effects(usage.name, tuple(labels), functions, start, scale, 0 * ones, outer)


@stored("term.constant")
@dataclass(frozen=True, eq=False, repr=False)
class Constant(Effect):
    """One unknown number: an intercept, or a factor on another term."""

    def bind(self, table: Table, usage: Usage) -> Effects:
        if self.prior is None and self.outer is not False and usage.lowest is not None:
            prior = dist.TruncatedNormal(usage.level_prior_mean, usage.width, low=usage.lowest, validate_args=False)
            return replace(self, prior=prior).bind(table, usage)
        return self._effects(usage, [usage.name], ConstantBasis(1.0, 1), 1.0, not usage.has_level)


@stored("term.linear")
@dataclass(frozen=True, eq=False, repr=False)
class Linear(Effect):
    """A slope on a numeric column, or on each of a list of them."""

    column: str | Sequence[str]

    def columns(self) -> list[str]:
        return list(as_names(self.column))

    def bind(self, table: Table, usage: Usage) -> Effects:
        names = self.columns()
        functions = ColumnBasis(tuple(names))
        try:
            x = functions(table)
        except InputError as error:
            raise InputError(f"{error} For categories, use sg.Categorical or sg.IID.") from error
        sizes = x.std(0) if usage.has_level else np.sqrt((x * x).mean(0))
        flat = sizes <= 1e-12 * np.abs(x).max(0)
        if flat.any() and self.prior is None:
            raise InputError(f"Column {names[flat.argmax()]!r} never varies, so it has no slope. Leave it out.")
        labels = [usage.name] if len(names) == 1 else [f"{usage.name}[{name}]" for name in names]
        effects = self._effects(usage, labels, functions, np.where(flat, 1, sizes), level=False)
        if usage.centred_by is None or effects.constrained:
            return effects
        return replace(effects, means=x.mean(0), centred_by=usage.centred_by)


@stored("term.categorical")
@dataclass(frozen=True, eq=False, repr=False)
class Categorical(Effect):
    """A coefficient for each level of a column. Beside an intercept, the first level's is 0."""

    column: str

    def columns(self) -> list[str]:
        return [one_name(self.column)]

    def bind(self, table: Table, usage: Usage) -> Effects:
        levels = pd.Index(np.unique(table.labels(self.column)))
        levels = levels[np.argsort(pd.to_numeric(levels, errors="coerce"), kind="stable")]
        first = int(usage.has_level)
        if len(levels) == first:
            raise InputError(f"Column {self.column!r} has one level only, so it has no effect. Leave it out.")

        functions = LevelBasis(self.column, levels, first)
        labels = [f"{usage.name}[{level}]" for level in levels[first:]]
        return self._effects(usage, labels, functions, 1.0, level=not usage.has_level)
