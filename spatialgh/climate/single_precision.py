"""Computing products in single precision, in which they are stored, and which is much faster."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from spatialgh.climate.marginals import SeasonalMarginal


def links_of(marginal: SeasonalMarginal, coefficients: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Return the (parameters, *phases.shape, places) links of (places, coefficients)."""
    waves, columns = marginal.waves(phases.ravel()), coefficients.T
    links = np.empty((len(marginal.parameters), len(waves), len(coefficients)), np.float32)
    for span, row in zip(marginal.spans, links, strict=True):
        np.matmul(waves[:, span].astype(np.float32), columns[span].astype(np.float32, copy=False), out=row)
    return links.reshape(len(links), *phases.shape, -1)


def in_single_precision(function: Callable[..., Sequence[Any]], size: int, *arrays: np.ndarray) -> list[np.ndarray]:
    """Apply a function to `size` entries of the arrays' last axis at a time, so that one compilation serves all."""
    count, results = arrays[0].shape[-1], list[np.ndarray]()
    for start in range(0, count, size):
        kept = min(size, count - start)
        index: Any = slice(start, start + size) if kept == size else start + np.arange(size) % kept
        with jax.enable_x64(False):
            parts = function(*(np.ascontiguousarray(array[..., index], np.float32) for array in arrays))
        results = results or [np.empty((*part.shape[:-1], count), np.float32) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[..., start : start + kept] = np.asarray(part)[..., :kept]
    return results
