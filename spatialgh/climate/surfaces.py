"""Step two: each component is a regression on covariates, plus a Matern field, plus a station-level term."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from spatialgh.climate.coefficients import Coefficients
from spatialgh.climate.components import Rotation
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.network import Network
from spatialgh.climate.seasons import PENTADS
from spatialgh.climate.summaries import Summaries
from spatialgh.errors import ConvergenceError
from spatialgh.inference.optimise import Objective, find_mode
from spatialgh.progress import each
from spatialgh.sparse import Design, Factor
from spatialgh.tables import Table
from spatialgh.terms.effects import Constant, Linear
from spatialgh.terms.expressions import Column, Expression
from spatialgh.terms.observed import Observed
from spatialgh.terms.predictors import Predictors
from spatialgh.terms.priors import range_prior, sd_prior
from spatialgh.terms.problem import Problem
from spatialgh.terms.random import Matern

HYPERPARAMETERS = ("range_km", "field_sd", "station_sd")
VAGUE = 0.01  # a precision that gives a component an estimate at a station that says nothing about it


def component_problem(network: Network) -> Problem:
    """The model of one component, whose data are put in later. Its outer parameters are HYPERPARAMETERS."""
    table = network.standardised(network.stations)
    location: Expression = Constant(prior=dist.Normal(0.0, 10.0))
    if network.covariates:
        location += Linear(list(table.columns[2:]), prior=dist.Normal(0.0, 2.0))
    location += Matern(network.mesh, range=range_prior(network.shortest_range_km), sd=sd_prior(3))
    scale = (Column("error") ** 2 + Constant(prior=sd_prior(2)) ** 2) ** 0.5
    model = {"y": Observed(dist.Normal, loc=location, scale=scale, links={"scale": "identity"})}
    problem = Problem.of(model, table.assign(y=np.arange(len(table)), error=1.0))
    # A covariate that is at its mean at every station still needs its covariances with the field.
    size = problem.layout.size
    effects = sparse.csr_array(np.ones((size, 1 + len(network.covariates))))
    effects.resize((size, size))
    return problem.with_layout(problem.layout, (effects,))


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The fit of one quantity. `hyperparameters` are (components, 3)."""

    quantity: str
    marginal: Marginal
    network: Network
    summaries: Summaries
    rotation: Rotation
    hyperparameters: np.ndarray

    @classmethod
    def fit(cls, quantity: str, marginal: Marginal, network: Network, summaries: Summaries) -> "Surfaces":
        problem = component_problem(network)
        rotation = Rotation.of(marginal, summaries, network)
        precision, pull = rotation.applied(summaries)
        errors = np.linalg.inv(precision + VAGUE * np.eye(pull.shape[1]))
        found = []
        start = np.log([4 * network.shortest_range_km, 0.5, 0.5])
        components = list(zip(np.matvec(errors, pull).T, np.einsum("skk->ks", errors), strict=True))
        for estimates, variances in each(components, "Smoothing"):
            table = Table(problem.table.frame.assign(y=estimates, error=np.sqrt(variances)))
            objective = Objective(problem.with_values(table), problem.layout.start()[0])
            found.append(np.exp(find_mode(objective, start, tolerance=0.01)[0].outer))
        return cls(quantity, marginal, network, summaries, rotation, np.array(found))

    @cached_property
    def _problem(self) -> Problem:
        return component_problem(self.network)

    @cached_property
    def _priors(self) -> list[np.ndarray]:
        return [self._problem.structure.at(np.log(values)).values for values in self.hyperparameters]

    @property
    def _station_variances(self) -> np.ndarray:
        return self.hyperparameters[:, 2] ** 2

    @cached_property
    def _likelihood(self) -> tuple[np.ndarray, np.ndarray]:
        """The stations' precisions and pulls for the smooth part, with their own terms integrated out."""
        precision, pull = self.rotation.applied(self.summaries)
        discount = np.linalg.inv(np.eye(pull.shape[1]) + precision * self._station_variances)
        return discount @ precision, np.matvec(discount, pull)

    @cached_property
    def _factors(self) -> list[Factor]:
        """Each component's posterior precision, with the others taken as known only to within 1."""
        precision = self._likelihood[0]
        weights = 1 / np.einsum("skk->ks", np.linalg.inv(precision + np.eye(precision.shape[1]))) - 1
        grams = (self._problem.designs[0].gram(np.maximum(row, 0)[:, None, None]) for row in weights)
        return [self._problem.cholesky.factor(prior + gram) for prior, gram in zip(self._priors, grams, strict=True)]

    @cached_property
    def _covariances(self) -> list[np.ndarray]:
        return [factor.selected_inverse() for factor in self._factors]

    @cached_property
    def _mean(self) -> np.ndarray:
        """(latent, components): the mean of all components together, by preconditioned conjugate gradients."""
        (precision, pull), design = self._likelihood, self._problem.designs[0].design.stacked
        shape, priors = ((pull.shape[1], design.shape[1]), list(map(self._problem.pattern.multiplier, self._priors)))

        def times(x: np.ndarray) -> np.ndarray:
            coupled = design.T @ np.matvec(precision, design @ x.reshape(shape).T)
            return (
                np.array([prior(row) for prior, row in zip(priors, x.reshape(shape), strict=True)]) + coupled.T
            ).ravel()

        def precondition(x: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [factor.solve(row) for factor, row in zip(self._factors, x.reshape(shape), strict=True)]
            )

        system, inverse = (LinearOperator((np.prod(shape),) * 2, f, dtype=float) for f in (times, precondition))
        solution, failed = cg(system, (design.T @ pull).T.ravel(), rtol=1e-8, maxiter=2000, M=inverse)
        if failed:
            raise ConvergenceError("The coupled fields did not converge.")
        return solution.reshape(shape).T

    @cached_property
    def _shared_root(self) -> np.ndarray:
        return _root(self.summaries.shared)

    def _predictors(self, places: pd.DataFrame) -> Predictors:
        location = self._problem.model["y"].parameters["loc"]
        return Predictors.of(self._problem.layout, [location], Table(self.network.standardised(places)))

    def knows(self, phases: np.ndarray) -> np.ndarray:
        """Whether some station has data within about a week of these times of year."""
        near = (phases[..., None] * PENTADS).astype(int) + np.arange(-1, 2)
        return self.summaries.days[near % PENTADS].any(-1)

    def covers(self, places: pd.DataFrame) -> np.ndarray:
        return np.diff(self.network.mesh.projector(places).indptr) > 0

    def _own_terms(self, stations: np.ndarray) -> tuple[np.ndarray, ...]:
        """Given the smooth part u, a fitted station's components are gain u + offset + root times noise."""
        precision, pull = (part[stations] for part in self._likelihood)
        variances = self._station_variances
        gain = np.eye(len(variances)) - variances[:, None] * precision
        return gain, variances * pull, _root(gain * variances)

    def _smooth_part(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """(places, components) means and variances."""
        placed = design.on(self._problem.pattern)
        variances = [placed.covariances(values).ravel() for values in self._covariances]
        return design.stacked @ self._mean, np.column_stack(variances)

    @cached_property
    def _mixing(self) -> np.ndarray:
        """A root of the correlation between the components' errors at a new place.

        The rotation leaves some, above all between harmonics. It is that of the stations' own terms.
        """
        mean, variances = self._smooth_part(self._problem.designs[0].design)
        gain, offset, root = self._own_terms(np.arange(len(mean)))
        pulled = gain - np.eye(mean.shape[1])
        own = np.matvec(pulled, mean) + offset
        rest = root @ root.swapaxes(1, 2) + (pulled * variances[:, None]) @ pulled.swapaxes(1, 2)
        moments = own.T @ own + rest.sum(0) + 2 * np.diag(self._station_variances)
        return np.linalg.cholesky(moments) / np.sqrt(np.diag(moments))[:, None]

    def at(self, places: pd.DataFrame, station_term: bool) -> Coefficients:
        """At places inside the mesh. With the station term, a fitted station's id brings its own."""
        mean, variances = self._smooth_part(self._predictors(places).design)
        own, stations = self.network.matches(places, station_term)
        gain, offset, root = self._own_terms(stations)
        mean[own] = np.matvec(gain, mean[own]) + offset
        roots = self.rotation.matrix @ np.concatenate(
            [gain * np.sqrt(variances[own, None]) @ self._mixing, root], axis=2
        )
        sds = np.sqrt(variances + station_term * self._station_variances)
        mean = self.rotation.centre + mean @ self.rotation.matrix.T
        return Coefficients(mean, sds, self._mixing, self.rotation.matrix, self._shared_root, own, roots)

    def sampler(self, count: int, station_term: bool, rng: np.random.Generator) -> Any:
        """A function of places that gives (count, places, coefficients) draws, coherent between its calls."""
        size, components = self._mean.shape
        latent = rng.standard_normal((size, count, components), np.float32) @ self._mixing.T.astype(np.float32)
        for index, factor in enumerate(self._factors):
            latent[..., index] = self._mean[:, index, None] + factor.colour(latent[..., index])
        shared = self.rotation.centre + rng.standard_normal((count, components)) @ self._shared_root.T

        def draw(places: pd.DataFrame) -> np.ndarray:
            design = sparse.csr_array(self._predictors(places).design.stacked, dtype=np.float32)
            smooth = (design @ latent.reshape(size, -1)).reshape(len(places), count, components).swapaxes(0, 1)
            noise = rng.standard_normal(smooth.shape) * station_term
            values = smooth + noise @ self._mixing.T * np.sqrt(self._station_variances)
            own, stations = self.network.matches(places, station_term)
            gain, offset, root = self._own_terms(stations)
            values[:, own] = np.matvec(gain, smooth[:, own]) + offset + np.matvec(root, noise[:, own])
            return shared[:, None] + values @ self.rotation.matrix.T

        return draw


def _root(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
