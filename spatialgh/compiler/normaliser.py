"""What a latent term is multiplied by at each row to give it a variance of exactly 1."""

import math

import numpy as np

from spatialgh.compiler.layout import Layout
from spatialgh.language.priors import OuterParameter
from spatialgh.latent.protocol import LatentModel
from spatialgh.tables import Table

STEP = 1e-4  # in a raw parameter


class Normaliser:
    """One over the sd of a product of latent models at some rows, as a function of the raw outer parameters.

    It depends on those numbered `indices`. At a row that a model does not reach, it is 1.
    """

    def __init__(self, layout: Layout, models: list[LatentModel], table: Table) -> None:
        parameters = (parameter for model in models for parameter in model.parameters)
        self.layout, self.indices = layout, [layout.outer.index(p) for p in parameters if isinstance(p, OuterParameter)]
        self.variances = {model: model.variances(model.checked_design(table)) for model in models}

    def values(self, outer: np.ndarray) -> np.ndarray:
        """Return (rows,) values, or (rows, m) for m columns of outer parameters."""
        if outer.ndim > 1:
            return np.column_stack([self.values(column) for column in outer.T])
        variances = math.prod(at(self.layout.values(model, outer)) for model, at in self.variances.items())
        return np.where(variances == 0, 1, variances) ** -0.5

    def slopes(self, outer: np.ndarray) -> np.ndarray:
        """Return the (indices, rows) derivatives."""
        steps = STEP * np.eye(len(outer))[self.indices]
        return np.array([self.values(outer + step) - self.values(outer - step) for step in steps]) / (2 * STEP)
