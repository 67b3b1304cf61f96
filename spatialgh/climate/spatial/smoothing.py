"""Step two's model: each component is a regression on covariates, plus a Matern field, plus a station-level term.

A component's hyperparameters are its field's range in km, that field's sd, and the station-level term's sd.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy.sparse.linalg import LinearOperator, cg

from spatialgh.climate.spatial.few_stations import MOST_STATIONS, DenseMarginal
from spatialgh.climate.spatial.network import StationNetwork
from spatialgh.cluster import spread
from spatialgh.compiler.defaults import DEFAULTS, Defaults
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.fitting import Start, infer
from spatialgh.inference.marginal_posterior import MarginalPosterior, find_mode
from spatialgh.inference.mcmc import nuts
from spatialgh.language.effects import Constant, Linear
from spatialgh.language.expressions import Column, Expression
from spatialgh.language.observed import Observed
from spatialgh.language.priors import range_prior, sd_prior
from spatialgh.latent.matern.stationary import StationaryPrecision
from spatialgh.latent.matern.term import Matern
from spatialgh.mesh import Mesh
from spatialgh.progress import each
from spatialgh.sparse import Design, Factor
from spatialgh.sparse.design import full_rows
from spatialgh.tables import Table

VAGUE = 0.01  # a precision that gives a component an estimate at a station that says nothing about it
CHAINS, DRAWS, KEPT_DRAWS = 2, 50, 20


class ComponentPriors(NamedTuple):
    """A component varies by about 1 between stations. Each sd is above its limit with the probability `surprise`."""

    level_sd: float
    slope_sd: float
    field_sd_limit: float
    station_sd_limit: float
    surprise: float


PRIORS = ComponentPriors(level_sd=10.0, slope_sd=2.0, field_sd_limit=3.0, station_sd_limit=2.0, surprise=0.05)


def component_model(network: StationNetwork, priors: ComponentPriors, defaults: Defaults = DEFAULTS) -> ResolvedModel:
    """Return the model of one component, whose data are put in later."""
    table = network.standardised(network.stations)
    location: Expression = Constant(prior=dist.Normal(0.0, priors.level_sd))
    if network.covariates:
        location += Linear(list(table.columns[2:]), prior=dist.Normal(0.0, priors.slope_sd))
    ranges = range_prior(network.shortest_range_km, priors.surprise)
    location += Matern(network.mesh, range=ranges, sd=sd_prior(priors.field_sd_limit, priors.surprise))
    scale = (Column("error") ** 2 + Constant(prior=sd_prior(priors.station_sd_limit, priors.surprise)) ** 2) ** 0.5
    model = {"y": Observed(dist.Normal, loc=location, scale=scale, links={"scale": "identity"})}
    resolved = ResolvedModel.of(model, table.assign(y=np.arange(len(table)), error=1.0), defaults=defaults)
    return with_effect_covariances(resolved, network)


def with_effect_covariances(resolved: ResolvedModel, network: StationNetwork) -> ResolvedModel:
    """Keep the effects' covariances with the field, even for a covariate that is at its mean at every station."""
    effects = full_rows(np.arange(1 + len(network.covariates)), resolved.layout.size)
    return resolved.with_layout(resolved.layout, (effects,))


@cache
def compile_kernels() -> None:
    """Have numba compile the sparse algebra, by using it on a small mesh."""
    mesh = Mesh.around(corners := pd.DataFrame({"lon": [0.0, 1.0], "lat": [0.0, 1.0]}), edge=100.0)
    precision = StationaryPrecision(mesh)
    factor, _ = precision.factor(100.0), precision.powers
    for columns in (1, 2):
        factor.solve(np.ones((len(mesh), columns)))
    Design([mesh.projector(corners)]).on(factor.analysis.pattern).covariances(factor.selected_inverse())


type Solver = Callable[[ResolvedModel, Start, int], np.ndarray]
"""A solver takes one component's model, a start and a seed, and returns the logs of hyperparameters."""


def _mode(resolved: ResolvedModel, start: Start, _: int) -> np.ndarray:
    return find_mode(MarginalPosterior(resolved, start.latent), start.outer, tolerance=0.01)[0].outer


def _laplace_points(resolved: ResolvedModel, start: Start, _: int) -> np.ndarray:
    return infer(resolved, "laplace", start, adaptive=False).points


def _nuts_draws(resolved: ResolvedModel, start: Start, seed: int) -> np.ndarray:
    draws = np.concatenate(nuts.sample(infer(resolved, "nuts", start, adaptive=False), CHAINS, DRAWS, seed).outer)
    return draws[:: len(draws) // KEPT_DRAWS]


def _solved(resolved: ResolvedModel, solve: Solver, task: Any) -> Iterator[np.ndarray]:
    number, (estimates, sds, start) = task
    with_data = resolved.with_values(Table(resolved.table.frame.assign(y=estimates, error=sds)))
    yield solve(with_data, Start(resolved.layout.start()[0], start), number)


@dataclass(frozen=True, eq=False)
class Components:
    """The stations' pseudo-observations of the components, each of which follows the model `resolved`."""

    resolved: ResolvedModel
    precision: np.ndarray
    information_vector: np.ndarray

    def modes(self, starts: np.ndarray) -> np.ndarray:
        """Return the (components, 3) hyperparameters at their marginal modes."""
        if len(self.precision) > MOST_STATIONS:
            return self._for_each(_mode, starts, "Smoothing")
        marginal = DenseMarginal(self.resolved)
        return np.exp([marginal.mode(*task) for task in each(self._tasks(starts), "Smoothing")])

    def members(self, modes: np.ndarray, method: str) -> np.ndarray:
        """Return (members, components, 3) equally likely hyperparameters, by "laplace" or "nuts"."""
        weigh = {"laplace": _laplace_points, "nuts": _nuts_draws}[method]
        return self._for_each(weigh, modes, "Weighing the ranges and sds").swapaxes(0, 1)

    def _tasks(self, starts: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        """Return each component's estimates at the stations, their standard errors, and the logs of its start."""
        errors = np.linalg.inv(self.precision + VAGUE * np.eye(len(starts)))
        estimates, sds = np.matvec(errors, self.information_vector).T, np.sqrt(np.einsum("skk->ks", errors))
        return list(zip(estimates, sds, np.log(starts), strict=True))

    def _for_each(self, solve: Solver, starts: np.ndarray, description: str) -> np.ndarray:
        work, tasks = partial(_solved, self.resolved.analysed(), solve), list(enumerate(self._tasks(starts)))
        return np.exp(list(spread(work, tasks, description, threaded=True)))

    def discounted(self, station_variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Integrate out the station-level terms, and return the smooth part's precisions and information vectors."""
        discount = np.linalg.inv(np.eye(len(station_variances)) + self.precision * station_variances)
        return discount @ self.precision, np.matvec(discount, self.information_vector)


@dataclass(frozen=True, eq=False)
class FieldPosterior:
    """The smooth part's posterior given (components, 3) hyperparameters."""

    components: Components
    hyperparameters: np.ndarray

    @cached_property
    def _priors(self) -> list[np.ndarray]:
        return [self.components.resolved.structure.at(np.log(values)).values for values in self.hyperparameters]

    @cached_property
    def _likelihood(self) -> tuple[np.ndarray, np.ndarray]:
        return self.components.discounted(self.hyperparameters[:, 2] ** 2)

    @cached_property
    def factors(self) -> list[Factor]:
        """Each component's posterior precision, with the others taken as known only to within 1."""
        resolved, precision = self.components.resolved, self._likelihood[0]
        weights = 1 / np.einsum("skk->ks", np.linalg.inv(precision + np.eye(precision.shape[1]))) - 1
        grams = (resolved.designs[0].gram(np.maximum(row, 0)[:, None, None]) for row in weights)
        return [resolved.cholesky.factor(prior + gram) for prior, gram in zip(self._priors, grams, strict=True)]

    def mean(self) -> np.ndarray:
        """Solve for the (latent, components) mean of all components together, by conjugate gradients."""
        (precision, vector), resolved = self._likelihood, self.components.resolved
        design, priors = resolved.designs[0].design.stacked, list(map(resolved.pattern.multiplier, self._priors))
        shape = vector.shape[1], design.shape[1]

        def times(x: np.ndarray) -> np.ndarray:
            coupled = design.T @ np.matvec(precision, design @ x.reshape(shape).T)
            return np.ravel([prior(row) for prior, row in zip(priors, x.reshape(shape), strict=True)] + coupled.T)

        def precondition(x: np.ndarray) -> np.ndarray:
            return np.ravel([factor.solve(row) for factor, row in zip(self.factors, x.reshape(shape), strict=True)])

        system, inverse = (LinearOperator((np.prod(shape),) * 2, f, dtype=float) for f in (times, precondition))
        solution, failed = cg(system, (design.T @ vector).T.ravel(), rtol=1e-8, maxiter=2000, M=inverse)
        if failed:
            raise ConvergenceError("The coupled fields did not converge.")
        return solution.reshape(shape).T
