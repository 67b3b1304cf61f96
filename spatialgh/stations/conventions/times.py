"""The day that each value of a time series belongs to, from the time coordinate, its bounds and its calendar."""

import re
from typing import Any

import numpy as np
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.stations.contents import Note, day_numbers
from spatialgh.stations.conventions.values import attribute, valid_values
from spatialgh.stations.source import NotDaily

NO_DATE = np.iinfo(np.int64).min  # what NaT becomes
NO_SUCH_DAY = NO_DATE + 1  # a value there is left out
SHORTEST_HOURS, LONGEST_HOURS = 9, 36  # a maximum may be of the daytime alone, and a reading may be late
ZONED = re.compile(r"(.+ since +-?\d+-\d+-\d+(?:[ T]+[\d:.]+)?) *[+-]\d\d?:?(?:\d\d)?")
SEVERAL_A_DAY = "has several values a day. Reduce them to a daily maximum and minimum first."


def _counts_time(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "fiu" and " since " in attribute(variable, "units")


def holds_dates(variable: xr.Variable) -> bool:
    if variable.dtype == object and variable.size:
        return hasattr(variable[(0,) * variable.ndim].values.item(), "calendar")
    return variable.dtype.kind == "M" or _counts_time(variable)


def time_dims(dataset: xr.Dataset) -> set[Any]:
    """The dimensions along which time runs."""
    dates = {name: v for name, v in dataset.variables.items() if v.ndim and holds_dates(v)}
    axes = [v for name, v in dates.items() if _precedence(name, v) < 3]
    return {variable.dims[-1] for variable in axes if variable.ndim == 1} or {d for v in dates.values() for d in v.dims}


def _precedence(name: Any, variable: xr.Variable) -> int:
    declared = attribute(variable, "standard_name") == "time" or attribute(variable, "axis") == "T"
    return [variable.dims == (name,), name in ("time", "date"), declared, True].index(True)


def time_of(dataset: xr.Dataset, name: str, source: str) -> str | None:
    """The name of a variable's time coordinate. Other dates, such as the hour of each maximum, give way to it."""
    dims = set(dataset[name].dims)
    found = {
        str(other): (_precedence(other, variable), -variable.size)
        for other, variable in dataset.variables.items()
        if variable.ndim and variable.size and set(variable.dims) <= dims and holds_dates(variable)
    }
    best = [other for other, rank in found.items() if rank == min(found.values())]
    if len(best) > 1:
        raise InputError(f"{source} has several times for {name}: {listed(best)}. Call the right one time.")
    return next(iter(best), None)


def days_of(dataset: xr.Dataset, name: str, source: str, notes: list[Note]) -> tuple[xr.Variable, xr.Variable]:
    """The day number of each time, and a number that differs between the times of one day."""
    time = dataset.variables[name]
    if attribute(time, "climatology"):
        raise InputError(f"{source} holds a climatology, and daily values are needed.")
    moments = _dates(time, time, source)
    too_long = np.zeros(moments.shape, bool)
    if (bounds := attribute(time, "bounds")) in dataset.variables:
        ends = _dates(dataset.variables[bounds].transpose(*time.dims, ...), time, source)
        moments, too_long = _middles(moments, np.sort(ends.reshape(time.size, -1)), source, notes)
    elif bounds:
        notes.append(Note("Dated by their time stamps, since the time bounds that they name are absent", source, True))
    days, stamps = _day_numbers(moments, source, notes)
    days[too_long] = NO_SUCH_DAY
    return xr.Variable(time.dims, days.reshape(time.shape)), xr.Variable(time.dims, stamps.reshape(time.shape))


def _dates(variable: xr.Variable, time: xr.Variable, source: str) -> np.ndarray:
    """Flat dates, by the clock of the time zone that the units of `time` name. xarray gives them in UTC."""
    units = attribute(time, "units")

    def decoded(counts: Any, units: str) -> np.ndarray:
        about = {"units": units, "calendar": attribute(time, "calendar") or "standard"}
        try:
            return xr.coders.CFDatetimeCoder(time_unit="s").decode(xr.Variable("time", counts, about)).to_numpy()
        except (ValueError, OverflowError) as error:
            if step := re.match(r"(month|year)s? since", units.lower()):
                raise InputError(f"{source} has {step[1]}ly data, and daily values are needed.") from error
            raise InputError(f"{source} has times in {units!r}, which cannot be read as dates.") from error

    counted = variable.dtype.kind in "fiu"
    dates = decoded(valid_values(variable)[0].ravel(), units) if counted else variable.to_numpy().ravel()
    if dates.dtype.kind == "M":  # counts in floating point may fall just short of midnight
        dates = (dates + np.timedelta64(500, "ms")).astype("datetime64[s]")
    if local := ZONED.fullmatch(units):  # each calendar's decoder knows other spellings, so it is asked what it did
        offset = (decoded([0], local[1]) - decoded([0], units)).astype("timedelta64[s]")
        dates = dates + (offset if dates.dtype.kind == "M" else offset.astype(object))
    return dates


def _middles(stamps: np.ndarray, ends: np.ndarray, source: str, notes: list[Note]) -> tuple[np.ndarray, np.ndarray]:
    """A moment on the date that holds most of each interval, and which intervals last for several days."""
    start, end = ends[:, 0], ends[:, -1]
    lengths = (end - start).astype("timedelta64[s]")
    hours = lengths / np.timedelta64(1, "h")
    bounded = hours > 0
    if not bounded.any():
        return stamps, bounded
    usual = np.median(hours[bounded])
    if usual < SHORTEST_HOURS:
        raise InputError(f"By its time bounds, which are {usual:g} h apart, {source} {SEVERAL_A_DAY}")
    if usual > LONGEST_HOURS:
        kind = "monthly" if 28 <= usual / 24 <= 31 else "yearly" if 360 <= usual / 24 <= 366 else f"{usual / 24:g}-day"
        raise NotDaily(source, f"has {kind} data, by its time bounds, and daily values are needed")
    too_long = hours > LONGEST_HOURS
    if too_long.any():
        notes.append(
            Note("Left out, since their time bounds span several days", f"{too_long.sum():,} times of {source}")
        )

    # Noon to noon belongs to the date on which it starts, and a night to the date on which it ends.
    halves = np.where(bounded, lengths // 2 - (hours >= 23).astype("timedelta64[s]"), np.timedelta64(0, "s"))
    middles = np.where(bounded, start + (halves if stamps.dtype.kind == "M" else halves.astype(object)), stamps)
    moved = _day_numbers(middles, source, [])[0] != _day_numbers(stamps, source, [])[0]
    if moved.any():
        notes.append(Note("Dated by the day that holds most of their time bounds, not by the time stamp", source, True))
    return middles, too_long


def _day_numbers(dates: np.ndarray, source: str, notes: list[Note]) -> tuple[np.ndarray, np.ndarray]:
    if dates.dtype.kind == "M":
        return day_numbers(dates), dates.astype(np.int64)
    try:
        parts = [(date.year, date.month, date.day, date.dayofyr, 60 * date.hour + date.minute) for date in dates]
    except AttributeError as error:
        raise InputError(f"{source} has missing times.") from error
    year, month, day, day_of_year, minute = np.array(parts).T
    if dates[0].calendar == "360_day":
        notes.append(Note("A year of 360 days was spread over the real one", source, True))
        start, end = (day_numbers((year - 1970 + k).astype("datetime64[Y]")) for k in (0, 1))
        return start + ((day_of_year - 0.5) * (end - start) / 360).astype(int), minute
    start, end = (day_numbers((12 * (year - 1970) + month - 1 + k).astype("datetime64[M]")) for k in (0, 1))
    exists = start + day <= end
    if not exists.all():
        notes.append(Note("Left out, since the real year has no 29 February", f"{(~exists).sum():,} times of {source}"))
    return np.where(exists, start + day - 1, NO_SUCH_DAY), minute
