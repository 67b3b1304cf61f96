"""Refining default meshes until they stop mattering, or leaving them where that is cheaper.

Linear interpolation on edges of length h misses about 0.1 (kappa h)^2 of a Matern field's variance.
Intervals cover once that is small beside the posterior variance of the predictor that the field is in.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.placement import (
    CHEAP,
    MOST_PLACED,
    MOST_VALUES,
    mesh_cost,
    placed_cost,
    weight_of_copies,
    with_placed,
)
from spatialgh.latent.blocks import Block
from spatialgh.mesh import Mesh
from spatialgh.mesh.build import Region, diameter, vertex_count
from spatialgh.mesh.mesh import Recipe

MISSED_SHARE = 0.07  # of the posterior variance
COARSE_SHARE = 2.5 * MISSED_SHARE  # beyond which intervals are clearly too narrow
GROSS_SHARE = 0.5
LEAST_CROWD = 10  # places in a cluster, on average. Between a few lone stations a map is worth more than detail.


@dataclass(frozen=True)
class Resolution:
    """How well a field's mesh resolves it. Lengths are in the mesh's units."""

    key: str
    name: str
    range: float  # in its shortest direction
    longest: float
    edge: float
    needed_edge: float
    missed_share: float


def resolutions(resolved: ResolvedModel, outer: np.ndarray, covariance: np.ndarray) -> Iterator[Resolution]:
    """Judge the mesh of each field, given the latent vector's covariance on the model's pattern."""
    layout = resolved.layout
    covariances = [design.covariances(covariance) for design in resolved.designs]
    for key, block in layout.blocks.items():
        if block.field is None or key in layout.placed:
            continue
        mesh, variances, areas, interpolates = block.field.mesh, [], [], False
        for likelihood, by_row in zip(resolved.likelihoods, covariances, strict=True):
            designs = [likelihood.predictors.matrices[k][:, layout.slices[key]] for k in likelihood.predictors.inner]
            others = [index for index, design in enumerate(designs) if not design.nnz]
            for index, design in enumerate(designs):
                if design.nnz:
                    factors = _row_factors(design, len(mesh))
                    interpolates |= design.nnz > 1.1 * factors.nnz  # rows on vertices miss nothing
                    rows = np.flatnonzero(weight := factors.power(2).sum(1))
                    variances.append(np.median(_variance_given(by_row[rows], index, others) / weight[rows]))
                    areas.append(mesh.mass[design.indices % len(mesh)])
        if not areas:
            continue
        (shortest, longest), sd = block.field.ranges(layout.values(block.field, outer)), layout.value(block.sd, outer)
        edge = float(np.sqrt(np.median(np.concatenate(areas)) / (3**0.5 / 2)))
        missed = interpolates * sd**2 * min(0.8 * (edge / shortest) ** 2, 1)
        total = float(min(variances)) + missed
        needed = shortest * np.sqrt(MISSED_SHARE * total / (0.8 * sd**2))
        if missed < MISSED_SHARE * total:
            needed = max(needed, edge)
        yield Resolution(key, block.name, shortest, longest, edge, needed, missed / total)


def _variance_given(covariances: np.ndarray, index: int, others: list[int]) -> np.ndarray:
    """Return one predictor's variance at each row, given the others. So an intercept's doubt does not count."""
    cross = covariances[:, index, others]
    slopes = np.matvec(np.linalg.pinv(covariances[:, others][:, :, others], hermitian=True), cross) if others else cross
    return (covariances[:, index, index] - np.vecdot(slopes, cross)).clip(1e-300)


def _row_factors(design: sparse.csr_array, vertices: int) -> sparse.csr_array:
    """Return the factor by which each row takes each of the field's copies."""
    merged = sparse.csr_array((design.data, design.indices // vertices, design.indptr), design.shape, copy=True)
    merged.sum_duplicates()
    return merged


def with_finer_fields(resolved: ResolvedModel, point: Evaluation) -> tuple[Layout, np.ndarray] | None:
    """Return the layout with fields at their places, on finer meshes or on grids cut the other way, and the mode there.

    Placed fields get other neighbours where they need them. The result is None if all will do as it is.
    """
    old = resolved.layout
    layout, latent = _off_coarse_meshes(resolved, point) or (old, point.mode)
    suited = {key: field.suited_to(old.values(field, point.outer)) for key, field in layout.placed.items()}
    layout = layout.with_models({key: field for key, field in suited.items() if field is not layout.placed[key]})
    return None if layout is old else (layout, latent)


def _off_coarse_meshes(resolved: ResolvedModel, point: Evaluation) -> tuple[Layout, np.ndarray] | None:
    layout = resolved.layout
    if not any(block.field and not block.field.mesh.given for block in layout.blocks.values()):
        return None
    judged = list(resolutions(resolved, point.outer, point.covariance))
    if keys := [found.key for found in judged if _is_better_placed(resolved, found)]:
        return with_placed(resolved, keys, point.mode)
    meshes, moved = {}, {key: point.mode[part] for key, part in layout.slices.items()}
    for found in judged:
        block = layout.blocks[found.key]
        if (mesh := _finer(block, found)) is not None and block.field is not None:
            meshes[found.key], old = mesh, block.field.mesh
            projector = old.projector_at(mesh.points)
            moved[found.key] = (moved[found.key].reshape(-1, len(old)) @ projector.T).ravel()
    for key, block in layout.blocks.items():
        if (field := block.field) and key not in layout.placed:
            cut = field.mesh.cut_along(layout.value(field.stretch[1], point.outer))
            meshes |= {} if cut is field.mesh else {key: cut}
    return (layout.on_meshes(meshes), np.concatenate(list(moved.values()))) if meshes else None


def _is_better_placed(resolved: ResolvedModel, found: Resolution) -> bool:
    """A default mesh gives way if it would cost more. One that the user chose does so if it harms the answer."""
    block = resolved.layout.blocks[found.key]
    assert block.field is not None
    mesh = block.field.mesh
    if mesh.recipe is not None:
        if found.missed_share < MISSED_SHARE:
            return False
        needed = mesh_cost(block, vertex_count(mesh.recipe.region.area(), found.needed_edge))
        limit = MOST_PLACED if needed > 2.5 * MOST_VALUES else needed
    elif found.missed_share > GROSS_SHARE:
        limit = MOST_VALUES
    else:
        distorted = found.edge > found.range / 2 or found.longest > diameter(mesh.surface, mesh.points) / 3
        limit = CHEAP * (found.missed_share > COARSE_SHARE or distorted)
    return limit > 0 and placed_cost(resolved, found.key) <= limit


def _finer(block: Block, found: Resolution) -> Mesh | None:
    """Rebuild a default mesh with shorter edges or a wider margin, if that would gain enough."""
    assert block.field is not None
    mesh = block.field.mesh
    if (recipe := mesh.recipe) is None:
        return None
    most = MOST_VALUES / weight_of_copies(block)
    wanted, region = max(found.needed_edge, recipe.edge / 5), recipe.region
    span = diameter(mesh.surface, region.outline)
    margin = min(1.5 * found.longest, 2 * span)
    if clusters := _clusters(region, wanted, max(3 * found.longest, span / 100_000), most):
        widest = max(diameter(mesh.surface, hull.outline) for hull in clusters.hulls)
        region, wanted, margin = clusters, min(wanted, widest / 20), max(margin, widest / 3)
    else:
        margin = max(margin, recipe.margin)
    edge = min(max(wanted, _finest(region, most)), recipe.edge)
    if edge > 0.85 * recipe.edge and recipe.margin > min(found.longest, span) / 2:
        return None
    return mesh.rebuilt(Recipe(region, edge, margin), max(found.range / 2, 3 * edge))


def _finest(region: Region, vertices: float) -> float:
    """Return the edge length at which a region has this many vertices."""
    return np.sqrt(vertex_count(region.area(), 1) / vertices)


def _clusters(region: Region, edge: float, gap: float, vertices: float) -> Region | None:
    """Split a region that is too large for this edge into clusters, which need no mesh between them."""
    split = len(region.hulls) > 1
    if not split and edge > 0.7 * _finest(region, vertices):
        return None
    clusters = region.clustered(gap, edge / 10)
    crowded = 1 < len(clusters.hulls) <= len(np.unique(region.points, axis=0)) / LEAST_CROWD
    return clusters if split or (crowded and clusters.area() < region.area() / 4) else None
