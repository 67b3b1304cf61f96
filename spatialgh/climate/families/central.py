"""What the built-in families share: their spread is the width of their central 90%, in units of a normal's.

So the tails, which are poorly known, hardly move the 5% and 95% quantiles.
"""

from abc import abstractmethod
from statistics import NormalDist
from typing import Any, ClassVar

import jax

from spatialgh.climate.families.protocol import SeasonalFamily
from spatialgh.distributions import QuantileDistribution

TAIL = 0.05
TAIL_SCORE = NormalDist().inv_cdf(1 - TAIL)

# Without a barrier XLA computes a value again for each use, which makes these gradients ten times slower.
once = jax.lax.optimization_barrier


class CentralFamily(SeasonalFamily):
    base: ClassVar[Any]

    @abstractmethod
    def standard(self, *shapes: Any) -> tuple[tuple[Any, ...], Any]:
        """Return the shape arguments of `base`, and the distance from its 5% to its 95% quantile at a scale of 1."""

    def distribution(self, *values: Any) -> QuantileDistribution:
        median, spread, *shapes = values
        arguments, width = self.standard(*shapes)
        return self.base(*once((median, spread * 2 * TAIL_SCORE / width, *arguments)), validate_args=False)

    def reported(self, *values: Any) -> tuple[Any, ...]:
        distribution = self.distribution(*values)
        return tuple(getattr(distribution, name) for name in distribution.arg_constraints)[: len(values)]
