"""Accuracy of station fits: python -m tests.benchmarks.station_accuracy DATA [CHECK...]

DATA holds rockies/ (GHCN-Daily), norway/ (MET Norway, with Vandeskog et al.'s fits) and conus.nc.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import spatialgh as sg
from spatialgh.climate.seasons import MONTH_DAYS
from spatialgh.climate.synthetic import World
from tests.benchmarks.kriging import PROBABILITIES, Kriging, monthly_quantiles
from tests.truth import true_quantiles

FOLDS = 10


def left_out(data, source="rockies", folds=FOLDS, **options):
    """Everything is refitted without each fold, by us and by the baseline."""
    stations = sg.read_stations(data / source, years="1981-2010")
    fit = sg.fit_stations(stations, **options)
    places = fit.stations
    stations = stations.isel(station=np.isin(stations["station_id"], places["station_id"]))
    daily, long = stations["tmax"] - stations["tmin"], np.flatnonzero(places["days"] > 3650)
    means = daily.groupby("time.month").mean().transpose("month", "station").to_numpy()
    off = np.abs(fit.climatology()["mean_mean"].to_numpy() - means).max(0)[long] > 0.5
    print(f"Fitted long stations with a month's mean over 0.5 degC off: {off.sum()} of {len(long)}")
    whole = places["coverage"].to_numpy()[long] > 0.9
    print(f"Of those with 90% of the period's days: {off[whole].sum()} of {whole.sum()}")
    truth, kriging = monthly_quantiles(daily), Kriging(places)
    ours, sds, baseline = np.full((3, *truth.shape), np.nan)
    for held in np.array_split(np.random.default_rng(0).permutation(long), folds):
        rest = np.setdiff1d(long, held)
        without = sg.fit_stations(stations.drop_isel(station=held), **options)
        result = without.climatology(places.iloc[held], PROBABILITIES, max_distance_km=np.inf)
        ours[..., held], sds[..., held] = result["quantile_mean"], result["quantile_sd"]
        baseline[..., held] = [kriging.predict(q, kriging.reml(q, rest), rest, held) for q in truth]
    errors = {"ours": (ours - truth)[..., long], "kriging": (baseline - truth)[..., long]}
    table = {f"RMSE, {name}": np.sqrt((error**2).mean((1, 2))) for name, error in errors.items()}
    table["90% coverage"] = (np.abs(errors["ours"]) < 1.645 * sds[..., long]).mean((1, 2))
    print(pd.DataFrame(table, PROBABILITIES).round(3))


def left_out_joint(data):
    left_out(data, method="laplace")


def left_out_neural(data):
    left_out(data, surfaces="neural")


def norway(data):
    stations = sg.read_stations(data / "norway" / "stations.nc")
    fit = sg.fit_stations(stations)
    rows = fit.score(stations).rows.query("observed > 0")
    season = np.array(["winter", "spring", "summer", "autumn"])[rows["time"].dt.month % 12 // 3]
    ours = rows.assign(season=season).groupby(["station_id", "season"])["crps"].mean()
    published = pd.read_csv(data / "norway" / "published_fits.csv", dtype={"id": str})
    both = published.join(ours.rename("ours"), on=["id", "season"], how="inner")
    print(f"{len(fit.stations)} of {stations.sizes['station']} fitted; CRPS at {both['id'].nunique()} shared stations:")
    print(both.groupby("season")[["ours", "crps"]].mean().rename(columns={"crps": "published"}).round(3))

    whole, scores = fit.climatology(), []
    longest = np.argsort(-fit.stations["days"].to_numpy())[:6]
    for station, first in zip(longest, [1990, 1995, 2000, 2005, 2010, 2015], strict=True):
        cut = stations.copy(deep=True)
        cut["tmax"][station, ~cut["time"].dt.year.isin(range(first, first + 3))] = np.nan
        short = sg.fit_stations(cut).climatology()
        scores.append(((short["quantile_mean"] - whole["quantile_mean"]) / short["quantile_sd"])[..., station])
    inside = {f"{level}%": round(float((np.abs(scores) < z).mean()), 2) for level, z in {90: 1.645, 99: 2.576}.items()}
    print("Six stations cut to three years: the share of monthly quantiles that stay in their intervals", inside)


def held_out_years(data):
    stations = sg.read_stations(data / "rockies", years="1981-2018")
    for marginal in ("poq", "gh", "normal"):
        scores = sg.fit_stations(stations, marginal=marginal, years="1981-2010").score(stations, "2011-2018")
        tails = scores.quantile_coverage([0.01, 0.99]).to_numpy().round(4)
        print(
            marginal,
            scores.summary().round(4).iloc[0].to_dict(),
            tails,
            "finite:",
            np.isfinite(scores.rows["log_score"]).all(),
        )


def one_bad_value(data):
    """Each station gets one wrong maximum, from just beyond its values to far off."""
    stations = sg.read_stations(data / "rockies", years="1981-2010")
    levels, rng = [0.01, 0.05, 0.5, 0.95, 0.99], np.random.default_rng(0)
    fit = sg.fit_stations(stations)
    before, long = (fit.climatology(quantiles=levels)["quantile_mean"], (fit.stations["coverage"] > 0.9).to_numpy())
    for size in (0.0, 28.0, 33.0, 45.0):
        spoilt = stations.copy(deep=True)
        for high, low in zip(spoilt["tmax"].to_numpy(), spoilt["tmin"].to_numpy(), strict=True):
            day = rng.choice(np.flatnonzero(np.isfinite(high + low)))
            high[day] = low[day] + size
        after = sg.fit_stations(spoilt).climatology(quantiles=levels)["quantile_mean"]
        moves = np.abs(after - before).max(["probability", "month"]).to_numpy()[long]
        print(f"A range of {size:g}: median, 90% and largest move", np.quantile(moves, [0.5, 0.9, 1]).round(3))


def simulated(data, networks=8):
    rows = []
    for seed in range(networks):
        world = World(seed + 1)
        places, new = world.places(60), world.places(60, seed=1)
        fit = sg.fit_stations(world.observe(places, (1991, 2010)), "both")
        for where, table in {"fitted": places, "new": new}.items():
            result = fit.climatology(table, parameters=True, max_distance_km=np.inf)
            for variable in fit.parts:
                own = result.sel(variable=variable)
                climate = world.climate(variable, table, (np.cumsum(MONTH_DAYS) - MONTH_DAYS / 2) / 365.2425)
                found = {
                    "quantiles": (own["quantile_mean"] - true_quantiles(world, variable, table), own["quantile_sd"])
                }
                for name in climate.arg_constraints:
                    part = own.sel(parameter=name)
                    found[name] = (part["parameter_mean"] - np.asarray(getattr(climate, name)).T, part["parameter_sd"])
                for name, (error, sd) in found.items():
                    figures = (float(error.mean()), float((error**2).mean()), float((abs(error) < 1.645 * sd).mean()))
                    rows.append((variable, name, where, *figures))
    table = pd.DataFrame(rows, columns=["variable", "of", "at", "bias", "rmse", "90% coverage"])
    table = table.groupby(["variable", "of", "at"], sort=False).mean()
    print(table.assign(rmse=np.sqrt(table["rmse"])).unstack().round(3).to_string())


def whole_us(data):
    left_out(data, "conus.nc", folds=3)


CHECKS = {
    f.__name__: f
    for f in (left_out, left_out_joint, left_out_neural, norway, held_out_years, one_bad_value, simulated, whole_us)
}

if __name__ == "__main__":
    for name in sys.argv[2:] or CHECKS:
        print(f"== {name}", flush=True)
        CHECKS[name](Path(sys.argv[1]))
