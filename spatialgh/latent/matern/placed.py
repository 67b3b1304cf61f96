"""A Matern field that is computed at the places where it is seen, from the exact covariance.

A mesh misses the variance below its edges, and an exponential field has such variance at every scale. Here the latent
values are the field's own at its places, each conditioned on its nearest earlier ones. A new place is kriged from its
nearest ones. The mesh only bounds the region, and carries any varying range and sd.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular
from scipy.spatial import KDTree

from spatialgh.language.priors import Parameter
from spatialgh.latent.kronecker import Precision
from spatialgh.latent.matern.correlation import Correlations, separations
from spatialgh.latent.matern.model import MaternModel
from spatialgh.latent.matern.precision import LocalScales
from spatialgh.mesh import uncovered
from spatialgh.sparse.neighbours import coarse_to_fine, earlier_neighbours, surrounding
from spatialgh.sparse.products import Stencil
from spatialgh.sparse.vecchia import Conditionals
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table, indicators

FEW_PLACES = 100
KRIGED = {0.5: 12, 1.0: 16, 2.5: 20, 5.0: 40}  # the places that a new one is kriged from, unless there are few in all
MOST_KEPT = 50_000_000  # weights of new places in joint draws, over all ranges
STRETCH = 100_000  # new places whose conditionals are set up at once
NEIGHBOURS = {0.5: 12, 1.0: 20, 2.5: 30, 5.0: 60}  # by smoothness; few places get at least 30
WIDEST_STRETCHED = 0.35  # radians from a mesh's middle, within which one pair of axes can stand for east and north


def count_for(smoothness: float, counts: dict[float, int]) -> int:
    """Return the count for the next smoothness in a table. A smoother field needs more neighbours."""
    return counts[min(level for level in counts if level >= smoothness)]


def can_be_placed(field: MaternModel) -> bool:
    """Say whether a field may leave its mesh. On the user's own triangles, their finite elements are the model."""
    mesh = field.mesh
    if isinstance(field, PlacedMatern) or mesh.given:
        return False
    if mesh.radius is None or field.stretch == (0, 0):
        return True
    return bool(np.linalg.norm(mesh.points - mesh.points.mean(0), axis=1).max() < WIDEST_STRETCHED * mesh.radius)


@stored("model.placed_matern", fields=("mesh", "smoothness", "roots", "profiles", "parameters", "points", "neighbours"))
class PlacedMatern(MaternModel):
    """The field at the (places, 3) `points`, each given its `neighbours`, and then one standard normal value.

    That last one stands for what kriging misses at a new place. It gives each row its right variance, and joint draws
    replace it through `including`. `kriging` holds the parameters' values that the weights are taken at.
    """

    _: KW_ONLY
    points: np.ndarray
    neighbours: np.ndarray
    kriging: tuple[float, ...] | None = None
    unit_variance = True  # in a copula or a transform, where it has no sd of its own
    kept = 5  # of a new place's nearest neighbours, however close together they lie

    @classmethod
    def of(cls, field: MaternModel, points: np.ndarray) -> Self:
        """Return a field on a mesh as one at these points, which may repeat."""
        points = coarse_to_fine(points) if len(points) else points
        count = max(count_for(field.smoothness, NEIGHBOURS), 30 * (0 < len(points) <= FEW_PLACES))
        neighbours = earlier_neighbours(points, 0, count)[: len(points)].astype(np.int32)
        shape = field.mesh, field.smoothness, field.roots, field.profiles
        return cls(*shape, parameters=field.parameters, points=points, neighbours=neighbours)

    @property
    def size(self) -> int:
        return len(self.points) + 1

    @property
    def kriging_parameters(self) -> tuple[Parameter, ...]:
        """Those that the weights of a new place depend on most."""
        return self.parameters[:1]

    @property
    def kriged_from(self) -> int:
        return count_for(self.smoothness, KRIGED)

    def drawn_from(self, new: int) -> int:
        """Return the number of neighbours that each of this many new places has in a joint draw."""
        return self.neighbours.shape[1]

    def coordinates(self, table: Table) -> np.ndarray:
        """Return the rows as points, in the space where neighbours are sought."""
        return self.mesh.embed(table)

    def in_time(self, places: Places, values: Sequence[float]) -> tuple[Any, np.ndarray]:
        """Return what multiplies the pairs' correlations, and its slopes in any parameters that precede the range."""
        return 1.0, np.zeros((0, len(places.pairs[0])))

    def suited_to(self, values: Sequence[float]) -> Self:
        """Return the field with the same points, and with other neighbours if these values call for them."""
        return self

    def kriging_with(self, values: Sequence[float]) -> Self:
        other = replace(self, kriging=tuple(values))
        vars(other).update({name: getattr(self, name) for name in ("_reach", "_columns")})
        return other

    @cached_property
    def _own(self) -> Places:
        last = np.full((1, self.neighbours.shape[1]), -1)
        return Places(
            self,
            np.vstack(
                [
                    self.points,
                    self.points[:1] if len(self.points) else np.resize(self.mesh.points[0], self.points.shape[1]),
                ]
            ),
            np.vstack([self.neighbours, last]),
            idle=-1,
        )

    @cached_property
    def stencil(self) -> Stencil:
        pattern = self._own.conditionals.pattern
        return Stencil.of(sparse.csr_array(pattern.matrix(np.ones(len(pattern.keys)))))

    @cached_property
    def _on_pattern(self) -> np.ndarray:
        return self._own.conditionals.pattern.find(self.stencil.rows, self.stencil.columns)

    def entries(self, values: Sequence[float]) -> np.ndarray:
        return self.evaluate(values).entries

    def multiply(self, values: Sequence[float], x: np.ndarray) -> np.ndarray:
        return self.precision(*values) @ x

    def evaluate(self, values: Sequence[float]) -> Precision:
        own, stencil = self._own, self.stencil
        correlations, pattern = own.correlations(values), own.conditionals.pattern
        in_time, slopes = self.in_time(own, values)
        products, log_determinant, by_correlation = own.conditionals.precision(correlations.values * in_time)
        inverse_sds = np.exp(-correlations.scales.log_sd)
        gains = inverse_sds[pattern.rows] * inverse_sds[pattern.columns]
        entries = (products * gains)[self._on_pattern]

        def gradient(cotangent: np.ndarray, weight: float) -> np.ndarray:
            symmetric = np.bincount(self._on_pattern, cotangent) / pattern.multiplicity
            by_pair = by_correlation(symmetric * gains, weight)
            by_log_range, by_stretch = correlations.gradient(by_pair * in_time)
            by_log_sd = -2 * (stencil.row_sums(symmetric[self._on_pattern] * entries) + weight)
            at_vertices = (own.projector.T @ part for part in (by_log_range, by_log_sd))
            in_space = self._by_parameter(values, LocalScales(*at_vertices, by_stretch))  # type: ignore[call-arg]
            return np.append(slopes @ (by_pair * correlations.values), in_space)

        return Precision(entries, log_determinant + 2 * np.log(inverse_sds).sum(), gradient)

    def design(self, table: Table) -> sparse.csr_array:
        rows, places = self._reach(table)
        weights = sparse.eye_array(len(self.points), self.size, format="csr")
        if places is not None:
            innovations = places.innovations(self.kriging or self.starts())
            own = innovations[:, len(self.points) :].diagonal()
            parts = [-innovations[:, : len(self.points)], sparse.csr_array(np.ones((len(own), 1)))]
            weights = sparse.vstack([weights, sparse.diags_array(1 / own) @ sparse.hstack(parts)], format="csr")
        return sparse.csr_array(rows @ weights)

    @cached_property
    def _reach(self) -> Callable[[Table], tuple[sparse.csr_array, Places | None]]:
        """The function that says which place each row has, and which are new. Each range asks for the same rows."""

        @lru_cache(1)
        def reach(table: Table) -> tuple[sparse.csr_array, Places | None]:
            rows, points = self._located(
                table, partial(np.unique, axis=0)
            )  # in which order many share their neighbours
            if not len(new := points[len(self.points) :]):
                return rows, None
            exact = len(self.points) <= self.neighbours.shape[1] + 1
            nearest = np.arange(len(self.points) if exact else min(self.kriged_from, len(self.points))) + 1
            neighbours = surrounding(
                self.points, len(self.points), new, KDTree(self.points).query(new, nearest)[1], self.kept
            )
            return rows, Places(self, points, neighbours)

        return reach

    def _located(
        self, table: Table, ordered: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Return an indicator of each row's place, and all the places with the new ones last."""
        embedded = self.coordinates(table)
        inside = np.flatnonzero(~uncovered(self.mesh.projector_at(embedded[:, :3])) & np.isfinite(embedded).all(1))
        wanted = embedded[inside]
        new = wanted[
            KDTree(self.points).query(wanted, distance_upper_bound=1e-9 * self.mesh.edge)[1] == len(self.points)
        ]
        points = np.vstack([self.points, ordered(new)]) if len(new) else self.points
        found = KDTree(points).query(wanted)[1]
        return indicators(inside, len(table)).T.tocsr() @ indicators(found, len(points)), points

    def including(self, table: Table) -> tuple[Self, Callable[[Sequence[float], np.ndarray, np.ndarray], np.ndarray]]:
        """Return the field with the rows' new places too, and a function that draws it there.

        That takes the parameters' values, (size, m) present values and (new places, m) standard normal ones.
        """
        count, points = len(self.points), self._located(table, coarse_to_fine)[1]
        width = self.drawn_from(len(points) - count)
        nearest = earlier_neighbours(points, count, width)[: len(points) - count]
        neighbours = surrounding(points, count, points[count:], nearest, self.kept)

        @lru_cache(2)
        def stretch(first: int) -> Places:
            return Places(self, points[: count + first + STRETCH], neighbours[first : first + STRETCH])

        @lru_cache(max(1, MOST_KEPT // (neighbours.size + 1)))
        def innovations(values: tuple[float, ...]) -> sparse.csr_array:
            parts = [stretch(first).innovations(values) for first in range(0, len(neighbours), STRETCH)]
            for part in parts:
                part.resize(part.shape[0], len(points))
            return sparse.vstack(parts, format="csr")

        def drawn(values: Sequence[float], present: np.ndarray, noise: np.ndarray) -> np.ndarray:
            if not len(noise):
                return present
            rows = innovations(tuple(values))
            new = spsolve_triangular(rows[:, count:], noise - rows[:, :count] @ present[:-1])
            return np.vstack([present[:-1], new, present[-1:]])

        own = np.pad(self.neighbours, [(0, 0), (0, width - self.neighbours.shape[1])], constant_values=-1)
        return replace(self, points=points, neighbours=np.vstack([own, neighbours])), drawn


class Places:
    """Some points of a field, of which the last len(neighbours) are conditioned on earlier ones.

    The point numbered `idle` has an sd of 1, wherever it lies.
    """

    def __init__(
        self, field: PlacedMatern, points: np.ndarray, neighbours: np.ndarray, idle: int | None = None
    ) -> None:
        self.field, self.points, mesh = field, points, field.mesh
        self.conditionals = Conditionals(neighbours, len(points))
        self.pairs = self.conditionals.pattern.rows, self.conditionals.pattern.columns
        axes = np.vstack(mesh.surface.directions(mesh.points.mean(0, keepdims=True)))
        self.separations = separations(points[:, :3], self.pairs, axes)
        self.projector: Any = indicators(np.zeros(len(points), int), len(mesh))
        if any(profile.covariates is not None for profile in field.profiles):
            self.projector = mesh.projector_at(points[:, :3])
        if idle is not None:
            self.projector = (
                sparse.diags_array(np.arange(len(points)) != idle % len(points), dtype=float) @ self.projector
            )

    @cached_property
    def lags(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs' distinct distances along a fourth coordinate, and which one each pair has."""
        times, which = np.unique(self.points[:, 3], return_inverse=True)
        kinds, pairs = pd.factorize(which[self.pairs[0]] * len(times) + which[self.pairs[1]])
        return np.abs(times[pairs // len(times)] - times[pairs % len(times)]), kinds

    def correlations(self, values: Sequence[float]) -> Correlations:
        """Return the pairs' correlations in space."""
        at_vertices = self.field.local_scales(values)
        level = at_vertices.log_range[0]
        log_range = self.projector @ (at_vertices.log_range - level) + level
        scales = LocalScales(log_range, self.projector @ at_vertices.log_sd, at_vertices.stretch)
        return Correlations(self.field.smoothness, self.pairs, self.separations, scales)

    def innovations(self, values: Sequence[float]) -> sparse.csr_array:
        """Return the rows that turn the field's values into the last points' independent standard normal ones."""
        correlations = self.correlations(values)
        rows = self.conditionals.innovations(correlations.values * self.field.in_time(self, values)[0])
        # A weight of exactly 0 would drop out of the pattern, which all ranges must share.
        rows.data = rows.data * np.exp(-correlations.scales.log_sd)[rows.indices] + 1e-100
        return rows
