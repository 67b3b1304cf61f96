"""The posterior of a variable's seasonal coefficients, at any place."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from spatialgh.climate.local.normal_scores import quantile_table
from spatialgh.climate.local.pseudo_observations import PseudoObservations
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.seasons import PENTADS
from spatialgh.climate.spatial import smoothing
from spatialgh.climate.spatial.coefficients import Coefficients
from spatialgh.climate.spatial.network import StationNetwork
from spatialgh.climate.spatial.neural_trend import NeuralTrend
from spatialgh.climate.spatial.rotation import Rotation
from spatialgh.climate.spatial.smoothing import Components, FieldPosterior, component_model, with_effect_covariances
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
    """The fit of one variable. It is an equal mixture over (members, components, 3) `hyperparameters`.

    Each component of the coefficients is a smooth part, plus a station-level term, plus any neural `trend`.
    """

    variable: Variable
    marginal: SeasonalMarginal
    network: StationNetwork
    pseudo_observations: PseudoObservations
    rotation: Rotation
    hyperparameters: np.ndarray
    resolved: ResolvedModel
    trend: NeuralTrend | None = None

    @classmethod
    def fit(
        cls,
        variable: Variable,
        marginal: SeasonalMarginal,
        network: StationNetwork,
        observed: PseudoObservations,
        neural: bool,
    ) -> Surfaces:
        rotation, model = Rotation.of(marginal, observed, network), component_model(network, smoothing.PRIORS)
        plain = cls(variable, marginal, network, observed, rotation, _starts(network, rotation), model)
        return replace(plain, trend=NeuralTrend.fit(network, plain.components) if neural else None).at_modes()

    def fit_others(self, observed: PseudoObservations, rotation: Rotation) -> Surfaces:
        """Smooth other coefficients that were observed at the same stations."""
        others = replace(self, pseudo_observations=observed, rotation=rotation, trend=None)
        return replace(others, hyperparameters=_starts(self.network, rotation)).at_modes()

    def at_modes(self) -> Surfaces:
        return replace(self, hyperparameters=self.components.modes(self.hyperparameters[0])[None])

    @cached_property
    def components(self) -> Components:
        """The pseudo-observations of the components, less any neural trend."""
        precision, vector = self.rotation.applied(self.pseudo_observations)
        if self.trend:
            vector = vector - np.matvec(precision, self.trend.held_out)
        return Components(self.resolved, precision, vector)

    def _coefficients(self, components: np.ndarray, places: pd.DataFrame, station_term: bool) -> np.ndarray:
        """Add any neural trend to the components at some places, and undo the rotation."""
        return self.rotation.coefficients(components + self._trend_at(places, station_term))

    def _trend_at(self, places: pd.DataFrame, station_term: bool) -> np.ndarray | float:
        if not self.trend:
            return 0.0
        trend, (fitted, stations) = self.trend.at(self.network, places), self.network.matches(places, station_term)
        trend[fitted] = self.trend.held_out[stations]
        return trend

    @cached_property
    def _station_variances(self) -> np.ndarray:
        return np.mean(self.hyperparameters[..., 2] ** 2, axis=0)

    @cached_property
    def _likelihood(self) -> tuple[np.ndarray, np.ndarray]:
        return self.components.discounted(self._station_variances)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each member's (latent, components) mean, and the mixture's covariances on the sparse pattern."""
        pattern, means = self.resolved.pattern, []
        covariances = np.zeros((self.hyperparameters.shape[1], len(pattern.keys)))
        for values in each(list(self.hyperparameters), "Solving the fields"):
            fields = FieldPosterior(self.components, values)
            means.append(fields.mean())
            covariances += [factor.selected_inverse() for factor in fields.factors]
        for departure in means - np.mean(means, axis=0) if len(means) > 1 else ():
            covariances += (departure[pattern.rows] * departure[pattern.columns]).T
        return np.array(means), covariances / len(means)

    def check_quantiles(self) -> np.ndarray:
        """Return quantiles at a few new places, by which a stored fit is verified.

        Only the first component is smoothed, which is quick and still uses all that was stored.
        """
        places, whole = self.network.stations[:CHECKED_PLACES], self.components
        first = Components(self.resolved, whole.precision[:, :1, :1], whole.information_vector[:, :1])
        components = np.zeros((len(places), len(self.rotation.centre)))
        components[:, :1] = self._design(places).stacked @ FieldPosterior(first, self.hyperparameters[0, :1]).mean()
        links = self.marginal.at(self._coefficients(components, places, station_term=False), np.array([0.1, 0.6]))
        return quantile_table(self.marginal, links)[:, ::7]

    def at_stations(self) -> np.ndarray:
        """Return the (stations, coefficients) mean, given the first member's hyperparameters."""
        latent = FieldPosterior(self.components, self.hyperparameters[0]).mean()
        smooth, (precision, vector) = self.resolved.designs[0].design.stacked @ latent, self._likelihood
        station_terms = self._station_variances * (vector - np.matvec(precision, smooth))
        return self.rotation.coefficients(smooth + station_terms + (self.trend.held_out if self.trend else 0))

    @cached_property
    def _shared_root(self) -> np.ndarray:
        return square_root(self.pseudo_observations.shared)

    def _design(self, places: pd.DataFrame) -> Design:
        location = self.resolved.model["y"].parameters["loc"]
        return Predictors.of(self.resolved.layout, [location], Table(self.network.standardised(places))).design

    def knows(self, phases: np.ndarray) -> np.ndarray:
        """Return whether some station has data within about a week of each of these times of year."""
        near = (phases[..., None] * PENTADS).astype(int) + np.arange(-1, 2)
        return self.pseudo_observations.days[near % PENTADS].any(-1)

    def covers(self, places: pd.DataFrame) -> np.ndarray:
        """Return whether each place lies inside the mesh."""
        return ~uncovered(self.network.mesh.projector(places))

    def _station_terms(self, stations: np.ndarray) -> tuple[np.ndarray, ...]:
        """Given the smooth part u, a fitted station's components are gain u + offset + root noise. Return the three."""
        precision, vector = (array[stations] for array in self._likelihood)
        variances = self._station_variances
        gain = np.eye(len(variances)) - variances[:, None] * precision
        return gain, variances * vector, square_root(gain * variances)

    def _smooth_part(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Return the (places, components) means and variances of the smooth part."""
        placed = design.on(self.resolved.pattern)
        variances = [placed.covariances(values).ravel() for values in self._moments[1]]
        return design.stacked @ self._moments[0].mean(0), np.column_stack(variances)

    @cached_property
    def _mixing(self) -> np.ndarray:
        """A root of the correlation between the components' errors at a new place.

        The rotation leaves some, above all between harmonics. It is taken to be that of the station-level terms.
        """
        mean, variances = self._smooth_part(self.resolved.designs[0].design)
        gain, offset, root = self._station_terms(np.arange(len(mean)))
        slopes = gain - np.eye(mean.shape[1])  # of a station-level term in the smooth part
        terms = np.matvec(slopes, mean) + offset
        covariances = root @ root.mT + (slopes * variances[:, None]) @ slopes.mT
        moments = terms.T @ terms + covariances.sum(0) + 2 * np.diag(self._station_variances)
        return np.linalg.cholesky(moments) / np.sqrt(np.diag(moments))[:, None]

    def at(self, places: pd.DataFrame, station_term: bool) -> Coefficients:
        """Return the posterior at places in the mesh. With the `station_term`, a fitted station's id brings its own."""
        mean, variances = self._smooth_part(self._design(places))
        fitted, stations = self.network.matches(places, station_term)
        gain, offset, root = self._station_terms(stations)
        mean[fitted] = np.matvec(gain, mean[fitted]) + offset
        smooth_root = gain * np.sqrt(variances[fitted, None]) @ self._mixing
        roots = self.rotation.matrix @ np.concatenate([smooth_root, root], axis=2)
        sds = np.sqrt(variances + station_term * self._station_variances)
        mean = self._coefficients(mean, places, station_term)
        return Coefficients(mean, sds, self._mixing, self.rotation.matrix, self._shared_root, fitted, roots)

    def sampler(self, count: int, station_term: bool, rng: np.random.Generator) -> Any:
        """Draw the fields `count` times, and return a function that gives (count, places, coefficients) from them."""
        members, size, components = self._moments[0].shape
        latent = rng.standard_normal((size, count, components), np.float32) @ self._mixing.T.astype(np.float32)
        member_of = (np.arange(count) + rng.integers(members)) % members
        for member in np.unique(member_of):
            mean, draws = self._moments[0][member], member_of == member
            for index, factor in enumerate(FieldPosterior(self.components, self.hyperparameters[member]).factors):
                latent[:, draws, index] = mean[:, index, None] + factor.colour(latent[:, draws, index])
        shared = rng.standard_normal((count, 1, components)) @ self._shared_root.T + self.rotation.centre
        to_coefficients = self.rotation.matrix.T.astype(np.float32)
        of_station = (self._mixing.T * np.sqrt(self._station_variances)).astype(np.float32)

        def draw(places: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
            design = sparse.csr_array(self._design(places).stacked, dtype=np.float32)
            values = (design @ latent.reshape(size, -1)).reshape(len(places), count, components).swapaxes(0, 1)
            if station_term:
                noise = rng.standard_normal(values.shape, np.float32)
                fitted, stations = self.network.matches(places)
                gain, offset, root = self._station_terms(stations)
                at_stations = np.matvec(gain, values[:, fitted]) + offset + np.matvec(root, noise[:, fitted])
                values += noise @ of_station
                values[:, fitted] = at_stations
            values += self._trend_at(places, station_term)
            coefficients = values @ to_coefficients
            coefficients += shared.astype(np.float32)
            return coefficients

        return draw


def all_stations(parts: Mapping[str, Surfaces]) -> pd.DataFrame:
    """Return the stations that were fitted for any of the variables."""
    return pd.concat([part.network.stations for part in parts.values()]).drop_duplicates(
        "station_id", ignore_index=True
    )


def _starts(network: StationNetwork, rotation: Rotation) -> np.ndarray:
    return np.tile([4 * network.shortest_range_km, 0.5, 0.5], (1, len(rotation.centre), 1))
