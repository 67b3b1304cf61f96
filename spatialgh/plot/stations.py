"""A station's fit beside its data."""

import calendar
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from spatialgh.climate.fit import StationFit
from spatialgh.climate.seasons import MONTH_DAYS
from spatialgh.errors import InputError, listed
from spatialgh.geo.places import station_table
from spatialgh.plot.saving import literal, unit_label
from spatialgh.stations.datasets import as_stations

BANDS = ((0.01, 0.99), (0.05, 0.95), (0.25, 0.75))
MONTH_MIDDLES = np.cumsum(MONTH_DAYS) - MONTH_DAYS / 2
FEWEST_DAYS = 20  # for a month's quantiles


def station(fit: StationFit, stations: Any, station_id: str) -> Figure:
    """Draw a station's seasonal quantile bands over its data in the fit's period, and its QQ plot.

    Parameters
    ----------
    fit
        A station fit.
    stations
        A Dataset from `read_stations`, or what that function takes.
    station_id
        The station to draw, which need not have been fitted.

    Examples
    --------
    >>> figure = sg.plot.station(station_fit, stations, stations["station_id"][0].item())
    """
    stations = as_stations(stations, fit.years, variable=fit.variables[0])
    ids = stations["station_id"].to_numpy()
    if str(station_id) not in ids:
        raise InputError(f"There is no station {station_id!r} with data in the fit's period. There are: {listed(ids)}.")
    chosen = stations.isel(station=np.flatnonzero(ids == str(station_id)))
    return station_figure(
        fit, station_table(chosen, list(dict.fromkeys(["elevation", *fit.covariates]))), fit.score(chosen).rows
    )


def station_figure(fit: StationFit, place: pd.DataFrame, rows: pd.DataFrame, *, days: bool = True) -> Figure:
    """From the station's one row of a table, and the rows of its scores.

    Without `days`, each month's observed quantiles stand in for the daily values, which could be read off the picture.
    """
    quantiles = fit.climatology(place, [0.5, *np.ravel(BANDS)], by="day")["quantile_mean"].isel(site=0)
    figure = Figure((11, 0.4 + 4 * len(fit.parts)), layout="constrained")
    panels = figure.subplots(len(fit.parts), 2, width_ratios=[2, 1], squeeze=False)
    for (variable, part), (left, right) in zip(fit.parts.items(), panels, strict=True):
        values = rows[rows["variable"] == variable]
        (_days if days else _monthly_quantiles)(left, values)
        _bands(left, quantiles.sel(variable=variable) if len(fit.parts) > 1 else quantiles)
        left.set(ylabel=unit_label(part.variable.units), title=literal(part.variable.description.capitalize()))
        _qq(right, values["pit"].to_numpy())
    station_id, name, height = place.reindex(columns=["station_id", "station_name", "elevation"]).iloc[0]
    parts = f"{station_id} {name}".strip(), f"{height:.0f} m" if np.isfinite(height) else "", "{}-{}".format(*fit.years)
    title = ", ".join(filter(None, parts))
    figure.suptitle(literal(f"{title}\n{fit.note}".strip()))
    return figure


def _days(axes: Any, rows: pd.DataFrame) -> None:
    shade = float(np.clip(2500 / max(len(rows), 1), 0.15, 0.8))
    axes.scatter(
        rows["time"].dt.day_of_year, rows["observed"], 2, "black", alpha=shade, linewidths=0, zorder=2, rasterized=True
    )


def _monthly_quantiles(axes: Any, rows: pd.DataFrame) -> None:
    label: str | None = "observed"
    for month, values in rows["observed"].groupby(rows["time"].dt.month):
        if len(values) >= FEWEST_DAYS:
            quantiles = values.quantile([0.05, 0.25, 0.5, 0.75, 0.95])
            axes.scatter([MONTH_MIDDLES[month - 1]] * len(quantiles), quantiles, 12, "black", label=label, zorder=4)
            label = None


def _bands(axes: Any, quantiles: Any) -> None:
    days = quantiles["dayofyear"]
    for (low, high), colour in zip(BANDS, ["#deebf7", "#b3d2ea", "#7fb5dc"], strict=True):
        limits = quantiles.sel(probability=low), quantiles.sel(probability=high)
        axes.fill_between(days, *limits, color=colour, linewidth=0, label=f"{low:.0%} to {high:.0%}")
    axes.plot(days, quantiles.sel(probability=0.5), color="#b2182b", label="median", zorder=3)
    axes.set_xticks(MONTH_MIDDLES, calendar.month_abbr[1:])
    axes.set_xlim(1, 365)
    axes.margins(y=0.12)
    axes.legend(ncols=5, fontsize=8, frameon=False, loc="upper center")


def _qq(axes: Any, pit: np.ndarray) -> None:
    expected = ndtri((np.arange(len(pit)) + 0.5) / len(pit))
    axes.axline((0, 0), slope=1, color="#b2182b", linewidth=1)
    axes.scatter(expected, ndtri(np.clip(np.sort(pit), 1e-6, 1 - 1e-6)), 5, "black", linewidths=0, rasterized=True)
    axes.set(title="QQ plot", xlabel="standard normal quantile", ylabel="normal score of the day under the fit")
