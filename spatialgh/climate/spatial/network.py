"""Where the fitted stations are, the mesh over them, and how far their climate can be carried."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from spatialgh.mesh import Mesh, Sphere
from spatialgh.mesh.build import Region, diameter, vertex_count
from spatialgh.stations.names import station_rows
from spatialgh.storage.kinds import stored

SPHERE = Sphere()
LEAST_REACH_KM = 50.0
LEAST_ELEVATION_SD = 150.0  # a flat network says little about a slope, so its prior stays firm
SAME_PLACE_KM = 5.0


def on_sphere(places: pd.DataFrame) -> np.ndarray:
    return SPHERE.embed(places[["lon", "lat"]].to_numpy(float))


def own_label(name: str, covariates: tuple[str, ...]) -> str:
    """The label of one of the package's columns in a table of stations: "days", or "station_days" if that is taken."""
    return own_label(f"station_{name}", covariates) if name in covariates else name


def standardisation(
    stations: pd.DataFrame, covariates: tuple[str, ...], least_elevation_sd: float
) -> dict[str, tuple[float, float]]:
    """Each covariate's mean and standard deviation over the stations."""
    scaling = {}
    for name in covariates:
        values = stations[name].to_numpy(float)
        scaling[name] = values.mean(), max(values.std(), least_elevation_sd * (name == "elevation")) or 1.0
    return scaling


@stored("station_network")
@dataclass(frozen=True, eq=False)
class Network:
    """
    Attributes
    ----------
    stations
        `station_id`, `station_name`, `lon`, `lat`, the covariates, the number of `days` with a value, and
        the usual rounding `step`. `own_label` gives the names of those two, which yield to a covariate's.
    scaling
        For each covariate, the centre and the unit by which it is standardised.
    reach_km
        Places farther than this from every station are masked by default.
    years
        (stations, years of the period): whether a station has data. Fits of formats 1 to 3 lack it.
    """

    stations: pd.DataFrame
    scaling: dict[str, tuple[float, float]]
    mesh: Mesh
    reach_km: float
    shortest_range_km: float
    years: np.ndarray | None = None

    @classmethod
    def of(cls, stations: pd.DataFrame, covariates: tuple[str, ...], years: np.ndarray | None = None) -> Network:
        points = on_sphere(stations)
        gaps = SPHERE.length(KDTree(points).query(points, 2)[0][:, 1]) if len(points) > 1 else np.zeros(1)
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
        return self.stations[own_label("days", self.covariates)].to_numpy()

    @property
    def steps(self) -> np.ndarray:
        """The step that most of each station's values are rounded to."""
        return self.stations[own_label("step", self.covariates)].to_numpy()

    def standardised(self, places: pd.DataFrame) -> pd.DataFrame:
        """`lon`, `lat`, then the covariates in units of their spread over the stations."""
        columns = {"lon": places["lon"].to_numpy(float), "lat": places["lat"].to_numpy(float)}
        for index, (name, (centre, unit)) in enumerate(self.scaling.items()):
            columns[f"covariate {index}"] = (places[name].to_numpy(float) - centre) / unit
        return pd.DataFrame(columns)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(on_sphere(self.stations))

    def nearest(self, places: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The distance in km to the nearest station, and its row."""
        chords, rows = self._tree.query(on_sphere(places))
        return SPHERE.length(chords), rows

    def neighbours(self, count: int) -> np.ndarray:
        """For each station, the rows of at most `count` nearest others."""
        rows = self._tree.query(self._tree.data, list(range(1, min(count + 1, len(self.stations)) + 1)))[1]
        return rows[:, 1:]

    def matches(self, places: pd.DataFrame, wanted: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The places that have a fitted station's id and lie where it does, and those stations' rows."""
        if not wanted or "station_id" not in places:
            return np.zeros(0, int), np.zeros(0, int)
        rows = station_rows(self.stations["station_id"], places["station_id"])
        close = np.linalg.norm(self._tree.data[rows] - on_sphere(places), axis=1) < SAME_PLACE_KM
        own = np.flatnonzero((rows >= 0) & close)
        return own, rows[own]

    def extrapolates(self, places: pd.DataFrame) -> np.ndarray:
        """Where a covariate lies beyond the values that it has at the stations."""
        own, values = (table[list(self.covariates)].to_numpy(float) for table in (self.stations, places))
        return ((values < own.min(0)) | (values > own.max(0))).any(1)
