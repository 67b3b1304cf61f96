"""Joint draws of fields that are computed at their places, at rows that have other places."""

from collections.abc import Callable, Collection

import numpy as np

from spatialgh.compiler.layout import Layout
from spatialgh.tables import Table


class NewPlaces:
    """`layout` is `fitted` with the places of `table` in the fields of these `keys`, and a call draws their values.

    `kriging` maps raw outer parameters to the layout whose weights serve there, as `Layout.kriging_near` does.
    """

    def __init__(
        self, fitted: Layout, keys: Collection[str], table: Table, kriging: Callable[[np.ndarray], Layout]
    ) -> None:
        self.fitted, self.kriging = fitted, kriging
        self.fields = {key: field.including(table) for key, field in fitted.placed.items() if key in keys}
        self.layout = fitted.with_models({key: field for key, (field, _) in self.fields.items()})

    def __call__(self, latent: np.ndarray, outer: np.ndarray, seed: list[int]) -> np.ndarray:
        """Extend (size, m) draws of the latent vector, given (outer, m) draws of the outer parameters.

        Each field has its own stream from the `seed`, so that columns which share it get the same values.
        """
        if not self.fields:
            return latent
        result = np.empty((self.layout.size, latent.shape[1]))
        _, firsts, which = np.unique(outer.sum(0), return_index=True, return_inverse=True)  # draws of equal parameters
        for index, raw in enumerate(outer.T[firsts]):
            for number, (key, part) in enumerate(self.fitted.slices.items()):
                values, rng = latent[part, which == index], np.random.default_rng([*seed, index, number])
                result[self.layout.slices[key], which == index] = (
                    self._drawn(key, values, raw, rng) if key in self.fields else values
                )
        return result

    def _drawn(self, key: str, present: np.ndarray, raw: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The noise at each new place is spread over the copies as the field is, and is independent between places."""
        block, (field, draw), count = self.fitted.blocks[key], self.fields[key], present.shape[1]
        *copies, old = block.factors
        shape = [factor.size for factor in copies]
        noise = rng.standard_normal((*shape, field.size - old.size, count)) * self.fitted.value(block.sd, raw)
        for axis, factor in enumerate(copies):
            if noise.size and not factor.independent:
                root = factor.factorised(factor.entries(self.fitted.values(factor, raw)))
                turned = np.moveaxis(noise, axis, 0)
                noise = np.moveaxis(root.colour(turned.reshape(factor.size, -1)).reshape(turned.shape), 0, axis)
        columns = len(present) // old.size * count
        by_place = (
            np.moveaxis(a, -2, 0).reshape(a.shape[-2], columns) for a in (present.reshape(*shape, -1, count), noise)
        )
        drawn = draw(self.kriging(raw).placed[key].kriging or (), *by_place)
        return np.moveaxis(drawn.reshape(-1, *shape, count), 0, -2).reshape(-1, count)
