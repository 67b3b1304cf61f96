"""The seasonal POQ family."""

import math
from typing import Any

import jax.numpy as jnp

from spatialgh.climate.families.central import TAIL, CentralFamily, once
from spatialgh.climate.families.protocol import SeasonalParameter
from spatialgh.distributions import POQ
from spatialgh.distributions.special import exprel
from spatialgh.storage.kinds import stored


@stored("seasonal.poq")
class SeasonalPOQ(CentralFamily):
    """Its skew is a balance: the central 90% reaches exp(balance) times as far above the median as below."""

    name, base = "poq", POQ
    shapes = (
        SeasonalParameter("skew", 3, 0.1),
        SeasonalParameter("left_tail", 1, 0.06, start=-0.13),
        SeasonalParameter("right_tail", 1, 0.06, start=-0.13),
    )

    def standard(self, *shapes: Any) -> tuple[tuple[Any, ...], Any]:
        balance, left, right = shapes
        left, right = once((-jnp.expm1(-left), -jnp.expm1(-right)))  # Tails stay below 1, so a mean exists.
        # A quantile is linear in the skew. These are its values at the skews -1 and 1, halved.
        logs = [math.log(2 * TAIL), math.log(2 - 2 * TAIL)]
        low_left, high_left = once([a * exprel(-left * a) / 4 for a in logs])
        high_right, low_right = once([-a * exprel(-right * a) / 4 for a in logs])
        low, high = low_left + low_right, high_left + high_right
        low_slope, high_slope = low_right - low_left, high_right - high_left
        slope = once(high_slope / high - low_slope / low)
        skew = once(jnp.tanh(once((balance - jnp.log(-high / low)) / jnp.sqrt(slope**2 + 0.04))))
        return (skew, left, right), high - low + skew * (high_slope - low_slope)
