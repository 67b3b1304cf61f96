"""A field in space and time that is computed only at the pairs of a place and a time that are seen.

A survey visits new places each year. Of all its places at all its times, the rows then see only a few.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Self

import numpy as np

from spatialgh.language.priors import Parameter
from spatialgh.latent.ar1 import Autoregression
from spatialgh.latent.matern.model import MaternModel
from spatialgh.latent.matern.placed import PlacedMatern, Places, count_for
from spatialgh.latent.matern.precision import LocalScales
from spatialgh.sparse.neighbours import coarse_to_fine, earlier_neighbours
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

NEIGHBOURS = {1.0: 30, 5.0: 40}  # by smoothness
MANY_FITTED, MANY_DRAWN = 1_800, 50_000


@stored(
    "model.scattered_matern",
    fields=("mesh", "smoothness", "roots", "profiles", "parameters", "points", "neighbours", "clock", "pace"),
)
class ScatteredMatern(PlacedMatern):
    """Its correlation is Matern's in space times that of the `clock` in time, whose rho is its first parameter.

    The points have the time as a fourth coordinate. There, one step counts as the distance `pace`.
    """

    _: KW_ONLY
    clock: Autoregression
    pace: float
    kept = 36  # A place's neighbours at other times tell how the field moves.

    @classmethod
    def at_rows(cls, field: MaternModel, clock: Autoregression, table: Table | None) -> Self:
        """Return a field on a mesh, times an autoregression, as one field at these rows, or else at none yet."""
        shape, parameters = (
            (field.mesh, field.smoothness, field.roots, field.profiles),
            (*clock.parameters, *field.parameters),
        )
        nowhere = np.zeros((0, 4))
        empty = cls(*shape, parameters=parameters, points=nowhere, neighbours=nowhere, clock=clock, pace=1.0)
        empty = empty._paced(empty._pace_for(empty.starts()))
        return replace(empty, points=coarse_to_fine(empty.coordinates(table)))._paced(empty.pace) if table else empty

    def suited_to(self, values: Sequence[float]) -> Self:
        pace = self._pace_for(values)
        return self if 0.5 < pace / self.pace < 2 else self._paced(pace)

    def _pace_for(self, values: Sequence[float]) -> float:
        """Return the distance over which the correlation falls about as it does in one step."""
        return float(-0.5 * np.sqrt(np.prod(self.ranges(values))) * np.log(np.clip(abs(values[0]), 0.05, 0.999)))

    def _paced(self, pace: float) -> Self:
        points = self.points * [1, 1, 1, pace / self.pace]
        neighbours = earlier_neighbours(points, 0, self._count(MANY_FITTED, len(points), 2))[: len(points)]
        return replace(self, points=points, neighbours=neighbours.astype(np.int32), pace=pace)

    @property
    def stretch(self) -> tuple[Parameter, ...]:
        return self.parameters[2:4]

    @property
    def kriging_parameters(self) -> tuple[Parameter, ...]:
        return self.parameters[:2]

    @property
    def kriged_from(self) -> int:
        return max(5 * count_for(self.smoothness, NEIGHBOURS) // 3, self.neighbours.shape[1])

    def drawn_from(self, new: int) -> int:
        return max(self._count(MANY_DRAWN, new, 3), self.neighbours.shape[1])

    def _count(self, many: int, points: int, most: float) -> int:
        """Return the number of neighbours. Fewer than `many` points can afford up to `most` times the usual one."""
        return int(count_for(self.smoothness, NEIGHBOURS) * np.clip(np.sqrt(many / max(points, 1)), 1, most))

    def local_scales(self, values: Sequence[float]) -> LocalScales:
        return super().local_scales(values[1:])

    def ranges(self, values: Sequence[float]) -> tuple[float, float]:
        return super().ranges(values[1:])

    def _by_parameter(self, values: Sequence[float], by: LocalScales) -> np.ndarray:
        return super()._by_parameter(values[1:], by)

    def coordinates(self, table: Table) -> np.ndarray:
        return np.column_stack([self.mesh.embed(table), self.pace * self.clock.steps(table)])

    def in_time(self, places: Places, values: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        distances, which = places.lags
        correlations, slopes = self.clock.correlations(values[0], (distances / self.pace).round(7))
        return correlations[which], slopes[None, which]
