"""The true monthly quantiles of a simulated world."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import xarray as xr

import spatialgh as sg
from spatialgh.climate.seasons import MONTH_DAYS
from spatialgh.climate.synthetic import World


def true_quantiles(world, variable, places, probabilities=(0.05, 0.5, 0.95)):
    """(probabilities, months, places), by pooling a fine grid of each day's quantiles."""
    months = np.repeat(np.arange(12), MONTH_DAYS.round().astype(int))
    climate = world.climate(variable, places, (np.arange(365) + 0.5) / 365)
    values = np.asarray(climate.icdf(((np.arange(300) + 0.5) / 300)[:, None, None]))
    return np.stack([np.quantile(values[..., months == m], probabilities, axis=(0, 2)) for m in range(12)], 1)


def rms(values):
    """The root mean square. That of errors over their stated sds is 1 if those are right."""
    return float(np.sqrt(np.mean(np.square(np.asarray(values)))))


def with_steps(stations, seed, rate=1 / 9, size=0.6):
    """The stations with random breaks, `rate` a year, and their table. The last segments are untouched."""
    rng, time, rows = np.random.default_rng(seed), stations["time"].to_numpy(), []
    middle, half = ((stations["tmax"] + sign * stations["tmin"]).to_numpy() / 2 for sign in (1, -1))
    for row, name in enumerate(stations["station_id"].to_numpy()):
        for day in np.sort(rng.integers(365, len(time) - 365, rng.poisson(rate * len(time) / 365))):
            rows.append((name, time[day], rng.normal(0, size), rng.normal(0, size / 10)))
            middle[row, :day] -= rows[-1][2]
            half[row, :day] *= np.exp(-rows[-1][3])
    changed = {name: stations[name].copy(data=middle + sign * half) for name, sign in (("tmax", 1), ("tmin", -1))}
    return stations.assign(changed), pd.DataFrame(rows, columns=["station_id", "date", "mean_step", "log_range_step"])


def annual_error(stations, truth):
    """The RMSE of the annual mean and the annual range, each centred by station."""
    high, low = (stations[name] - truth[name] for name in ("tmax", "tmin"))
    yearly = [error.groupby("time.year").mean() for error in ((high + low) / 2, high - low)]
    return np.array([float(np.sqrt(((error - error.mean("year")) ** 2).mean())) for error in yearly])


def ensemble_crps(draws, truth):
    """The mean over the values, unbiased for the ensemble's size."""
    count = len(draws)
    spread = (2 * np.arange(count) - count + 1) @ np.sort(draws, axis=0) / (count * (count - 1))
    return float(np.mean(np.abs(draws - truth).mean(0) - spread))


WINDOW = {"mean.weather.range": 500.0, "mean.weather.sd": 3.0, "mean.weather.rho": 0.7, "range.weather.range": 300.0}
WINDOW |= {"range.weather.rho": 0.4, "skew": 0.1, "left_tail": -0.2, "right_tail": -0.1}


def simulated_window(count, days, seed=0, noise=0.5, nugget=0.2):
    """Stations from the full daily model, its mesh, their breaks with sizes, and the range's true median."""
    rng, time = np.random.default_rng(seed), pd.date_range("2001-01-01", periods=days)
    places = World(seed, (-106.0, -102.0, 38.0, 41.0)).places(count)[["station_id", "lon", "lat", "elevation"]]
    mesh = sg.Mesh.around(places, edge=150, margin=150)
    table = places.merge(pd.DataFrame({"date": time, "month": time.year * 12 + time.month}), how="cross")

    def weather(name, **sd):
        return sg.Matern(
            mesh, range=WINDOW[f"{name}.weather.range"], time=sg.AR1("date", rho=WINDOW[f"{name}.weather.rho"]), **sd
        )

    def slow(**sd):
        return sg.Matern(mesh, range=600.0, time=sg.AR1("month", rho=0.5), **sd)

    def climate(size):
        return (
            sg.Matern(mesh, range=400.0, sd=size)
            + sg.IID("station_id", sd=size / 2)
            + sg.Harmonics("date", order=1, sd=3 * size)
        )

    log_median, shape = 2.6 + climate(0.08), {name: WINDOW[name] for name in ("skew", "left_tail", "right_tail")}
    drawn = sg.Model(
        tmean=sg.Observed(dist.Normal, loc=8 + climate(1.5) + weather("mean", sd=3.0) + slow(sd=1.0), scale=noise),
        range=sg.Observed(
            sg.POQ,
            median=log_median,
            scale=log_median - 0.8,
            **shape,
            links={"median": "log"},
            copula=3 * weather("range") + slow(),
            nugget=nugget,
        ),
    ).simulate(table, seed=seed)
    middle, half, median = (drawn[name].reshape(count, days) for name in ("tmean", "range", "range.median"))
    half = half / 2
    rows = np.arange(0, count, 2)
    at, sizes = (
        rng.integers(days // 5, days - days // 5, len(rows)),
        rng.standard_t(3, (2, len(rows))) * [[0.5], [0.05]],
    )
    for row, day, added, stretched in zip(rows, at, *sizes, strict=True):
        middle[row, :day] -= added
        half[row, :day] *= np.exp(-stretched)
    coords = {name: ("station", places[name].to_numpy(str if name == "station_id" else float)) for name in places}
    stations = xr.Dataset(
        {"tmax": (("station", "time"), middle + half), "tmin": (("station", "time"), middle - half)},
        {"time": time, **coords},
    )
    breaks = pd.DataFrame(
        {"station_id": places["station_id"].to_numpy()[rows], "date": time[at], "mean": sizes[0], "range": sizes[1]}
    )
    return stations, mesh, breaks, median
