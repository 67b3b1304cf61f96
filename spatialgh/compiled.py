"""Calling JAX: in double precision without touching the user's settings, and with few compilations."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spatialgh.errors import ConvergenceError


def in_float64[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a public function in double precision, and put a failure of its linear algebra into a user's terms."""

    @wraps(function)
    def wrapped(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with jax.enable_x64(True):
            try:
                return function(*arguments, **keywords)
            except np.linalg.LinAlgError as error:
                raise ConvergenceError(
                    "A matrix was singular to working precision. Look for terms that repeat each other, and for a "
                    "prior or a fixed value that allows an extreme range, sd or correlation."
                ) from error

    return wrapped


def chunks(values: np.ndarray, most: int) -> list[np.ndarray]:
    """Split an array into even parts of at most `most` values. An empty array gives one empty part."""
    return np.array_split(values, max(1, math.ceil(len(values) / most)))


def in_batches(function: Callable[..., Any], count: int, size: int, arguments: Callable[[np.ndarray], Any]) -> Any:
    """Call `function(*arguments(index))` on indices 0 to count - 1, and join the results along their last axis.

    Every call has `size` indices, so one compilation serves any count.
    """
    starts = range(0, max(count, 1), size)
    parts = [function(*arguments(np.minimum(np.arange(start, start + size), count - 1))) for start in starts]
    return jax.tree.map(lambda *pieces: np.concatenate(pieces, axis=-1)[..., :count], *parts)


def on_host(function: Callable[..., Sequence[Any]], shapes: Sequence[tuple[int, ...]], *arguments: Any) -> list[Any]:
    """Call a NumPy function on float64 arrays from JAX code. Its results have `shapes`, and are NaN if it fails.

    It must not use JAX, which could deadlock. Everything travels as one vector of raw words, because a large
    callback runs on another thread, where JAX would round float64 to float32.
    """
    flat = jnp.concatenate([jnp.ravel(jnp.asarray(argument, float)) for argument in arguments])
    kind, size, given = np.dtype(flat.dtype), sum(map(math.prod, shapes)), list(map(jnp.shape, arguments))

    def call(words: Any) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                results = function(*_unflattened(np.array(words).view(kind).astype(np.float64, copy=False), given))
        except np.linalg.LinAlgError, ArithmeticError:
            results = [np.full(size, np.nan)]
        return np.concatenate([np.ravel(result) for result in results]).astype(kind, copy=False).view(np.uint32)

    words = jax.ShapeDtypeStruct((size * kind.itemsize // 4,), np.uint32)
    return _unflattened(
        jax.pure_callback(call, words, flat.view(np.uint32), vmap_method="sequential").view(kind), shapes
    )


def _unflattened(flat: Any, shapes: Sequence[tuple[int, ...]]) -> list[Any]:
    ends = list(accumulate(map(math.prod, shapes), initial=0))
    return [flat[ends[index] : ends[index + 1]].reshape(shape) for index, shape in enumerate(shapes)]
