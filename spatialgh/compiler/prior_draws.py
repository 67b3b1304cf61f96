"""Draws of a model's unknowns from their prior."""

from dataclasses import replace

import numpy as np

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.new_places import NewPlaces
from spatialgh.compiler.precision import PriorStructure
from spatialgh.latent.ar1 import Autoregression
from spatialgh.latent.blocks import Block
from spatialgh.latent.matern.placed import PlacedMatern, can_be_placed
from spatialgh.latent.matern.scattered import ScatteredMatern
from spatialgh.progress import each
from spatialgh.sparse import Cholesky
from spatialgh.tables import Table

MOST_VALUES = 5_000_000  # places times copies, in one draw of a field


def prior_draws(
    layout: Layout, table: Table, count: int, rng: np.random.Generator
) -> tuple[Layout, np.ndarray, np.ndarray]:
    """Return a layout that reaches the rows, with (size, count) latent values and (outer, count) raw parameters.

    A field is drawn at the rows' own places, so that it has all its variance however short its range is.
    """
    layout = layout.with_blocks({key: _at_places(block, table) for key, block in layout.blocks.items() if block.field})
    outer = np.zeros((len(layout.outer), count))
    for row, parameter in zip(outer, layout.outer, strict=True):
        row[:] = parameter.draws(int(rng.integers(2**31)), count)
    structure = PriorStructure(layout)
    cholesky = Cholesky(structure.pattern)
    factors = (cholesky.factor(structure.at(raw).values) for raw in each(list(outer.T), "Simulating"))
    latent = np.column_stack([factor.colour(rng.standard_normal(layout.size)) for factor in factors])
    for key, model in layout.heavy_tailed.items():
        latent[layout.slices[key]] *= model.mixing_scales(count, rng)
    new = NewPlaces(layout, layout.placed, table, lambda raw: layout.kriging_near(raw)(raw))
    return new.layout, new(latent, outer, rng.integers(2**31, size=2).tolist()) if layout.placed else latent, outer


def _at_places(block: Block, table: Table) -> Block:
    """Return a field that has no places yet and will be drawn at the rows', unless it must stay on its mesh."""
    (*copies, _), field = block.factors, block.field
    assert field is not None
    if not can_be_placed(field):
        field.refuse_mesh()
        return block
    values = len(table.frame[list(field.mesh.coords)].drop_duplicates()) * block.size / field.size
    if values > max(MOST_VALUES, 3 * len(table)) and copies and isinstance(clock := copies[-1], Autoregression):
        return replace(block, factors=(*copies[:-1], ScatteredMatern.at_rows(field, clock, None)))
    if field.needs_places or values <= max(MOST_VALUES, block.size):
        return replace(block, factors=(*copies, PlacedMatern.of(field, np.zeros((0, 3)))))
    return block
