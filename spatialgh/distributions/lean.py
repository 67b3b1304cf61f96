"""Log densities of some of NumPyro's families, in a form that suits three orders of derivatives.

JAX differentiates gamma functions through the zeta function, which takes many seconds to compile. And NumPyro writes
a logit's density with its absolute value, whose second derivative is wrong at exactly 0, where a mode may lie.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.nn import log_sigmoid
from jax.scipy.special import gammaln, xlog1py, xlogy

from spatialgh.distributions.standard import Gamma

SHIFT = 8  # from which Stirling's series, with these terms, is exact to 1e-13
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


def _series(x: Array) -> Array:
    total, square = jnp.zeros_like(x), 1 / (x * x)
    for coefficient in reversed(STIRLING):
        total = total * square + coefficient
    return total / x


def _log_rising(x: Array) -> Array:
    """Return log(x (x + 1) ... (x + SHIFT - 1)), with the factors paired from both ends."""
    ends = x * (x + SHIFT - 1)
    return jnp.log(math.prod(ends + k * (SHIFT - 1 - k) for k in range(SHIFT // 2)))


def _log_gamma(x: Array) -> Array:
    high = x + SHIFT
    return (high - 0.5) * jnp.log(high) - high + math.log(2 * math.pi) / 2 + _series(high) - _log_rising(x)


def log_gamma_ratio(x: Any, step: Any) -> Array:
    """Return log Gamma(x + step) - log Gamma(x), which stays exact where x is far larger than the step."""
    low, high = x + SHIFT, x + step + SHIFT
    leading = (low - 0.5) * jnp.log1p(step / low) + step * (jnp.log(high) - 1)
    return leading + _series(high) - _series(low) - _log_rising(x + step) + _log_rising(x)


def _negative_binomial(d: Any, y: Array) -> Array:
    odds = 1 / d.rate  # the mean over the concentration
    return (
        log_gamma_ratio(d.concentration, y)
        - gammaln(y + 1.0)
        + xlogy(y, odds)
        - (d.concentration + y) * jnp.log1p(odds)
    )


def _student(d: Any, y: Array) -> Array:
    kernel = (d.df + 1) / 2 * jnp.log1p(((y - d.loc) / d.scale) ** 2 / d.df)
    return log_gamma_ratio(d.df / 2, 0.5) - jnp.log(math.pi * d.df) / 2 - jnp.log(d.scale) - kernel


def _gamma(d: Any, y: Array) -> Array:
    shape = d.concentration
    return shape * jnp.log(d.rate) + xlogy(shape - 1, y) - d.rate * y - _log_gamma(shape)


def _beta(d: Any, y: Array) -> Array:
    a, b = d.concentration1, d.concentration0
    return xlogy(a - 1, y) + xlog1py(b - 1, -y) + log_gamma_ratio(b, a) - _log_gamma(a)


def _successes(logits: Array, successes: Any, failures: Any) -> Array:
    return successes * log_sigmoid(logits) + failures * log_sigmoid(-logits)


def _binomial(d: Any, y: Array) -> Array:
    failures = d.total_count - y
    return _successes(d.logits, y, failures) + gammaln(d.total_count + 1.0) - gammaln(y + 1.0) - gammaln(failures + 1.0)


LEAN: dict[type, Callable[[Any, Array], Array]] = {
    dist.BernoulliLogits: lambda d, y: _successes(d.logits, y, 1 - y),
    dist.BinomialLogits: _binomial,
    dist.GeometricLogits: lambda d, y: _successes(d.logits, 1, y),
    **dict.fromkeys([dist.NegativeBinomial2, dist.NegativeBinomialLogits, dist.GammaPoisson], _negative_binomial),
    **dict.fromkeys([dist.Beta, dist.BetaProportion], _beta),
    dist.StudentT: _student,
    dist.Gamma: _gamma,
    Gamma: _gamma,
}


def log_prob(distribution: dist.Distribution, value: Array) -> Array:
    """Return `distribution.log_prob(value)`."""
    lean = LEAN.get(type(distribution))
    return lean(distribution, value) if lean else distribution.log_prob(value)
