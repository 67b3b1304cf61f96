"""Data that send a family's spread to 0: rows that are copies, and a response without noise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import scipy
from scipy.spatial import KDTree

from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.predictors import Predictors
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.language.expressions import columns_of
from spatialgh.language.observed import Observed

MOST_ROWS, MOST_COLUMNS = 2000, 300  # of the least squares that look for an exact fit


class Degeneracy(NamedTuple):
    """What is wrong with an observed column, what to do about it, and whether it can spoil a fit."""

    column: str
    problem: str
    remedy: str
    harmful: bool = True


def degeneracies(resolved: ResolvedModel) -> Iterator[Degeneracy]:
    """Look at each continuous column whose spread is estimated from exact values."""
    for likelihood in resolved.likelihoods:
        observed = resolved.model[likelihood.name]
        unknown_spread = any(value.terms() for value in observed.values()[1:])
        if unknown_spread and not observed.discrete and "rounding" not in observed.settings:
            exact = (likelihood.weights > 0) & (likelihood.record.get("low", 0) == likelihood.record.get("high", 0))
            if _is_fitted_exactly(observed, likelihood, np.flatnonzero(exact)):
                yield Degeneracy(
                    likelihood.name,
                    f"The model fits {likelihood.name!r} exactly, so there is no noise to estimate.",
                    "Look for a covariate that was computed from it, or fix the spread at the data's precision.",
                )
            else:
                yield from _duplicates(observed, likelihood, exact)


def _is_fitted_exactly(observed: Observed, likelihood: Likelihood, rows: np.ndarray) -> bool:
    """Say whether least squares on the location's terms, other than fields, leave nothing but rounding errors."""
    layout, rows = likelihood.predictors.layout, rows[:: 1 + len(rows) // MOST_ROWS]
    if observed.location not in ("loc", "median", "mean") or len(rows) < 3:
        return False
    location = Predictors.of(layout, [observed.parameters[observed.location]], likelihood.table.take(rows))
    y, kind = likelihood.record["y"][rows], location.trees[0][0]
    y = observed.link(observed.location).inverse(np.log(y) if observed.family is dist.LogNormal else y)
    if kind not in ("predictor", "known") or not np.isfinite(y).all():
        return False
    matrix, large = location.matrices[0], [key for key, block in layout.blocks.items() if block.size > MOST_COLUMNS]
    fields = layout.mask([*large, *(key for key, block in layout.blocks.items() if block.field)])
    used = np.setdiff1d(matrix.indices[matrix.data != 0], [*np.flatnonzero(fields), layout.width - 1])
    x = matrix[:, used].toarray()
    left = y - (location.known[0] if kind == "known" else matrix[:, [-1]].toarray().ravel())
    coefficients, _, rank, _ = np.linalg.lstsq(x := x / np.abs(x).max(0), left)
    precision = 1e-7 * y.std() + 1e-14 * np.abs(y).max()
    return rank <= len(rows) - 2 and bool(np.sqrt(np.mean((left - x @ coefficients) ** 2)) <= precision)


def _duplicates(observed: Observed, likelihood: Likelihood, exact: np.ndarray) -> Iterator[Degeneracy]:
    """Find more rows with the same covariates and the same value than the values' last digit accounts for."""
    rows, y = likelihood.table.frame.reset_index(drop=True)[exact], likelihood.record["y"][exact]
    columns = columns_of(observed.values())
    place = rows.groupby(columns, observed=True).ngroup().to_numpy() if columns else np.zeros(len(y), int)
    copies = pd.DataFrame({"place": place, "y": y}).duplicated().to_numpy()
    if not copies.any() or np.ptp(y) == 0:
        return
    step, sizes = np.diff(np.unique(y)).min(), np.bincount(place)
    tree = KDTree(np.column_stack([2.0 * place, (y - y.min()) / step]))
    ties, near = np.diff([len(y), *tree.count_neighbors(tree, [0.5, 1.5])]) // 2
    chance = min(0.6, 4 * step / y.std())  # of a tie, under noise that is a fifth of the data's sd or less
    if ties <= 1.5 * near or scipy.stats.binom.sf(ties - 1, sizes @ (sizes - 1) // 2, chance) > 0.01:
        return
    # Terms that can pass through every place leave only the rows at one place to tell about the noise.
    flexible = any(term.latent for value in observed.values() for term in value.terms())
    which = np.zeros(len(exact), bool)
    which[exact] = copies
    yield Degeneracy(
        likelihood.name,
        f"There are duplicated rows: the covariates and the value of an earlier row come again in "
        f"{likelihood.table.name_rows(which)}. Copies pull the noise towards 0.",
        "Remove them with drop_duplicates(). If they are real and the values are rounded, give rounding=.",
        copies.mean() > 0.1 or (flexible and copies.sum() >= (len(y) - len(sizes)) / 2),
    )
