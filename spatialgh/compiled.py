"""Calling JAX: in double precision without touching the user's settings, and with few compilations."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def in_float64(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def wrapped(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with jax.enable_x64(True):
            return function(*arguments, **keywords)

    return wrapped


def in_batches(
    function: Callable[..., Any], count: int, size: int, arguments: Callable[[np.ndarray], Any]
) -> Any:
    """Call `function(*arguments(index))` on indices 0 to count - 1, and join the results along their last axis.

    Every call has `size` indices, so one compilation serves any count.
    """
    starts = range(0, max(count, 1), size)
    parts = [function(*arguments(np.minimum(np.arange(start, start + size), count - 1))) for start in starts]
    return jax.tree.map(lambda *pieces: np.concatenate(pieces, axis=-1)[..., :count], *parts)
