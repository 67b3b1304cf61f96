"""Stations whose data do not suit their stated elevation or place. They are left out, since they would bend the map."""

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.siting.coordinates import elsewhere
from spatialgh.climate.siting.elevation import unsuited
from spatialgh.stations.variables import TEMPERATURES

FEWEST_STATIONS = 4  # with fewer, nothing says which one is wrong


def misplaced(stations: xr.Dataset, table: pd.DataFrame, covariates: tuple[str, ...]) -> np.ndarray:
    """Return why each station cannot be where `table` says, or "" if it can.

    All the temperatures are consulted, whichever is fitted: a wrong elevation hardly shows in the daily range, but it
    spoils the range's map too.
    """
    reasons = np.full(len(table), "", object)
    usable = table[["lon", "lat", *covariates]].notna().all(axis=1).to_numpy()
    temperatures = {name: stations[name].to_numpy() for name in TEMPERATURES if name in stations}
    if usable.sum() < FEWEST_STATIONS or not temperatures:
        return reasons
    rows = np.flatnonzero(usable)
    far = elsewhere(temperatures, rows, table.iloc[rows])
    reasons[rows[far]] = "since their daily weather is that of stations far from their stated coordinates"
    rows = rows[~far]
    if "elevation" in covariates and len(rows) >= FEWEST_STATIONS:
        reasons[rows] = unsuited(temperatures, stations["time"].to_numpy(), rows, table.iloc[rows], covariates)
    return reasons
