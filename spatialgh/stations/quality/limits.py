"""Values that no weather can give. These checks cannot be turned off, since no fit can use such values."""

import numpy as np

from spatialgh.errors import InputError, listed
from spatialgh.stations.variables import TEMPERATURES, Variable

LARGEST = 1e9  # A value beyond this is a fill value, even for a variable without limits.


def impossible(values: np.ndarray, variable: Variable, ids: np.ndarray) -> np.ndarray:
    """Where (stations, days) values lie beyond their limits, which for a temperature are the world's records.

    Many such values mean other units. They are refused, since masking them would leave the other wrong ones in.
    """
    low, high = np.clip(variable.limits, -LARGEST, LARGEST)
    beyond = (values < low) | (values > high)
    rows = np.flatnonzero(beyond.any(1))
    if wrong := [ids[row] for row in rows if _in_other_units(values[row], beyond[row], variable)]:
        side = f"above {high:g}" if (values > high).any() else f"below {low:g}"
        like = "degF, K or tenths of a degree" if variable.units == "degC" else "other units"
        raise InputError(
            f"{variable.name} is often {side} {variable.units} at {listed(wrong)}. "
            f"These values look like {like}: correct their units."
        )
    return beyond


def _in_other_units(line: np.ndarray, beyond: np.ndarray, variable: Variable) -> bool:
    """Whether many values are `beyond` the limits, and are not codes for a missing value."""
    suspects = line[beyond]
    if variable.name in TEMPERATURES:  # A code is below 0, about 99, or in the high hundreds.
        suspects = suspects[(suspects > 0) & (suspects < 600) & ~((suspects > 98.95) & (suspects < 99.95))]
    elif len(np.unique(suspects)) < 4:
        return False
    return len(suspects) > max(0.05 * np.isfinite(line).sum(), 5)


def check_order(tmax: np.ndarray, tmin: np.ndarray) -> None:
    """Refuse a maximum and a minimum that have changed places."""
    if (tmin > tmax).sum() > (tmin <= tmax).sum():
        raise InputError("The minimum is above the maximum on most days. The two look swapped.")
