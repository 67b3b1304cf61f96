"""The true monthly quantiles of a simulated world."""

import numpy as np
import pandas as pd

from spatialgh.climate.seasons import MONTH_DAYS


def true_quantiles(world, variable, places, probabilities=(0.05, 0.5, 0.95)):
    """(probabilities, months, places), by pooling a fine grid of each day's quantiles."""
    months = np.repeat(np.arange(12), MONTH_DAYS.round().astype(int))
    climate = world.climate(variable, places, (np.arange(365) + 0.5) / 365)
    values = np.asarray(climate.icdf(((np.arange(300) + 0.5) / 300)[:, None, None]))
    return np.stack([np.quantile(values[..., months == m], probabilities, axis=(0, 2)) for m in range(12)], 1)


def with_steps(stations, seed, rate=1 / 9):
    """The stations with random breaks, `rate` a year, and their table. The last segments are untouched."""
    rng, time, rows = np.random.default_rng(seed), stations["time"].to_numpy(), []
    middle, half = ((stations["tmax"] + sign * stations["tmin"]).to_numpy() / 2 for sign in (1, -1))
    for row, name in enumerate(stations["station_id"].to_numpy()):
        for day in np.sort(rng.integers(365, len(time) - 365, rng.poisson(rate * len(time) / 365))):
            rows.append((name, time[day], rng.normal(0, 0.6), rng.normal(0, 0.06)))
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
