"""Minibatch training of ensembles of networks.

Training goes in rounds of about one epoch. What is judged and kept after a round is the average of its weights.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from spatialgh.executables import cached_jit
from spatialgh.language.networks import NeuralNetwork, features, folded
from spatialgh.language.neural import Neural
from spatialgh.neural.descent import Batches, Members, Part
from spatialgh.neural.schedule import Schedule, Training
from spatialgh.progress import working

NORMALISING_ROWS = 8192


type Judge = Callable[[list[NeuralNetwork], Any], tuple[float, Sequence[Any] | None]]
"""It takes the networks and the members' extra parameters, and gives the validation loss and any new `data`."""


class Trainer:
    """Trains an ensemble, whose members differ in their first weights and in the order of their batches."""

    def __init__(
        self, shapes: Mapping[Neural, tuple[NeuralNetwork, int]], training: Training, rng: np.random.Generator
    ) -> None:
        """`shapes` has each network untrained, with its number of outputs."""
        self.training, self.rng, self.history = training, rng, list[tuple[float, float]]()
        self.networks = [network for network, _ in shapes.values()]
        self.weights = [self._first_weights(term, *shape) for term, shape in shapes.items()]

    def _first_weights(self, term: Neural, network: NeuralNetwork, outputs: int) -> Any:
        """Draw the first weights. The last layer is 0, so that training starts from what the data suggest."""
        members, (inputs, waves) = self.training.members, network.frequencies.shape
        layers, widths = list[Any](), [inputs + 2 * waves, *term.hidden, outputs]
        for ins, outs in pairwise(widths):
            spread = 1.0 if not layers else 0.1  # the first layer's bends are spread over the data
            matrix = self.rng.normal(0, (2 / ins) ** 0.5, (members, ins, outs))
            layers.append((matrix, self.rng.normal(0, spread, (members, outs))))
        layers[-1] = 0 * layers[-1][0], 0 * layers[-1][1]
        norms = [(np.ones((members, width)), np.zeros((members, width))) for width in term.hidden if term.batch_norm]
        return jax.tree.map(lambda array: array.astype(np.float32), (layers, norms))

    def train(self, parts: Sequence[Part], judge: Judge, extra: Any = (), start: float = 1.0) -> list[NeuralNetwork]:
        """Train on from the present weights, at `start` times the learning rate, and return the best networks."""
        training, batches = self.training, Batches.of(parts, self.training)
        schedule = Schedule(start * training.learning_rate, batches.steps, batches.rounds)
        weights = self.weights, jax.tree.map(lambda v: np.tile(v, (training.members, 1)).astype(np.float32), extra)
        members = Members(parts, [network.frequencies for network in self.networks], weights, training)
        with working("Training", batches.rounds) as advance:
            while True:
                networks = self._networks(weights[0], parts)
                score, fresh = judge(networks, weights[1])
                self.history.append((schedule.rate, score))
                rates = schedule.rates
                if schedule.record(score):
                    self.weights, self.networks = weights[0], networks
                if schedule.finished:
                    return self.networks
                weights = members.descended(batches, rates, fresh, self.rng)
                advance()

    def _networks(self, weights: Any, parts: Sequence[Part]) -> list[NeuralNetwork]:
        networks = []
        for index, (network, (layers, norms)) in enumerate(zip(self.networks, weights, strict=True)):
            if norms:
                inputs = np.concatenate([part.inputs[index] for part in parts if part.inputs[index] is not None])
                rows = np.random.default_rng(0).permutation(len(inputs))[:NORMALISING_ROWS]
                layers = jax.tree.map(np.asarray, _folded(layers, network.frequencies, inputs[rows], norms))
            networks.append(network._replace(layers=layers))
        return networks


@cached_jit()
def _folded(layers: Any, frequencies: Any, inputs: Any, norms: Any) -> Any:
    return jax.vmap(folded, (0, None, 0))(layers, features(frequencies, inputs), norms)
