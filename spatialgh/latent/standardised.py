"""A latent model rescaled so that its mean variance is 1 at all values of its parameters.

A copula or a transform divides a term by its sd at each row, so this changes no density. It keeps that divisor nearly
constant. Otherwise the values would grow and shrink with the parameters, which Laplace's Gaussian follows badly.
"""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from spatialgh.latent.protocol import LatentModel, Matrix
from spatialgh.sparse.products import Stencil
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@stored("model.standardised")
class Standardised(LatentModel):
    """The scale is that of the `fitted` model, so that it stays the same when `model` gains new levels."""

    model: LatentModel
    fitted: LatentModel

    @property
    def size(self) -> int:
        return self.model.size

    @cached_property
    def stencil(self) -> Stencil:
        return self.model.stencil

    def precision(self, *values: float) -> sparse.csr_array:
        pattern = self.fitted.cholesky.pattern
        inverse = self.fitted.factorised(self.fitted.entries(values)).selected_inverse()
        return self.stencil.matrix(self.model.entries(values) * inverse[pattern.rows == pattern.columns].mean())

    def design(self, table: Table) -> Matrix:
        return self.model.checked_design(table)

    def extended(self, table: Table) -> tuple[Self, np.ndarray]:
        model, places = self.model.checked_extension(table)
        return self if model is self.model else replace(self, model=model), places
