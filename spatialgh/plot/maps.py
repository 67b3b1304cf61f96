"""Maps of a climatology."""

import calendar
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from spatialgh.errors import InputError, listed
from spatialgh.plot.canvas import Canvas
from spatialgh.plot.saving import unit_label

PERIOD_OPTIONS = {"month": "month", "season": "season", "dayofyear": "day", "period": None}


def _period(climatology: xr.Dataset, **given: Any) -> tuple[xr.Dataset, str]:
    """The part of the year that is asked for, and its name."""
    if "quantile_mean" not in climatology or "extrapolated" not in climatology:
        raise InputError("This is not a climatology. Make one with `spatialgh climatology` or fit.climatology().")
    dimension = next(dim for dim in PERIOD_OPTIONS if dim in climatology.coords)
    option, labels = PERIOD_OPTIONS[dimension], np.atleast_1d(climatology[dimension]).tolist()
    value = given.pop(option, None) if option else None
    if wrong := [name for name, other in given.items() if other is not None]:
        raise InputError(f"This climatology is by {option or 'year'}, so it has no {wrong[0]}.")
    if option == "month" and isinstance(value, str):
        spelled = {name.lower(): k for k in range(1, 13) for name in (calendar.month_name[k], calendar.month_abbr[k])}
        value = int(value) if value.isdigit() else spelled.get(value.lower(), value)
    value = (
        labels[0] if value is None and len(labels) == 1 else value.upper() if option == "season" and value else value
    )
    if value not in labels:
        raise InputError(f"Give the {option} to map, one of: {listed(labels, 12)}.")
    name = str(value)
    if option in ("month", "day"):
        start = pd.Timestamp(2001, 1, 1) + pd.DateOffset(**{f"{option}s": int(name) - 1})
        name = f"{start:%B}" if option == "month" else f"{start.day} {start:%B}"
    chosen = climatology.sel({dimension: value}) if dimension in climatology.dims else climatology
    return chosen, f"{name} {climatology.attrs['years']}"


def _by_variable(climatology: xr.Dataset) -> list[tuple[xr.Dataset, str]]:
    names = climatology.attrs["quantity"].split("; ")
    if "variable" not in climatology.coords:
        return [(climatology, names[0])]
    both = climatology if "variable" in climatology.dims else climatology.expand_dims("variable")
    return [(both.sel(variable=v), names[v == "range"]) for v in both["variable"].to_numpy()]


def _chosen(climatology: xr.Dataset, axis: str, value: float, option: str) -> dict[str, Any]:
    present = np.atleast_1d(climatology[axis]) if axis in climatology.coords else np.zeros(0)
    if not np.isclose(present, value).any():
        raise InputError(
            f"The climatology has no {option} {value:g} (it has: {listed(present) or 'none'}). Compute it first."
        )
    return {axis: present[np.isclose(present, value)][0]} if axis in climatology.dims else {}


class Statistic(NamedTuple):
    kind: str  # the start of its variables' names
    at: dict[str, Any]
    title: str
    unit: str


def _statistic(
    climatology: xr.Dataset, quantile: float | None, mean: bool, below: float | None, above: float | None
) -> Statistic:
    if mean + sum(value is not None for value in (quantile, below, above)) > 1:
        raise InputError("Map one of quantile, mean, below and above at a time.")
    unit = unit_label(climatology["quantile_mean"].attrs["units"])
    if mean:
        return Statistic("mean", {}, "Mean", unit)
    for side, threshold in (("below", below), ("above", above)):
        if threshold is not None:
            at = _chosen(climatology, side, threshold, f"threshold {side}")
            return Statistic(side, at, f"Share of days {side} {threshold:g} {unit}", "share of days")
    levels = np.atleast_1d(climatology["probability"])
    level = float(levels[np.abs(levels - 0.5).argmin()]) if quantile is None else quantile
    title = "Median" if level == 0.5 else f"{100 * level:g}% quantile"
    return Statistic("quantile", _chosen(climatology, "probability", level, "quantile"), title, unit)


def _changing(climatology: xr.Dataset, plain: Statistic, change: bool, trend: bool) -> Statistic:
    kind = f"{plain.kind}_{'change' if change else 'trend'}"
    if (change and trend) or f"{kind}_mean" not in climatology:
        raise InputError(
            "Map either the change or the trend, of a quantile or the mean, from a climatology made with it."
        )
    description = climatology[f"{kind}_mean"].attrs["long_name"].partition("'s ")[2]
    return Statistic(kind, plain.at, f"{plain.title}, {description}", plain.unit + " a decade" * trend)


def _colours(quantity: str, unit: str) -> str:
    return "RdYlBu_r" if unit == "°C" and "range" not in quantity else "viridis"


def climatology_map(
    climatology: xr.Dataset,
    month: int | str | None = None,
    *,
    season: str | None = None,
    day: int | None = None,
    quantile: float | None = None,
    mean: bool = False,
    below: float | None = None,
    above: float | None = None,
    change: bool = False,
    trend: bool = False,
    outlines: bool = True,
) -> Figure:
    """Map a statistic's posterior mean beside its posterior standard deviation.

    Parameters
    ----------
    climatology
        What `StationFit.climatology` returned. One of both mean and range gets two rows.
    month, season, day
        The part of the year: a month's number or name, a season such as "DJF", or a day of the year.
    quantile, mean, below, above
        One of these says what to map: a quantile's probability, the mean, or the threshold of a share of days. Default:
        the median.
    change, trend
        Whether to map that of the quantile or the mean, from a climatology that has it.
    outlines
        Whether to draw coasts and borders, which are downloaded once.

    Examples
    --------
    >>> figure = sg.plot.climatology_map(station_fit.climatology(), "February", quantile=0.95, outlines=False)
    """
    climatology, when = _period(climatology, month=month, season=season, day=day)
    shown = _statistic(climatology, quantile, mean, below, above)
    if change or trend:
        shown = _changing(climatology, shown, change, trend)
        when = re.sub(r",? \d{4}-\d{4}$", "", when) if change else when
    rows = _by_variable(climatology)
    canvas = Canvas(climatology, rows[0][0][f"{shown.kind}_mean"].sel(shown.at), len(rows), 2, outlines)
    for (part, name), (left, right) in zip(rows, canvas.axes, strict=True):
        estimate, sd = (part[f"{shown.kind}_{moment}"].sel(shown.at) for moment in ("mean", "sd"))
        title = name.capitalize() if len(rows) > 1 else "Posterior mean"
        if change or trend:
            canvas.draw(left, estimate, title, shown.unit, "RdBu_r", centre=0.0)
        else:
            canvas.draw(left, estimate, title, shown.unit, _colours(name, shown.unit))
        canvas.draw(right, sd, "Posterior standard deviation", shown.unit, "Purples")
    what = shown.title if len(rows) > 1 else f"{rows[0][1].capitalize()}: {shown.title[0].lower()}{shown.title[1:]}"
    return canvas.finish(f"{what}, {when}")


def parameter_map(
    climatology: xr.Dataset,
    month: int | str | None = None,
    *,
    season: str | None = None,
    day: int | None = None,
    outlines: bool = True,
) -> Figure:
    """Map the median and the scale. A fit of both mean and range gets four panels.

    Parameters
    ----------
    climatology
        One that was computed with `parameters=True`.
    month, season, day
        The part of the year: a month's number or name, a season such as "DJF", or a day of the year.
    outlines
        Whether to draw coasts and borders, which are downloaded once.

    Examples
    --------
    >>> figure = sg.plot.parameter_map(station_fit.climatology(parameters=True), 7, outlines=False)
    """
    climatology, when = _period(climatology, month=month, season=season, day=day)
    if "parameter_mean" not in climatology:
        raise InputError("The climatology has no parameters. Compute it with --parameters (parameters=True in Python).")
    rows, unit = _by_variable(climatology), unit_label(climatology["quantile_mean"].attrs["units"])
    centre, scale = climatology["parameter"].to_numpy()[:2]
    canvas = Canvas(climatology, rows[0][0]["parameter_mean"].sel(parameter=centre), len(rows), 2, outlines)
    for (part, name), axes in zip(rows, canvas.axes, strict=True):
        colours = {centre: _colours(name, unit), scale: "magma_r"}
        for panel, parameter in zip(axes, colours, strict=True):
            field = part["parameter_mean"].sel(parameter=parameter)
            canvas.draw(panel, field, f"{parameter.capitalize()} of the {name}", unit, colours[parameter])
    return canvas.finish(f"Posterior means of the parameters, {when}")
