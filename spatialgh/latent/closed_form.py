"""Latent models that give their log-determinant and derivatives in closed form, for speed."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from spatialgh.latent.kronecker import Precision
from spatialgh.latent.protocol import LatentModel
from spatialgh.sparse.products import Stencil


class ClosedForm(LatentModel):
    """A subclass defines `stencil` and `evaluate`, and its precision follows from them."""

    closed_form = True

    def entries(self, values: Sequence[float]) -> np.ndarray:
        return self.evaluate(values).entries

    def precision(self, *values: float) -> sparse.csr_array:
        return self.stencil.matrix(self.entries(values))


class StandardNormal(ClosedForm):
    """Values that are independent, with variance 1."""

    @cached_property
    def stencil(self) -> Stencil:
        return Stencil.of(sparse.eye_array(self.size, format="csr"))

    def evaluate(self, values: Sequence[float]) -> Precision:
        return Precision(np.ones(self.size), 0.0)


class RawCoefficients(StandardNormal):
    """`count` standard normal values whose design is kept elsewhere, as an effect's is."""

    count: int

    @property
    def size(self) -> int:
        return self.count
