"""What a mesh field is multiplied by at each row to give it a variance of exactly 1."""

import numpy as np
from scipy import sparse

from spatialgh.compiler.layout import Layout
from spatialgh.language.priors import OuterParameter
from spatialgh.latent.fields import Field, ShapedField
from spatialgh.mesh.matern import uncovered

STEP = 1e-4  # in a raw parameter


class Normaliser:
    """One over the field's sd at the rows of a projector, as a function of the raw outer parameters `indices`.

    The plain field's variances are a series in its range. A shaped field's take a factorisation for each value.
    """

    def __init__(self, layout: Layout, field: Field, projector: sparse.csr_array) -> None:
        self.layout, self.field, self.outside = layout, field, uncovered(projector)
        self.indices = [
            layout.outer.index(parameter) for parameter in field.parameters if isinstance(parameter, OuterParameter)
        ]
        if isinstance(field, ShapedField):
            self.pairs = field.mesh.operator.pairs(projector)
        else:
            self.series = field.mesh.operator.variances(projector)

    def values(self, outer: np.ndarray) -> np.ndarray:
        """(rows,), or (rows, m) for m columns of outer parameters."""
        if outer.ndim > 1:
            return np.column_stack([self.values(column) for column in outer.T])
        values = self.layout.values(self.field, outer)
        if isinstance(self.field, ShapedField):
            return (self.pairs @ self.field.covariances(tuple(values)) + self.outside) ** -0.5
        return self.series(np.log(values[0])) ** -0.5

    def slopes(self, outer: np.ndarray) -> np.ndarray:
        """(indices, rows)."""
        if isinstance(self.field, ShapedField):
            steps = STEP * np.eye(len(outer))[self.indices]
            return np.array([self.values(outer + step) - self.values(outer - step) for step in steps]) / (2 * STEP)
        link, raw = self.layout.outer[self.indices[0]].link, float(outer[self.indices[0]])
        reach = link.value(raw)
        return -(self.values(outer)[None] ** 3) / 2 * self.series(np.log(reach), 1) * link.slope(raw) / reach
