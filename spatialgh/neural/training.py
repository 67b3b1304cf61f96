"""Training a model's networks together with its other unknowns.

The networks first train alone, with every other predictor a free constant. Then rounds of minibatches alternate
with Laplace's method for the rest. A batch's latent predictors are drawn from their posterior given the networks,
so by Fisher's identity its gradient estimates the marginal likelihood's, exactly so if that posterior is Gaussian.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.likelihood import LARGEST_LOSS
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError, InputError
from spatialgh.inference.cubature import cubature
from spatialgh.inference.failures import explaining
from spatialgh.inference.fitting import Start, begin_search
from spatialgh.inference.marginal_posterior import find_mode
from spatialgh.inference.placement import placed_from_the_start
from spatialgh.inference.spectral import square_root
from spatialgh.language.networks import NeuralNetwork
from spatialgh.language.neural import NetworkOutput
from spatialgh.neural.descent import Part
from spatialgh.neural.likelihoods import RowLoss, TrainingLikelihood
from spatialgh.neural.minibatch import Trainer
from spatialgh.neural.schedule import Training

FEWEST_ROWS = 20


class NetworksAlone:
    """The judge of the first stage, which has no copula, and a free constant in each linear predictor."""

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
        self.constants = [np.zeros(data["eta"].shape[1]) for data in self.data]

    def __call__(self, networks: list[NeuralNetwork], constants: Any) -> tuple[float, None]:
        means, losses = [values.mean(0) for values in constants], []
        for column, loss, data in zip(self.columns, self.losses, self.data, strict=True):
            losses.append(column.validation_losses(loss, column.outputs(networks, column.validates), means, data))
        return np.concatenate(losses).mean(), None


class NetworksWithFields:
    """The judge of the second stage. The validation rows are hidden from the fields too, and then predicted."""

    def __init__(self, resolved: ResolvedModel, columns: list[TrainingLikelihood]) -> None:
        self.resolved, self.columns, self.start = resolved, columns, Start(*resolved.layout.start())

    def __call__(self, networks: list[NeuralNetwork], _: Any) -> tuple[float, list[Any]]:
        outputs = [column.outputs(networks, slice(None)) for column in self.columns]
        resolved = self.resolved.with_likelihoods(
            list(map(TrainingLikelihood.given, self.columns, outputs, strict=True))
        )
        objective, outer = begin_search(resolved, self.start.latent, self.start.outer, 1e-2)
        point, covariance = find_mode(objective, outer, self.start.covariance, tolerance=0.5)
        self.start, data, losses = Start(point.mode, point.outer, covariance), [], []
        for column, design, at_all_rows in zip(self.columns, resolved.designs, outputs, strict=True):
            predictors = column.likelihood.predictors
            eta, inner = predictors.linear_predictors(point.mean, point.outer), list(predictors.inner)
            root = np.zeros((*eta.T.shape, len(inner)))
            root[:, inner] = square_root(design.covariances(point.covariance))
            data.append(column.data(eta, root=root))
            nodes, weights = cubature(len(predictors.latent), 48)
            held_out = [None if values is None else values[column.validates] for values in at_all_rows]
            at_nodes = (column.data(eta + (root[..., : len(node)] @ node).T) for node in nodes)
            by_node = [column.validation_losses(column.loss, held_out, (), at_node) for at_node in at_nodes]
            losses.append(-logsumexp(-np.array(by_node), 0, weights[:, None]))
        return np.concatenate(losses).mean(), data


def trained(resolved: ResolvedModel, training: Training, seed: int) -> tuple[ResolvedModel, np.ndarray]:
    """Return the model with its networks trained, and each round's learning rate and validation loss."""
    if placed := placed_from_the_start(resolved, resolved.layout.start()[0]):
        resolved = resolved.with_layout(placed[0])
    layout, rng = resolved.layout, np.random.default_rng(seed)
    held_out = _held_out(resolved, training, rng)
    columns = [TrainingLikelihood(resolved, index, validates) for index, validates in enumerate(held_out)]
    terms: dict[Any, str] = {layout.terms[layout.outputs(key)[0]]: key for key in layout.networks}
    trainer = Trainer({t: (layout.networks[key], len(layout.outputs(key))) for t, key in terms.items()}, training, rng)

    def parts(losses: list[RowLoss], data: list[Any]) -> list[Part]:
        rows = (np.tile(np.flatnonzero(~column.validates), (training.members, 1)) for column in columns)
        return [Part(*part) for part in zip(losses, (column.inputs for column in columns), data, rows, strict=True)]

    with np.errstate(all="ignore"), explaining(resolved):
        alone = NetworksAlone(resolved, columns)
        networks = trainer.train(parts(alone.losses, alone.data), alone, alone.constants)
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
    """Keep only the best member if the members' mean is worse than a typical one, as when a mixture's labels switch."""
    constants, members = [values[None] for values in judge.constants], range(networks[0].members)
    singles = [[network.member(index) for network in networks] for index in members]
    scores = [judge(single, constants)[0] for single in singles]
    return networks if judge(networks, constants)[0] < np.mean(scores) + 0.01 else singles[np.argmin(scores)]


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
    if len(held) < FEWEST_ROWS or not held.any() or any(map(np.all, found)):
        raise InputError(
            f"A network needs at least {FEWEST_ROWS} rows, some to train on and some to validate on. "
            f"With validation={chosen!r}, {held.sum():,} of {len(held):,} validate."
        )
    return found
