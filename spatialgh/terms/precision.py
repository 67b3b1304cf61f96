"""The prior precision of the whole latent vector, and its derivatives in the outer parameters."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from spatialgh.sparse import Pattern
from spatialgh.terms.axes import Precision
from spatialgh.terms.layout import Layout
from spatialgh.terms.priors import Outer


class PriorStructure:
    """Where each block's entries fall on a pattern that also holds the entries of `links`."""

    def __init__(self, layout: Layout, *links: sparse.sparray) -> None:
        self.layout, self.lower = layout, []
        entries = []
        for key, block in layout.blocks.items():
            rows = columns = np.zeros(1, np.int64)
            for axis in block.axes:
                rows = np.add.outer(rows * axis.size, axis.entries[0]).ravel()
                columns = np.add.outer(columns * axis.size, axis.entries[1]).ravel()
            self.lower.append(lower := rows >= columns)
            entries.append(np.stack([rows[lower], columns[lower]]) + layout.slices[key].start)
        stacked = np.concatenate(entries, axis=1)
        own = sparse.coo_array((np.ones(stacked.shape[1], bool), tuple(stacked)), shape=(layout.size,) * 2)
        self.pattern = Pattern.of(own, *links)
        self.positions = [self.pattern.find(*pair) for pair in entries]

    def at(self, raw: np.ndarray) -> "Prior":
        layout, values, log_determinant = self.layout, np.zeros(len(self.pattern.keys)), 0.0
        parts = []
        for block, lower, positions in zip(layout.blocks.values(), self.lower, self.positions, strict=True):
            axes = [axis.precision(layout.value(axis.parameter, raw)) for axis in block.axes]
            sd = layout.value(block.sd, raw)
            values[positions] = _outer_product([axis.values for axis in axes])[lower] / sd**2
            log_determinant += block.size * (
                sum(p.log_determinant / axis.size for p, axis in zip(axes, block.axes, strict=True)) - 2 * np.log(sd)
            )
            parts.append(axes)
        return Prior(self, raw, values, log_determinant, parts)


@dataclass(frozen=True, eq=False)
class Prior:
    """Q at one value of the outer parameters."""

    structure: PriorStructure
    raw: np.ndarray
    values: np.ndarray
    log_determinant: float
    parts: list[list[Precision]]

    def expected_gradient(
        self, covariance: np.ndarray, mean: np.ndarray, shift: np.ndarray | None = None
    ) -> np.ndarray:
        """The expected gradient of the latent vector's log prior density. The square of `shift` is left out."""
        pattern = self.structure.pattern
        i, j = pattern.rows, pattern.columns
        moment = covariance + mean[i] * mean[j] - (shift[i] * shift[j] if shift is not None and shift.any() else 0)
        return self.gradient(-pattern.multiplicity * moment / 2)

    def gradient(self, cotangent: np.ndarray) -> np.ndarray:
        """The gradient of cotangent . values + log|Q| / 2 in the raw outer parameters."""
        structure, layout = self.structure, self.structure.layout
        by_value: dict[Outer | float, float] = {}
        rows = zip(layout.blocks.values(), structure.lower, structure.positions, self.parts, strict=True)
        for block, lower, positions, parts in rows:
            sd, weights = layout.value(block.sd, self.raw), cotangent[positions]
            if isinstance(block.sd, Outer):
                by_value[block.sd] = -(2 * weights @ self.values[positions] + block.size) / sd
            for axis, part in zip(block.axes, parts, strict=True):
                if isinstance(axis.parameter, Outer):
                    slope = _outer_product([p.values_slope if p is part else p.values for p in parts])[lower]
                    copies = block.size / axis.size
                    by_value[axis.parameter] = weights @ slope / sd**2 + copies * part.log_determinant_slope / 2
        pairs = zip(layout.outer, self.raw.tolist(), strict=True)
        return np.array([by_value.get(parameter, 0.0) * parameter.link.slope(raw) for parameter, raw in pairs])


def _outer_product(factors: list) -> np.ndarray:
    return reduce(np.multiply.outer, factors).ravel()
