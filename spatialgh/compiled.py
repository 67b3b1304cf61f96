"""Calling JAX: in double precision without touching the user's settings, and with few compilations."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


# JAX 0.10's newer CPU code generator compiles half as fast, and runs some third derivatives 15 times slower.
_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}


def jit(*static: int) -> Callable[[Callable[..., Any]], Any]:
    """`jax.jit` with static arguments at these positions, for a function that no other compiled one calls."""
    return partial(jax.jit, static_argnums=static, compiler_options=_OPTIONS)


def in_float64(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def wrapped(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with jax.enable_x64(True):
            return function(*arguments, **keywords)

    return wrapped


def in_batches(function: Callable[..., Any], count: int, size: int, arguments: Callable[[np.ndarray], Any]) -> Any:
    """Call `function(*arguments(index))` on indices 0 to count - 1, and join the results along their last axis.

    Every call has `size` indices, so one compilation serves any count.
    """
    starts = range(0, max(count, 1), size)
    parts = [function(*arguments(np.minimum(np.arange(start, start + size), count - 1))) for start in starts]
    return jax.tree.map(lambda *pieces: np.concatenate(pieces, axis=-1)[..., :count], *parts)
