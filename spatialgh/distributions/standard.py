"""What modelling needs and NumPyro's own families lack."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy
from jax import Array
from jax.scipy.special import xlogy
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from scipy import special

from spatialgh.distributions.support import outer_support
from spatialgh.errors import InputError
from spatialgh.storage.kinds import stored


@stored("family.gamma")
class Gamma(dist.Gamma):
    """The gamma distribution by its mean, with variance mean^2 / concentration.

    Parameters
    ----------
    mean
        The mean, which is positive.
    concentration
        The shape, which is positive.
    validate_args
        Whether NumPyro checks the parameters and the values.

    Examples
    --------
    >>> round(float(sg.Gamma(mean=6.0, concentration=4.0).variance), 3)
    9.0
    """

    arg_constraints = {"mean": constraints.positive, "concentration": constraints.positive}
    reparametrized_params = list(arg_constraints)

    def __init__(self, mean: ArrayLike, concentration: ArrayLike, *, validate_args: bool | None = None) -> None:
        super().__init__(concentration, concentration / mean, validate_args=validate_args)

    @classmethod
    def gather_pytree_data_fields(cls) -> tuple[str, ...]:
        return dist.Gamma.gather_pytree_data_fields()


@stored("family.point_intensity")
class PointIntensity(dist.Distribution):
    """One row of a Poisson process's likelihood: an event (value 1), or a piece of the domain (value 0)."""

    arg_constraints = {"intensity": constraints.positive, "area": constraints.nonnegative}
    support = constraints.boolean

    def __init__(self, intensity: ArrayLike, area: ArrayLike, *, validate_args: bool | None = None) -> None:
        self.intensity, self.area = intensity, area
        shape = jnp.broadcast_shapes(jnp.shape(intensity), jnp.shape(area))
        super().__init__(shape, validate_args=validate_args)

    def log_prob(self, value: ArrayLike) -> Array:
        return xlogy(value, self.intensity) - self.area * self.intensity


def _binomial_cdf(y: Any, probs: Any, total_count: Any = 1) -> Any:
    return scipy.stats.binom.cdf(y, total_count, probs)


# SciPy's CDFs, by the family's own parameters, where NumPyro has none or JAX's special functions are slow.
SCIPY_CDFS: dict[type, Callable[..., Any]] = {
    dist.StudentT: lambda y, df, loc, scale: special.stdtr(df, (y - loc) / scale),
    dist.Poisson: lambda y, rate: np.where(y < 0, 0, special.pdtr(np.floor(y), np.minimum(rate, 1e300))),
    Gamma: lambda y, mean, concentration: special.gammainc(concentration, np.maximum(y, 0) * concentration / mean),
    dist.Gamma: lambda y, concentration, rate: special.gammainc(concentration, np.maximum(y, 0) * rate),
    dist.Beta: lambda y, concentration1, concentration0: scipy.stats.beta.cdf(y, concentration1, concentration0),
    dist.NegativeBinomial2: lambda y, mean, concentration: scipy.stats.nbinom.cdf(
        y, concentration, 1 / (1 + mean / concentration)
    ),
    **dict.fromkeys([dist.BinomialProbs, dist.BernoulliProbs], _binomial_cdf),
    **dict.fromkeys(
        [dist.BinomialLogits, dist.BernoulliLogits],
        lambda y, logits, **count: _binomial_cdf(y, special.expit(logits), **count),
    ),
}


def cdf(distribution: Any, value: Any) -> Array:
    """Return the CDF at any real value, also outside the support."""
    support = outer_support(distribution)
    if support.is_discrete:
        value = jnp.floor(value)
    low, high = getattr(support, "lower_bound", -jnp.inf), getattr(support, "upper_bound", jnp.inf)
    under, over = (value < low) if support.is_discrete else (value <= low), value >= high
    value = jnp.where(under | over, support.feasible_like(value), value)
    try:
        inside = distribution.cdf(value)
    except NotImplementedError as error:
        if not (support.is_discrete and hasattr(support, "lower_bound")):
            raise InputError(
                f"NumPyro gives no CDF for {type(distribution).__name__}. "
                "Its predictions have log_prob and sample, from which to estimate the rest."
            ) from error
        inside = _summed(distribution, value)
    return jnp.where(under, 0, jnp.where(over, 1, inside))


def _summed(distribution: Any, value: Array) -> Array:
    """Return the CDF of a count, term by term."""

    def add(state: Any) -> Any:
        count, total = state
        return count + 1, total + jnp.where(count <= value, jnp.exp(distribution.log_prob(count + 0 * value)), 0)

    def unfinished(state: Any) -> Array:
        return ((state[0] <= value) & (state[1] < 1 - 1e-9)).any()

    return jax.lax.while_loop(unfinished, add, (jnp.zeros(()), jnp.zeros_like(value)))[1]
