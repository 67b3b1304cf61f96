"""The families of the trial: their links, the values that their parameters take, and their quantile formulas.

Nothing here computes with the package. `xp` is NumPy, or JAX's NumPy in the references.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import numpyro.distributions as dist
from scipy import special, stats

import spatialgh as sg


@dataclass(frozen=True)
class Link:
    raw: Callable
    value: Callable


IDENTITY = Link(lambda value: value, lambda raw, xp=np: raw)
LOG = Link(np.log, lambda raw, xp=np: xp.exp(raw))
LOGIT = Link(special.logit, lambda raw, xp=np: 1 / (1 + xp.exp(-raw)))
SOFTPLUS = Link(lambda value: value + np.log(-np.expm1(-value)), lambda raw, xp=np: xp.logaddexp(0, raw))
CORRELATION = Link(lambda value: 2 * np.arctanh(value), lambda raw, xp=np: xp.tanh(raw / 2))


@dataclass(frozen=True)
class Parameter:
    """`levels` bounds its typical value, and `variation` the sd of its terms on the link scale.

    With `stretched`, its link scale has the response's unit. With `shifted`, that unit's log is added to it.
    """

    name: str
    kind: str
    link: Link
    levels: tuple[float, float]
    variation: tuple[float, float]
    stretched: bool = False
    shifted: bool = False


@dataclass(frozen=True)
class Family:
    """`quantile(z, **parameters)` is the value whose normal score is z. `parameters` starts with the location."""

    name: str
    distribution: Callable = field(repr=False)
    parameters: tuple[Parameter, ...] = field(repr=False)
    quantile: Callable = field(repr=False)
    counts: bool = False
    has_trials: bool = False


def tukey(z, loc, scale, g, h, xp=np, special=special):
    return loc + scale * xp.expm1(g * z) / g * xp.exp(h * z * z / 2)


def poq(z, median, scale, skew, left_tail, right_tail, xp=np, special=special):
    left = -xp.expm1(-left_tail * xp.log(2 * special.ndtr(z))) / left_tail
    right = -xp.expm1(-right_tail * xp.log(2 * special.ndtr(-z))) / right_tail
    return median + scale * ((1 - skew) * left - (1 + skew) * right) / 4


def _negative_binomial(z, mean, concentration):
    return stats.nbinom.ppf(special.ndtr(z), concentration, concentration / (concentration + mean))


def _binomial(z, logits, total_count=1):
    return stats.binom.ppf(special.ndtr(z), total_count, special.expit(logits))


def _location(name):
    """The noise has an sd near 1, so the variation is the ratio of signal to noise."""
    return Parameter(name, "location", IDENTITY, (-50, 100), (0.5, 10), stretched=True)


def _scale(low, high, shifted=True, name="scale"):
    return Parameter(name, "noise scale", LOG, (low, high), (0.15, 0.5), shifted=shifted)


def _mean(name):
    return Parameter(name, "location", LOG, (0.5, 50), (0.25, 1.2), shifted=True)


def _tail(name):
    return Parameter(name, "shape", IDENTITY, (-0.8, 0.2), (0.04, 0.1))


_LOGITS = Parameter("logits", "location", IDENTITY, (-1.5, 1.5), (0.5, 2))

NORMAL = Family("Normal", dist.Normal, (_location("loc"), _scale(0.8, 1.2)), lambda z, loc, scale: loc + scale * z)
STUDENT = Family(
    "StudentT",
    dist.StudentT,
    (_location("loc"), _scale(0.7, 1), Parameter("df", "shape", LOG, (3, 10), (0.15, 0.4))),
    lambda z, loc, scale, df: loc + scale * special.stdtrit(df, special.ndtr(z)),
)
TUKEY = Family(
    "TukeyGH",
    sg.TukeyGH,
    (
        _location("loc"),
        _scale(0.7, 1),
        Parameter("g", "shape", IDENTITY, (-0.5, 0.7), (0.1, 0.3)),
        Parameter("h", "shape", SOFTPLUS, (0.05, 0.3), (0.2, 0.5)),
    ),
    tukey,
)
POQ = Family(
    "POQ",
    sg.POQ,
    (
        _location("median"),
        _scale(2, 3),
        Parameter("skew", "shape", CORRELATION, (-0.5, 0.5), (0.2, 0.6)),
        _tail("left_tail"),
        _tail("right_tail"),
    ),
    poq,
)
LOGNORMAL = Family(
    "LogNormal",
    dist.LogNormal,
    (Parameter("loc", "location", IDENTITY, (-1, 1), (0.25, 1.2), shifted=True), _scale(0.1, 0.8, shifted=False)),
    lambda z, loc, scale: np.exp(loc + scale * z),
)
GAMMA = Family(
    "Gamma",
    sg.Gamma,
    (_mean("mean"), _scale(1.5, 30, shifted=False, name="concentration")),
    lambda z, mean, concentration: mean / concentration * special.gammaincinv(concentration, special.ndtr(z)),
)
POISSON = Family(
    "Poisson", dist.Poisson, (_mean("rate"),), lambda z, rate: stats.poisson.ppf(special.ndtr(z), rate), counts=True
)
NEGATIVE_BINOMIAL = Family(
    "NegativeBinomial2",
    dist.NegativeBinomial2,
    (_mean("mean"), _scale(1, 15, shifted=False, name="concentration")),
    _negative_binomial,
    counts=True,
)
BERNOULLI = Family("Bernoulli", dist.Bernoulli, (_LOGITS,), _binomial, counts=True)
BINOMIAL = Family("Binomial", dist.Binomial, (_LOGITS,), _binomial, counts=True, has_trials=True)

HEAVY = (TUKEY, POQ, STUDENT)
FAMILIES = (NORMAL, *HEAVY, LOGNORMAL, GAMMA, POISSON, NEGATIVE_BINOMIAL, BERNOULLI, BINOMIAL)
