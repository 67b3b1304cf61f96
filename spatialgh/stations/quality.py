"""Masking values that cannot be right."""

import numpy as np
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.stations.names import TEMPERATURES

LOWEST, HIGHEST = -90.0, 57.0  # the world's records, in degC
GAP = 10.0  # degC
REASONS = {
    "flagged": "failed the publisher's quality checks",
    "repeated": "were given twice, with different values",
    "impossible": "lay beyond the world's records",
    "isolated": f"lay over {GAP:g} degC from the other values of their station and calendar month",
    "crossed": "had the minimum above the maximum",
}


def clean(stations: xr.Dataset, counts: dict[str, np.ndarray]) -> xr.Dataset:
    """Mask in place, and add `masked`: the count for each reason and station."""
    counts = {reason: counts.get(reason, np.zeros(stations.sizes["station"], int)) for reason in REASONS}
    lines = {name: stations[name].to_numpy() for name in TEMPERATURES if name in stations}
    months = stations["time"].dt.month.to_numpy()
    for name, values in lines.items():
        impossible = (values < LOWEST) | (values > HIGHEST)
        _check_units(stations, name, impossible)
        values[impossible] = np.nan
        counts["impossible"] += impossible.sum(1)
        for month in np.unique(months):
            isolated = _isolated(block := values[:, months == month])
            values[:, months == month] = np.where(isolated, np.nan, block)
            counts["isolated"] += isolated.sum(1)
    if "tmax" in lines and "tmin" in lines:
        crossed = lines["tmin"] > lines["tmax"]
        if crossed.sum() > (lines["tmin"] <= lines["tmax"]).sum():
            raise InputError("The minimum is above the maximum on most days. The two look swapped.")
        lines["tmax"][crossed] = lines["tmin"][crossed] = np.nan
        counts["crossed"] += 2 * crossed.sum(1)
    masked = (("reason", "station"), np.array(list(counts.values())), {"long_name": "number of values masked"})
    return stations.assign(masked=masked).assign_coords(reason=list(REASONS))


def _check_units(stations: xr.Dataset, name: str, impossible: np.ndarray) -> None:
    """Many too-hot values mean other units, and masking them would leave the wrong cool ones in."""
    values = stations[name].to_numpy()
    coded = (values >= 600) | ((values > 98.95) & (values < 99.95))  # 99, 99.9 or 999 for a missing value
    hot = (impossible & (values > 0) & ~coded).sum(1)
    if (wrong := hot > np.maximum(0.05 * np.isfinite(values).sum(1), 5)).any():
        raise InputError(
            f"{name} is often above {HIGHEST:g} degC at {listed(stations['station_id'].to_numpy()[wrong])}. "
            "These values look like degF, K or tenths of a degree: correct their units."
        )


def _isolated(values: np.ndarray) -> np.ndarray:
    """The few values that a gap cuts off from the rest of their row, in rows of at least 100."""
    if values.shape[1] < 100:
        return np.zeros(values.shape, bool)
    ordered, count = np.sort(values), np.isfinite(values).sum(1, keepdims=True)
    rank = np.arange(1, values.shape[1])
    gap = (np.diff(ordered) > GAP) & (count >= 100)
    floor = np.where(gap & (rank <= 0.02 * count), ordered[:, 1:], -np.inf).max(1, keepdims=True)
    ceiling = np.where(gap & (rank >= 0.98 * count), ordered[:, :-1], np.inf).min(1, keepdims=True)
    return (values < floor) | (values > ceiling)
