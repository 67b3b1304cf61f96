"""Training a model's networks together with its other unknowns.

The networks first train alone, with every other predictor a free constant. Then rounds of minibatches alternate
with Laplace's method for the rest. A batch's latent predictors are drawn from their posterior given the networks,
so by Fisher's identity its gradient estimates the marginal likelihood's, exactly so if that posterior is Gaussian.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.likelihood import LARGEST_LOSS, Likelihood
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError, InputError
from spatialgh.inference.cubature import cubature
from spatialgh.inference.fitting import Start, begin_search, explained
from spatialgh.inference.marginal_posterior import find_mode
from spatialgh.inference.spectral import square_root
from spatialgh.language.networks import NeuralNetwork
from spatialgh.language.neural import NetworkOutput
from spatialgh.neural.descent import Part
from spatialgh.neural.loss import tempered
from spatialgh.neural.minibatch import Trainer
from spatialgh.neural.schedule import Training

FEWEST_ROWS = 20


@dataclass(frozen=True)
class RowLoss:
    """The loss of one observed column, whose known values hold networks' outputs.

    `places` has, for each output: its network, its place there, its row of the known values, its shift and its scale.
    """

    form: LikelihoodForm
    column: int
    places: tuple[tuple[int, int, int, float, float], ...]

    def __call__(self, outputs: Any, extra: Any, data: Any, key: Any) -> jax.Array:
        known, leaves = list(data["known"].T), data["leaves"]
        for network, output, row, shift, scale in self.places:
            known[row] = shift + scale * outputs[network][:, output].astype(leaves.dtype)
        if extra:
            leaves += extra[self.column] * data["units"]
        if "root" in data:
            leaves += jnp.matvec(data["root"], jax.random.normal(key, data["root"].shape[::2]))
        return data["weights"] * tempered(-self.form.log_densities(leaves.T, known, data["record"]))


_row_losses = jax.jit(RowLoss.__call__, static_argnums=0)


class TrainingLikelihood:
    """One likelihood, as the trainer sees it."""

    def __init__(self, resolved: ResolvedModel, index: int, held: np.ndarray) -> None:
        layout, self.likelihood = resolved.layout, resolved.likelihoods[index]
        self.held, own, places = held, self.likelihood.predictors, []
        for number, network in enumerate(layout.networks):
            for output, key in enumerate(layout.outputs(network)):
                if key in own.outputs and isinstance(bound := layout.resolved_terms[key], NetworkOutput):
                    places.append((number, output, own.outputs[key], float(bound.shift), float(bound.scale)))
        self.loss, used = RowLoss(self.likelihood.form, index, tuple(places)), {place[0] for place in places}
        table = self.likelihood.table
        self.inputs: list[Any] = [
            layout.inputs(key, table) if k in used else None for k, key in enumerate(layout.networks)
        ]

    def data(self, leaves: np.ndarray, **more: np.ndarray) -> dict[str, Any]:
        own = self.likelihood
        return {
            "known": own.predictors.known.T,
            "leaves": leaves.T,
            "record": own.record,
            "weights": own.weights,
            **more,
        }

    def outputs(self, networks: list[NeuralNetwork], rows: Any) -> list[Any]:
        """Each network's (rows, outputs) mean over its members."""
        return [
            x if x is None else own.outputs(x[rows]).mean(0).T for own, x in zip(networks, self.inputs, strict=True)
        ]

    def losses(self, loss: RowLoss, outputs: list[Any], extra: Any, data: Any) -> np.ndarray:
        """Of the validation rows."""
        return np.asarray(_row_losses(loss, outputs, extra, jax.tree.map(lambda a: a[self.held], data), None))

    def given(self, outputs: list[Any]) -> Likelihood:
        """The likelihood of the training rows at these outputs."""
        known = self.likelihood.predictors.known.copy()
        for network, output, row, shift, scale in self.loss.places:
            known[row] = shift + scale * outputs[network][:, output]
        own = self.likelihood
        return replace(own, predictors=own.predictors.with_known(known), weights=own.weights * ~self.held)


class NetworksAlone:
    """The first stage: no copula, and a free constant in each leaf."""

    def __init__(self, resolved: ResolvedModel, columns: list[TrainingLikelihood]) -> None:
        self.columns, self.losses, self.data = columns, [], []
        latent, outer = resolved.layout.start()
        for column in columns:
            form, predictors = column.loss.form, column.likelihood.predictors
            plain = LikelihoodForm(form.family, form.names[:-2], form.trees[:-2]) if form.copula else form
            self.losses.append(replace(column.loss, form=plain))
            units = np.array([abs(matrix[:, :-1]).max(1).toarray().ravel() for matrix in predictors.matrices])
            units[list(predictors.latent)] /= 10  # an inner effect's unit is its wide prior's
            self.data.append(column.data(predictors.linear_predictors(latent, outer), units=units.T))
        self.extra = [np.zeros(data["leaves"].shape[1]) for data in self.data]

    def __call__(self, networks: list[NeuralNetwork], extra: Any) -> tuple[float, None]:
        rows, means = zip(self.columns, self.losses, self.data, strict=True), [values.mean(0) for values in extra]
        return np.concatenate(
            [c.losses(loss, c.outputs(networks, c.held), means, data) for c, loss, data in rows]
        ).mean(), None


class NetworksWithFields:
    """The second stage. The validation rows are hidden from the fields too, and scored by their predictions."""

    def __init__(self, resolved: ResolvedModel, columns: list[TrainingLikelihood]) -> None:
        self.resolved, self.columns, self.start = resolved, columns, Start(*resolved.layout.start())

    def __call__(self, networks: list[NeuralNetwork], _: Any) -> tuple[float, list[Any]]:
        outputs = [column.outputs(networks, slice(None)) for column in self.columns]
        resolved = self.resolved.with_likelihoods([c.given(own) for c, own in zip(self.columns, outputs, strict=True)])
        objective, outer = begin_search(resolved, self.start.latent, self.start.outer, 1e-2)
        point, covariance = find_mode(objective, outer, self.start.covariance, tolerance=0.5)
        self.start, data, losses = Start(point.mode, point.outer, covariance), [], []
        for column, design, own in zip(self.columns, resolved.designs, outputs, strict=True):
            predictors = column.likelihood.predictors
            leaves, inner = predictors.linear_predictors(point.mean, point.outer), list(predictors.inner)
            root = np.zeros((*leaves.T.shape, len(inner)))
            root[:, inner] = square_root(design.covariances(point.covariance))
            data.append(column.data(leaves, root=root))
            nodes, weights = cubature(len(predictors.latent), 48)
            held = [values if values is None else values[column.held] for values in own]
            moved = (leaves + (root[..., : len(node)] @ node).T for node in nodes)
            each = [column.losses(column.loss, held, (), column.data(values)) for values in moved]
            losses.append(-logsumexp(-np.array(each), 0, weights[:, None]))
        return np.concatenate(losses).mean(), data


def trained(resolved: ResolvedModel, training: Training, seed: int) -> tuple[ResolvedModel, np.ndarray]:
    """The problem with its networks trained, and each round's learning rate and validation loss."""
    layout, rng = resolved.layout, np.random.default_rng(seed)
    columns = [
        TrainingLikelihood(resolved, index, held) for index, held in enumerate(_held_out(resolved, training, rng))
    ]
    terms: dict[Any, str] = {layout.terms[layout.outputs(key)[0]]: key for key in layout.networks}
    trainer = Trainer({t: (layout.networks[key], len(layout.outputs(key))) for t, key in terms.items()}, training, rng)

    def parts(losses: list[RowLoss], data: list[Any]) -> list[Part]:
        rows = (np.tile(np.flatnonzero(~column.held), (training.members, 1)) for column in columns)
        return [Part(*part) for part in zip(losses, (column.inputs for column in columns), data, rows, strict=True)]

    with np.errstate(all="ignore"), explained():
        alone = NetworksAlone(resolved, columns)
        networks = trainer.train(parts(alone.losses, alone.data), alone, alone.extra)
        if any(not isinstance(term, NetworkOutput) for term in layout.resolved_terms.values()):
            together = NetworksWithFields(resolved, columns)
            data = together(networks, ())[1]
            networks = trainer.train(parts([column.loss for column in columns], data), together, start=0.3)
        elif training.members > 1:
            networks = _agreeing(networks, alone)
    layout = replace(layout, networks=dict(zip(layout.networks, networks, strict=True)))
    resolved = resolved.with_layout(layout)
    for part in resolved.likelihoods:
        if not np.median(part.by_row(part.predictors.linear_predictors(*layout.start()))) > -1e6 * LARGEST_LOSS:
            raise ConvergenceError(
                f"Training found nothing near the values of {part.name}. A network in two observed columns is the "
                "same value in both: give each its own output, as in network['a']."
            )
    return resolved, np.array(trainer.history)


def _agreeing(networks: list[NeuralNetwork], judge: NetworksAlone) -> list[NeuralNetwork]:
    """The best member alone, if the members' mean is worse than a typical one: a mixture's labels can switch."""
    extra, members = [values[None] for values in judge.extra], range(networks[0].members)
    singles = [[network.member(index) for network in networks] for index in members]
    scores = [judge(single, extra)[0] for single in singles]
    return networks if judge(networks, extra)[0] < np.mean(scores) + 0.01 else singles[np.argmin(scores)]


def _held_out(resolved: ResolvedModel, training: Training, rng: np.random.Generator) -> list[np.ndarray]:
    found, chosen = [], training.validation
    for table in (likelihood.table for likelihood in resolved.likelihoods):
        if isinstance(chosen, str):
            flags = table.numbers(chosen) if chosen in table else np.zeros(len(table))
            table.refuse(~np.isin(flags, [0, 1]), chosen, "is neither true nor false")
            found.append(flags == 1)
        else:
            found.append(rng.permutation(len(table)) < max(chosen * len(table), 5))
    held = np.concatenate(found)
    if len(held) < FEWEST_ROWS or not held.any() or any(own.all() for own in found):
        raise InputError(
            f"A network needs at least {FEWEST_ROWS} rows, some to train on and some to validate on. "
            f"With validation={chosen!r}, {held.sum():,} of {len(held):,} validate."
        )
    return found
