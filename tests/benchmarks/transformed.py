"""Transformed fields: python -m tests.benchmarks.transformed REFERENCE [coverage|heavy_noise|large|held_out]"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import spatialgh as sg
from tests.reference_cases import COORDS, given_mesh, read

TRUTHS = {
    sg.TukeyGH: {"loc": 1.0, "scale": 2.0, "g": 0.5, "h": 0.1},
    sg.POQ: {"median": 1.0, "scale": 4.0, "skew": 0.3, "left_tail": -0.2, "right_tail": 0.1},
}


def model(kind, family, mesh, reach=None, noise=None, **marginal):
    field = sg.Matern(mesh, range=reach, name="field")
    if kind == "copula":
        return sg.Model(y=sg.Observed(family, copula=field, nugget=noise, **marginal))
    return sg.Model(y=sg.Observed(dist.Normal, loc=sg.Transformed(field, family, **marginal), scale=noise))


def coverage(_, count=400):
    """Default priors, fixed true values, 200 training points and 20 new ones."""
    table = pd.DataFrame(np.random.default_rng(0).random((220, 2)), columns=COORDS)
    mesh = sg.Mesh.around(table, COORDS, edge=0.1, margin=0.3)
    for kind in ("copula", "component"):
        for family, marginal in TRUTHS.items():
            truth, hits = {"field.range": 0.25, "nugget" if kind == "copula" else "scale": 0.3}, []
            truth |= {name if kind == "copula" else f"{family.__name__}.{name}": v for name, v in marginal.items()}
            truth, unknown = pd.Series(truth), model(kind, family, mesh)
            for y in model(kind, family, mesh, 0.25, 0.3, **marginal).simulate(table, count)["y"]:
                try:
                    fit = unknown.fit(table.assign(y=y)[:200])
                except sg.ConvergenceError:
                    continue
                found, pit = fit.summary(0.9).loc[truth.index], fit.predict(table[200:])["y"].cdf(y[200:])
                hits.append(
                    {**truth.between(found["lower"], found["upper"]), "prediction": np.mean(abs(pit - 0.5) < 0.45)}
                )
            print(
                kind,
                family.__name__,
                f"{len(hits)} of {count} converged",
                pd.DataFrame(hits).mean().round(3).to_dict(),
                flush=True,
            )


def heavy_noise(_, count=100):
    """400 points around a field with a range of 0.3 and an sd of 1, by `laplace` and by `map`."""
    table = pd.DataFrame(np.random.default_rng(1).random((400, 2)), columns=COORDS)
    mesh = sg.Mesh.around(table, COORDS, edge=0.04)
    for family, truth in ((dist.StudentT, {"scale": 0.2, "df": 3}), (sg.TukeyGH, {"scale": 0.2, "g": 0.3, "h": 0.2})):
        drawn = sg.Model(y=sg.Observed(family, loc=sg.Matern(mesh, range=0.3, sd=1.0), **truth)).simulate(table, count)
        unknown, truth = sg.Model(y=sg.Observed(family, loc=sg.Constant() + sg.Matern(mesh))), pd.Series(truth)
        for method in ("laplace", "map"):
            found = []
            for y in drawn["y"]:
                with contextlib.suppress(sg.ConvergenceError):
                    own = unknown.fit(table.assign(y=y), method).summary(0.9).loc[truth.index]
                    found.append([own["median"], truth.between(own["lower"], own["upper"])])
            medians, hits = np.array(found, float).swapaxes(0, 1)
            print(
                family.__name__, method, len(found), np.median(medians, 0).round(3), hits.mean(0).round(2), flush=True
            )


def large(reference, kind=None):
    """Each fit is in a new process, with its compilation."""
    if kind is None:
        for kind in ("gaussian", "copula", "component"):
            subprocess.run([sys.executable, "-m", __spec__.name, reference, "large", kind], check=True)
        return
    mesh, table = given_mesh(reference / "gaussian_large"), read(reference / "gaussian_large", "train")
    fitted = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + sg.Matern(mesh)))
    if kind != "gaussian":
        other = given_mesh(reference / "gaussian_large")  # so that the fit shares no work with the simulation
        table["y"] = model(kind, sg.TukeyGH, other, 0.2, 0.2, **TRUTHS[sg.TukeyGH]).simulate(table)["y"][0]
        fitted = model(kind, sg.TukeyGH, mesh)
    start = time.perf_counter()
    fit = fitted.fit(table)
    print(kind, f"{time.perf_counter() - start:.1f} s", fit.summary()["mean"].round(2).to_dict(), flush=True)


def held_out(_, count=10):
    table = pd.DataFrame(np.random.default_rng(0).random((2000, 2)), columns=COORDS)
    mesh, rows = sg.Mesh.around(table, COORDS, edge=0.04), []
    gaussian = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + sg.Matern(mesh)))
    for family, marginal in TRUTHS.items():
        for y in model("copula", family, mesh, 0.25, 0.2, **marginal).simulate(table, count)["y"]:
            for name, fitted in (("copula", model("copula", family, mesh)), ("Gaussian", gaussian)):
                predicted = fitted.fit(table.assign(y=y)[:1000]).predict(table[1000:])["y"]
                pit, high = predicted.cdf(y[1000:]), predicted.mean > np.quantile(predicted.mean, 0.75)
                tails = {"below 1%": pit < 0.01, "above 99%": pit > 0.99, "above 99%, where high": pit[high] > 0.99}
                scores = {"log score": -predicted.log_prob(y[1000:])} | tails
                rows.append({"truth": family.__name__, "fit": name} | {key: v.mean() for key, v in scores.items()})
    print(pd.DataFrame(rows).groupby(["truth", "fit"]).mean().round(4).to_string())


if __name__ == "__main__":
    for check in sys.argv[2:3] or ["coverage", "heavy_noise", "large", "held_out"]:
        globals()[check](Path(sys.argv[1]), *sys.argv[3:])
