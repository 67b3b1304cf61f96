"""Station data in space and time, with defaults. python -m tests.benchmarks.space_time DATA [CASE...]

Each case is fitted and predicted once, after its imports. Simulations are scored against their true field, and exact
kriging with the true parameters is scored beside them.
"""

import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import optimize, stats
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist
from scipy.special import k1

import spatialgh as sg

RANGE, RHO, NOISE, NEW_SITES = 0.3, 0.8, 0.3, 100


def rmse(errors):
    return np.sqrt(np.nanmean(np.square(errors)))


def kriged(in_space, in_time, values):
    """The exact conditional mean at all sites, from the (times, sites) values at the first ones, with gaps."""
    seen, own = np.isfinite(values), in_space[: values.shape[1], : values.shape[1]]
    (by_time, of_time), (by_site, of_site) = np.linalg.eigh(in_time), np.linalg.eigh(own)
    variances = np.outer(by_time, by_site) + NOISE**2

    def spread(vector):
        whole = np.zeros(values.shape)
        whole[seen] = vector
        return whole

    def power(exponent):
        def times(vector):
            return (of_time @ (of_time.T @ spread(vector) @ of_site * variances**exponent) @ of_site.T)[seen]

        return LinearOperator((seen.sum(),) * 2, times, dtype=float)

    return in_time @ spread(cg(power(1), values[seen], M=power(-1))[0]) @ in_space[: values.shape[1]]


def simulated(sites, times, missing=0.0, counts=False, seed=0):
    rng, steps = np.random.default_rng(seed), np.arange(times)
    points = rng.random((sites + NEW_SITES, 2))
    scaled = cdist(points, points) * 8**0.5 / RANGE + 1e-12
    in_space, in_time = scaled * k1(scaled), RHO ** np.abs(steps[:, None] - steps)
    field = np.linalg.cholesky(in_time) @ rng.standard_normal((times, len(points))) @ np.linalg.cholesky(in_space).T
    values = rng.poisson(np.exp(1 + field)) if counts else field + NOISE * rng.standard_normal(field.shape)
    values = np.where(rng.random(field.shape) < missing, np.nan, values)
    table = pd.DataFrame(np.tile(points, (times, 1)), columns=["x", "y"]).assign(t=steps.repeat(len(points)))
    new = np.tile(np.arange(len(points)) >= sites, times)
    train, truth = table.assign(value=values.ravel())[~new].dropna(), field.ravel()[new] + counts
    exact = "" if counts else f", exact {rmse(kriged(in_space, in_time, values[:, :sites]).ravel()[new] - truth):.4f}"

    def run():
        level = sg.Constant() + sg.Matern(sg.Mesh.around(train, ("x", "y")), time=sg.AR1("t"))
        observed = sg.Observed(dist.Poisson, rate=level) if counts else sg.Observed(dist.Normal, loc=level)
        fit = sg.Model(value=observed).fit(train)
        found = fit.evaluate(level, table[new])
        covered = np.mean(np.abs(found.mean - truth) < 1.645 * found.sd)
        return fit, f"RMSE {rmse(found.mean - truth):.4f}{exact}, 90% intervals cover {covered:.3f}"

    return run


def exact_estimates(rows, covariates, smoothness):
    """rho, the range and the two sds at the maximum of the restricted likelihood, which a dense Kalman filter gives."""
    sites, places = pd.factorize(pd.MultiIndex.from_frame(rows[["UTMX", "UTMY"]]))
    distances, days = cdist(*[np.array(list(places))] * 2) + 1e-12, rows.groupby("Date").indices.values()
    columns = np.column_stack([np.ones(len(rows)), stats.zscore(rows[covariates]), rows["y"]])

    def deviance(raw):
        rho, (reach, sd, noise) = np.tanh(raw[0]), np.exp(raw[1:])
        r = distances * np.sqrt(8 * smoothness) / reach
        stationary = sd**2 * (r * k1(r) if smoothness == 1 else np.exp(-r))
        means, covariance, total, white = np.zeros((len(places), columns.shape[1])), stationary, 0, []
        for day in days:
            root = np.linalg.cholesky(covariance[np.ix_(sites[day], sites[day])] + noise**2 * np.eye(len(day)))
            gain = np.linalg.solve(root, covariance[sites[day]])
            white.append(np.linalg.solve(root, columns[day] - means[sites[day]]))
            means, total = rho * (means + gain.T @ white[-1]), total + 2 * np.log(np.diag(root)).sum()
            covariance = rho**2 * (covariance - gain.T @ gain) + (1 - rho**2) * stationary
        pivots = np.abs(np.diag(np.linalg.qr(np.vstack(white), "r")))
        return total + 2 * np.log(pivots[:-1]).sum() + pivots[-1] ** 2

    raw = optimize.minimize(deviance, [1, 5, 0, -2]).x
    return np.append(np.tanh(raw[0]), np.exp(raw[1:])).round(4)


def piemonte(data, smoothness=1):
    """Cameletti et al. (2013): log PM10 at 24 stations on 182 days, scored at 10 others."""
    table = pd.read_csv(data / "classics" / "piemonte.csv", parse_dates=["Date"])
    table["y"], fitted = np.log(table["PM10"]), table["split"] == "train"
    covariates = ["A", "UTMX", "UTMY", "WS", "TEMP", "HMIX", "PREC", "EMI"]
    exact = exact_estimates(table[fitted].dropna(subset="y"), covariates, smoothness)

    def run():
        field = sg.Matern(sg.Mesh.around(table, ("UTMX", "UTMY")), time=sg.AR1("Date"), smoothness=smoothness)
        level = sg.Constant() + sg.Linear(covariates) + field
        fit = sg.Model(y=sg.Observed(dist.Normal, loc=level)).fit(table[fitted])
        return fit, f"RMSE {rmse(fit.predict(table[~fitted])['y'].mean - table['y'][~fitted]):.4f}, exact {exact}"

    return run


def cod(data):
    """A hurdle model of Pacific cod in 2,143 tows over nine years, each at a place of its own. A fifth are held out."""
    table = pd.read_csv(data / "classics" / "pcod.csv.gz")
    table["catch"] = table["density"].where(table["present"] > 0)
    held = np.random.default_rng(0).random(len(table)) < 0.2

    def run():
        mesh = sg.Mesh.around(table, ("X", "Y"))
        logits, mean = (
            sg.Categorical("year") + sg.Spline("depth_scaled", size=10) + sg.Matern(mesh, time=sg.AR1("year", step=1))
            for _ in range(2)
        )
        model = sg.Model(present=sg.Observed(dist.Bernoulli, logits=logits), catch=sg.Observed(sg.Gamma, mean=mean))
        fit = model.fit(table[~held])
        scores = (-np.nanmean(found.log_prob(table[name][held])) for name, found in fit.predict(table[held]).items())
        return fit, "log scores {:.4f} and {:.4f}".format(*scores)

    return run


def main(data, names):
    cases = {
        "piemonte": partial(piemonte, data),
        "piemonte_exponential": partial(piemonte, data, 0.5),
        "complete": partial(simulated, 1000, 100),
        "gaps": partial(simulated, 1000, 100, missing=0.1),
        "counts": partial(simulated, 100, 365, counts=True),
        "cod": partial(cod, data),
    }
    for name in names or cases:
        run = cases[name]()
        start, used = time.perf_counter(), time.process_time()
        fit, accuracy = run()
        seconds = f"{time.perf_counter() - start:.1f} s, {time.process_time() - used:.1f} s of CPU"
        print(f"{name}: {seconds}, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB, {accuracy}")
        print(fit, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
