"""Station series in CF NetCDF or Zarr, or in a Dataset: on (station, time), or as ragged arrays."""

from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.errors import InputError, either, listed
from spatialgh.stations.contents import SIMULATED, Contents, Note, Series, check_size, if_daily
from spatialgh.stations.conventions.flags import flags_of, rejected
from spatialgh.stations.conventions.mappings import is_mapping
from spatialgh.stations.conventions.roles import METHODS, candidates, roles, time_method
from spatialgh.stations.conventions.sites import station_places
from spatialgh.stations.conventions.times import NO_DATE, NO_SUCH_DAY, SEVERAL_A_DAY, days_of, time_of
from spatialgh.stations.conventions.values import attribute, stated_units, unpacked, valid_values
from spatialgh.stations.source import Options
from spatialgh.stations.units import choices, converted, unit_name
from spatialgh.stations.variables import TEMPERATURES, Variable

RAGGED = ("sample_dimension", "instance_dimension")


def read_dataset(dataset: xr.Dataset, source: str, options: Options) -> Contents:
    """The daily values of a Dataset, with a note of each decision and of all that was not used."""
    dataset = unpacked(dataset)
    names = roles(dataset, source=source)
    found = wanted_variables(dataset, names, options)
    if not found:
        raise InputError(
            f"{source} has no {either(options.variables)}. Its variables are: {listed(dataset.data_vars, 12)}. "
            f"--columns {next(iter(options.variables))}=NAME (columns= in Python) says which is which."
        )
    contents = Contents(simulated=dataset.attrs.get("comment") == SIMULATED)
    notes, used = contents.notes, {*names.values(), *found.values()}
    places: dict[Any, pd.DataFrame] = {}
    for role, name in found.items():
        variable, time = _series_variable(dataset, name, names, source)
        dimension, pieces = _pieces(dataset, variable, time, names, source, notes)
        if dimension not in places:
            if places:
                raise InputError(
                    f"{source} has its temperatures on different axes of stations. Give each its own file."
                )
            places[dimension], described = station_places(dataset, names, dimension, source, notes)
            used |= {*described, dimension}
        variable = variable.transpose(*sorted(variable.dims, key=lambda dim: dim != dimension))
        stations = list(zip(places[dimension].index, pieces, strict=True))
        series = _series(dataset, variable, options.variables[role], time, stations, source, options.units, notes)
        if role not in TEMPERATURES or _is_daily_statistic(variable, role, source, notes):
            contents.series += series
        used |= {time, attribute(dataset[time], "bounds"), *flags_of(dataset, name)}
    contents.places += places.values()
    contents.notes = list(dict.fromkeys([*notes, *_unused(dataset, names, used, source)]))
    return contents


def wanted_variables(dataset: xr.Dataset, names: dict[str, str], options: Options) -> dict[str, str]:
    """What the Dataset calls each wanted variable that it has, given the `names` of its roles."""
    exact = {name: name for name in options.variables if name in dataset.variables and name not in TEMPERATURES}
    return {role: names[role] for role in options.variables if role in names} | exact


def _series_variable(dataset: xr.Dataset, name: str, names: dict[str, str], source: str) -> tuple[xr.DataArray, str]:
    """A temperature without its idle axes, such as one of a single height; and the name of its time."""
    variable, time = dataset[name], time_of(dataset, name, source)
    if time is None:
        raise InputError(
            f"{source}: {name} has no dates along its axes, {listed(variable.dims)}. Give it a time coordinate with "
            "units such as 'days since 1970-01-01'."
        )
    labelled = dataset[names["station_id"]].dims if "station_id" in names else ()
    idle = [dim for dim, size in variable.sizes.items() if size == 1 and dim not in (*dataset[time].dims, *labelled)]
    variable = variable.squeeze(idle[: max(variable.ndim - 2, 0)])
    if variable.ndim > 2:
        raise InputError(f"{source}: {name} is on {variable.dims}, and station series on (station, time) are needed.")
    if variable.dtype.kind not in "fiuO":
        raise InputError(f"{source}: {name} does not hold numbers.")
    check_size(variable.size, f"The {variable.size:,} values of {source}", "Split it by time, or")
    return variable, time


def _pieces(
    dataset: xr.Dataset, values: xr.DataArray, time: str, names: dict[str, str], source: str, notes: list[Note]
) -> tuple[Any, list[Any]]:
    """The stations' dimension, and where each station's values are once that is put first and they are flattened."""
    for name, variable in dataset.variables.items() if values.ndim == 1 else ():
        if attribute(variable, "sample_dimension") == values.dims[0]:
            ends = np.cumsum(np.nan_to_num(valid_values(variable)[0]), dtype=int)
            if ends.max(initial=0) > values.size or (np.diff(ends, prepend=0) < 0).any():
                raise InputError(f"{source}: the counts in {name} do not fit its {values.size:,} values. Mend them.")
            dimension, pieces = variable.dims[0], list[Any](starmap(slice, pairwise([0, *ends])))
        elif (dimension := attribute(variable, "instance_dimension")) in dataset.sizes and variable.dims == values.dims:
            rows = pd.Series(variable.to_numpy()).groupby(variable.to_numpy()).indices
            pieces = [rows.get(station, slice(0)) for station in range(dataset.sizes[dimension])]
        else:
            continue
        stray = ~np.isnan(valid_values(values)[0])
        for piece in pieces:
            stray[piece] = False
        if stray.any():
            what = f"{stray.sum():,} values of {values.name} in {source}"
            notes.append(Note("Left out, since they belong to no station", what))
        return dimension, pieces
    placed = [dim for role in ("station_id", "lon") if role in names for dim in dataset[names[role]].dims]
    others = [dim for dim in values.dims if dim not in dataset[time].dims]
    if not others and values.ndim > 1:  # each station has its own times
        others = [dim for dim in placed if dim in values.dims] or [values.dims[0]]
    count = values.sizes[others[0]] if others else 1
    edges = np.arange(count + 1) * (values.size // max(count, 1))
    return next(iter(others), None), list(starmap(slice, pairwise(edges)))


def _series(
    dataset: xr.Dataset,
    variable: xr.DataArray,
    wanted: Variable,
    time: str,
    stations: list[tuple[str, Any]],
    source: str,
    units: str | None,
    notes: list[Note],
) -> list[Series]:
    """One variable's series. `stations` pairs each id with its piece of the flattened values."""
    where = f"{variable.name} in {source}"

    def aligned(other: xr.Variable) -> np.ndarray:
        return other.set_dims(dict(variable.sizes)).transpose(*variable.dims).to_numpy()

    days, stamps = map(aligned, days_of(dataset, time, source, notes))
    readings, outside = valid_values(variable)
    if outside:
        notes.append(Note("Left out, since they lie outside the file's valid range", f"{outside:,} values of {where}"))
    failed = np.zeros(variable.shape, bool)
    for name in flags_of(dataset, str(variable.name)):
        flag = dataset[name]
        verdicts = xr.Variable(flag.dims, rejected(flag, source, notes))
        failed |= aligned(verdicts.max([dim for dim in flag.dims if dim not in variable.dims]))  # any of several checks
    readings, failed, found = readings.ravel(), failed.ravel(), []
    for station, piece in stations:
        piece_days = days.flat[piece]
        kept = ~np.isnan(readings[piece]) & (piece_days != NO_SUCH_DAY)
        if (piece_days[kept] == NO_DATE).any():
            raise InputError(f"{source} has values without a time, at station {station}.")
        if len(piece_days) > 2 and np.mean((np.diff(piece_days) == 0) & (np.diff(stamps.flat[piece]) != 0)) > 1 / 3:
            raise InputError(f"{source} {SEVERAL_A_DAY}")
        series = Series(station, wanted.name, piece_days[kept], readings[piece][kept], failed[piece][kept])
        series = if_daily(series, f"station {station} in {source}", notes)
        if len(series.days):  # monthly values are not asked for their units
            series = series._replace(
                values=_converted(series.values, stated_units(variable), units, wanted, where, notes)
            )
        found.append(series.take(np.ones(len(series.days), bool)))
    return found


def _converted(
    values: np.ndarray, stated: str, given: str | None, variable: Variable, where: str, notes: list[Note]
) -> np.ndarray:
    """The file's own unit comes first, and then the user's."""
    unit = unit_name(stated, variable)
    if stated and not (unit or given):
        raise InputError(
            f"{where} is in {stated!r}, which is not a unit of {variable.name} that is read. Convert it; or, if that "
            f"attribute is wrong, give --units {choices(variable)}."
        )
    if stated and not unit:
        notes.append(Note(f"Read as --units {given}, although the file says otherwise", f"{where} ({stated})"))
    elif unit and given and unit != given:
        reason = f"These files are in {unit} by their own account, so --units {given} was not applied to them"
        notes.append(Note(reason, where))
    return converted(values, unit or given, variable, where)


def _is_daily_statistic(variable: xr.DataArray, role: str, source: str, notes: list[Note]) -> bool:
    """Whether to use a variable, given its `cell_methods`. One reading a day is not the daily mean."""
    meaning = attribute(variable, "standard_name")
    if "temperature" in meaning and meaning != "air_temperature":
        notes.append(
            Note(
                "Read by its name, although its standard name says otherwise",
                f"{variable.name} in {source} ({meaning})",
            )
        )
    method = time_method(variable.variable)
    if not method or METHODS.get(method) == role:
        return True
    where = f"{variable.name} in {source} (time: {method})"
    if role == "tmean" and variable.name != role and method != "mid_range":
        notes.append(Note("Not used, since its cell_methods are not those of a daily mean", where))
        return False
    notes.append(Note("Read by its name, although its cell_methods say otherwise", where))
    return True


def _unused(dataset: xr.Dataset, names: dict[str, str], used: set[Any], source: str) -> list[Note]:
    notes = []
    for role, claims in candidates(dataset).items():
        if names[role] != role and (role in TEMPERATURES or len(claims) > 1):
            notes.append(Note(f"Read as {role}", f"{names[role]} in {source}", True))
        for name in (name for name in claims if name not in used):
            reason = f"Not used, since {names[role]} has the better claim to be {role}"
            notes.append(Note(reason, f"{name} in {source}", role not in TEMPERATURES))
        used = used | set(claims)
    for name, variable in dataset.variables.items():
        structural = is_mapping(variable) or set(RAGGED) & set(variable.attrs) or variable.dims == (name,)
        if name not in used and not structural:
            notes.append(Note("Variables that were not used", f"{name} in {source}", True))
    return notes
