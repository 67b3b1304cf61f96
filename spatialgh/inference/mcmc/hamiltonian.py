"""The no-U-turn transition, with multinomial choice of the next point, for a density on whitened values.

It runs in NumPy. Compiled by JAX, it would call back for the sparse algebra at every step, which costs more than the
step, and it would be compiled again for every size of data.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

DEEPEST_TREE = 9
DIVERGENCE = 1000.0  # an error in the energy

type Density = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""The log density at a position, and its gradient."""


class Transition(NamedTuple):
    """The statistics of one transition, under ArviZ's names."""

    acceptance_rate: float
    diverging: bool
    n_steps: int
    energy: float


class Phase(NamedTuple):
    """A position and a momentum, with the log density and its gradient there."""

    position: np.ndarray
    momentum: np.ndarray
    value: float
    gradient: np.ndarray

    @property
    def energy(self) -> float:
        return float(self.momentum @ self.momentum / 2 - self.value)


class Stretch(NamedTuple):
    """A part of a trajectory, with its summed momenta, and a point `chosen` in proportion to its weight."""

    first: Phase
    last: Phase
    momenta: np.ndarray
    chosen: Phase
    log_weight: float


def transition(
    density: Density, position: np.ndarray, step_size: float, rng: np.random.Generator, depth: int = DEEPEST_TREE
) -> tuple[Phase, Transition]:
    """Double a trajectory, forwards or backwards, until it turns. Return a point of it."""
    start = Phase(position, rng.standard_normal(len(position)), *density(position))
    walk, whole, forwards = _Walk(density, start.energy, rng), Stretch(start, start, start.momentum, start, 0.0), True
    for level in range(depth):
        if rng.random() < 0.5:
            whole, forwards = whole._replace(first=whole.last, last=whole.first), not forwards
        if not (more := walk.stretch(whole.last, step_size if forwards else -step_size, level)):
            break
        moves = -rng.exponential() < more.log_weight - whole.log_weight  # which favours the newer half
        whole, turned = _joined(whole, more, moves)
        if turned:
            break
    return whole.chosen, Transition(walk.acceptance / walk.steps, walk.diverged, walk.steps, whole.chosen.energy)


@dataclass
class _Walk:
    """The leapfrog steps of one transition, which began with this `energy`."""

    density: Density
    energy: float
    rng: np.random.Generator
    steps: int = 0
    acceptance: float = 0.0
    diverged: bool = False

    def stretch(self, start: Phase, step: float, level: int) -> Stretch | None:
        """Take 2^level steps. Return None if they diverge or turn."""
        if not level:
            return self._leapfrog(start, step)
        earlier = self.stretch(start, step, level - 1)
        if not earlier or not (later := self.stretch(earlier.last, step, level - 1)):
            return None
        moves = self.rng.logistic() < later.log_weight - earlier.log_weight
        both, turned = _joined(earlier, later, moves)
        return None if turned else both

    def _leapfrog(self, start: Phase, step: float) -> Stretch | None:
        momentum = start.momentum + step / 2 * start.gradient
        value, gradient = self.density(position := start.position + step * momentum)
        end = Phase(position, momentum + step / 2 * gradient, value, gradient)
        log_weight, self.steps = self.energy - end.energy, self.steps + 1
        if not -DIVERGENCE < log_weight < math.inf:
            self.diverged = True
            return None
        self.acceptance += math.exp(min(log_weight, 0))
        return Stretch(end, end, end.momentum, end, log_weight)


def _joined(earlier: Stretch, later: Stretch, moves: bool) -> tuple[Stretch, bool]:
    """Join two stretches, and say whether the whole has turned, or either part with the other's nearest point."""
    momenta, chosen = earlier.momenta + later.momenta, (later if moves else earlier).chosen
    spans = [
        (earlier.first, later.last, momenta),
        (earlier.first, later.first, earlier.momenta + later.first.momentum),
        (earlier.last, later.last, later.momenta + earlier.last.momentum),
    ]
    turned = any(first.momentum @ total <= 0 or last.momentum @ total <= 0 for first, last, total in spans)
    return Stretch(
        earlier.first, later.last, momenta, chosen, np.logaddexp(earlier.log_weight, later.log_weight)
    ), turned
