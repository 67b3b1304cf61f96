"""Weather and change: python -m tests.benchmarks.weather DATA [CHECK...]"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial.distance import pdist

import spatialgh as sg
from spatialgh.climate.neighbours import on_sphere
from spatialgh.climate.synthetic import World
from tests.truth import WINDOW, ensemble_crps, simulated_window, with_steps


def statistics(data, places):
    """Of (station, time) tmax and tmin."""
    found, anomalies, distance = {}, {}, pdist(on_sphere(places))
    for name, values in {"mean": (data["tmax"] + data["tmin"]) / 2, "range": data["tmax"] - data["tmin"]}.items():
        frame = values.transpose("time", ...).to_pandas()
        months = frame.groupby(frame.index.month)
        found[name, "quantiles"] = months.quantile([0.05, 0.5, 0.95]).to_numpy()
        cycle = (
            pd.concat([frame.groupby(frame.index.day_of_year).mean()] * 3).rolling(15, 1, center=True).mean()[366:732]
        )
        anomalies[name] = own = frame - cycle.loc[frame.index.day_of_year].to_numpy()
        found |= {(name, f"lag {lag}"): own.corrwith(own.shift(lag)).mean() for lag in (1, 2, 5, 10, 30)}
        pairs = own.corr().to_numpy()[np.triu_indices(len(places), 1)]
        found |= {(name, f"{km} km"): np.nanmean(pairs[np.abs(distance / km - 1) < 0.25]) for km in (60, 150, 400, 900)}
    for month in (1, 4, 7, 10):
        coupling = anomalies["mean"][own.index.month == month].corrwith(anomalies["range"])
        found["coupling", f"month {month}"], found["coupling", f"sd in month {month}"] = coupling.mean(), coupling.std()
    return found


def free(data):
    stations = sg.read_stations(data / "rockies", years="1981-2010")
    fit = sg.fit_stations(stations, "both")
    places, start = fit.stations.query("coverage > 0.9"), time.perf_counter()
    simulated = statistics(fit.simulate(places, start=1981, end=2010).isel(member=0), places)
    print(f"{time.perf_counter() - start:.0f} s")
    observed = statistics(stations.isel(station=np.isin(stations["station_id"], places["station_id"])), places)
    for name in ("mean", "range"):
        errors = simulated.pop((name, "quantiles")) - observed.pop((name, "quantiles"))
        print(f"Monthly quantiles of the {name}: RMS difference {np.sqrt(np.mean(errors**2)):.2f}")
    print(pd.DataFrame({"observed": observed, "simulated": simulated}).round(3).to_string())


def hidden(data):
    """In 2005, a tenth of the stations' ten-day stretches are hidden from the fit."""
    stations, rng = sg.read_stations(data / "rockies", years="1981-2010"), np.random.default_rng(0)
    mask = np.repeat(rng.random((stations.sizes["station"], stations.sizes["time"] // 10 + 1)) < 0.1, 10, 1)
    mask = mask[:, : stations.sizes["time"]] & (stations["time"].dt.year == 2005).to_numpy()
    fit = sg.fit_stations(stations.assign({name: stations[name].where(~mask) for name in ("tmax", "tmin")}), "both")
    rows = np.isin(stations["station_id"], fit.stations["station_id"])
    for conditional in (True, False):
        start, members = time.perf_counter(), fit.simulate(start=2005, end=2005, members=39, conditional=conditional)
        for name in ("tmax", "tmin"):
            truth = stations[name].where(mask)[rows].sel(time="2005").to_numpy().T
            draws, truth = members[name].to_numpy()[:, np.isfinite(truth)], truth[np.isfinite(truth)]
            low, high = np.sort(draws, axis=0)[[1, -2]]
            covered, crps = np.mean((low < truth) & (truth < high)), ensemble_crps(draws, truth)
            print(f"{name}, conditional {conditional}: 90% coverage {covered:.3f}, CRPS {crps:.2f}")
        print(f"{time.perf_counter() - start:.0f} s")


def no_change(_, count=16):
    scores = []
    for seed in range(count):
        world = World(seed)
        stations = with_steps(world.observe(world.places(30), (1961, 2020), seed), seed)[0]
        found = sg.fit_stations(stations, "both", marginal="normal").climatology(change=("1961-1990", "1991-2020"))
        scores.append(np.abs(found["quantile_change_mean"] / found["quantile_change_sd"]) > 1.645)
    print("Share of 90% intervals that leave out 0, (variable, quantile):", np.mean(scores, axis=(0, 3, 4)).round(3))


def long_record(data):
    start, stations = time.perf_counter(), sg.read_stations(data / "rockies", years="1951-2010")
    fit = sg.fit_stations(stations, "both", breaks="detect")
    found = fit.climatology(data / "elevation" / "rockies.nc", change=("1951-1980", "1981-2010"))
    print(
        fit,
        f"{time.perf_counter() - start:.0f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB",
        sep="\n",
    )
    print(found[["mean_change_mean", "mean_change_sd"]].mean(["lat", "lon", "month"]).to_pandas())


def window(_):
    """30 stations from the full daily model, with known dates."""
    for variable, name in (("tmean", "mean"), ("range", "range")):
        stations, mesh, breaks, median = simulated_window(30, 1826)
        start, (model, table) = time.perf_counter(), sg.daily_model(stations, variable, breaks, mesh=mesh)
        fit = model.fit(table)
        print(f"{variable}: {len(table):,} rows, {len(mesh)} vertices, {time.perf_counter() - start:.0f} s")
        found = fit.summary(0.9)
        print(found[["lower", "upper"]].join(pd.Series(WINDOW, name="truth"), how="inner").round(3))
        steps = found.filter(like=f"{name}.steps[", axis=0)
        covered = (steps["lower"] < breaks[name].to_numpy()) & (breaks[name].to_numpy() < steps["upper"])
        print(f"Steps: {covered.sum()} of {len(steps)} covered, mean sd {steps['sd'].mean():.3f}", flush=True)
    late = table[table["date"] > breaks["date"].max()][::7]
    low, high = fit.evaluate("range.median", late).interval(0.9)
    truth = xr.DataArray(median, {"station_id": stations["station_id"].values, "date": stations["time"].values})
    truth = truth.sel(late[["station_id", "date"]].to_xarray()).to_numpy()
    print(f"The range's median is covered at {np.mean((low < truth) & (truth < high)):.2f} of the station-days")


def later_years(data):
    """Whether taking out breaks predicts the years after the fit better."""
    stations = sg.read_stations(data / "rockies", years="1981-2018")
    for breaks in ("none", "detect"):
        print(breaks, sg.fit_stations(stations, "both", years="1981-2010", breaks=breaks).score(stations, "2011-2018"))


if __name__ == "__main__":
    for name in sys.argv[2:] or ["long_record", "free", "hidden", "no_change", "later_years", "window"]:
        print(f"== {name}", flush=True)
        globals()[name](Path(sys.argv[1]))
