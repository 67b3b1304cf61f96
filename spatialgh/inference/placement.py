"""When a field is better computed at its places than on its mesh, and the move from the one to the other.

Costs are counted in vertices of a mesh that would take as long, times a weight for the copies that are solved together.
"""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.compiler.separable import could_be_separable
from spatialgh.language.observed import PointProcess
from spatialgh.latent.ar1 import Autoregression
from spatialgh.latent.blocks import Block
from spatialgh.latent.matern.placed import PlacedMatern, can_be_placed
from spatialgh.latent.matern.scattered import ScatteredMatern
from spatialgh.tables import Table

VERTICES_PER_PLACE = {0.5: 2.0, 1.0: 5.0, 1.5: 4.0, 2.0: 4.0}  # by smoothness, as measured
VERTEX = 8.0  # microseconds in one evaluation
CHEAP = 5_000
SAVINGS = 0.25, 3.0  # for which a field with copies leaves a default mesh, which would be refined, and a chosen one
MOST_VALUES = 60_000  # on a default mesh, or in place of one whose edge the user chose
MOST_PLACED = 4 * MOST_VALUES  # in place of a default mesh
SCATTERED_ROW = 6.0  # vertices, for up to 2,000 rows
SCATTERED_SHARE = 0.34  # of all places at all times, below which a field may be computed at its rows alone
FEW_PLACES = 150  # which cost less than a default mesh does before it is refined


def weight_of_copies(block: Block) -> float:
    """Return what a field's copies multiply its cost by. Coupled ones fill in, so they count for more."""
    return math.prod(factor.size ** (1.0 if factor.independent else 1.4) for factor in block.factors[:-1])


def mesh_cost(block: Block, vertices: float) -> float:
    """Return the cost of a field on a mesh. Coupled copies make a solid, whose cross-sections are factored densely."""
    coupled = math.prod(factor.size for factor in block.factors[:-1] if not factor.independent)
    sections = vertices**1.5 * block.size / block.factors[-1].size * min(coupled**2, 2 * vertices)
    return vertices * weight_of_copies(block) + 1e-3 * sections / VERTEX


def rows_of(resolved: ResolvedModel, key: str, *others: str) -> Table | None:
    """Return the distinct places where a field is seen, with any other columns, or None if it must stay on its mesh."""
    field = resolved.layout.blocks[key].field
    users = [
        p for p in resolved.likelihoods if any(t.key == key for v in resolved.model[p.name].values() for t in v.terms())
    ]
    # An event with a value of its own could have any intensity.
    if not (field and can_be_placed(field)) or any(isinstance(resolved.model[p.name], PointProcess) for p in users):
        return None
    columns = (*field.mesh.coords, *others)
    frames = (pd.DataFrame({name: part.table.numbers(name) for name in columns}) for part in users)
    return Table(pd.concat(frames).drop_duplicates())


class Way(NamedTuple):
    """A way to compute a field off its mesh. `block` builds it."""

    cost: float
    block: Callable[[], Block]


def _ways(resolved: ResolvedModel, key: str) -> Iterator[Way]:
    block, places = resolved.layout.blocks[key], rows_of(resolved, key)
    if places is None or (field := block.field) is None:
        return
    *copies, _ = block.factors

    def placed() -> Block:
        return replace(block, factors=(*copies, PlacedMatern.of(field, field.mesh.embed(places))))

    # The wide stencil costs more where copies are coupled.
    coupled = not all(factor.independent for factor in copies)
    per_place = min(VERTICES_PER_PLACE.get(field.smoothness, 4.0) * (2.5 if coupled else 1), len(places) / 40)
    yield Way(cost := per_place * len(places) * weight_of_copies(block), placed)
    if cost <= CHEAP:
        return
    if could_be_separable(resolved.layout, key, len(places)):
        whole = placed()
        if separable := resolved.with_layout(resolved.layout.with_blocks({key: whole})).separable:
            yield Way(separable.cost / VERTEX, lambda: whole)
    if copies and isinstance(clock := copies[-1], Autoregression) and (rows := rows_of(resolved, key, clock.column)):
        replicates = math.prod(factor.size for factor in copies[:-1])
        if len(rows) < SCATTERED_SHARE * len(places) * clock.size:
            yield Way(
                replicates * SCATTERED_ROW * len(rows) * max(1, len(rows) / 2000) ** 0.5,
                lambda: replace(block, factors=(*copies[:-1], ScatteredMatern.at_rows(field, clock, rows))),
            )


def placed_cost(resolved: ResolvedModel, key: str) -> float:
    """Return the cost of a field at its places."""
    return min((way.cost for way in _ways(resolved, key)), default=math.inf)


def placed_from_the_start(resolved: ResolvedModel, latent: np.ndarray) -> tuple[Layout, np.ndarray] | None:
    """Place the fields that have few places or save much by it, and those whose smoothness no mesh resolves."""
    keys = []
    for key, block in resolved.layout.blocks.items():
        if field := block.field:
            default, rough = field.mesh.recipe is not None, field.smoothness < 1
            few = FEW_PLACES**2 / 40 * weight_of_copies(block) * default
            on_mesh = (len(block.factors) > 1) * mesh_cost(block, field.size) / SAVINGS[not default]
            limit = max(few, on_mesh, rough * (MOST_PLACED if default else MOST_VALUES))
            limit = sys.float_info.max if field.needs_places else limit
            if limit and placed_cost(resolved, key) <= limit:
                keys.append(key)
            elif key not in resolved.layout.placed:
                field.refuse_mesh()
    return with_placed(resolved, keys, latent) if keys else None


def with_placed(resolved: ResolvedModel, keys: list[str], latent: np.ndarray) -> tuple[Layout, np.ndarray]:
    """Return the layout with these fields at their places, and the latent values carried over to it."""
    layout = resolved.layout
    blocks = {key: min(_ways(resolved, key), key=lambda way: way.cost).block() for key in keys}
    parts = {key: latent[part] for key, part in layout.slices.items()}
    for key, block in blocks.items():
        old, new = layout.blocks[key].field, block.field
        assert old is not None and isinstance(new, PlacedMatern)
        if len(block.factors) < len(layout.blocks[key].factors):  # it has taken in its time, and starts afresh
            parts[key] = np.zeros(block.size)
        else:
            at_places = parts[key].reshape(-1, old.size) @ old.mesh.projector_at(new.points).T
            parts[key] = np.pad(at_places, [(0, 0), (0, 1)]).ravel()
    return layout.with_blocks(blocks), np.concatenate(list(parts.values()))
