"""Elevations that state no unit are read as metres. The stations among the places show if one of the two is not."""

import numpy as np

from spatialgh.errors import InputError

NEAR_KM = 15.0
FEWEST_STATIONS = 3
LEAST_MISFIT = 50.0  # m
LEFT = 0.15  # the most of the misfit that another unit leaves. Summits above stations in valleys are not so regular.
UNITS = {"feet": 0.3048, "kilometres": 1000.0}


def check_same_unit(places: np.ndarray, stations: np.ndarray, distance: np.ndarray, nearest: np.ndarray) -> None:
    """Refuse elevations of `places` and `stations` that agree only if one of them is in another unit.

    Each place has the `distance` in km to its `nearest` station, and each station is compared with its closest place.
    """
    near = np.flatnonzero((distance <= NEAR_KM) & np.isfinite(places))
    near = near[np.argsort(distance[near])]
    rows, first = np.unique(nearest[near], return_index=True)
    pair = {"grid's or sites'": places[near[first]], "stations'": stations[rows]}
    if len(rows) < FEWEST_STATIONS or (misfit := np.median(np.abs(np.subtract(*pair.values())))) < LEAST_MISFIT:
        return
    for (whose, elevations), other in zip(pair.items(), reversed(pair.values()), strict=True):
        for unit, metres in UNITS.items():
            if np.median(np.abs(elevations * metres - other)) / min(metres, 1) < LEFT * misfit:
                raise InputError(
                    f"The {whose} elevations look like {unit}: at {len(rows)} stations, the two agree only if they "
                    "are. Convert them to metres, or state their unit, as in the header `elevation (ft)`."
                )
