"""Where the fitted stations are, the mesh over them, and how far their climate can be carried."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from spatialgh.climate.daily import Daily, years_with_data
from spatialgh.climate.neighbours import SPHERE, nearest_others, on_sphere
from spatialgh.mesh import Mesh
from spatialgh.mesh.build import Region, diameter, vertex_count
from spatialgh.stations.names import station_rows
from spatialgh.storage.kinds import stored

LEAST_REACH_KM = 50.0
LEAST_ELEVATION_SD = 150.0  # a flat network says little about a slope, so its prior stays firm
SAME_PLACE_KM = 5.0


def column_name(name: str, covariates: tuple[str, ...]) -> str:
    """Return the name of one of the package's columns: "days", say, or "station_days" if a covariate has that name."""
    return column_name(f"station_{name}", covariates) if name in covariates else name


def standardisation(
    stations: pd.DataFrame, covariates: tuple[str, ...], least_elevation_sd: float
) -> dict[str, tuple[float, float]]:
    """Return each covariate's mean and standard deviation over the stations."""
    scaling = {}
    for name in covariates:
        values = stations[name].to_numpy(float)
        scaling[name] = values.mean(), max(values.std(), least_elevation_sd * (name == "elevation")) or 1.0
    return scaling


@stored("station_network")
@dataclass(frozen=True, eq=False)
class StationNetwork:
    """The fitted stations, and the mesh that their fields are on.

    Attributes
    ----------
    stations
        `station_id`, `station_name`, `lon`, `lat`, the covariates, the number of `days` with a value, and
        the usual rounding `step`. `column_name` gives the names of those two, which yield to a covariate's.
    scaling
        For each covariate, the centre and the unit by which it is standardised.
    reach_km
        Places farther than this from every station are masked by default.
    years
        Whether each station has data in each year of the period. Fits of formats 1 to 3 lack it.
    """

    stations: pd.DataFrame
    scaling: dict[str, tuple[float, float]]
    mesh: Mesh
    reach_km: float
    shortest_range_km: float
    years: np.ndarray | None = None

    @classmethod
    def of(cls, stations: pd.DataFrame, covariates: tuple[str, ...], daily: Daily) -> StationNetwork:
        columns = {"days": np.isfinite(daily.values).sum(1), "step": daily.usual_rounding()}
        columns = {column_name(name, covariates): values for name, values in columns.items()}
        stations, years = stations.assign(**columns).reset_index(drop=True), years_with_data(daily.days, daily.values)
        points = on_sphere(stations)
        gaps = SPHERE.length(nearest_others(points, 1)[0]) if len(points) > 1 else np.zeros(1)
        reach = float(np.clip(2 * np.quantile(gaps, 0.9), LEAST_REACH_KM, 1000))
        span = diameter(SPHERE, points) + 2 * reach
        area = Region.around(SPHERE, points, reach).area()
        # The station-level term hides detail finer than the stations' spacing.
        edge = float(np.sqrt(vertex_count(area, 1) / np.clip(4 * len(points), 800, 20_000)))
        mesh = Mesh.around(stations[["lon", "lat"]], edge=edge, padding=reach, margin=span / 2)
        scaling = standardisation(stations, covariates, LEAST_ELEVATION_SD)
        return cls(stations, scaling, mesh, reach, max(2 * edge, min(span / 20, 200)), years)

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(self.scaling)

    @property
    def days(self) -> np.ndarray:
        """Each station's number of days with a value."""
        return self.stations[column_name("days", self.covariates)].to_numpy()

    @property
    def rounding(self) -> np.ndarray:
        """The step that most of each station's values are rounded to."""
        return self.stations[column_name("step", self.covariates)].to_numpy()

    def standardised(self, places: pd.DataFrame) -> pd.DataFrame:
        """Return `lon`, `lat`, and then the covariates in units of their spread over the stations."""
        columns = {"lon": places["lon"].to_numpy(float), "lat": places["lat"].to_numpy(float)}
        for index, (name, (centre, unit)) in enumerate(self.scaling.items()):
            columns[f"covariate {index}"] = (places[name].to_numpy(float) - centre) / unit
        return pd.DataFrame(columns)

    @property
    def drift(self) -> np.ndarray:
        """The design of a linear regression on the stations' covariates, with an intercept."""
        return self.standardised(self.stations).drop(columns=["lon", "lat"]).assign(level=1.0).to_numpy()

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(on_sphere(self.stations))

    def nearest(self, places: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the distance in km to the nearest station, and its row."""
        chords, rows = self._tree.query(on_sphere(places))
        return SPHERE.length(chords), rows

    def matches(self, places: pd.DataFrame, wanted: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the places that have a fitted station's id and lie where it does, and that station's."""
        if not wanted or "station_id" not in places:
            return np.zeros(0, int), np.zeros(0, int)
        rows = station_rows(self.stations["station_id"], places["station_id"])
        close = np.linalg.norm(self._tree.data[rows] - on_sphere(places), axis=1) < SAME_PLACE_KM
        fitted = np.flatnonzero((rows >= 0) & close)
        return fitted, rows[fitted]

    def rounding_at(self, places: pd.DataFrame) -> np.ndarray:
        """Return the rounding step at each place: a fitted station's own, or else that of the nearest one."""
        rows, (fitted, stations) = self.nearest(places)[1], self.matches(places)
        rows[fitted] = stations
        return self.rounding[rows]

    def extrapolates(self, places: pd.DataFrame) -> np.ndarray:
        """Mark the places where a covariate lies beyond the values that it has at the stations."""
        known, values = (table[list(self.covariates)].to_numpy(float) for table in (self.stations, places))
        return ((values < known.min(0)) | (values > known.max(0))).any(1)
