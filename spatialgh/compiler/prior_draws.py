"""Draws of a model's unknowns from their prior."""

import numpy as np

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.new_places import NewPlaces
from spatialgh.compiler.precision import PriorStructure
from spatialgh.latent.matern.placed import PlacedMatern, can_be_placed
from spatialgh.latent.protocol import LatentModel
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
    exact: dict[str, LatentModel] = {}
    for key, block in layout.blocks.items():
        if (field := block.field) and can_be_placed(field):
            places = len(table.frame[list(field.mesh.coords)].drop_duplicates())
            if field.needs_places or places * block.size / field.size <= max(MOST_VALUES, block.size):
                exact[key] = PlacedMatern.of(field, np.zeros((0, 3)))
        elif field:
            field.refuse_mesh()
    layout = layout.with_models(exact)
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
