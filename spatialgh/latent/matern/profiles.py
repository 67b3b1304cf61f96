"""A field's range or sd as an expression, turned into columns on its mesh with outer coefficients."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
from scipy import linalg
from scipy.spatial import KDTree

from spatialgh.errors import InputError
from spatialgh.language.bases import Functions, KnownBasis
from spatialgh.language.context import TermContext
from spatialgh.language.defaults import Defaults
from spatialgh.language.effects import Constant, Effect
from spatialgh.language.expressions import Expression, known_values, log, summands
from spatialgh.language.links import Link
from spatialgh.language.priors import OnLink, OuterParameter, Setting
from spatialgh.latent.matern.vertex_values import Profile, ProfilePart, WhitenedBasis, by_place
from spatialgh.latent.term import LatentTerm
from spatialgh.mesh import Mesh
from spatialgh.tables import Table

WIDEST_OFFSET = 15.0  # in logs


def typical_value(setting: Setting | Expression, table: Table) -> Setting:
    """Return the setting of the geometric mean over `table` of a range or an sd."""
    if not isinstance(setting, Expression):
        return setting
    if not setting.terms():
        return float(np.exp(known_values(log(setting), table).mean()))
    priors = [part.prior for part in summands(setting) if isinstance(part, Constant)]
    return OnLink(priors[-1]) if priors and priors[-1] else None


def profile_of(
    name: str, setting: Setting | Expression, mesh: Mesh, table: Table, defaults: Defaults
) -> tuple[Profile, list[OuterParameter]]:
    """Return the departures from the typical value, which average to 0 over `table` in logs, and their coefficients."""
    if not isinstance(setting, Expression):
        return Profile(), []
    known, varying, coefficients = [], [], list[OuterParameter]()
    for part in summands(setting) if setting.terms() else [log(setting)]:  # a known value is on its own scale
        if not part.terms():
            _check_offset(name, part, table)
            known.append(ProfilePart.of(part.columns(), KnownBasis(part), table))
        elif not isinstance(part, Constant):
            functions, outer = _resolved(f"{name}.{part!r}", part, table, defaults)
            varying.append(ProfilePart.of(part.columns(), functions, table))
            values = varying[-1].at(table)
            if not np.ptp(by_place(mesh, table, values)[1], axis=0).max() > 1e-9 * np.ptp(values):
                raise InputError(
                    f"{name}: {part!r} does not vary from place to place. Multiply the field by sg.exp of it."
                )
            coefficients += outer
    return Profile(tuple(known), tuple(varying), table), coefficients


def _check_offset(name: str, part: Expression, table: Table) -> None:
    if not part.columns():
        raise InputError(
            f"{name}: its level is estimated, so leave out {part!r}. sg.Constant(prior=) gives its log a prior."
        )
    if not np.isfinite(values := known_values(part, table)).all():
        raise InputError(f"{name}: {part!r} is not finite. A known range or sd must be positive.")
    if np.ptp(values) > WIDEST_OFFSET:
        raise InputError(f"{name} is a sum of logs, and {part!r} spans {np.ptp(values):.3g}. Use sg.Linear or sg.log.")


def _resolved(name: str, term: Expression, table: Table, defaults: Defaults) -> tuple[Functions, list[OuterParameter]]:
    """A smooth term's sd is not estimated: its coefficients are maximised, and their joint mode would be wrong."""
    spread, width = defaults.profile_spread, defaults.profile_width
    context = TermContext(defaults, name, spread=width, width=width, outer=True, has_level=True)
    if isinstance(term, Effect):
        effects = replace(term, outer=True).resolve(table, context)
        return effects.functions, effects.outer
    if not (isinstance(term, LatentTerm) and term.smooth):
        raise InputError(
            f"{name}: a range or sd is a sum of sg.Constant, sg.Linear, sg.Categorical, sg.Spline and sg.Cosines. "
            "For a smooth surface, use sg.Cosines of the coordinates."
        )
    if not isinstance(term.sd, int | float | None) or term.replicate:
        raise InputError(f"{name}: here it has no replicates, and its sd is a number. The default is {spread}.")
    block = replace(term, sd=spread if term.sd is None else term.sd).resolve(table, context)
    (model,) = block.factors
    root = linalg.inv(linalg.cholesky(model.multiply(model.starts(), np.eye(model.size)))) * block.sd
    sizes = (block.design(table) @ root).std(0) + 1e-6
    priors = (dist.Normal(0.0, size, validate_args=False) for size in sizes.tolist())
    outer = [OuterParameter(f"{name}[{index}]", Link(), prior, 0.0, shown=False) for index, prior in enumerate(priors)]
    return WhitenedBasis(model, root / sizes), outer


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
