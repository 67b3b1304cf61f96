"""Priors, and the outer parameters that carry them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from spatialgh.distributions.support import outer_support
from spatialgh.errors import InputError
from spatialgh.executables import cached_jit
from spatialgh.language.links import Link
from spatialgh.storage.kinds import stored

DRAWS = 4096  # of a prior, in each compiled call


def range_prior(below: float, probability: float = 0.05) -> dist.Distribution:
    """Return the penalised-complexity prior of a Matern range, with P(range < below) = probability.

    Parameters
    ----------
    below
        A range that would be surprisingly short, in km on the sphere and in the coordinates' units on the plane.
    probability
        How unlikely that is.

    Examples
    --------
    >>> round(float(sg.range_prior(30, 0.1).cdf(30.0)), 3)
    0.1
    """
    return dist.InverseGamma(1.0, _surprise(below, probability) * below, validate_args=False)


def sd_prior(above: float, probability: float = 0.05) -> dist.Distribution:
    """Return the penalised-complexity prior of a standard deviation, with P(sd > above) = probability.

    Parameters
    ----------
    above
        A standard deviation that would be surprisingly large.
    probability
        How unlikely that is.

    Examples
    --------
    >>> round(float(sg.sd_prior(2).cdf(2.0)), 3)
    0.95
    """
    return dist.Exponential(_surprise(above, probability) / above, validate_args=False)


def moments(prior: dist.Distribution) -> tuple[Any, Any]:
    """Return a prior's mean and sd, or NaN and infinity if it has none."""
    try:
        mean, sd = np.asarray(prior.mean, dtype=float), np.sqrt(np.asarray(prior.variance, dtype=float))
    except NotImplementedError:
        return math.nan, math.inf
    return (mean, sd) if np.isfinite(mean + sd).all() else (math.nan, math.inf)


def bounds(prior: dist.Distribution) -> tuple[Any, Any]:
    """Return the ends of a prior's support."""
    low, high = getattr(prior.support, "lower_bound", -math.inf), getattr(prior.support, "upper_bound", math.inf)
    return np.asarray(low, dtype=float), np.asarray(high, dtype=float)


def _surprise(limit: float, probability: float) -> float:
    if not (0 < limit < math.inf and 0 < probability < 1):
        raise InputError(f"A prior needs a positive limit and a probability in (0, 1), not {limit}, {probability}.")
    return -math.log(probability)


@stored("on_link")
@dataclass(frozen=True, eq=False)
class OnLink:
    """A prior for a parameter's link scale: log sd, log range, or log((1 + rho) / (1 - rho)).

    Parameters
    ----------
    prior
        A NumPyro distribution on the real line.

    Examples
    --------
    >>> sg.IID("site", sd=sg.OnLink(dist.Normal(0, 1)))
    IID(site)
    """

    prior: dist.Distribution


type Setting = float | dist.Distribution | OnLink | None
"""A fixed value, a prior, or None for the default prior."""


@stored("parameter")
@dataclass(frozen=True, eq=False)
class OuterParameter:
    """One outer parameter: a raw number on the real line, whose value is link.value(raw)."""

    name: str
    link: Link
    prior: dist.Distribution
    start: float  # raw
    on_link: bool = False  # the prior is that of the raw number
    shown: bool = True  # whether it means something on its own, and so has a row in summaries

    @classmethod
    def of(cls, name: str, prior: dist.Distribution | OnLink, link: Link, start: float) -> OuterParameter:
        """Return a parameter that starts at the value `start`, or as near as its prior allows."""
        on_link = isinstance(prior, OnLink)
        density = prior.prior if isinstance(prior, OnLink) else prior
        if not isinstance(density, dist.Distribution) or density.shape() or density.support.is_discrete:
            raise InputError(f"The prior of {name} must be a continuous NumPyro distribution of one number.")
        narrowed = Link.onto(outer_support(density))
        if not on_link and narrowed.name != "identity" and link.name in ("identity", "log", narrowed.name):
            link = narrowed
        raw = link.raw(start)
        return cls(name, link, density, raw if np.isfinite(raw) else 0.0, on_link)

    @property
    def prior_link(self) -> Link:
        """The map from the raw number to the one that has the prior."""
        return Link() if self.on_link else self.link

    def draws(self, seed: int, count: int) -> np.ndarray:
        """Draw raw values from the prior, cut to the values that the parameter may take."""
        starts = range(0, wanted := 20 * count + 200, DRAWS)
        values = np.concatenate([_drawn(self.prior, seed + (start << 31)) for start in starts])[:wanted]
        raw = values if self.on_link else np.array([self.link.raw(value) for value in values])
        if np.isfinite(raw).sum() < count:
            raise InputError(f"The prior of {self.name} has almost no weight on the values that it may take.")
        return raw[np.isfinite(raw)][:count]


type Parameter = OuterParameter | float
"""A parameter of a latent model, which is estimated or fixed."""


def log_prior(outer: Sequence[OuterParameter], raw: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the log prior density of the raw parameters, and its gradient."""
    total, gradient = 0.0, np.zeros(len(raw))
    for index, (parameter, at) in enumerate(zip(outer, raw.tolist(), strict=True)):
        link = parameter.prior_link
        density, slope = _log_density(parameter.prior, np.float64(link.value(at)))
        total += density + np.log(abs(link.slope(at)))
        gradient[index] = slope * link.slope(at) + link.bend(at)
    return total, gradient


def _log_density(prior: Any, x: np.float64) -> tuple[Any, Any]:
    """Return a log density and its slope. The default priors are written out, since compiling them is slow."""
    if type(prior) is dist.Normal:
        z = (x - float(prior.loc)) / float(prior.scale)
        return -z * z / 2 - math.log(float(prior.scale) * math.sqrt(2 * math.pi)), -z / float(prior.scale)
    if type(prior) is dist.Exponential:
        return math.log(rate := float(prior.rate)) - rate * x, -rate
    if type(prior) is dist.InverseGamma:
        shape, rate = float(prior.concentration), float(prior.rate)
        density = shape * math.log(rate) - math.lgamma(shape) - (shape + 1) * np.log(x) - rate / x
        return density, (rate / x - shape - 1) / x
    if type(prior) is dist.Beta:
        a, b = float(prior.concentration1) - 1, float(prior.concentration0) - 1
        constant = math.lgamma(a + b + 2) - math.lgamma(a + 1) - math.lgamma(b + 1)
        return a * np.log(x) + b * np.log1p(-x) + constant, a / x - b / (1 - x)
    value, slope = _any_log_density(x, prior)
    return float(value), float(slope)


@cached_jit()
def _drawn(prior: dist.Distribution, seed: Any) -> jax.Array:
    return prior.sample(jax.random.key(seed), (DRAWS,))


@cached_jit()
@jax.value_and_grad
def _any_log_density(x: jax.Array, prior: dist.Distribution) -> jax.Array:
    return prior.log_prob(x)
