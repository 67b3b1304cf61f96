"""What the two transition kernels share: a chain's start, and the scales that warm-up adapts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.mcmc.hamiltonian import Transition
from spatialgh.inference.mcmc.independence import IndependenceSampler
from spatialgh.inference.mcmc.state import ChainState
from spatialgh.inference.mcmc.transport import Transport
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.sparse import NotPositiveDefiniteError

FAILURES = (NotPositiveDefiniteError, ArithmeticError)


@dataclass
class AdaptedScale:
    """A positive number that is raised while an acceptance rate is above its goal, ever more gently."""

    value: float
    goal: float
    largest: float
    count: int = 0

    def learn(self, rate: float) -> None:
        self.count += 1
        self.value = min(self.value * np.exp(3 * (rate - self.goal) / (self.count + 10) ** 0.75), self.largest)


class Kernel(ABC):
    """The moves of all chains. The Laplace fit `guide` sets their first scales, and `transport` whitens psi."""

    independence: IndependenceSampler | None = None

    def __init__(self, guide: GaussianPosterior, dimension: int, rng: np.random.Generator) -> None:
        self.guide, self.resolved, self.rng = guide, guide.resolved, rng
        self.step_size = AdaptedScale(min(0.8, 1.6 * max(dimension, 1) ** -0.25), goal=0.8, largest=1.2)
        self.adapt(Transport.linear(guide.outer_mean, guide.marginal_covariance), (), [])

    def leading(self, points: Sequence[Evaluation]) -> list[int]:
        """Return the outer parameters that a transport must take first, so that the others can move without them."""
        return []

    def adapt(self, transport: Transport, points: Sequence[Evaluation], states: list[ChainState]) -> None:
        """Bring the chains into new coordinates. `points` are evaluations that are spread as the posterior is."""
        self.transport, self.step_size.count = transport, 0

    def start(self) -> ChainState:
        """Draw from the guide, ever nearer its centre until the data have a density there."""
        for spread in 0.7 ** np.arange(30):
            try:
                outer = self.transport.outer(spread * self.rng.standard_normal(len(self.guide.outer_mean)))[0]
                if state := self._state_if_possible(outer, spread):
                    return state
            except FAILURES:
                continue
        raise ConvergenceError("The sampler found no starting point at which all observations have a density.")

    @abstractmethod
    def _state_if_possible(self, outer: np.ndarray, spread: float) -> ChainState | None: ...

    @abstractmethod
    def advance(self, state: ChainState, rng: np.random.Generator, learning: bool) -> tuple[ChainState, Transition]:
        """Move a chain once. Only `learning`, which adapts the scales, changes the kernel."""

    @abstractmethod
    def latent(self, state: ChainState, rng: np.random.Generator) -> np.ndarray:
        """Return a latent vector that goes with a chain's state."""
