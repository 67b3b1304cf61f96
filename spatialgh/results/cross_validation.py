"""Scoring each fold by a fit to the others, whatever those others lack."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import DataWarning, InputError, NewLevelError
from spatialgh.language.expressions import columns_of
from spatialgh.language.observed import Observed
from spatialgh.progress import each
from spatialgh.results.fit import Fit
from spatialgh.results.scores import Scores
from spatialgh.tables import Table

type Gaps = list[tuple[str, np.ndarray]]
"""Reasons, each with a mask of the rows that it leaves without scores."""


def cross_validate(
    model: Mapping[str, Observed], table: Table, fold_of: np.ndarray, refit: Callable[..., Fit], level: float
) -> Scores:
    """Score every fold. Rows that the other folds cannot predict have missing scores, and one warning names them.

    `refit(fold, start, model, rows)` fits some of the observed columns to some of the rows.
    """
    seen = {name: ~np.isnan(table.numbers(name)) for name in model}
    start, frames, missing = None, [], dict[str, np.ndarray]()
    for fold in each(range(fold_of.max() + 1), "Cross-validating"):
        held = fold_of == fold
        kept = {name: observed for name, observed in model.items() if (seen[name] & ~held).any()}
        try:
            fit, lost = _fitted(kept, table, held, partial(refit, fold, start))
        except InputError as error:
            ResolvedModel.of(model, table)  # which raises a fault of the data as a whole
            if start is None and fold == fold_of.max():
                raise
            fit, lost = None, [(f"the other folds cannot be fitted ({str(error).rstrip('.')})", held)]
        start = fit or start
        for name in (name for name in model if (seen[name] & held).any()):
            rows = seen[name] & held
            gaps = lost if name in kept else [(f"the other folds have no values of {name!r}", rows)]
            scores, gaps = _scored(fit, name, table, rows, gaps, level)
            frames.append(scores.assign(fold=fold))
            for reason, which in gaps:
                missing[reason] = missing.get(reason, False) | (which & rows)
    if causes := [f"in {table.name_rows(rows)}, since {reason}" for reason, rows in missing.items() if rows.any()]:
        warnings.warn(f"Scores are missing {'; and '.join(causes)}. The summaries leave them out.", DataWarning, 3)
    return Scores(pd.concat(frames), level)


def _fitted(model: Mapping[str, Observed], table: Table, held: np.ndarray, fit: Callable[..., Fit]) -> tuple[Fit, Gaps]:
    """Fit the rows that are not `held`.

    If a term needs a covariate that varies only in the fold, the fit keeps one row where it differs. The term takes up
    that row's value, so the rows that agree with the other folds can still be scored.
    """
    try:
        return fit(model, table.take(~held)), []
    except InputError:
        training, gaps = ~held, []
        for name, observed in model.items():
            seen = ~np.isnan(table.numbers(name))
            for column in columns_of(term for value in observed.values() for term in value.terms()):
                labels = table.labels(column)
                known = np.unique(labels[seen & ~held])
                if len(known) == 1 and (different := seen & (labels != known[0])).any():
                    training[different.argmax()] = True
                    gaps.append((f"{column!r} never varies in the other folds", different))
        if not gaps:
            raise
    return fit(model, table.take(training)), gaps


def _scored(
    fit: Fit | None, name: str, table: Table, rows: np.ndarray, gaps: Gaps, level: float
) -> tuple[pd.DataFrame, Gaps]:
    """Score one column at `rows`, but for the `gaps` and any levels that the fit has not seen."""
    scores, usable = pd.DataFrame(), rows & ~np.any([~rows, *(which for _, which in gaps)], axis=0)
    if fit and usable.any():
        others = set(fit.model) - {name, *fit.model[name].columns()}
        try:
            scores = fit.score(Table(table.take(usable).frame.drop(columns=list(others))), level).rows
        except NewLevelError as error:
            if not (new := usable & np.isin(table.labels(error.column), error.levels)).any():
                raise
            gap = f"the other folds lack a level of {error.column!r}", new
            return _scored(fit, name, table, rows, [*gaps, gap], level)
        scores = scores[scores["variable"] == name].set_axis(np.flatnonzero(usable))
    scores = scores.reindex(np.flatnonzero(rows)).assign(variable=name, observed=table.numbers(name)[rows])
    return scores.set_axis(table.frame.index[rows]), gaps
