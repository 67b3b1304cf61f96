"""Values that no weather can give. These checks cannot be turned off, since no fit can use such values."""

import numpy as np

from spatialgh.errors import InputError, listed

LOWEST, HIGHEST = -90.0, 57.0  # the world's records, in degC


def impossible(values: np.ndarray, name: str, ids: np.ndarray) -> np.ndarray:
    """Where (stations, days) values lie beyond the world's records.

    Many too-hot values mean other units. They are refused, since masking them would leave the wrong cool ones in.
    """
    too_hot = values > HIGHEST
    wrong = [ids[row] for row in np.flatnonzero(too_hot.any(1)) if _in_other_units(values[row])]
    if wrong:
        raise InputError(
            f"{name} is often above {HIGHEST:g} degC at {listed(wrong)}. "
            "These values look like degF, K or tenths of a degree: correct their units."
        )
    return too_hot | (values < LOWEST)


def _in_other_units(line: np.ndarray) -> bool:
    coded = (line >= 600) | ((line > 98.95) & (line < 99.95))  # 99, 99.9 or 999 for a missing value
    return bool(((line > HIGHEST) & ~coded).sum() > max(0.05 * np.isfinite(line).sum(), 5))


def check_order(tmax: np.ndarray, tmin: np.ndarray) -> None:
    """Refuse a maximum and a minimum that have changed places."""
    if (tmin > tmax).sum() > (tmin <= tmax).sum():
        raise InputError("The minimum is above the maximum on most days. The two look swapped.")
