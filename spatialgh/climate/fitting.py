"""Fitting a network: each station, then the smoothing in space, and then, if asked, all days jointly."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.breaks.history import StationHistory
from spatialgh.climate.breaks.known import BreakTable, read_breaks
from spatialgh.climate.daily import Daily, combined
from spatialgh.climate.exclusions import describe_skipped, exclusions, remedy
from spatialgh.climate.families import SeasonalFamily, as_family
from spatialgh.climate.fit import StationFit
from spatialgh.climate.local.estimates import StationEstimate, compile_likelihood
from spatialgh.climate.local.groups import fit_each
from spatialgh.climate.local.pseudo_observations import PseudoObservations
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.neighbours import on_sphere
from spatialgh.climate.records import NO_TABLE, Records
from spatialgh.climate.siting import misplaced
from spatialgh.climate.spatial.joint import fit_jointly
from spatialgh.climate.spatial.network import StationNetwork
from spatialgh.climate.spatial.smoothing import compile_kernels
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.cluster import on_own_threads, together
from spatialgh.compiled import in_float64
from spatialgh.errors import InputError, check_choice, warn
from spatialgh.files import PathLike, paths_of
from spatialgh.geo.places import Places, read_places, sampled, station_table
from spatialgh.stations.datasets import Stations, account, as_stations
from spatialgh.stations.quality.marks import is_off
from spatialgh.stations.read import Years, day_range, parse_years
from spatialgh.stations.report import without_data
from spatialgh.stations.variables import BUILT_IN, MIDRANGE, TMEAN, Variable

type VariableName = Literal["range", "mean", "tmax", "tmin", "both"]
type StationMethod = Literal["two-step", "map", "laplace", "nuts"]
type BreakSource = Literal["none", "detect"] | BreakTable | None
DAILY_MEANS = {"measured": TMEAN, "midrange": MIDRANGE}
MOST_YEARS = 400


@on_own_threads
@in_float64
def fit_stations(
    stations: Stations,
    variable: VariableName | Variable = "range",
    *,
    marginal: Literal["poq", "gh", "normal"] | SeasonalFamily | type[SeasonalFamily] | None = None,
    years: Years = None,
    method: StationMethod = "two-step",
    surfaces: Literal["matern", "neural"] = "matern",
    covariates: Sequence[str] | Places | None = ("elevation",),
    daily_mean: Literal["measured", "midrange"] | None = None,
    breaks: BreakSource | Sequence[BreakSource] = "none",
    keep_days: bool = True,
    quality_control: bool = True,
    checkpoint: PathLike | None = None,
) -> StationFit:
    """Fit the seasonal distribution of a daily variable, and how it varies in space.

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

    Examples
    --------
    >>> fit = sg.fit_stations(stations.isel(station=slice(4)), "tmax", marginal="normal", years="2001-2004")
    >>> fit.years, len(fit.stations)
    ((2001, 2004), 4)
    """
    _check_variable(variable)
    family = None if marginal is None else as_family(marginal)
    check_choice("method", method, get_args(StationMethod.__value__))
    check_choice("surfaces", surfaces, ["matern", "neural"])
    check_choice("daily_mean", daily_mean, [None, *DAILY_MEANS])

    data = as_stations(stations, years, quality_control, variable if isinstance(variable, Variable) else None)
    reading = account(stations, data)
    data, period = _whole_years(data, years)
    table, names, grid = _with_covariates(data, covariates)
    doubts = np.full(len(table), "", object) if is_off(data) else misplaced(data, table, names)
    tables, detect = _break_sources(breaks)
    known = pd.concat(map(read_breaks, tables)) if tables else None

    parts, records, covered, history, found = {}, {}, [], None, NO_TABLE
    skipped = dict.fromkeys(without_data(data), f"with no data in {period[0]}-{period[1]}")
    for name, wanted in _variables(variable, data, daily_mean).items():
        daily = Daily.of(data, wanted)
        if (detect or tables) and not history:
            history = StationHistory.of_stations(data, known, detect, wanted)
            found = history.table()
        seasonal = SeasonalMarginal.of(family or as_family(wanted.family), wanted)
        reasons, raw = exclusions(table, daily, period, doubts), daily.values.astype(np.float32)
        daily = history.applied(daily) if history else daily
        by_row = _estimates(seasonal, daily, reasons, history, checkpoint)
        skipped |= {station: why for station, why in zip(table["station_id"], reasons, strict=True) if why}
        if not by_row:
            lines = ["No station can be fitted.", *describe_skipped(skipped), remedy(reasons)]
            raise InputError(" ".join(lines).strip())

        rows, estimates = np.array(list(by_row)), list(by_row.values())
        daily, raw = daily.take(rows), raw[rows]
        network = StationNetwork.of(table.iloc[rows], names, daily)
        observed = PseudoObservations.of(seasonal, daily, on_sphere(network.stations), estimates, alone=True)
        parts[name] = Surfaces.fit(wanted, seasonal, network, observed, surfaces == "neural")
        if method != "two-step":
            parts[name] = fit_jointly(parts[name], daily, estimates, method)
        if keep_days:
            ids = network.stations["station_id"].to_numpy(str)
            records[name] = Records(wanted, ids, daily.days, raw, found)
        covered.append(int(np.isfinite(daily.values).any(0).sum()))

    for line in describe_skipped(skipped):
        warn(line)
    note, inputs = data.attrs.get("comment", ""), paths_of(stations, grid, tables)
    return StationFit(parts, period, skipped, min(covered), method, note, found, records, reading, inputs=inputs)


def _check_variable(variable: str | Variable) -> None:
    names = get_args(VariableName.__value__)
    if not isinstance(variable, Variable):
        check_choice("variable", variable, names)
    elif variable.name in (*names, *BUILT_IN) and vars(variable) not in map(vars, BUILT_IN.values()):
        raise InputError(f"The name {variable.name!r} is that of a built-in variable. Give yours another.")


def _whole_years(stations: xr.Dataset, years: Years) -> tuple[xr.Dataset, Any]:
    """Return the stations on every day of the period, and its first and last year."""
    period = parse_years(years) or tuple(stations["time"].dt.year.to_numpy()[[0, -1]].tolist())
    if period[1] - period[0] >= MOST_YEARS:
        raise InputError(f"The period {period[0]}-{period[1]} is longer than the limit of {MOST_YEARS} years.")
    time = np.arange(*day_range(period)).astype("datetime64[D]").astype(stations["time"].dtype)
    return stations if len(time) == stations.sizes["time"] else stations.reindex(time=time), period


def _estimates(
    marginal: SeasonalMarginal, daily: Daily, reasons: np.ndarray, history: StationHistory | None, folder: Any
) -> dict[int, StationEstimate]:
    """Return, by row, the estimates of the stations that have no reason against them. Those that fail are given one."""
    rows = np.flatnonzero(reasons == "")
    if len(rows):
        together(partial(compile_likelihood, marginal), compile_kernels)
    fits = fit_each(marginal, daily.take(rows), folder) if len(rows) else {}
    reasons[np.delete(rows, list(fits))] = "since their own fit did not converge"
    estimates = {}
    for row, estimate in zip(rows[list(fits)].tolist(), fits.values(), strict=True):
        variance = history.level_variance(daily.variable.name, row, np.isfinite(daily.values[row])) if history else 0.0
        estimates[row] = estimate._replace(step_variance=variance)
    return estimates


def _break_sources(breaks: Any) -> tuple[list[Any], bool]:
    """Return the tables of known dates, as they were given, and whether to detect others."""
    sources = breaks if isinstance(breaks, list | tuple) else [breaks]
    words = [source.lower() if isinstance(source, str) else "none" if source is None else "" for source in sources]
    tables = [source for source, word in zip(sources, words, strict=True) if word not in ("detect", "none")]
    return tables, "detect" in words


def _variables(variable: str | Variable, stations: xr.Dataset, daily_mean: str | None) -> dict[str, Variable]:
    """Return each variable that the user asked for, by the name that the fit will have for it."""

    def count(mean: Variable) -> int:
        return int(np.isfinite(combined(stations, mean)).sum()) if all(name in stations for name in mean.sources) else 0

    if isinstance(variable, Variable):
        return {variable.name: variable}
    means = [DAILY_MEANS[daily_mean]] if daily_mean else DAILY_MEANS.values()
    names = ("mean", "range") if variable == "both" else (variable,)
    return {name: max(means, key=count) if name == "mean" else BUILT_IN[name] for name in names}


def _with_covariates(stations: xr.Dataset, covariates: Any) -> tuple[pd.DataFrame, tuple[str, ...], Any]:
    """Return the table of stations, the names of its covariates, and the grid that they came from, if any."""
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
