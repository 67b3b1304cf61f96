"""Quality control against NOAA's: python -m tests.benchmarks.quality_control DATA [CHECK...]

DATA holds conus.nc (GHCN-Daily with its flags), rockies/, france/, norway/ and rhine/.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

import spatialgh as sg
from spatialgh.climate.siting import misplaced
from spatialgh.geo.places import station_table
from spatialgh.mesh import Sphere
from spatialgh.stations.quality import clean
from spatialgh.stations.read import gather
from tests.benchmarks.kriging import PROBABILITIES, monthly_quantiles

EXTREMES = ("tmax", "tmin")
SIZES = [0, 2, 5, 10, 15, 20, np.inf]
NEAREST = 5
YEARS = "1981-2010"
HALVES = {"development half": slice(0, None, 2), "test half": slice(1, None, 2), "all stations": slice(None)}


def error_sizes(values, passed, months, places):
    """How far each value is off, in degC, judged only by values that NOAA passed and by none of our checks.

    A value's estimate is its station's mean for the calendar month, plus the median of that day's anomalies at the five
    nearest stations. It is NaN where none of them has a value. The first result is the distance from that estimate. The
    second is the distance from the span of the estimates for that day and the two beside it, since many stations book
    a reading a day late, and a passing front is then no error.
    """
    good = pd.DataFrame(np.where(passed, values, np.nan).T)
    normals = good.groupby(months).transform("mean").to_numpy().T
    anomalies = good.to_numpy().T - normals
    points = Sphere().embed(places)
    nearest = KDTree(points).query(points, NEAREST + 1)[1][:, 1:]
    weather = np.array([np.ma.median(np.ma.masked_invalid(anomalies[rows]), 0).filled(np.nan) for rows in nearest])
    window = [np.roll(weather, shift, axis=1) for shift in (-1, 0, 1)]
    own = values - normals
    beyond = np.maximum(own - np.fmax.reduce(window), np.fmin.reduce(window) - own)
    return np.abs(own - weather), np.maximum(beyond, 0)


def noaa_flags(data):
    raw = xr.load_dataset(data / "conus.nc")
    unflagged = raw.drop_vars([f"{name}_qflag" for name in EXTREMES])
    stations = sg.read_stations(unflagged)
    raw = raw.isel(station=np.isin(raw["station_id"], stations["station_id"]))
    places, months = np.column_stack([raw["lon"], raw["lat"]]), raw["time"].dt.month.to_numpy()
    parts = []
    for name in EXTREMES:
        values = raw[name].to_numpy()
        passed = np.isfinite(values) & (raw[f"{name}_qflag"].to_numpy() == 0)
        failed, masked = np.isfinite(values) & ~passed, stations[name].isnull().to_numpy()
        parts.append((passed, failed, masked, *error_sizes(values, passed, months, places)))
    for half, rows in HALVES.items():
        print(f"-- {half}")
        _print_shares(*(np.array([own[rows] for own in both]) for both in zip(*parts, strict=True)))
    print(stations["masked"].sum("station").to_series().to_dict())


def _print_shares(passed, failed, masked, same_day, three_days):
    found = pd.Series(masked[failed])
    for measure, sizes in {"three days": three_days, "same day": same_day}.items():
        bins = pd.cut(sizes[failed], SIZES, include_lowest=True)
        print(found.groupby(bins).agg(flagged="size", found="mean").round(3).rename_axis(measure))
        gross = found[sizes[failed] > 10]
        print(f"Found {gross.mean():.1%} of the {len(gross):,} flagged values over 10 degC off (target: 90%).")
        print(f"By this measure, {(sizes[passed] > 10).mean():.3%} of the values that passed are as far off.")
    print(f"Found {found.mean():.1%} of all {len(found):,} flagged values.")
    lost = masked[passed]
    print(f"Masked {lost.sum():,} of the {lost.size:,} values that passed: {lost.mean():.4%} (target: under 0.05%).")


def heat_wave(data):
    raw = xr.load_dataset(data / "france" / "stations.nc")[list(EXTREMES)]
    before, after = (
        own.sel(time="2003-08")[list(EXTREMES)].count().to_dataarray().sum().item()
        for own in (raw, sg.read_stations(raw))
    )
    print(f"France in August 2003: {before - after} of {before:,} values masked (target: none).")


def named(stations):
    reasons = misplaced(stations, station_table(stations, ["elevation"]), ("elevation",))
    return {str(name): why for name, why in zip(stations["station_id"].to_numpy(), reasons, strict=True) if why}


def networks(data):
    """What is masked beyond the publishers' own flags, and which stations are named."""
    for source in ("rockies", "conus.nc", "france/stations.nc", "norway/stations.nc", "rhine/stations.nc"):
        stations = sg.read_stations(data / source, years=YEARS if source == "rockies" else None)
        lost = stations["masked"].drop_sel(reason="flagged").sum("station").to_series()
        share = lost.sum() / (lost.sum() + sum(stations[name].count().item() for name in EXTREMES))
        print(f"{source}: {share:.4%}", lost[lost > 0].to_dict(), named(stations), flush=True)


def left_out(data, source="rockies", folds=10, used=10):
    """Both fits have the same folds, and are judged by the unscreened records of long stations."""
    read = {on: sg.read_stations(data / source, years=YEARS, quality_control=on) for on in (False, True)}
    daily, places = read[False]["tmax"] - read[False]["tmin"], station_table(read[False], ["elevation"])
    truth, long = monthly_quantiles(daily), np.flatnonzero(daily.count("time") > 3650)
    groups = np.array_split(np.random.default_rng(0).permutation(long), folds)[:used]
    scored = np.concatenate(groups)
    for on, stations in read.items():
        errors = np.full(truth.shape, np.nan)
        for held in groups:
            fit = sg.fit_stations(stations.drop_isel(station=held))
            result = fit.climatology(places.iloc[held], PROBABILITIES, max_distance_km=np.inf)
            errors[..., held] = result["quantile_mean"] - truth[..., held]
        rmse = np.sqrt((errors[..., scored] ** 2).mean((1, 2))).round(4)
        print(f"Quality control {'on' if on else 'off'}: RMSE {rmse} at {len(scored)} stations", flush=True)


def left_out_us(data):
    left_out(data, "conus.nc", folds=2, used=1)


def cost(data):
    """CPU seconds of the checks, beside those of reading and fitting without them, with the code already compiled."""
    for source in ("rockies", "conus.nc"):
        unscreened = gather([data / source], None, YEARS)
        start = time.process_time()
        named(stations := clean(*unscreened))
        checks = time.process_time() - start
        sg.fit_stations(stations.isel(station=slice(20)))
        start = time.process_time()
        sg.fit_stations(data / source, years=YEARS, quality_control=False)
        fit = time.process_time() - start
        print(f"{source}: checks {checks:.1f} s, fit {fit:.1f} s, {checks / fit:.0%} added (target: under 20%).")


CHECKS = {check.__name__: check for check in (noaa_flags, heat_wave, networks, left_out, left_out_us, cost)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", sg.DataWarning)
    for name in sys.argv[2:] or CHECKS:
        print(f"== {name}", flush=True)
        CHECKS[name](Path(sys.argv[1]))
