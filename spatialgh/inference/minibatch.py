"""Minibatch training of ensembles of networks: Adam, a schedule, and early stopping.

Training goes in rounds of about one epoch. What is judged and kept after a round is the average of its weights.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from spatialgh.compiled import jit
from spatialgh.errors import ConvergenceError, InputError
from spatialgh.inference.loss import guarded
from spatialgh.progress import working
from spatialgh.terms.networks import Network, features, folded, forward
from spatialgh.terms.neural import Neural

MOST_ROUNDS = 3000
CUTS, CUT = 3, 0.3  # of the learning rate, before a plateau ends training
LEAST_GAIN = 1e-4  # in the mean validation loss
NORMALISING_ROWS = 8192


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a model's networks are trained.

    Attributes
    ----------
    members
        The size of the ensemble. Its spread stands for the uncertainty in the weights.
    validation
        The share of the rows that is held out to stop training, or a column that is true in those rows.
    epochs
        By default the learning rate is cut whenever the validation loss stalls, and training ends when that no
        longer helps. With a number, it falls along a cosine over that many epochs. The best weights are kept.
    """

    members: int = 5
    validation: float | str = 0.1
    epochs: int | None = None
    batch_size: int = 256
    learning_rate: float = 3e-3
    weight_decay: float = 1e-2

    def __post_init__(self) -> None:
        counts = self.members, self.batch_size, 1 if self.epochs is None else self.epochs
        if not all(isinstance(count, int | np.integer) and count > 0 for count in counts) or self.members > 100:
            raise InputError(f"members (up to 100), batch_size and epochs are positive whole numbers in {self}.")
        share = 0.1 if isinstance(self.validation, str) else self.validation
        if not (0 < share < 1 and 0 < self.learning_rate < np.inf and 0 <= self.weight_decay < np.inf):
            raise InputError(f"validation is a share or a column, and the learning rate is positive, in {self}.")

    @property
    def columns(self) -> list[str]:
        return [self.validation] if isinstance(self.validation, str) else []


class Part(NamedTuple):
    """Rows that share a loss.

    Attributes
    ----------
    loss
        A hashable function of the networks' (rows, outputs) outputs, the extra parameters, a batch of `data` and a
        random key. It gives each row's loss.
    inputs, data
        Each network's standardised inputs, and any arrays. The rows are on their first axes.
    rows
        (members, n): those that each member trains on.
    """

    loss: Any
    inputs: list[np.ndarray]
    data: Any
    rows: np.ndarray


Judge = Callable[[list[Network], Any], tuple[float, Sequence[Any] | None]]
"""Of the networks and the members' extra parameters: the validation loss, and any new `data` for each part."""


class Trainer:
    """Members differ in their first weights and in the order of their batches."""

    def __init__(
        self, shapes: Mapping[Neural, tuple[Network, int]], training: Training, rng: np.random.Generator
    ) -> None:
        """`shapes` has each network untrained, with its number of outputs."""
        self.training, self.rng, self.history = training, rng, list[tuple[float, float]]()
        self.networks = [network for network, _ in shapes.values()]
        self.weights = [self._first_weights(term, *shape) for term, shape in shapes.items()]

    def _first_weights(self, term: Neural, network: Network, outputs: int) -> Any:
        """The last layer is 0, so that training starts from what the data suggest."""
        members, (inputs, waves) = self.training.members, network.frequencies.shape
        layers, widths = list[Any](), [inputs + 2 * waves, *term.hidden, outputs]
        for ins, outs in pairwise(widths):
            spread = 1.0 if not layers else 0.1  # the first layer's bends are spread over the data
            layers.append(
                (
                    self.rng.normal(0, (2 / ins) ** 0.5, (members, ins, outs)),
                    self.rng.normal(0, spread, (members, outs)),
                )
            )
        layers[-1] = 0 * layers[-1][0], 0 * layers[-1][1]
        norms = [(np.ones((members, width)), np.zeros((members, width))) for width in term.hidden if term.batch_norm]
        return jax.tree.map(lambda array: array.astype(np.float32), (layers, norms))

    def train(self, parts: Sequence[Part], judge: Judge, extra: Any = (), start: float = 1.0) -> list[Network]:
        """The best networks, from the present weights and `start` times the learning rate."""
        training, total = self.training, sum(part.rows.shape[1] for part in parts)
        sizes = [max(round(part.rows.shape[1] * min(training.batch_size / total, 1)), 1) for part in parts]
        epoch = -(-total // sum(sizes))
        steps = min(int(np.clip(epoch, 20, 2000)), (training.epochs or MOST_ROUNDS) * epoch)
        rounds = -(-training.epochs * epoch // steps) if training.epochs else MOST_ROUNDS
        weights = self.weights, jax.tree.map(lambda v: np.tile(v, (training.members, 1)).astype(np.float32), extra)
        states = [jax.tree.map(lambda array, k=k: array[k], weights) for k in range(training.members)]
        states = [(own, _adam(0.0, 0.0).init(own)) for own in states]
        losses, frequencies = tuple(part.loss for part in parts), [network.frequencies for network in self.networks]
        inputs, data = jax.device_put(([part.inputs for part in parts], [part.data for part in parts]))
        best, stalled, cuts, patience = np.inf, 0, 0, int(np.clip(400 // steps, 3, 12))
        with working("Training", rounds if training.epochs else None) as advance:
            for index in range(rounds + 1):
                networks = self._networks(weights[0], parts)
                score, fresh = judge(networks, weights[1])
                rate = (1 + np.cos(np.pi * index / rounds)) / 2 if training.epochs else CUT**cuts
                self.history.append((rate := start * rate * training.learning_rate, score))
                stalled = 0 if score < best - LEAST_GAIN else stalled + 1
                if score < best or not index:
                    best, self.weights, self.networks = np.nan_to_num(score, nan=np.inf), weights[0], networks
                if stalled >= patience and not training.epochs:
                    stalled, cuts = 0, cuts + 1
                if cuts > CUTS or (training.epochs and index == rounds):
                    return self.networks
                data, means = jax.device_put(list(fresh)) if fresh else data, []
                rates = rate * (np.linspace(0.05, 1, steps) if not index else np.ones(steps))
                for member, state in enumerate(states):
                    rows = [
                        self._batches(part.rows[member], steps, size) for part, size in zip(parts, sizes, strict=True)
                    ]
                    noise = np.float32(rates), np.float32(training.weight_decay), self.rng.integers(2**31)
                    states[member], mean = descend(losses, state, frequencies, inputs, data, rows, *noise)
                    means.append(mean)
                weights = jax.tree.map(lambda *arrays: np.stack(arrays), *means)
                advance()
        raise ConvergenceError(
            f"The validation loss still falls after {MOST_ROUNDS:,} rounds. Give sg.Training(epochs=)."
        )

    def _batches(self, rows: np.ndarray, steps: int, size: int) -> np.ndarray:
        orders = [self.rng.permutation(rows) for _ in range(-(-steps * size // len(rows)))]
        return np.concatenate(orders)[: steps * size].reshape(steps, size)

    def _networks(self, weights: Any, parts: Sequence[Part]) -> list[Network]:
        networks = []
        for index, (network, (layers, norms)) in enumerate(zip(self.networks, weights, strict=True)):
            if norms:
                inputs = np.concatenate([part.inputs[index] for part in parts if part.inputs[index] is not None])
                rows = np.random.default_rng(0).permutation(len(inputs))[:NORMALISING_ROWS]
                layers = jax.tree.map(np.asarray, _folded(layers, network.frequencies, inputs[rows], norms))
            networks.append(network._replace(layers=layers))
        return networks


def _adam(rate: Any, decay: Any) -> Any:
    def matrices(weights: Any) -> Any:
        return jax.tree.map(lambda array: array.ndim == 2, weights)

    return optax.adamw(rate, b2=0.99, weight_decay=decay, mask=matrices)


@jit()
def _folded(layers: Any, frequencies: Any, inputs: Any, norms: Any) -> Any:
    return jax.vmap(folded, (0, None, 0))(layers, features(frequencies, inputs), norms)


@jit(0)
def descend(
    losses: tuple[Hashable, ...],
    state: Any,
    frequencies: Any,
    inputs: Any,
    data: Any,
    rows: Any,
    rates: Any,
    decay: Any,
    seed: Any,
) -> tuple[Any, Any]:
    """One member's Adam steps, one for each of `rates`: its new weights and moments, and the weights' average."""

    def loss(weights: Any, rows: Any, key: Any) -> jax.Array:
        total: Any = 0.0
        for own_loss, own_inputs, own_data, batch in zip(losses, inputs, data, rows, strict=True):
            networks = zip(weights[0], frequencies, own_inputs, strict=True)
            outputs = [x if x is None else forward(w, features(f, x[batch]), norms) for (w, norms), f, x in networks]
            values = jax.tree.map(lambda array, batch=batch: array[batch], own_data)
            total += own_loss(*guarded((outputs, weights[1])), values, key).sum()  # type: ignore[operator]
        return total / sum(len(batch) for batch in rows)

    def step(carry: Any, batch: Any) -> Any:
        (weights, moments), total = carry
        gradient = optax.clip_by_global_norm(10.0).update(jax.grad(loss)(weights, *batch[1:]), optax.EmptyState())[0]
        updates, moments = _adam(batch[0], decay).update(gradient, moments, weights)
        weights = optax.apply_updates(weights, updates)
        return ((weights, moments), jax.tree.map(jnp.add, total, weights)), None

    batches = rates, rows, jax.random.split(jax.random.key(seed), len(rates))
    state, total = jax.lax.scan(step, (state, jax.tree.map(jnp.zeros_like, state[0])), batches)[0]
    return state, jax.tree.map(lambda array: array / len(rates), total)
