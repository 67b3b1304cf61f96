"""Fitting a network: each station, then the smoothing in space, and then, if asked, all days jointly."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.breaks.homogenise import History
from spatialgh.climate.breaks.known import read_breaks
from spatialgh.climate.daily import Daily, years_with_data
from spatialgh.climate.families import SeasonalFamily, as_family
from spatialgh.climate.fit import StationFit, describe_skipped
from spatialgh.climate.local.groups import fit_each
from spatialgh.climate.local.summaries import Local, summarise
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.records import NO_TABLE, Records
from spatialgh.climate.siting import misplaced
from spatialgh.climate.spatial.joint import fit_jointly
from spatialgh.climate.spatial.network import Network, on_sphere, own_label
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.compiled import in_float64
from spatialgh.errors import DataWarning, InputError, check_choice
from spatialgh.files import PathLike, paths_of
from spatialgh.geo.places import read_places, sampled, station_table
from spatialgh.stations.datasets import account, as_stations
from spatialgh.stations.quality.marks import is_off
from spatialgh.stations.read import Years, day_range, parse_years
from spatialgh.stations.report import without_data
from spatialgh.stations.variables import BUILT_IN, MIDRANGE, TMEAN, Variable

VARIABLES = ("range", "mean", "tmax", "tmin", "both")
METHODS = ("two-step", "map", "laplace", "nuts")
FEWEST_DAYS = 30
MOST_YEARS = 400


@in_float64
def fit_stations(
    stations: Any,
    variable: str | Variable = "range",
    *,
    marginal: str | SeasonalFamily | None = None,
    years: Years = None,
    method: str = "two-step",
    surfaces: str = "matern",
    covariates: Any = ("elevation",),
    daily_mean: str | None = None,
    breaks: Any = "none",
    keep_days: bool = True,
    quality_control: bool = True,
    checkpoint: PathLike | None = None,
) -> StationFit:
    """Fit the seasonal distribution of a daily temperature, and how it varies in space.

    Parameters
    ----------
    stations
        A Dataset from `read_stations`, or what that function takes.
    variable
        "range", "mean", "tmax", "tmin", or "both" for the mean and the range, or a `Variable` of your own.
    marginal
        "poq", "gh" (Tukey's g-and-h), "normal", or a `SeasonalFamily`. Default: the variable's own, which is "poq" for
        temperatures.
    years
        The period whose climate is wanted, such as "1981-2010". Default: all the years of the data.
    method
        "two-step" fits each station and smooths the fits. The others go on to fit all days jointly: "map" with
        the fields' ranges and sds at their mode, "laplace" and "nuts" averaged over them.
    surfaces
        "matern": each parameter is linear in the covariates, plus a Matern field. "neural" adds a network of place
        and covariates, for effects that bend or interact.
    covariates
        Names of the Dataset's station coordinates, each with a seasonal effect; `[]` for none. Or a grid, as a
        Dataset or a NetCDF file, whose variables are all used beside the stations' elevation.
    daily_mean
        "measured", or "midrange" for (max + min)/2. The two are never mixed. Default: the one with more values.
    breaks
        "none", "detect", a table of known dates as for `homogenise`, or a list of "detect" and a table. The climate is
        then that of each station's latest segment in the period, and the steps' uncertainty is part of it.
    keep_days
        Whether the fit holds the daily values, for changes, trends and weather. `save` puts them in a second file.
    quality_control
        Whether to screen the values as `read_stations` does, and to name and leave out a station whose climate does
        not suit its stated elevation or place. A Dataset that was read without quality control stays so.
    checkpoint
        A folder that keeps the stations' own fits, so that an interrupted fit does not repeat them.
    """
    custom = variable if isinstance(variable, Variable) else None
    check_choice("variable", variable, [custom] if custom else VARIABLES)
    if custom and custom.name in (*VARIABLES, *BUILT_IN) and vars(custom) != vars(BUILT_IN.get(custom.name, TMEAN)):
        raise InputError(f"The name {custom.name!r} is that of a built-in variable. Give yours another.")
    chosen_family = None if marginal is None else as_family(marginal)
    check_choice("method", method, METHODS)
    check_choice("surfaces", surfaces, ["matern", "neural"])
    check_choice("daily_mean", daily_mean, [None, "measured", "midrange"])
    given, stations = stations, as_stations(stations, years, quality_control, custom)
    reading = account(given, stations)
    stations, period = _whole_years(stations, years)
    table, names, grid = _with_covariates(stations, covariates)
    doubts = np.full(len(table), "", object) if is_off(stations) else misplaced(stations, table, names)
    quantities = _fitted_variables(variable, stations, daily_mean)
    parts, records, covered, history, found = {}, {}, [], None, NO_TABLE
    tables, detect = _break_sources(breaks)
    known = pd.concat(map(read_breaks, tables)) if tables else None
    skipped = dict.fromkeys(without_data(stations), f"with no data in {period[0]}-{period[1]}")
    for name, quantity in quantities.items():
        daily = Daily.of(stations, quantity)
        if (detect or known is not None) and not history:
            history = History.of_stations(stations, known, detect, quantity)
            found = history.table()
        family = Marginal.of(chosen_family or as_family(quantity.family), quantity)
        reasons = _faults(table, daily, period, doubts)
        raw, daily = daily.values.astype(np.float32), history.applied(daily) if history else daily
        locals_ = _step_one(family, daily, reasons, history, checkpoint)
        skipped |= {station: why for station, why in zip(table["station_id"], reasons, strict=True) if why}
        if not locals_:
            lines = ["No station can be fitted.", *describe_skipped(skipped), _remedy(reasons)]
            raise InputError(" ".join(lines).strip())
        rows, each = np.array(list(locals_)), list(locals_.values())
        daily, raw = daily.take(rows), raw[rows]
        own = {"days": np.isfinite(daily.values).sum(1), "step": daily.usual_steps()}
        fitted = table.iloc[rows].assign(**{own_label(label, names): column for label, column in own.items()})
        records[name] = Records(quantity, fitted["station_id"].to_numpy(str), daily.days, raw, found)
        summaries = summarise(family, daily, on_sphere(fitted), each, alone=True)
        network = Network.of(fitted.reset_index(drop=True), names, years_with_data(daily.days, daily.values))
        parts[name] = Surfaces.fit(quantity, family, network, summaries, surfaces == "neural")
        if method != "two-step":
            parts[name] = fit_jointly(parts[name], daily, each, method)
        covered.append(int(np.isfinite(daily.values).any(0).sum()))
    for line in describe_skipped(skipped):
        warnings.warn(line, DataWarning, stacklevel=3)
    note = stations.attrs.get("comment", "")
    kept, inputs = records if keep_days else {}, paths_of(given, grid, tables)
    return StationFit(parts, period, skipped, min(covered), method, note, found, kept, reading, inputs=inputs)


def _whole_years(stations: xr.Dataset, years: Years) -> tuple[xr.Dataset, Any]:
    """The stations on every day of the period, and its first and last year."""
    period = parse_years(years) or tuple(stations["time"].dt.year.to_numpy()[[0, -1]].tolist())
    if period[1] - period[0] >= MOST_YEARS:
        raise InputError(f"The period {period[0]}-{period[1]} is longer than the limit of {MOST_YEARS} years.")
    time = np.arange(*day_range(period)).astype("datetime64[D]").astype(stations["time"].dtype)
    return stations if len(time) == stations.sizes["time"] else stations.reindex(time=time), period


def _step_one(
    family: Marginal, daily: Daily, reasons: np.ndarray, history: History | None, checkpoint: PathLike | None
) -> dict[int, Local]:
    """By row, the fits of the stations that have no reason against them. Those that fail are given one."""
    rows = np.flatnonzero(reasons == "")
    fits = fit_each(family, daily.take(rows), checkpoint) if len(rows) else {}
    reasons[np.delete(rows, list(fits))] = "since their own fit did not converge"
    by_row = {int(rows[index]): local for index, local in fits.items()}
    if not history:
        return by_row
    return {
        row: local._replace(
            step_variance=history.level_variance(daily.variable.name, row, np.isfinite(daily.values[row]))
        )
        for row, local in by_row.items()
    }


def _break_sources(breaks: Any) -> tuple[list[Any], bool]:
    """The tables of known dates, as they were given, and whether to detect others."""
    sources = breaks if isinstance(breaks, list | tuple) else [breaks]
    words = [source.lower() if isinstance(source, str) else "none" if source is None else "" for source in sources]
    tables = [source for source, word in zip(sources, words, strict=True) if word not in ("detect", "none")]
    return tables, "detect" in words


def _fitted_variables(variable: str | Variable, stations: xr.Dataset, daily_mean: str | None) -> dict[str, Variable]:
    """By the name that the fit will have for it, each variable that the user asked for."""
    if isinstance(variable, Variable):
        return {variable.name: variable}
    names = ("mean", "range") if variable == "both" else (variable,)
    return {name: _mean_quantity(stations, daily_mean) if name == "mean" else BUILT_IN[name] for name in names}


def _mean_quantity(stations: xr.Dataset, choice: str | None) -> Variable:
    def count(variable: Variable) -> int:
        if not all(name in stations for name in variable.sources):
            return 0
        return int(np.all([stations[name].notnull() for name in variable.sources], axis=0).sum())

    return {"measured": TMEAN, "midrange": MIDRANGE}[choice] if choice else max([TMEAN, MIDRANGE], key=count)


def _with_covariates(stations: xr.Dataset, covariates: Any) -> tuple[pd.DataFrame, tuple[str, ...], Any]:
    """The table of stations, the names of its covariates, and the grid that they came from, if any."""
    if isinstance(covariates, str) and covariates in stations.variables:
        covariates = [covariates]
    if covariates is None or (isinstance(covariates, Sequence) and not isinstance(covariates, str)):
        names = tuple(dict.fromkeys(("elevation",) if covariates is None else covariates))
        return station_table(stations, names), names, None
    table = station_table(stations, ["elevation"])
    layers = sampled(read_places(covariates), table)
    if layers.columns.empty:
        raise InputError("The grid of covariates has no variable on lon and lat.")
    return table.combine_first(layers), tuple(dict.fromkeys(["elevation", *layers])), covariates


def _faults(table: pd.DataFrame, daily: Daily, period: tuple[int, int], doubts: np.ndarray) -> np.ndarray:
    """Why each station cannot be fitted; "" if it can. `doubts` are the reasons against its elevation or place."""
    reasons = doubts.copy()
    for name in reversed(table.columns.drop(["station_id", "station_name"])):
        reasons[table[name].isna()] = f"for lack of {'coordinates' if name in ('lon', 'lat') else name}"
    years, scale = years_with_data(daily.days, daily.values), daily.variable.scale
    for row, line in enumerate(daily.values):
        if len(values := line[np.isfinite(line)]) < FEWEST_DAYS:
            reasons[row] = f"with under {FEWEST_DAYS} days of data in {period[0]}-{period[1]}"
        elif _filled_in(values / scale, daily.steps[row].max(where=years[row], initial=0) / scale):
            reasons[row] = "since most of their values are the same"
    return reasons


def _filled_in(values: np.ndarray, step: float) -> bool:
    """Whether most values are the same, and not because a steady climate was rounded to `step`.

    Rounding leaves the other values next to the common one.
    """
    lower, common, upper = np.quantile(values, [0.25, 0.5, 0.75])
    if upper - lower > 1e-3:
        return False
    distances = np.abs(values - common)
    others = distances[distances > 1e-3]
    return len(others) < 0.01 * len(values) or np.median(others) > 1.5 * step


def _remedy(reasons: np.ndarray) -> str:
    if "for lack of coordinates" in reasons:
        return "Give the station list, such as ghcnd-stations.txt, as one more path."
    if "for lack of elevation" in reasons:
        return "Give an elevation grid with --covariates, or do without: --covariates none (covariates=[] in Python)."
    return ""
