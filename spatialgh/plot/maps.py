"""Maps of a climatology."""

import calendar
import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from spatialgh.errors import InputError, listed
from spatialgh.plot.canvas import Canvas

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
    """A statistic's posterior mean beside its posterior sd. The default statistic is the median.

    Give one of `quantile`, `mean=True`, `below` and `above`. A climatology of both mean and range gets two rows.
    `change` or `trend` maps that of the quantile or the mean, from a climatology that has it.
    """
    climatology, when = _period(climatology, month=month, season=season, day=day)
    if mean + sum(value is not None for value in (quantile, below, above)) > 1:
        raise InputError("Map one of quantile, mean, below and above at a time.")
    kind, index, what, unit = "mean", dict[str, Any](), "Mean", "°C"
    if (threshold := above if below is None else below) is not None:
        kind = "above" if below is None else "below"
        index, what, unit = (
            _chosen(climatology, kind, threshold, f"threshold {kind}"),
            f"Share of days {kind} {threshold:g} °C",
            "share of days",
        )
    elif not mean:
        levels = np.atleast_1d(climatology["probability"])
        level = float(levels[np.abs(levels - 0.5).argmin()]) if quantile is None else quantile
        kind, index = "quantile", _chosen(climatology, "probability", level, "quantile")
        what = "Median" if level == 0.5 else f"{100 * level:g}% quantile"
    if change or trend:
        kind += "_change" if change else "_trend"
        if (change and trend) or f"{kind}_mean" not in climatology:
            raise InputError(
                "Map either the change or the trend, of a quantile or the mean, from a climatology made with it."
            )
        unit, when = "°C a decade" if trend else unit, re.sub(r",? \d{4}-\d{4}$", "", when) if change else when
        what += ", " + climatology[f"{kind}_mean"].attrs["long_name"].partition("'s ")[2]
    rows = _by_variable(climatology)
    canvas = Canvas(climatology, rows[0][0][f"{kind}_mean"].sel(index), len(rows), 2, outlines)
    for (part, name), (left, right) in zip(rows, canvas.axes, strict=True):
        colours = "viridis" if unit != "°C" or "range" in name else "RdYlBu_r"
        colours = "RdBu_r" if change or trend else colours
        canvas.draw(
            left,
            part[f"{kind}_mean"].sel(index),
            name.capitalize() if len(rows) > 1 else "Posterior mean",
            unit,
            colours,
        )
        canvas.draw(right, part[f"{kind}_sd"].sel(index), "Posterior standard deviation", unit, "Purples")
    return canvas.finish(
        f"{what}, {when}" if len(rows) > 1 else f"{rows[0][1].capitalize()}: {what[0].lower()}{what[1:]}, {when}"
    )


def parameter_map(
    climatology: xr.Dataset,
    month: int | str | None = None,
    *,
    season: str | None = None,
    day: int | None = None,
    outlines: bool = True,
) -> Figure:
    """The median and the scale: four panels for a fit of both mean and range. It needs `parameters=True`."""
    climatology, when = _period(climatology, month=month, season=season, day=day)
    if "parameter_mean" not in climatology:
        raise InputError("The climatology has no parameters. Compute it with --parameters (parameters=True in Python).")
    rows = _by_variable(climatology)
    canvas = Canvas(climatology, rows[0][0]["parameter_mean"].sel(parameter="median"), len(rows), 2, outlines)
    for (part, name), axes in zip(rows, canvas.axes, strict=True):
        colours = {"median": "viridis" if "range" in name else "RdYlBu_r", "scale": "magma_r"}
        for panel, parameter in zip(axes, colours, strict=True):
            field = part["parameter_mean"].sel(parameter=parameter)
            canvas.draw(panel, field, f"{parameter.capitalize()} of the {name}", "°C", colours[parameter])
    return canvas.finish(f"Posterior means of the parameters, {when}")
