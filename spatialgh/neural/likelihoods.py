"""A model's likelihoods as losses of its networks' outputs."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.executables import cached_jit
from spatialgh.language.networks import NeuralNetwork
from spatialgh.language.neural import NetworkOutput
from spatialgh.neural.loss import tempered


class Wiring(NamedTuple):
    """Which output of which network gives one of a likelihood's known values, after a scale and a shift."""

    network: int
    output: int
    known: int
    shift: float
    scale: float


@dataclass(frozen=True)
class RowLoss:
    """The loss of each row of the likelihood with the number `column`. It is hashable, so that JAX compiles it once."""

    form: LikelihoodForm
    column: int
    wirings: tuple[Wiring, ...]

    def __call__(self, outputs: Any, constants: Any, data: Any, key: Any) -> jax.Array:
        """The predictors are moved by any free `constants`, and are drawn if `data` has their covariance's root."""
        eta = data["eta"]
        known = self.with_outputs(list(data["known"].T), [x if x is None else x.astype(eta.dtype) for x in outputs])
        if constants:
            eta += constants[self.column] * data["units"]
        if "root" in data:
            eta += jnp.matvec(data["root"], jax.random.normal(key, data["root"].shape[::2]))
        return data["weights"] * tempered(-self.form.log_densities(eta.T, known, data["record"]))

    def with_outputs(self, known: Any, outputs: Any) -> Any:
        """Put the networks' (rows, outputs) outputs into the known values, in place."""
        for wiring in self.wirings:
            known[wiring.known] = wiring.shift + wiring.scale * outputs[wiring.network][:, wiring.output]
        return known


_row_losses = cached_jit(static_argnums=0)(RowLoss.__call__)


class TrainingLikelihood:
    """One likelihood, as the trainer sees it. `validates` marks the rows that are held out."""

    def __init__(self, resolved: ResolvedModel, index: int, validates: np.ndarray) -> None:
        layout, likelihood = resolved.layout, resolved.likelihoods[index]
        rows, wirings = likelihood.predictors.outputs, []
        self.inputs: list[Any] = [None] * len(layout.networks)
        for number, network in enumerate(layout.networks):
            for output, key in enumerate(layout.outputs(network)):
                if key in rows and isinstance(term := layout.resolved_terms[key], NetworkOutput):
                    wirings.append(Wiring(number, output, rows[key], float(term.shift), float(term.scale)))
            if any(wiring.network == number for wiring in wirings):
                self.inputs[number] = layout.inputs(network, likelihood.table)
        self.likelihood, self.validates = likelihood, validates
        self.loss = RowLoss(likelihood.form, index, tuple(wirings))

    def data(self, eta: np.ndarray, **more: np.ndarray) -> dict[str, Any]:
        """Return what `RowLoss` takes, with the rows on the first axes."""
        known, record, weights = self.likelihood.data
        return {"known": known.T, "eta": eta.T, "record": record, "weights": weights, **more}

    def outputs(self, networks: list[NeuralNetwork], rows: Any) -> list[Any]:
        """Return each network's (rows, outputs) mean over its members."""
        pairs = zip(networks, self.inputs, strict=True)
        return [None if x is None else network.outputs(x[rows]).mean(0).T for network, x in pairs]

    def validation_losses(self, loss: RowLoss, outputs: list[Any], constants: Any, data: Any) -> np.ndarray:
        return np.asarray(_row_losses(loss, outputs, constants, jax.tree.map(lambda a: a[self.validates], data), None))

    def given(self, outputs: list[Any]) -> Likelihood:
        """Return the likelihood of the training rows at these outputs."""
        predictors, weights = self.likelihood.predictors, self.likelihood.weights
        known = self.loss.with_outputs(predictors.known.copy(), outputs)
        return replace(self.likelihood, predictors=predictors.with_known(known), weights=weights * ~self.validates)
