"""Homogenised station temperatures as a Dataset. Steps add to the mean and multiply the range."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.breaks.history import StationHistory, label_of, lone
from spatialgh.climate.breaks.known import BreakTable
from spatialgh.climate.daily import combined
from spatialgh.errors import InputError
from spatialgh.stations.conventions.writing import DIFFERENCE, NUMBER, ON_SCALE, file_attributes, with_cf_encoding
from spatialgh.stations.datasets import Stations, as_stations
from spatialgh.stations.quality.marks import is_off, marked
from spatialgh.stations.read import Years
from spatialgh.stations.variables import MIDRANGE, RANGE, TEMPERATURES, TMAX, TMIN


def homogenise(
    stations: Stations,
    breaks: BreakTable | None = None,
    *,
    detect: bool = True,
    years: Years = None,
    quality_control: bool = True,
) -> xr.Dataset:
    """Find each station's breaks, and adjust its record to its latest segment.

    Parameters
    ----------
    stations
        A Dataset from `read_stations`, or what that function takes.
    breaks
        Known dates: a DataFrame or a CSV file with `station_id` and `date`. A new segment starts on its date.
    detect
        Whether to look for other breaks too.
    years, quality_control
        As for `read_stations`.

    Returns
    -------
    xarray.Dataset
        The stations, adjusted, with `tmax_original` and the like. `mean_adjustment` was added to (max + min)/2, and
        `log_range_adjustment` to the log of the range; each has its `_sd`. `break_table` gives the table of breaks.

    Examples
    --------
    >>> moves = {"station_id": ["SIM00000001"], "date": ["2006-06-15"]}
    >>> adjusted = sg.homogenise(stations, moves, detect=False)
    >>> adjusted["mean_adjustment"].sel(time="2007").max().item()
    0.0
    """
    if breaks is None and not detect:
        raise InputError("Without detection, homogenising needs a table of breaks.")
    stations = as_stations(stations, years, quality_control)
    history, result = StationHistory.of_stations(stations, breaks, detect), stations.copy()
    dims, rows, added = ("station", "time"), range(stations.sizes["station"]), dict[str, Any]()
    for variable in history.variables:
        name, label = variable.name, f"{label_of(variable)}_adjustment"
        added[name], sd = np.array([history.adjustment(name, row) for row in rows], np.float32).swapaxes(0, 1)
        what, units = ("log of the ", NUMBER) if variable.multiplicative else ("", DIFFERENCE)
        about = {"long_name": f"added to the {what}{variable.description}", **units}
        result[label] = dims, added[name], about
        result[f"{label}_sd"] = dims, sd, about | {"long_name": "its standard deviation"}
    if RANGE.name in added:
        # On a day with one extreme only, the season's usual range stands in.
        ranges = combined(stations, RANGE)
        for line in ranges:
            np.copyto(line, history.calendar.cycle(line), where=np.isnan(line))
        half = (RANGE.adjusted(ranges, added[RANGE.name]) - ranges) / 2
        for extreme, sign in ((TMAX, 1), (TMIN, -1)):
            by_itself, by_pair = added.get(extreme.name, 0), added[MIDRANGE.name] + sign * half
            added[extreme.name] = np.where(lone(stations, extreme)[:, None], by_itself, by_pair)
    for name in (name for name in TEMPERATURES if name in stations):
        original, about = stations[name].to_numpy(), {"long_name": f"{TEMPERATURES[name].description}, as read"}
        result[f"{name}_original"] = dims, original.copy(), about | ON_SCALE
        result[name] = stations[name].copy(data=(original + added.get(name, 0)).round(4))
    checked = ~np.isin(rows, history.breaks.unchecked)
    result["checked"] = "station", checked, {"long_name": "it has neighbours to compare with"}
    for column, values in history.table().items():
        result[f"break_{column}"] = "break", values.to_numpy(None if values.dtype.kind in "fM" else str), _about(column)
    result.attrs |= file_attributes("Homogenised daily station temperatures", "homogenise", result.attrs.get("history"))
    return with_cf_encoding(marked(result, not is_off(stations)))  # The adjusted values need no second screening.


def _about(column: str) -> dict[str, str]:
    """Return the attributes of a column of the table of breaks."""
    about = {"long_name": f"{column.replace('_', ' ')} of the break"}
    if column == "probability" or column.startswith("log_"):
        return about | NUMBER
    return about | DIFFERENCE if "step" in column.split("_") else about


def break_table(homogenised: xr.Dataset) -> pd.DataFrame:
    """Return the breaks that `homogenise` took out, with a row for each.

    Parameters
    ----------
    homogenised
        What `homogenise` returned, or the Dataset of a file that `spatialgh homogenise` wrote.

    Returns
    -------
    pandas.DataFrame
        `station_id`, `date`, `source` and `probability`, and then steps such as `mean_step` and `log_range_step`. A
        step is the later level less the earlier. Each has its `_sd`, and a 90% interval from `_lower` to `_upper`.

    Examples
    --------
    >>> moves = {"station_id": ["SIM00000001"], "date": ["2006-06-15"]}
    >>> sg.break_table(sg.homogenise(stations, moves, detect=False))["source"].tolist()
    ['table']
    """
    if "break_date" not in homogenised:
        raise InputError("These stations have no table of breaks. Homogenise them first.")
    columns = {str(name): values.to_numpy() for name, values in homogenised.items() if values.dims == ("break",)}
    return pd.DataFrame({name.removeprefix("break_"): values for name, values in columns.items()})
