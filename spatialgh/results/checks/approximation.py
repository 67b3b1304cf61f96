"""Whether the meshes and the approximation of the posterior are good enough."""

from collections.abc import Iterator

import numpy as np

from spatialgh.inference.doubts import doubts
from spatialgh.inference.importance import reweighted
from spatialgh.inference.mesh_refinement import COARSE_SHARE, resolutions
from spatialgh.inference.mixture import MixturePosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.mesh.build import diameter
from spatialgh.results.checks.findings import Finding

USE_NUTS = 'Fit with method="nuts".'


def importance(posterior: GaussianPosterior) -> tuple[dict[str, float], list[Finding]]:
    if not len(posterior.outer_mean):
        return {}, []
    if isinstance(posterior, MixturePosterior) and posterior.evaluated:
        return {"effective_share": posterior.effective / posterior.evaluated, "shift": 0.0}, []
    share, shifts = reweighted(posterior)
    worst = np.abs(shifts).argmax()
    measures = {"effective_share": share, "shift": abs(shifts[worst])}
    if share > 0.25 and measures["shift"] < 0.7:
        return measures, []
    problem = (
        f"Laplace's approximation is doubtful: importance weights move this by {measures['shift']:.1f} sds, "
        f"and leave {share:.0%} of the draws effective."
    )
    return measures, [Finding(posterior.resolved.layout.outer[worst].name, problem, USE_NUTS)]


def meshes(posterior: GaussianPosterior) -> Iterator[Finding]:
    for found in resolutions(posterior.resolved, posterior.outer_mode, posterior.covariance):
        if found.missed_share > COARSE_SHARE:
            yield Finding(
                found.name,
                f"The mesh is coarse: edges of {found.edge:.3g} beside a shortest range of {found.range:.3g} miss "
                f"about {found.missed_share:.0%} of the posterior variance, so the field's intervals are too narrow.",
                f"Use sg.Mesh.around(data, coords, edge={found.needed_edge:.2g}).",
            )
        field = posterior.resolved.layout.blocks[found.key].field
        if field and field.mesh.is_open and found.longest > diameter(field.mesh.surface, field.mesh.points) / 1.5:
            yield Finding(
                found.name,
                f"The range, {found.longest:.3g}, is about as long as the mesh, so the boundary inflates the variance.",
                "Give the mesh a wider margin, or put the broad trend into sg.Linear terms.",
            )


def fixed_at_mode(posterior: GaussianPosterior) -> Iterator[Finding]:
    layout, sds = posterior.resolved.layout, np.sqrt(np.diag(posterior.outer_covariance))
    if posterior.outer_held and (sds > 0.5).any():
        yield Finding(
            layout.outer[sds.argmax()].name,
            "It is uncertain, and a MAP fit leaves that out of its predictions.",
            'Fit with method="laplace".',
        )


def own_doubts(posterior: GaussianPosterior) -> Iterator[Finding]:
    remedy = (
        f"Look for groups with only zeros or a single value, and give them a firmer prior or merge them. {USE_NUTS}"
    )
    yield from (Finding(subject, problem, remedy) for subject, problem in doubts(posterior))
