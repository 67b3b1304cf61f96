"""Which variable of a Dataset is the maximum, the longitude, the station's id and so on."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.stations.conventions.times import time_dims
from spatialgh.stations.conventions.values import GEOPOTENTIALS, attribute, compass_point
from spatialgh.stations.heights import metres_in
from spatialgh.stations.names import PLACE, standard_names
from spatialgh.stations.variables import TEMPERATURES

ROLES = (*TEMPERATURES, "station_id", *PLACE)
METHODS = {"maximum": "tmax", "minimum": "tmin", "mean": "tmean"}
# Of several standard names for one role, the earlier wins.
STANDARD_NAMES = {
    "longitude": "lon",
    "latitude": "lat",
    "platform_id": "station_id",
    "platform_name": "station_name",
    **dict.fromkeys(
        ["surface_altitude", "ground_level_altitude", "altitude", "height_above_mean_sea_level"], "elevation"
    ),
    **dict.fromkeys(["height_above_geopotential_datum", "geopotential_height", *GEOPOTENTIALS], "elevation"),
}
PROJECTED = re.compile(r"grid_(longitude|latitude)|projection_[xy]_\w*coordinate")
# Standard names that show a variable not to be what its name suggests. A second word is a modifier, such as
# standard_error. In CF, "height" is measured from the ground.
OTHER_QUANTITIES = re.compile(
    r"\w+ +(standard_error|status_flag|number_of_observations|detection_minimum)"
    r"|height|depth|canopy_height|surface_temperature|\w+_anomaly|(soil|sea|dew_point|wet_bulb)_\w+"
)


def time_method(variable: xr.Variable) -> str:
    """How `cell_methods` says that a day's value was made, such as "maximum". It is "" if it does not say."""
    text = re.sub(r"\(.*?\)", " ", attribute(variable, "cell_methods"))
    found = ""
    for names, method, over in re.findall(r"((?:\w+\s*:\s*)+)(\w+)(\s+over\s+(?:days|years))?", text):
        axes = set(re.findall(r"\w+", names))
        time_axes = {dim for dim in map(str, variable.dims) if re.fullmatch(r"t|day|date|\w*time\w*", dim.lower())}
        if not over and axes & {"time", *time_axes}:
            found = method.lower()
    return found


def _by_attributes(variable: xr.Variable) -> str | None:
    standard = attribute(variable, "standard_name")
    if attribute(variable, "cf_role") == "timeseries_id":
        return "station_id"
    if standard == "air_temperature" and "difference" not in attribute(variable, "units_metadata"):
        return METHODS.get(time_method(variable))
    if standard in STANDARD_NAMES:
        return STANDARD_NAMES[standard]
    return {"e": "lon", "w": "lon", "n": "lat", "s": "lat"}.get(compass_point(variable) or "")


def _by_spelling(name: Any, variable: xr.Variable) -> str | None:
    role = next((role for role in standard_names([name]) if role in ROLES), None)
    if OTHER_QUANTITIES.fullmatch(attribute(variable, "standard_name")):
        return None
    if role == "elevation":
        from_ground = re.search(r"above (the )?(ground|surface)", attribute(variable, "long_name").lower())
        screen = str(name).lower() == "height" and variable.size == 1 and np.all(np.isin(variable, [1.5, 2, 10]))
        return None if from_ground or screen else role
    if role in ("lon", "lat") and metres_in(attribute(variable, "units")):
        return None
    return role


def _claim(name: Any, variable: xr.Variable) -> tuple[str, tuple[int, ...]] | None:
    """The role that a variable could have, and the strength of its claim, of which the least is the best."""
    standard = attribute(variable, "standard_name")
    if PROJECTED.fullmatch(standard):
        return None
    if name in ROLES:
        return name, (0,)
    described, spelt = _by_attributes(variable), _by_spelling(name, variable)
    if spelt in ("tmax", "tmin") or (spelt and described in (None, spelt)):
        # A temperature's name tells it from its siblings. For all else the attributes are the better witness.
        return spelt, (1,) if described == spelt else (2,) if spelt in TEMPERATURES else (4,)
    if described:
        order = list(STANDARD_NAMES).index(standard) if standard in STANDARD_NAMES else len(STANDARD_NAMES)
        return described, (1, -1) if attribute(variable, "cf_role") == "timeseries_id" else (3, order)
    return None


def candidates(dataset: xr.Dataset) -> dict[str, dict[Any, tuple[int, ...]]]:
    """For each role, the variables that could have it, with the strength of their claims."""
    in_time = time_dims(dataset)
    bounds = {attribute(variable, "bounds") for variable in dataset.variables.values()}
    attached = {name for v in dataset.variables.values() for name in attribute(v, "coordinates").split()}
    found: dict[str, dict[Any, tuple[int, ...]]] = {}
    for name, variable in dataset.variables.items():
        if name in bounds or (claim := _claim(name, variable)) is None:
            continue
        role, strength = claim
        varies = bool(in_time & set(variable.dims))
        if role in TEMPERATURES and in_time and not varies:
            continue  # one number for each station is a covariate
        moving = role not in TEMPERATURES and varies and name != role
        found.setdefault(role, {})[name] = (moving, *strength, name not in attached)
    return found


def roles(dataset: xr.Dataset, wanted: Iterable[str] = ROLES, source: str | None = None) -> dict[str, str]:
    """The variable behind each of the package's names.

    The exact name wins, then a known name with CF attributes to match. After those, a known name goes before
    attributes for a temperature, and after them for all else. A tie between attributes is refused.
    """
    found = {}
    for role, claims in candidates(dataset).items():
        if role not in wanted:
            continue
        best = [name for name, strength in claims.items() if strength == min(claims.values())]
        chosen = best[0] if len(best) == 1 else standard_names(best).get(role)
        if chosen is None:
            where = source or dataset.encoding.get("source", "The Dataset")
            raise InputError(
                f"{where} has several variables that could be {role}: {listed(best)}. Choose one by giving it the "
                f"name {role}, as --columns {role}={best[0]} does for station files."
            )
        found[role] = chosen
    return found
