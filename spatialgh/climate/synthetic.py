"""A simulated station network with a known climate, for the demo and for checks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

from spatialgh.climate.neighbours import on_sphere
from spatialgh.climate.seasons import elapsed_years
from spatialgh.compiled import in_float64
from spatialgh.distributions import POQ
from spatialgh.geo.georeferencing import with_crs
from spatialgh.stations.contents import ATTRIBUTES, SIMULATED, station_dataset
from spatialgh.stations.conventions.writing import file_attributes
from spatialgh.stations.read import day_range

# Each part of the weather: its share of the variance, its memory in days, and how much of it neighbours share.
WEATHER = ((0.75, 1.2, 0.7), (0.2, 8.0, 0.8), (0.05, 60.0, 0.5))


@dataclass(frozen=True)
class World:
    """Terrain and climate over a box of (west, east, south, north) degrees."""

    seed: int = 0
    box: tuple[float, float, float, float] = (-108.0, -100.0, 37.0, 43.0)

    def _field(self, number: int, places: pd.DataFrame, length_km: float) -> np.ndarray:
        """Return a smooth random surface of variance 1, as a sum of waves."""
        rng = np.random.default_rng([self.seed, number])
        waves = rng.standard_normal((3, 80)) / np.sqrt(rng.chisquare(3, 80) / 3) / length_km
        return np.cos(on_sphere(places) @ waves + rng.uniform(0, 2 * np.pi, 80)).sum(1) / np.sqrt(40)

    def elevation(self, places: pd.DataFrame) -> np.ndarray:
        return 1300 * np.exp(0.3 * self._field(0, places, 130) + 0.08 * self._field(1, places, 25))

    def grid(self, step: float = 0.06) -> xr.Dataset:
        lon, lat = (np.arange(self.box[k], self.box[k + 1], step) + step / 2 for k in (0, 2))
        cells = pd.MultiIndex.from_product([lat, lon], names=["lat", "lon"]).to_frame(index=False)
        heights = self.elevation(cells).reshape(len(lat), len(lon))
        axes = {name: (name, values, ATTRIBUTES[name]) for name, values in (("lat", lat), ("lon", lon))}
        about = file_attributes("Simulated terrain", "demo") | {"comment": SIMULATED}
        terrain = xr.Dataset({"elevation": (("lat", "lon"), heights, ATTRIBUTES["elevation"])}, axes, about)
        return with_crs(terrain, None)

    def places(self, count: int, seed: int = 0) -> pd.DataFrame:
        """Draw stations, each with its own `local` departures from the climate around it."""
        rng = np.random.default_rng([self.seed, seed, 1])
        table = pd.DataFrame({"lon": rng.uniform(*self.box[:2], count), "lat": rng.uniform(*self.box[2:], count)})
        local = {f"local_{k}": rng.standard_normal(count) for k in range(4)}
        names = [f"SIM{seed:02}{index:06}" for index in range(count)]
        return table.assign(elevation=self.elevation(table), station_id=names, station_name="simulated", **local)

    def climate(self, variable: str, places: pd.DataFrame, phases: np.ndarray) -> POQ:
        """Return the true distribution of the daily "mean" or "range", with the shape (places, phases)."""
        first = 10 if variable == "mean" else 20
        a, b, c, d = (self._field(first + k, places, 300)[:, None] for k in range(4))
        u, v, w, x = (places[f"local_{k}"].to_numpy()[:, None] for k in range(4))
        height = (places["elevation"].to_numpy()[:, None] - 1300) / 1000
        winter, spring = np.cos(2 * np.pi * (phases - 0.05)), np.cos(4 * np.pi * (phases - 0.3))
        if variable == "mean":
            median = 10 + a - (11 + 0.7 * b) * winter + 0.6 * spring - (5.5 - 1.5 * winter) * height + 0.5 * u
            scale = 10 * np.exp(0.28 * winter + 0.08 * c + 0.03 * v)
            skew = -0.15 - 0.12 * winter + 0.05 * d
            return POQ(median, scale, skew, -0.1 + 0.04 * winter, -0.22, validate_args=False)
        median = 15 + 1.2 * a - (1.5 + 0.4 * b) * winter + 0.7 * spring - (1 + 0.5 * winter) * height + w
        scale = median * 0.65 * np.exp(0.15 * winter + 0.05 * c + 0.04 * x)
        return POQ(median, scale, -0.1 + 0.15 * winter + 0.05 * d, -0.33, -0.25, validate_args=False)

    @in_float64
    def observe(self, places: pd.DataFrame, years: tuple[int, int], seed: int = 0) -> xr.Dataset:
        """Draw records as real ones come: read in whole degF, with gaps, short records and a few errors."""
        rng, days = np.random.default_rng([self.seed, seed, 2]), np.arange(*day_range(years))
        shared = np.linalg.cholesky(np.exp(-cdist(*[on_sphere(places)] * 2) / 600) + 1e-9 * np.eye(len(places)))

        def weather(variable: str) -> Any:
            scores = np.zeros((len(places), len(days)))
            for share, memory, common in WEATHER:
                noise, rho = rng.standard_normal((2, *scores.shape)), np.exp(-1 / memory)
                noise = np.sqrt(common) * shared @ noise[0] + np.sqrt(1 - common) * noise[1]
                noise[:, 0] /= np.sqrt(1 - rho**2)
                scores += np.sqrt(share) * lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)
            return np.asarray(self.climate(variable, places, elapsed_years(days)).from_normal(scores))

        middle, half = weather("mean"), np.maximum(weather("range"), 0) / 2
        missing = np.repeat(rng.random((len(places), len(days) // 20 + 1)) < 0.05, 20, axis=1)[:, : len(days)]
        for line in missing[4::5]:
            start = rng.integers(len(days) * 3 // 4)
            line[:start] = line[start + len(days) // 4 :] = True
        errors = (rng.random(middle.shape) < 1e-4) * 12.0
        readings = {"tmax": middle + half + errors, "tmin": middle - half}
        values = {n: np.where(missing, np.nan, np.round(np.round(v * 1.8) / 1.8, 1)) for n, v in readings.items()}
        return station_dataset(values, days[0], places.set_index("station_id")).assign_attrs(comment=SIMULATED)
