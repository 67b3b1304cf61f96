"""Transformed fields: python -m tests.benchmarks.transformed REFERENCE [large|held_out]"""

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
    for check in sys.argv[2:3] or ["large", "held_out"]:
        globals()[check](Path(sys.argv[1]), *sys.argv[3:])
