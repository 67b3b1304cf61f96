"""Coefficients that the data would send to infinity, since they separate the zeros from the other counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize, sparse

from spatialgh.compiler.trees import predictors_in
from spatialgh.errors import listed
from spatialgh.language.observed import PointProcess
from spatialgh.results.checks.estimate import Estimate
from spatialgh.results.checks.findings import Finding, Note

ROWS = 500  # that join the linear programme at a time


def separation(estimate: Estimate) -> Iterator[Finding]:
    """Find a change of the location's coefficients that fits some rows better without end, and none worse."""
    resolved = estimate.resolved
    for likelihood in resolved.likelihoods:
        predictors, used = likelihood.predictors, predictors_in(likelihood.form.centre)
        observed = resolved.model[likelihood.name]
        if not observed.discrete or isinstance(observed, PointProcess) or len(used) != 1:
            continue
        own = predictors.matrices[used.pop()]
        others = [matrix for part in resolved.likelihoods for matrix in part.predictors.matrices if matrix is not own]
        elsewhere = sum((abs(matrix @ estimate.coefficients).sum(0) for matrix in others), start=0)
        y, most = likelihood.record["y"], observed.largest_counts(likelihood.table)
        counted = sparse.diags_array(1.0 * ((likelihood.weights > 0) & (most > 0)))
        x = sparse.csr_array(counted @ own @ estimate.coefficients)
        if not (free := np.flatnonzero((abs(x).sum(0) > 0) & (elsewhere == 0))).size:
            continue
        x = x[:, free]
        if (change := _separating(x, 1.0 * (y == most) - (y == 0))) is None:
            continue
        names = estimate.labels[free[np.abs(change) > 1e-6 * np.abs(change).max()]]
        terms: list[Any] = [resolved.layout.terms[k] for k, e in estimate.effects.items() if {*e.labels} & {*names}]
        default = any(term.prior is None for term in terms)
        yield (Finding if default and np.isfinite(most).all() else Note)(
            listed(names),
            f"There is separation: the more extreme this is, the better it fits {likelihood.name!r} in "
            f"{likelihood.table.name_rows(np.abs(x @ change) > 1e-6 * np.abs(x @ change).max())}, so its size comes "
            "from its prior.",
            "Give it a prior that you believe, merge the levels that have one outcome only, or use sg.IID for them.",
        )


def _separating(x: sparse.csr_array, signs: np.ndarray) -> np.ndarray | None:
    """Return a sparse b, if there is one, for which x b is not 0 and has these signs or is 0 in each row."""
    sizes = np.maximum(abs(x).max(0).toarray().ravel(), 1e-300)
    x = sparse.csr_array(x @ sparse.diags_array(1 / sizes))
    sides = sparse.vstack([x[signs >= 0], -x[signs <= 0]], format="csr")
    sides = sparse.hstack([sides, -sides], format="csr")  # b is the difference of two non-negative vectors
    rows, total = np.arange(0, sides.shape[0], 1 + sides.shape[0] // ROWS), sides.sum(0)[None]
    while True:
        found = optimize.linprog(np.ones(sides.shape[1]), -sides[rows], np.zeros(len(rows)), total, [1.0 * len(signs)])
        if not found.success:
            return None
        values = sides @ found.x
        if not (broken := np.setdiff1d(np.flatnonzero(values < -1e-6), rows)).size:
            return np.subtract(*np.split(found.x, 2)) / sizes
        rows = np.concatenate([rows, broken[np.argsort(values[broken])[:ROWS]]])
