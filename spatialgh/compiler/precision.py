"""The prior precision of the whole latent vector, and its derivatives in the outer parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from spatialgh.compiler.layout import Layout
from spatialgh.language.priors import OuterParameter, Parameter
from spatialgh.latent.blocks import Block
from spatialgh.latent.kronecker import Precision
from spatialgh.sparse import Pattern
from spatialgh.sparse.separable.bordered import Border, BorderedFactor
from spatialgh.sparse.separable.prior import Moments, SeparablePrior

STEP = 1e-6  # in a raw parameter


class PriorStructure:
    """Where each block's entries fall on a pattern that also holds the entries of `links`.

    The block with the key `separable` has none there, since its Kronecker product is never formed.
    """

    def __init__(self, layout: Layout, *links: sparse.sparray, separable: str | None = None) -> None:
        self.layout, self.separable, self.lower = layout, separable, []
        entries = []
        for key, block in layout.blocks.items():
            rows, columns = np.zeros((2, 0), int) if key == separable else block.kronecker_stencil(block.factors)
            self.lower.append(lower := rows >= columns)
            entries.append(np.stack([rows[lower], columns[lower]]) + layout.slices[key].start)
        stacked = np.concatenate(entries, axis=1)
        prior = sparse.coo_array((np.ones(stacked.shape[1], bool), tuple(stacked)), shape=(layout.size,) * 2)
        self.pattern = Pattern.of(prior, *links)
        self.positions = [self.pattern.find(*pair) for pair in entries]

    @cached_property
    def border(self) -> Border:
        """How the pattern lies around the separable block."""
        assert self.separable is not None
        return Border(self.pattern, self.layout.slices[self.separable], self.layout.placed[self.separable].size)

    def at(self, raw: np.ndarray) -> Prior:
        layout, values, log_determinant = self.layout, np.zeros(len(self.pattern.keys)), 0.0
        parts, separable = [], None
        for (key, block), lower, positions in zip(layout.blocks.items(), self.lower, self.positions, strict=True):
            precisions = [factor.evaluate(layout.values(factor, raw)) for factor in block.factors]
            sd = layout.value(block.sd, raw)
            if key == self.separable:
                separable = _separable(block, precisions, sd)
            else:
                values[positions] = _kronecker(precisions)[lower] / sd**2
            by_value = sum(p.log_determinant / factor.size for p, factor in zip(precisions, block.factors, strict=True))
            log_determinant += block.size * (by_value - 2 * np.log(sd))
            parts.append(precisions)
        return Prior(self, raw, values, log_determinant, parts, separable)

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
    """Q at one value of the outer parameters: its `values` on the pattern, plus any `separable` block."""

    structure: PriorStructure
    raw: np.ndarray
    values: np.ndarray
    log_determinant: float
    parts: list[list[Precision]]
    separable: SeparablePrior | None = None

    def multiplier(self, values: np.ndarray | None = None) -> Callable[[np.ndarray], np.ndarray]:
        """Return multiplication by Q, or by the matrix that has other `values` on the pattern."""
        on_pattern = self.structure.pattern.multiplier(self.values if values is None else values)
        if (separable := self.separable) is None:
            return on_pattern

        def times(x: np.ndarray) -> np.ndarray:
            border, result = self.structure.border, on_pattern(x)
            field = border.folded(x[border.field].reshape(border.diagonal.size, -1).T)
            result[border.field] += border.unfolded(separable.times(field)).T.reshape(-1, *x.shape[1:])
            return result

        return times

    def expected_gradient(
        self, factor: Any, covariance: np.ndarray, mean: np.ndarray, shift: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the expected gradient of the latent vector's log prior density. The square of `shift` is left out.

        `covariance` is the selected inverse of the posterior's `factor`.
        """
        pattern = self.structure.pattern
        i, j = pattern.rows, pattern.columns
        moment = covariance + mean[i] * mean[j] - (shift[i] * shift[j] if shift is not None and shift.any() else 0)
        moments = factor.moments(mean, shift) if isinstance(factor, BorderedFactor) else None
        return self.gradient(-pattern.multiplicity * moment / 2, moments)

    def gradient(self, cotangent: np.ndarray, moments: Moments | None = None) -> np.ndarray:
        """Return the gradient of cotangent . values + log|Q| / 2 in the raw outer parameters.

        A separable block's part in the first term is -E[x' Q x] / 2, for which it has these `moments`.
        """
        structure, layout = self.structure, self.structure.layout
        by_value: dict[Parameter, float] = {}
        rows = zip(layout.blocks.items(), structure.lower, structure.positions, self.parts, strict=True)
        for (key, block), lower, positions, parts in rows:
            if not block.outer:
                continue
            sd = layout.value(block.sd, self.raw)
            if moments and key == structure.separable:
                by_entry = _by_separable_entry(block, parts, moments, sd)
            else:
                whole = np.zeros(len(lower))
                whole[lower] = cotangent[positions] / sd**2
                by_entry = _by_entry(parts, whole)
            if isinstance(block.sd, OuterParameter):
                by_value[block.sd] = -(2 * by_entry[-1] @ parts[-1].entries + block.size) / sd
            for factor, part, slopes in zip(block.factors, parts, by_entry, strict=True):
                if any(isinstance(parameter, OuterParameter) for parameter in factor.parameters):
                    by_value |= zip(factor.parameters, part.gradient(slopes, block.size / factor.size / 2), strict=True)
        pairs = zip(layout.outer, self.raw.tolist(), strict=True)
        return np.array([by_value.get(parameter, 0.0) * parameter.link.slope(raw) for parameter, raw in pairs])


def _by_entry(parts: list[Precision], cotangent: np.ndarray) -> list[np.ndarray]:
    """Carry a gradient in the entries of a Kronecker product back to each factor's."""
    ends = ((_kronecker(parts[:index]), _kronecker(parts[index + 1 :])) for index in range(len(parts)))
    return [(before @ cotangent.reshape(len(before), -1)).reshape(-1, len(after)) @ after for before, after in ends]


def _separable(block: Block, parts: list[Precision], sd: float) -> SeparablePrior:
    *copies, field = block.factors
    in_time = sparse.coo_array((_kronecker(parts[:-1]), block.kronecker_stencil(copies)))
    space = field.stencil.matrix(parts[-1].entries / sd**2).toarray()
    log_determinant = parts[-1].log_determinant - 2 * field.size * np.log(sd)
    return SeparablePrior(in_time.diagonal(), in_time.diagonal(1), space, log_determinant)


def _by_separable_entry(block: Block, parts: list[Precision], moments: Moments, sd: float) -> list[np.ndarray]:
    *copies, field = block.factors
    rows, columns = block.kronecker_stencil(copies)
    in_time = np.where(rows == columns, moments.same[rows], np.append(moments.following, 0)[np.minimum(rows, columns)])
    in_space = moments.space[field.stencil.rows, field.stencil.columns]
    return [*_by_entry(parts[:-1], -in_time / 2), -in_space / (2 * sd**2)]


def _kronecker(parts: list[Precision]) -> np.ndarray:
    return reduce(np.multiply.outer, [part.entries for part in parts]).ravel() if parts else np.ones(1)
