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
from spatialgh.mesh import Sphere
from spatialgh.stations.quality import clean
from spatialgh.stations.read import gather

EXTREMES = ("tmax", "tmin")
SIZES = [0, 2, 5, 10, 15, 20, np.inf]
NEAREST = 5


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
    flagged, passed_count, passed_masked, passed_off = [], 0, 0, np.zeros(2, int)
    for name in EXTREMES:
        values = raw[name].to_numpy()
        passed = np.isfinite(values) & (raw[f"{name}_qflag"].to_numpy() == 0)
        failed, masked = np.isfinite(values) & ~passed, stations[name].isnull().to_numpy()
        same_day, three_days = error_sizes(values, passed, months, places)
        flagged.append(
            pd.DataFrame({"same day": same_day[failed], "three days": three_days[failed], "found": masked[failed]})
        )
        passed_count += passed.sum()
        passed_masked += (passed & masked).sum()
        passed_off += [(sizes[passed] > 10).sum() for sizes in (three_days, same_day)]
    table = pd.concat(flagged, ignore_index=True)
    for measure, off in zip(("three days", "same day"), passed_off, strict=True):
        bins = pd.cut(table[measure], SIZES, include_lowest=True)
        print(table.groupby(bins)["found"].agg(flagged="size", found="mean").round(3))
        gross = table.loc[table[measure] > 10, "found"]
        print(f"Found {gross.mean():.1%} of the {len(gross):,} flagged values over 10 degC off (target: 90%).")
        print(f"By this measure, {off / passed_count:.3%} of the values that passed are as far off.")
    print(f"Found {table['found'].mean():.1%} of all {len(table):,} flagged values.")
    share = passed_masked / passed_count
    print(f"Masked {passed_masked:,} of the {passed_count:,} values that passed: {share:.4%} (target: under 0.05%).")
    print(stations["masked"].sum("station").to_series().to_dict())


def heat_wave(data):
    raw = xr.load_dataset(data / "france" / "stations.nc")[list(EXTREMES)]
    before, after = (
        own.sel(time="2003-08")[list(EXTREMES)].count().to_dataarray().sum().item()
        for own in (raw, sg.read_stations(raw))
    )
    print(f"France in August 2003: {before - after} of {before:,} values masked (target: none).")


def cost(data):
    """CPU seconds of the checks, beside those of a fit whose code is already compiled."""
    for source in ("rockies", "conus.nc"):
        unscreened = gather([data / source], None, "1981-2010")
        start = time.process_time()
        stations = clean(*unscreened)
        checks = time.process_time() - start
        sg.fit_stations(stations.isel(station=slice(20)))
        start = time.process_time()
        sg.fit_stations(stations)
        fit = time.process_time() - start
        print(f"{source}: checks {checks:.1f} s, fit {fit:.1f} s, {checks / fit:.0%} added (target: under 20%).")


CHECKS = {check.__name__: check for check in (noaa_flags, heat_wave, cost)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", sg.DataWarning)
    for name in sys.argv[2:] or CHECKS:
        print(f"== {name}", flush=True)
        CHECKS[name](Path(sys.argv[1]))
