"""Dealing rows into folds for cross-validation."""

import numpy as np

from spatialgh.errors import InputError
from spatialgh.latent.groups import group_labels
from spatialgh.mesh import Mesh
from spatialgh.tables import Table


def assign_folds(
    table: Table, folds: int, seed: int, site: list[str], time: str | None, block: float | None, mesh: Mesh | None
) -> np.ndarray:
    """Return each row's fold, when sites, stretches of time, spatial blocks or single rows are held out."""
    if bool(site) + (time is not None) + (block is not None) > 1:
        raise InputError("Give one of site, block and time.")
    for column in [*site, *([time] if time else [])]:
        table.refuse(table.unusable(column), column, "is missing or not finite")
    if block is not None:
        if mesh is None or not block > 0:
            raise InputError("block is a positive length on the model's mesh. Without a field, use site=.")
        units = _blocks(table, mesh, block)
    else:
        units = group_labels(table, tuple(site)) if site else table.numbers(time) if time else np.arange(len(table))
    levels, unit_of = np.unique(units, return_inverse=True, axis=0)
    if not 2 <= folds <= len(levels):
        raise InputError(f"folds must lie between 2 and the {len(levels):,} parts that can be held out, not {folds}.")
    order = np.arange(len(levels)) if time else np.random.default_rng(seed).permutation(len(levels))
    return order[unit_of] * folds // len(levels)


def _blocks(table: Table, mesh: Mesh, side: float) -> np.ndarray:
    """Label squares on the plane; or on the sphere, pieces of equal width in bands of latitude."""
    x, y = mesh.surface.coordinates(mesh.embed(table)).T
    if mesh.radius is None:
        return np.floor(np.column_stack([x - x.min(), y - y.min()]) / side)
    degrees = np.degrees(side / mesh.radius)
    band = np.floor(y / degrees)
    return np.column_stack([np.floor(x * np.cos(np.radians((band + 0.5) * degrees)) / degrees), band])
