"""The prior precision of the whole latent vector, and its derivatives in the outer parameters."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from spatialgh.compiler.layout import Layout
from spatialgh.language.priors import OuterParameter, Parameter
from spatialgh.latent.blocks import Block
from spatialgh.latent.kronecker import Precision
from spatialgh.sparse import Pattern

STEP = 1e-6  # in a raw parameter


class PriorStructure:
    """Where each block's entries fall on a pattern that also holds the entries of `links`."""

    def __init__(self, layout: Layout, *links: sparse.sparray) -> None:
        self.layout, self.lower = layout, []
        entries = []
        for key, block in layout.blocks.items():
            rows = columns = np.zeros(1, np.int64)
            for factor in block.factors:
                rows = np.add.outer(rows * factor.size, factor.stencil.rows).ravel()
                columns = np.add.outer(columns * factor.size, factor.stencil.columns).ravel()
            self.lower.append(lower := rows >= columns)
            entries.append(np.stack([rows[lower], columns[lower]]) + layout.slices[key].start)
        stacked = np.concatenate(entries, axis=1)
        prior = sparse.coo_array((np.ones(stacked.shape[1], bool), tuple(stacked)), shape=(layout.size,) * 2)
        self.pattern = Pattern.of(prior, *links)
        self.positions = [self.pattern.find(*pair) for pair in entries]

    def at(self, raw: np.ndarray) -> Prior:
        layout, values, log_determinant = self.layout, np.zeros(len(self.pattern.keys)), 0.0
        parts = []
        for block, lower, positions in zip(layout.blocks.values(), self.lower, self.positions, strict=True):
            precisions = [factor.evaluate(layout.values(factor, raw)) for factor in block.factors]
            sd = layout.value(block.sd, raw)
            values[positions] = _kronecker(precisions)[lower] / sd**2
            by_value = sum(p.log_determinant / factor.size for p, factor in zip(precisions, block.factors, strict=True))
            log_determinant += block.size * (by_value - 2 * np.log(sd))
            parts.append(precisions)
        return Prior(self, raw, values, log_determinant, parts)

    def changes(self, raw: np.ndarray, latent: np.ndarray) -> dict[int, np.ndarray]:
        """Return the slope of Q x in each raw outer parameter that Q depends on, by its number."""
        layout, found = self.layout, {}
        for key, block in layout.blocks.items():
            x = latent[layout.slices[key]]
            here = times_precision(layout, block, raw, x) if block.outer else 0
            for index in map(layout.outer.index, block.outer):
                found[index], moved = np.zeros(len(latent)), raw + STEP * (np.arange(len(raw)) == index)
                found[index][layout.slices[key]] = (times_precision(layout, block, moved, x) - here) / STEP
        return found


def times_precision(layout: Layout, block: Block, raw: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return one block's prior precision times its latent values."""
    for factor in block.factors:  # each turn brings the next factor to the front
        x = factor.multiply(layout.values(factor, raw), x.reshape(factor.size, -1)).T
    return x.ravel() / layout.value(block.sd, raw) ** 2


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
        """Return the expected gradient of the latent vector's log prior density. The square of `shift` is left out."""
        pattern = self.structure.pattern
        i, j = pattern.rows, pattern.columns
        moment = covariance + mean[i] * mean[j] - (shift[i] * shift[j] if shift is not None and shift.any() else 0)
        return self.gradient(-pattern.multiplicity * moment / 2)

    def gradient(self, cotangent: np.ndarray) -> np.ndarray:
        """Return the gradient of cotangent . values + log|Q| / 2 in the raw outer parameters."""
        structure, layout = self.structure, self.structure.layout
        by_value: dict[Parameter, float] = {}
        rows = zip(layout.blocks.values(), structure.lower, structure.positions, self.parts, strict=True)
        for block, lower, positions, parts in rows:
            sd, weights = layout.value(block.sd, self.raw), cotangent[positions]
            if isinstance(block.sd, OuterParameter):
                by_value[block.sd] = -(2 * weights @ self.values[positions] + block.size) / sd
            whole = np.zeros(len(lower))
            whole[lower] = weights / sd**2
            for index, (factor, part) in enumerate(zip(block.factors, parts, strict=True)):
                if any(isinstance(parameter, OuterParameter) for parameter in factor.parameters):
                    before, after = _kronecker(parts[:index]), _kronecker(parts[index + 1 :])
                    by_entry = (before @ whole.reshape(len(before), -1)).reshape(-1, len(after)) @ after
                    slopes = part.gradient(by_entry, block.size / factor.size / 2)
                    by_value |= zip(factor.parameters, slopes, strict=True)
        pairs = zip(layout.outer, self.raw.tolist(), strict=True)
        return np.array([by_value.get(parameter, 0.0) * parameter.link.slope(raw) for parameter, raw in pairs])


def _kronecker(parts: list[Precision]) -> np.ndarray:
    return reduce(np.multiply.outer, [part.entries for part in parts]).ravel() if parts else np.ones(1)
