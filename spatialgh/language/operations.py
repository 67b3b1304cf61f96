"""The operations that expressions are made of."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from scipy import special

from spatialgh.compiled import in_batches
from spatialgh.distributions import POQ, TukeyGH
from spatialgh.executables import cached_jit

BATCH = 32_768


def _transform(family: Any, score: Any, *parameters: Any) -> jax.Array:
    return family(*parameters, validate_args=False).from_normal(score)


_compiled_transform = cached_jit(static_argnums=0)(_transform)


def _plain_transform(family: Any, *arguments: Any) -> np.ndarray:
    arrays = np.broadcast_arrays(*arguments)
    flat, compiled = [array.ravel() for array in arrays], partial(_compiled_transform, family)
    return in_batches(compiled, flat[0].size, BATCH, lambda i: [values[i] for values in flat]).reshape(arrays[0].shape)


class Implementations(NamedTuple):
    jax: Callable[..., Any]
    numpy: Callable[..., Any]


OPERATIONS = {
    "add": Implementations(jnp.add, np.add),
    "multiply": Implementations(jnp.multiply, np.multiply),
    "divide": Implementations(jnp.divide, np.divide),
    "power": Implementations(jnp.power, np.power),
    "exp": Implementations(jnp.exp, np.exp),
    "log": Implementations(jnp.log, np.log),
    "softplus": Implementations(jax.nn.softplus, lambda x: np.logaddexp(x, 0)),
    "sigmoid": Implementations(jax.nn.sigmoid, special.expit),
    "normal_cdf": Implementations(ndtr, special.ndtr),
    "gumbel_cdf": Implementations(lambda x: -jnp.expm1(-jnp.exp(x)), lambda x: -np.expm1(-np.exp(x))),
    **{
        family.__name__: Implementations(partial(_transform, family), partial(_plain_transform, family))
        for family in (TukeyGH, POQ)
    },
}


def operate(name: str, *arguments: Any, plain: bool) -> Any:
    """Apply an operation, in NumPy if `plain`, and otherwise in JAX."""
    return (OPERATIONS[name].numpy if plain else OPERATIONS[name].jax)(*arguments)
