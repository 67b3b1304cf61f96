"""A small simulated network without faults, whose stations share most of their weather."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

from spatialgh.stations.contents import station_dataset

FIRST_DAY = 11323  # 1 January 2001


def simulated_network(count=12, years=4, level=15.0, cycle=8.0, spread=10.0, sd=2.8, decimals=1, seed=0):
    """The mean is `level`, less 6 degC a km and a seasonal cycle. The daily range is about `spread`."""
    rng, days = np.random.default_rng(seed), np.arange(round(365.25 * years))
    places = pd.DataFrame(
        {"lon": rng.uniform(11, 15, count), "lat": rng.uniform(47, 50, count), "station_name": ""},
        [f"N{index:02}" for index in range(count)],
    )
    places["elevation"] = rng.permutation(np.linspace(300, 1300, count)).round()
    degrees = cdist(places[["lon", "lat"]], places[["lon", "lat"]])
    root = np.linalg.cholesky(0.95 * np.exp(-degrees / 20) + 0.05 * np.eye(count))

    def weather():
        return lfilter([0.8], [1, -0.6], root @ rng.standard_normal((count, len(days))))

    climate = level - cycle * np.cos(2 * np.pi * (days - 20) / 365.25) - 0.006 * places[["elevation"]].to_numpy()
    mean, half = climate + sd * weather(), spread / 2 * np.exp(0.2 * weather())
    extremes = {"tmax": (mean + half).round(decimals), "tmin": (mean - half).round(decimals)}
    return station_dataset(extremes, FIRST_DAY, places).copy(deep=True)  # whose places can be changed
