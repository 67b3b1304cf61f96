"""When a field is better computed at its places than on its mesh, and the move from the one to the other.

Costs are counted in vertices of a mesh that would take as long, times a weight for the copies that are solved together.
"""

import math

import numpy as np
import pandas as pd

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.compiler.separable import could_be_separable
from spatialgh.language.observed import PointProcess
from spatialgh.latent.blocks import Block
from spatialgh.latent.matern.placed import PlacedMatern, can_be_placed
from spatialgh.tables import Table

VERTICES_PER_PLACE = {0.5: 2.0, 1.0: 5.0, 1.5: 4.0, 2.0: 4.0}  # by smoothness, as measured
VERTEX = 8.0  # microseconds in one evaluation
CHEAP = 5_000
SAVINGS = 0.25, 3.0  # for which a field with copies leaves a default mesh, which would be refined, and a chosen one
MOST_VALUES = 60_000  # on a default mesh, or in place of one whose edge the user chose
MOST_PLACED = 4 * MOST_VALUES  # in place of a default mesh
FEW_PLACES = 150  # which cost less than a default mesh does before it is refined


def weight_of_copies(block: Block) -> float:
    """Return what a field's copies multiply its cost by. Coupled ones fill in, so they count for more."""
    return math.prod(factor.size ** (1.0 if factor.independent else 1.4) for factor in block.factors[:-1])


def mesh_cost(block: Block, vertices: float) -> float:
    """Return the cost of a field on a mesh. Coupled copies make a solid, whose cross-sections are factored densely."""
    coupled = math.prod(factor.size for factor in block.factors[:-1] if not factor.independent)
    sections = vertices**1.5 * block.size / block.factors[-1].size * min(coupled**2, 2 * vertices)
    return vertices * weight_of_copies(block) + 1e-3 * sections / VERTEX


def places_of(resolved: ResolvedModel, key: str) -> pd.DataFrame | None:
    """Return the distinct places where a field is seen, or None if it must stay on its mesh."""
    field = resolved.layout.blocks[key].field
    users = [
        p for p in resolved.likelihoods if any(t.key == key for v in resolved.model[p.name].values() for t in v.terms())
    ]
    # An event with a value of its own could have any intensity.
    if not (field and can_be_placed(field)) or any(isinstance(resolved.model[p.name], PointProcess) for p in users):
        return None
    frames = (pd.DataFrame({name: part.table.numbers(name) for name in field.mesh.coords}) for part in users)
    return pd.concat(frames).drop_duplicates()


def placed_cost(resolved: ResolvedModel, key: str) -> float:
    """Return the cost of a field at its places. Its wide stencil costs more where copies are coupled."""
    block, places = resolved.layout.blocks[key], places_of(resolved, key)
    if places is None or block.field is None:
        return math.inf
    coupled = not all(factor.independent for factor in block.factors[:-1])
    per_place = min(VERTICES_PER_PLACE.get(block.field.smoothness, 4.0) * (2.5 if coupled else 1), len(places) / 40)
    cost = per_place * len(places) * weight_of_copies(block)
    if cost > CHEAP and could_be_separable(resolved.layout, key, len(places)):
        placed = resolved.with_layout(with_placed(resolved, [key], np.zeros(resolved.layout.size))[0])
        return min(cost, placed.separable.cost / VERTEX) if placed.separable else cost
    return cost


def placed_from_the_start(resolved: ResolvedModel, latent: np.ndarray) -> tuple[Layout, np.ndarray] | None:
    """Place the fields that have few places or save much by it, and those whose smoothness no mesh resolves."""
    keys = []
    for key, block in resolved.layout.blocks.items():
        if field := block.field:
            default, rough = field.mesh.recipe is not None, field.smoothness < 1
            few = FEW_PLACES**2 / 40 * weight_of_copies(block) * default
            on_mesh = (len(block.factors) > 1) * mesh_cost(block, field.size) / SAVINGS[not default]
            limit = max(few, on_mesh, rough * (MOST_PLACED if default else MOST_VALUES))
            if (limit and placed_cost(resolved, key) <= limit) if field.roots else places_of(resolved, key) is not None:
                keys.append(key)
    return with_placed(resolved, keys, latent) if keys else None


def with_placed(resolved: ResolvedModel, keys: list[str], latent: np.ndarray) -> tuple[Layout, np.ndarray]:
    """Return the layout with these fields at their places, and the latent values carried over to it."""
    layout, models = resolved.layout, {}
    parts = {key: latent[part] for key, part in layout.slices.items()}
    for key in keys:
        field, places = layout.blocks[key].field, places_of(resolved, key)
        assert field is not None and places is not None
        models[key] = placed = PlacedMatern.of(field, field.mesh.embed(Table(places)))
        at_places = parts[key].reshape(-1, field.size) @ field.mesh.projector_at(placed.points).T
        parts[key] = np.pad(at_places, [(0, 0), (0, 1)]).ravel()
    return layout.with_models(dict(models)), np.concatenate(list(parts.values()))
