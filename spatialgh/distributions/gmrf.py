"""The sparse Gaussian Markov random field, for users' own NumPyro models."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints
from scipy import sparse

from spatialgh.errors import InputError
from spatialgh.sparse import Cholesky, Pattern, rules


class GMRF(Distribution):
    """A normal vector whose precision is sum(weights[k] * matrices[k]).

    `log_prob` is differentiable in the value, the weights and `loc`, at the cost of one sparse factor and its
    selected inverse. It is NaN where the precision is not positive definite. Draws are differentiable too.

    Parameters
    ----------
    matrices
        Symmetric SciPy sparse matrices of one shape, or one such matrix.
    weights
        One number for each matrix.
    loc
        The mean.
    validate_args
        Whether NumPyro checks the parameters and the values.

    Examples
    --------
    >>> from scipy import sparse
    >>> links = sparse.eye_array(3, k=1) + sparse.eye_array(3, k=-1)
    >>> chain = sg.GMRF([sparse.eye_array(3), links], weights=[2.0, -1.0])
    >>> round(float(chain.log_prob(np.zeros(3))), 3)
    -2.064
    """

    support = constraints.real_vector
    pytree_data_fields = ("values", "loc")
    pytree_aux_fields = ("cholesky",)

    def __init__(
        self,
        matrices: sparse.sparray | Sequence[sparse.sparray],
        weights: ArrayLike | Sequence[ArrayLike] = 1.0,
        loc: ArrayLike = 0.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        parts = [sparse.csr_array(part) for part in (matrices if isinstance(matrices, Sequence) else [matrices])]
        factors, size = jnp.atleast_1d(jnp.asarray(weights, float)), parts[0].shape[0]
        if any(part.shape != (size, size) or abs(part - part.T).max() > 1e-10 * abs(part).max() for part in parts):
            raise InputError("A GMRF's matrices must be symmetric, and of one shape.")
        if factors.shape != (len(parts),):
            raise InputError(f"A GMRF needs one weight for each of its {len(parts)} matrices, not {factors.shape}.")
        pattern = Pattern.of(*parts)
        self.cholesky, self.loc = Cholesky(pattern), loc
        self.values = factors @ np.array([pattern.values(part) for part in parts])
        super().__init__(jnp.shape(loc)[:-1], (size,), validate_args=validate_args)

    def log_prob(self, value: ArrayLike) -> Array:
        x = jnp.asarray(value, self.values.dtype) - self.loc
        square = (x * rules.multiply(self.cholesky.pattern, self.values, x)).sum(-1)
        return (rules.log_determinant(self.cholesky, self.values) - square - x.shape[-1] * math.log(2 * math.pi)) / 2

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        noise = jax.random.normal(key, self.shape(tuple(sample_shape)), self.values.dtype)
        return rules.colour(self.cholesky, self.values, noise) + self.loc

    @property
    def mean(self) -> Array:
        return jnp.broadcast_to(self.loc, self.shape())
