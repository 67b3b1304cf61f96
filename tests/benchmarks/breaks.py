"""Breaks: python -m tests.benchmarks.breaks DATA [CHECK...]"""

import gzip
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import spatialgh as sg
from spatialgh.climate.synthetic import World
from tests.truth import annual_error, with_steps


def ratios(stepped, truth):
    start = time.perf_counter()
    adjusted = sg.homogenise(stepped)
    seconds, left = time.perf_counter() - start, annual_error(adjusted, truth) / annual_error(stepped, truth)
    print(f"{adjusted.sizes['break']} breaks in {seconds:.1f} s; error left in mean and range: {left.round(3)}")


def france(data):
    ratios(*(sg.read_stations(data / "france" / name) for name in ("with_steps.nc", "stations.nc")))


def simulated(_):
    for seed in range(3):
        truth = World(seed).observe(World(seed).places(37), (1979, 2022))
        ratios(with_steps(truth, seed)[0], truth)


def known_dates(_):
    covered = []
    for seed in range(6):
        stepped, truth = with_steps(World(seed).observe(World(seed).places(25), (1991, 2010), seed), seed)
        found = sg.break_table(sg.homogenise(stepped, truth, detect=False)).merge(truth, on=["station_id", "date"])
        names = ("mean_step", "log_range_step")
        covered += list(
            np.transpose([found[f"{n}_y"].between(found[f"{n}_lower"], found[f"{n}_upper"]) for n in names])
        )
    print(f"90% intervals of {len(covered)} steps cover, in mean and range: {np.mean(covered, axis=0).round(3)}")


def without_breaks(_):
    false, trends = 0, []
    for seed in range(5):
        stations = World(seed).observe(World(seed).places(40), (1981, 2010))
        warming = np.linspace(0, 1, stations.sizes["time"])
        stations["tmax"], stations["tmin"] = stations["tmax"] + warming, stations["tmin"] + warming
        adjusted = sg.homogenise(stations)
        false += adjusted.sizes["break"]
        trends.append(np.polyfit(warming, adjusted["mean_adjustment"].mean("station"), 1)[0])
    print(f"{false} false breaks at 200 stations in 30 years; change in the trend: {np.round(trends, 3)}")


def pha(data, networks=range(10)):
    series = np.loadtxt(data / "pha" / "case7.data.txt.gz")[:, 1:].reshape(10, 1200, 21)
    meta = [
        np.array(line.split(), float)
        for line in gzip.decompress((data / "pha" / "case7.meta.txt.gz").read_bytes()).splitlines()
    ]
    hits, false, trends, months = [], [], [], np.arange(1200)
    for network in networks:
        found = sg.detect_breaks(np.where(series[network] < -90, np.nan, series[network]))
        for line in (line for line in meta if line[0] == network + 1):
            own, true = found[found["station_id"] == line[1] - 1], line[3:].reshape(-1, 2)
            near = np.abs(np.subtract.outer(own["date"].to_numpy(), true[:, 0])) <= 12
            hits += zip(np.abs(true[:, 1]), near.any(0), strict=True)
            false += list(~near.any(1))
            bias = (months[:, None] >= true[:, 0]) @ true[:, 1]
            left = bias - (months[:, None] >= own["date"].to_numpy()) @ own["size"].to_numpy()
            trends.append(1200 * np.polyfit(months, np.column_stack([bias, left]), 1)[0])
    hits = pd.DataFrame(hits, columns=["size", "found"])
    print(hits.groupby(pd.cut(hits["size"], [0, 0.25, 0.5, 1, np.inf]))["found"].agg(["mean", "count"]).round(3))
    print(f"{np.mean(false):.1%} of {len(false)} are false. RMS error in a century's trend, before and after:")
    print(np.sqrt(np.mean(np.square(trends), axis=0)).round(3))


def rhine(data):
    stations = sg.read_stations(data / "rhine" / "stations.nc")
    found, history = (
        sg.break_table(sg.homogenise(stations)),
        pd.read_csv(data / "rhine" / "site_history.csv", dtype=str),
    )
    history["date"], moves = pd.to_datetime(history["start"]), []
    for name, own in history.groupby("id"):
        row = np.flatnonzero(np.char.lstrip(stations["station_id"].to_numpy(), "0") == name.lstrip("0"))
        moved = own[["elevation", "lat", "lon"]].ne(own[["elevation", "lat", "lon"]].shift()).any(axis=1)[1:]
        for date in own["date"][1:][moved] if len(row) else ():
            days = stations["time"][stations["tmax"][row[0]].notnull()].to_numpy()
            near = found[found["station_id"].str.lstrip("0") == name.lstrip("0")]
            if days[0] < date <= days[-1]:
                near = near[(near["date"] - date).abs().dt.days <= 365]
                moves.append(
                    {"id": name, "move": date, **near.iloc[:1, [1, 4, 8]].squeeze(axis=0)}
                    if len(near)
                    else {"id": name, "move": date}
                )
    print(
        f"{len(found)} breaks at {stations.sizes['station']} stations",
        pd.DataFrame(moves).to_string(float_format="{:.2f}".format),
        sep="\n",
    )


if __name__ == "__main__":
    for name in sys.argv[2:] or ["france", "simulated", "known_dates", "without_breaks", "pha", "rhine"]:
        print(f"== {name}", flush=True)
        globals()[name](Path(sys.argv[1]))
