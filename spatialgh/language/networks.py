"""Networks as arrays: their inputs' features, and an ensemble's weights."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spatialgh.compiled import in_batches
from spatialgh.executables import cached_jit
from spatialgh.storage.kinds import stored

BATCH = 4096


def _state(network: NeuralNetwork) -> dict[str, Any]:
    layers = {
        f"layer_{k}": {"weights": weights, "biases": biases} for k, (weights, biases) in enumerate(network.layers)
    }
    return network._asdict() | {"layers": layers}


def _restored(state: dict[str, Any]) -> NeuralNetwork:
    layers = [(layer["weights"], layer["biases"]) for layer in state["layers"].values()]
    return NeuralNetwork(state["centre"], state["gain"], state["frequencies"], layers)


@stored("network", state=_state, restore=_restored)
class NeuralNetwork(NamedTuple):
    """Multilayer perceptrons on the same features, in single precision.

    Attributes
    ----------
    centre, gain
        The inputs are standardised as (x - centre) gain.
    frequencies
        (inputs, waves). The features are the standardised inputs, and the sines and cosines of their waves.
    layers
        For each, (members, ins, outs) weights and (members, outs) biases. Empty before training.
    """

    centre: np.ndarray
    gain: np.ndarray
    frequencies: np.ndarray
    layers: Any = ()

    @property
    def members(self) -> int:
        return len(self.layers[0][0]) if self.layers else 1

    def standardised(self, inputs: np.ndarray) -> np.ndarray:
        return ((inputs - self.centre) * self.gain).astype(np.float32)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """Return the (members, outputs, rows) values at standardised inputs."""
        function, size = partial(_outputs, self.layers, self.frequencies), BATCH if len(inputs) > 512 else 512
        return in_batches(function, len(inputs), size, lambda rows: (inputs[rows],)).astype(float)

    def member(self, index: int) -> NeuralNetwork:
        return self._replace(layers=jax.tree.map(lambda array: array[index : index + 1], self.layers))


def features(frequencies: Any, inputs: Any) -> jax.Array:
    if not frequencies.shape[1]:
        return inputs
    angles = jnp.matmul(inputs, frequencies, precision="highest")
    return jnp.concatenate([inputs, jnp.sin(angles), jnp.cos(angles)], axis=-1)


def forward(layers: Any, x: Any, norms: Any = ()) -> jax.Array:
    """Return one member's (rows, outputs) values. `norms` are each layer's gain and shift in batch normalisation."""
    for index, (weights, bias) in enumerate(layers[:-1]):
        x = x @ weights + bias
        if norms:
            x = jax.nn.standardize(x, 0, epsilon=1e-5) * norms[index][0] + norms[index][1]
        x = jax.nn.silu(x)
    return x @ layers[-1][0] + layers[-1][1]


def folded(layers: Any, x: Any, norms: Any) -> list[Any]:
    """Return plain layers that do what batch normalisation does on the batch `x`."""
    plain = []
    for (weights, bias), (gain, shift) in zip(layers[:-1], norms, strict=True):
        sums = x @ weights + bias
        factor = gain * jax.lax.rsqrt(sums.var(0) + 1e-5)
        plain.append((weights * factor, (bias - sums.mean(0)) * factor + shift))
        x = jax.nn.silu(x @ plain[-1][0] + plain[-1][1])
    return [*plain, layers[-1]]


@cached_jit()
def _outputs(layers: Any, frequencies: Any, inputs: Any) -> jax.Array:
    x = features(frequencies, inputs)
    return jax.lax.map(lambda member: forward(member, x).T, layers)
