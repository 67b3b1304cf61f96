"""A field's range or sd as an expression, turned into columns on its mesh with outer coefficients."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import linalg, sparse
from scipy.spatial import KDTree

from spatialgh.errors import InputError
from spatialgh.mesh import Mesh
from spatialgh.mesh.geometry import nearest_turn, unbroken
from spatialgh.tables import Table
from spatialgh.terms.blocks import Usage
from spatialgh.terms.effects import Categorical, Constant, Linear
from spatialgh.terms.expressions import Expression, known_values, log, summands
from spatialgh.terms.fields import Profile
from spatialgh.terms.links import Link
from spatialgh.terms.priors import OnLink, Outer, Setting
from spatialgh.terms.random import Cosines, Spline

SPREAD = 0.4  # the default prior sd of a smooth term, in logs
WIDTH = 0.7  # that of a slope, for one sd of its covariate
WIDEST_OFFSET = 15.0  # in logs
type Columns = Callable[[Table], np.ndarray]


def level_and_profile(name: str, setting: Setting | Expression, mesh: Mesh, table: Table) -> tuple[Setting, Profile]:
    """The typical value's setting, and the departures from it. Those average to 0 over `table`, in logs."""
    if not isinstance(setting, Expression):
        return setting, Profile()
    if mesh.radius is not None:
        table = Table(table.frame.assign(**{mesh.coords[0]: unbroken(table.numbers(mesh.coords[0]))}))
    parts = summands(setting) if setting.terms() else [log(setting)]  # a known value is on its own scale
    level: Setting = None
    known, varying, coefficients = [], [], list[Outer]()
    for part in parts:
        if isinstance(part, Constant):
            level = part.prior and OnLink(part.prior)
        elif not part.terms():
            mean = _checked_offset(name, part, table)
            known.append((part, partial(_centred, partial(_offset, part), mean)))
            level = level if setting.terms() else float(np.exp(mean))
        else:
            functions, outer = _bound(f"{name}.{part!r}", part, table)
            if not np.ptp(_by_place(mesh, table, values := functions(table))[1], axis=0).max() > 1e-9 * np.ptp(values):
                raise InputError(
                    f"{name}: {part!r} does not vary from place to place. Multiply the field by sg.exp of it."
                )
            varying.append((part, partial(_centred, functions, values.mean(0))))
            coefficients += outer

    def columns(mesh: Mesh) -> np.ndarray:
        offset = sum((_on_vertices(mesh, table, *own) for own in known), np.zeros((len(mesh), 1)))
        return np.vstack([offset.T, *(_on_vertices(mesh, table, *own).T for own in varying)])

    return level, Profile(tuple(coefficients), columns)


def _offset(part: Expression, rows: Table) -> np.ndarray:
    return known_values(part, rows)[:, None]


def _checked_offset(name: str, part: Expression, table: Table) -> Any:
    """Its mean."""
    if not part.columns():
        raise InputError(
            f"{name}: its level is estimated, so leave out {part!r}. sg.Constant(prior=) gives its log a prior."
        )
    if not np.isfinite(values := known_values(part, table)).all():
        raise InputError(f"{name}: {part!r} is not finite. A known range or sd must be positive.")
    if np.ptp(values) > WIDEST_OFFSET:
        raise InputError(f"{name} is a sum of logs, and {part!r} spans {np.ptp(values):.3g}. Use sg.Linear or sg.log.")
    return values.mean()


def _centred(functions: Columns, means: np.ndarray, rows: Table) -> np.ndarray:
    return functions(rows) - means


def _bound(name: str, term: Any, table: Table) -> tuple[Columns, list[Outer]]:
    """A smooth term's sd is not estimated: its coefficients are maximised, and their joint mode would be wrong."""
    usage = Usage(name, spread=WIDTH, width=WIDTH, outer=True, has_level=True)
    if isinstance(term, Linear | Categorical):
        effects = replace(term, outer=True).bind(table, usage)
        return lambda rows: sparse.csr_array(effects.functions(rows)).toarray(), effects.outer
    if not isinstance(term, Spline | Cosines):
        raise InputError(
            f"{name}: a range or sd is a sum of sg.Constant, sg.Linear, sg.Categorical, sg.Spline and sg.Cosines. "
            "For a smooth surface, use sg.Cosines of the coordinates."
        )
    if not isinstance(term.sd, int | float | None) or term.replicate:
        raise InputError(f"{name}: here it has no replicates, and its sd is a number. The default is {SPREAD}.")
    block = replace(term, sd=SPREAD if term.sd is None else term.sd).bind(table, usage)
    root = linalg.inv(linalg.cholesky(block.axes[0].multiply([0.0], np.eye(block.size)))) * block.sd
    sizes = (block.design(table) @ root).std(0) + 1e-6
    priors = (dist.Normal(0.0, size, validate_args=False) for size in sizes.tolist())
    outer = [Outer(f"{name}[{index}]", Link(), prior, 0.0, shown=False) for index, prior in enumerate(priors)]
    return lambda rows: block.design(rows).toarray() @ (root / sizes), outer


def _on_vertices(mesh: Mesh, table: Table, part: Expression, functions: Columns) -> np.ndarray:
    """A function of place is evaluated. Any other is averaged over the rows around a vertex, or is the nearest's."""
    if set(part.columns()) <= set(mesh.coords):
        places, seen = mesh.vertices.copy(), np.column_stack([table.numbers(name) for name in mesh.coords])
        low, high = seen.min(0), seen.max(0)
        if mesh.radius is not None:  # in the data's own convention
            places[:, 0] = nearest_turn(places[:, 0], (low[0] + high[0]) / 2)
        return functions(Table.of(dict(zip(mesh.coords, places.clip(low, high).T, strict=True)), mesh.coords))
    sites, values = _by_place(mesh, table, functions(table))
    weights, nearest = mesh.projector(sites).T, values[KDTree(mesh.embed(sites)).query(mesh.points)[1]]
    return (weights @ values + 1e-6 * nearest) / (weights.sum(1)[:, None] + 1e-6)


def _by_place(mesh: Mesh, table: Table, values: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct places, and the mean of the rows' values at each."""
    means = pd.DataFrame(values).groupby([table.numbers(name) for name in mesh.coords]).mean()
    return means.index.to_frame(index=False, name=list(mesh.coords)), means.to_numpy()


def check_cover(name: str, mesh: Mesh, covariates: Table, rows: Table, span: float) -> None:
    """Refuse covariates that are far from more than a few of the rows."""
    tree = KDTree(np.unique(mesh.embed(covariates), axis=0))
    spacing = np.quantile(tree.query(tree.data, 2)[0][:, 1], 0.9) if tree.n > 1 else 0.0
    distances = tree.query(mesh.embed(rows))[0]
    if (far := distances > max(min(2 * spacing, span / 4), span / 10)).mean() > 0.05:
        raise InputError(
            f"The covariates of {name} do not cover the data: {far.mean():.0%} of the rows are far from all of theirs. "
            "Check that their coordinates are in the same units."
        )
