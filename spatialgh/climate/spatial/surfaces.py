"""The posterior of a quantity's seasonal coefficients, at any place."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from spatialgh.climate.local.station_modes import score_edges
from spatialgh.climate.local.summaries import Summaries
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.seasons import PENTADS
from spatialgh.climate.spatial import smoothing
from spatialgh.climate.spatial.coefficients import Coefficients
from spatialgh.climate.spatial.components import Rotation
from spatialgh.climate.spatial.network import Network
from spatialgh.climate.spatial.smoothing import Components, Fields, component_model, with_effect_covariances
from spatialgh.climate.spatial.trend import Trend
from spatialgh.compiler.predictors import Predictors
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.spectral import square_root
from spatialgh.mesh import uncovered
from spatialgh.progress import each
from spatialgh.sparse import Design
from spatialgh.stations.variables import Variable
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

CHECKED_PLACES = 3


def _restored(state: dict[str, Any]) -> Surfaces:
    return replace(Surfaces(**state), resolved=with_effect_covariances(state["resolved"], state["network"]))


@stored("surfaces", restore=_restored)
@dataclass(frozen=True, eq=False)
class Surfaces:
    """The fit of one variable. It is an equal mixture over (members, components, 3) `hyperparameters`."""

    variable: Variable
    marginal: Marginal
    network: Network
    summaries: Summaries
    rotation: Rotation
    hyperparameters: np.ndarray
    resolved: ResolvedModel
    trend: Trend | None = None

    @classmethod
    def fit(
        cls, variable: Variable, marginal: Marginal, network: Network, summaries: Summaries, neural: bool
    ) -> Surfaces:
        rotation = Rotation.of(marginal, summaries, network)
        plain = cls(
            variable,
            marginal,
            network,
            summaries,
            rotation,
            _starts(network, rotation),
            component_model(network, smoothing.PRIORS),
        )
        return replace(plain, trend=Trend.fit(network, plain.components) if neural else None).at_modes()

    def smoothing(self, summaries: Summaries, rotation: Rotation) -> Surfaces:
        """The surfaces of other coefficients at the same stations."""
        starts = _starts(self.network, rotation)
        return replace(self, summaries=summaries, rotation=rotation, hyperparameters=starts, trend=None).at_modes()

    def at_modes(self) -> Surfaces:
        return replace(self, hyperparameters=self.components.modes(self.hyperparameters[0])[None])

    @cached_property
    def components(self) -> Components:
        """What the trend leaves."""
        precision, pull = self.rotation.applied(self.summaries)
        return Components(
            self.resolved, precision, pull - (np.matvec(precision, self.trend.held_out) if self.trend else 0)
        )

    def _trend_at(self, places: pd.DataFrame, station_term: bool) -> Any:
        if not self.trend:
            return 0.0
        values, (own, stations) = self.trend.at(self.network, places), self.network.matches(places, station_term)
        values[own] = self.trend.held_out[stations]
        return values

    @cached_property
    def _station_variances(self) -> np.ndarray:
        return np.mean(self.hyperparameters[..., 2] ** 2, axis=0)

    @cached_property
    def _likelihood(self) -> tuple[np.ndarray, np.ndarray]:
        return self.components.discounted(self._station_variances)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each member's (latent, components) mean, and the mixture's (components, pattern) covariances."""
        pattern, means = self.resolved.pattern, []
        covariances = np.zeros((self.hyperparameters.shape[1], len(pattern.keys)))
        for values in each(list(self.hyperparameters), "Solving the fields"):
            fields = Fields(self.components, values)
            means.append(fields.mean())
            covariances += [factor.selected_inverse() for factor in fields.factors]
        for departure in means - np.mean(means, axis=0) if len(means) > 1 else ():
            covariances += (departure[pattern.rows] * departure[pattern.columns]).T
        return np.array(means), covariances / len(means)

    def check_quantiles(self) -> np.ndarray:
        """Quantiles at a few new places, by which a stored fit is verified.

        Only the first component is smoothed, which is quick and still uses all that was stored.
        """
        places = self.network.stations[:CHECKED_PLACES]
        precision, pull = self.components.precision[:, :1, :1], self.components.pull[:, :1]
        first = Fields(Components(self.resolved, precision, pull), self.hyperparameters[0, :1]).mean()
        components = np.zeros((len(places), len(self.rotation.centre))) + self._trend_at(places, station_term=False)
        components[:, :1] += self._predictors(places).design.stacked @ first
        links = self.marginal.at(self.rotation.centre + components @ self.rotation.matrix.T, np.array([0.1, 0.6]))
        return score_edges(self.marginal, links)[:, ::7]

    def at_stations(self) -> np.ndarray:
        """The (stations, coefficients) mean given the first member's hyperparameters."""
        smooth = self.resolved.designs[0].design.stacked @ Fields(self.components, self.hyperparameters[0]).mean()
        precision, pull = self._likelihood
        own = self._station_variances * (pull - np.matvec(precision, smooth))
        return (
            self.rotation.centre + (smooth + own + (self.trend.held_out if self.trend else 0)) @ self.rotation.matrix.T
        )

    @cached_property
    def _shared_root(self) -> np.ndarray:
        return square_root(self.summaries.shared)

    def _predictors(self, places: pd.DataFrame) -> Predictors:
        location = self.resolved.model["y"].parameters["loc"]
        return Predictors.of(self.resolved.layout, [location], Table(self.network.standardised(places)))

    def knows(self, phases: np.ndarray) -> np.ndarray:
        """Whether some station has data within about a week of these times of year."""
        near = (phases[..., None] * PENTADS).astype(int) + np.arange(-1, 2)
        return self.summaries.days[near % PENTADS].any(-1)

    def covers(self, places: pd.DataFrame) -> np.ndarray:
        return ~uncovered(self.network.mesh.projector(places))

    def _own_terms(self, stations: np.ndarray) -> tuple[np.ndarray, ...]:
        """Given the smooth part u, a fitted station's components are gain u + offset + root times noise."""
        precision, pull = (part[stations] for part in self._likelihood)
        variances = self._station_variances
        gain = np.eye(len(variances)) - variances[:, None] * precision
        return gain, variances * pull, square_root(gain * variances)

    def _smooth_part(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """(places, components) means and variances."""
        placed = design.on(self.resolved.pattern)
        variances = [placed.covariances(values).ravel() for values in self._moments[1]]
        return design.stacked @ self._moments[0].mean(0), np.column_stack(variances)

    @cached_property
    def _mixing(self) -> np.ndarray:
        """A root of the correlation between the components' errors at a new place.

        The rotation leaves some, above all between harmonics. It is that of the stations' own terms.
        """
        mean, variances = self._smooth_part(self.resolved.designs[0].design)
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
        mean = self.rotation.centre + (mean + self._trend_at(places, station_term)) @ self.rotation.matrix.T
        return Coefficients(mean, sds, self._mixing, self.rotation.matrix, self._shared_root, own, roots)

    def sampler(self, count: int, station_term: bool, rng: np.random.Generator) -> Any:
        """A function of places and a generator that gives (count, places, coefficients) draws.

        They are coherent between its calls.
        """
        members, size, components = self._moments[0].shape
        latent = rng.standard_normal((size, count, components), np.float32) @ self._mixing.T.astype(np.float32)
        member_of = (np.arange(count) + rng.integers(members)) % members
        for member in np.unique(member_of):
            mean, own = self._moments[0][member], member_of == member
            for index, factor in enumerate(Fields(self.components, self.hyperparameters[member]).factors):
                latent[:, own, index] = mean[:, index, None] + factor.colour(latent[:, own, index])
        shared = self.rotation.centre + rng.standard_normal((count, components)) @ self._shared_root.T

        def draw(places: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
            design = sparse.csr_array(self._predictors(places).design.stacked, dtype=np.float32)
            smooth = (design @ latent.reshape(size, -1)).reshape(len(places), count, components).swapaxes(0, 1)
            noise = rng.standard_normal(smooth.shape) * station_term
            values = smooth + noise @ self._mixing.T * np.sqrt(self._station_variances)
            own, stations = self.network.matches(places, station_term)
            gain, offset, root = self._own_terms(stations)
            values[:, own] = np.matvec(gain, smooth[:, own]) + offset + np.matvec(root, noise[:, own])
            return shared[:, None] + (values + self._trend_at(places, station_term)) @ self.rotation.matrix.T

        return draw


def _starts(network: Network, rotation: Rotation) -> np.ndarray:
    return np.tile([4 * network.shortest_range_km, 0.5, 0.5], (1, len(rotation.centre), 1))
