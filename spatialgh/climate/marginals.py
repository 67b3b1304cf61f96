"""A day's distribution, from parameters that are harmonic series in the time of year.

The first two parameters are the median and the spread, which is the distance between the 5% and 95%
quantiles in units of a normal's. POQ's third is the balance of that distance about the median. So the tails,
which are poorly known, hardly move these three quantiles.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spatialgh.distributions import POQ, QuantileDistribution, TukeyGH
from spatialgh.distributions.special import exprel
from spatialgh.language.waves import harmonics

CONTAMINATION = 5e-3  # the share of days that may be errors
TAIL = 0.05
TAIL_SCORE = NormalDist().inv_cdf(1 - TAIL)

# Without a barrier XLA computes a value again for each use, which makes these gradients ten times slower.
_once = jax.lax.optimization_barrier


@dataclass(frozen=True)
class Seasonal:
    """A parameter on its link scale. `typical` is how much its level differs between nearby stations."""

    name: str
    order: int
    typical: float
    normal: float = 0.0  # its value for a nearly normal distribution


SHAPES = {
    "poq": (Seasonal("skew", 3, 0.1), Seasonal("left_tail", 1, 0.06, -0.13), Seasonal("right_tail", 1, 0.06, -0.13)),
    "gh": (Seasonal("g", 2, 0.06), Seasonal("h", 1, 0.4, -4.0)),
    "normal": (),
}
PERSISTENCE = Seasonal("persistence", 1, 0.05)


@dataclass(frozen=True)
class Marginal:
    """A family for one variable. A `positive` variable has a log link on its median, and is censored at 0."""

    family: str
    positive: bool

    @cached_property
    def parameters(self) -> tuple[Seasonal, ...]:
        """Those of the distribution, and last the correlation between one day's normal score and the next's."""
        median = Seasonal("median", 6, 0.12 if self.positive else 1.5)
        return median, Seasonal("spread", 5, 0.1), *SHAPES[self.family], PERSISTENCE

    @property
    def count(self) -> int:
        """The number of the distribution's parameters."""
        return len(self.parameters) - 1

    @cached_property
    def owner(self) -> np.ndarray:
        """For each coefficient, the parameter that it belongs to."""
        return np.repeat(np.arange(len(self.parameters)), [2 * p.order + 1 for p in self.parameters])

    @cached_property
    def harmonic(self) -> np.ndarray:
        """For each coefficient, its cycles a year."""
        return np.concatenate([(np.arange(2 * p.order + 1) + 1) // 2 for p in self.parameters])

    @cached_property
    def typical(self) -> np.ndarray:
        return np.array([p.typical for p in self.parameters])[self.owner] / (1 + self.harmonic) ** 1.3

    def waves(self, phases: np.ndarray) -> np.ndarray:
        """(..., coefficients): each coefficient's harmonic at the phases."""
        return np.concatenate([harmonics(phases, p.order) for p in self.parameters], axis=-1)

    def at(self, coefficients: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """(parameters, n, *phases.shape) link values, from (n, coefficients)."""
        waves = self.waves(phases.ravel())
        values = [coefficients[:, own] @ waves[:, own].T for own in self.owner == np.unique(self.owner)[:, None]]
        return np.reshape(values, (len(values), len(coefficients), *phases.shape))

    def distribution(self, links: Any) -> QuantileDistribution:
        family: Any
        if self.family == "poq":
            family, (shape, width) = POQ, _poq_shape(*links[2:5])
        else:
            family, shape = (TukeyGH, (links[2], jax.nn.softplus(links[3])) if self.family == "gh" else (0.0, 0.0))
            standard = TukeyGH(0.0, 1.0, *shape, validate_args=False)
            width = standard.from_normal(TAIL_SCORE) - standard.from_normal(-TAIL_SCORE)
        median = jnp.exp(links[0]) if self.positive else links[0]
        return family(*_once((median, jnp.exp(links[1]) * 2 * TAIL_SCORE / width, *shape)), validate_args=False)

    @property
    def reported(self) -> list[str]:
        """The names of `natural`'s values."""
        return ["median", "scale", *(parameter.name for parameter in self.parameters[2:])]

    def natural(self, links: Any) -> list[Any]:
        """The family's own parameters, and the persistence."""
        distribution = self.distribution(links)
        values = [getattr(distribution, name) for name in distribution.arg_constraints]
        return [*values[: self.count], jnp.clip(links[-1], -1, 1)]

    def censored(self, value: Any) -> Any:
        return jnp.maximum(value, 0) if self.positive else value

    def log_prob_between(self, links: Any, low: Any, high: Any) -> jax.Array:
        """The log probability of an interval, allowing that a day is an error from a broad Cauchy distribution."""
        broad = (jnp.arctan((high - 10) / 20) - jnp.arctan((low - 10) / 20)) / jnp.pi
        own = jnp.exp(self.distribution(links).log_prob_between(low, high))
        return jnp.log((1 - CONTAMINATION) * own + CONTAMINATION * broad + 1e-300)


def _poq_shape(balance: Any, left: Any, right: Any) -> tuple[tuple[Any, ...], Any]:
    """The skew and tails, and the distance from the 5% to the 95% quantile at a scale of 1.

    The upper part of that distance is about exp(balance) times the lower. Tails stay below 1, so a mean exists.
    """
    left, right = _once((-jnp.expm1(-left), -jnp.expm1(-right)))
    # A quantile is linear in the skew. These are its values at the skews -1 and 1, halved.
    logs = [math.log(2 * TAIL), math.log(2 - 2 * TAIL)]
    low_left, high_left = _once([a * exprel(-left * a) / 4 for a in logs])
    high_right, low_right = _once([-a * exprel(-right * a) / 4 for a in logs])
    low, high = low_left + low_right, high_left + high_right
    low_slope, high_slope = low_right - low_left, high_right - high_left
    slope = _once(high_slope / high - low_slope / low)
    skew = _once(jnp.tanh(_once((balance - jnp.log(-high / low)) / jnp.sqrt(slope**2 + 0.04))))
    return (skew, left, right), high - low + skew * (high_slope - low_slope)
