"""One round of Adam's steps for each member of an ensemble."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from spatialgh.compiled import in_float64
from spatialgh.executables import cached_jit
from spatialgh.language.networks import features, forward
from spatialgh.neural.loss import guarded
from spatialgh.neural.schedule import Training

FEWEST_STEPS, MOST_STEPS = 20, 2000  # in a round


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


class Batches(NamedTuple):
    """Each part's rows in one step, the steps in a round, and the rounds if their number is set."""

    sizes: list[int]
    steps: int
    rounds: int | None

    @classmethod
    def of(cls, parts: Sequence[Part], training: Training) -> Batches:
        total = sum(part.rows.shape[1] for part in parts)
        sizes = [max(round(part.rows.shape[1] * min(training.batch_size / total, 1)), 1) for part in parts]
        epoch = ceil(total / sum(sizes))
        steps = int(np.clip(epoch, FEWEST_STEPS, MOST_STEPS))
        if training.epochs is None:
            return cls(sizes, steps, None)
        steps = min(steps, training.epochs * epoch)
        return cls(sizes, steps, ceil(training.epochs * epoch / steps))

    def drawn(self, rows: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        """Draw a round's (steps, size) batches from each part's rows."""
        batches = []
        for available, size in zip(rows, self.sizes, strict=True):
            orders = [rng.permutation(available) for _ in range(ceil(self.steps * size / len(available)))]
            batches.append(np.concatenate(orders)[: self.steps * size].reshape(self.steps, size))
        return batches


class Members:
    """Each member's weights and Adam's moments. Arrays of `weights` have the members on their first axis."""

    def __init__(self, parts: Sequence[Part], frequencies: list[np.ndarray], weights: Any, training: Training) -> None:
        self.parts, self.frequencies, self.decay = parts, frequencies, np.float32(training.weight_decay)
        self.inputs, self.data = jax.device_put(([part.inputs for part in parts], [part.data for part in parts]))
        singles = (jax.tree.map(lambda array, k=k: array[k], weights) for k in range(training.members))
        self.states = [(single, _adam(0.0, 0.0).init(single)) for single in singles]

    def descended(
        self, batches: Batches, rates: np.ndarray, data: Sequence[Any] | None, rng: np.random.Generator
    ) -> Any:
        """Train one more round, on any new `data`, and return its average weights. Two members train at a time."""
        self.data = jax.device_put(list(data)) if data else self.data
        fixed = self.frequencies, self.inputs, self.data

        @in_float64
        def run(state: Any, rows: list[np.ndarray], seed: Any) -> Any:
            losses = tuple(part.loss for part in self.parts)
            return jax.block_until_ready(descend(losses, state, *fixed, rows, np.float32(rates), self.decay, seed))

        with ThreadPoolExecutor(2) as pool:
            futures = []
            for member, state in enumerate(self.states):
                rows = batches.drawn([part.rows[member] for part in self.parts], rng)
                futures.append(pool.submit(run, state, rows, rng.integers(2**31)))
            self.states, means = map(list, zip(*(future.result() for future in futures), strict=True))
        return jax.tree.map(lambda *arrays: np.stack(arrays), *means)


def _adam(rate: Any, decay: Any) -> Any:
    def matrices(weights: Any) -> Any:
        return jax.tree.map(lambda array: array.ndim == 2, weights)

    return optax.adamw(rate, b2=0.99, weight_decay=decay, mask=matrices)


@cached_jit(static_argnums=0)
def descend(
    losses: tuple[Callable[..., Any], ...],
    state: Any,
    frequencies: Any,
    inputs: Any,
    data: Any,
    rows: Any,
    rates: Any,
    decay: Any,
    seed: Any,
) -> tuple[Any, Any]:
    """Take one member's step at each of `rates`. Return its new weights and moments, and the weights' average."""

    def loss(weights: Any, rows: Any, key: Any) -> jax.Array:
        total: Any = 0.0
        for part_loss, part_inputs, part_data, batch in zip(losses, inputs, data, rows, strict=True):
            networks = zip(weights[0], frequencies, part_inputs, strict=True)
            outputs = [x if x is None else forward(w, features(f, x[batch]), norms) for (w, norms), f, x in networks]
            values = jax.tree.map(lambda array, batch=batch: array[batch], part_data)
            total += part_loss(*guarded((outputs, weights[1])), values, key).sum()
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
