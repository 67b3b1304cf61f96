"""The two simulations of the g-and-h regression paper (Guillaumin and Efremova), with their figures.

    python examples/neural_simulations.py FOLDER

In the first the data are g-and-h, and in the second Student's t. Each is fitted by a g-and-h and a Gaussian network.
"""

import sys
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import spatialgh as sg

X = sg.Column("x")
TRUTHS = {
    "g-and-h": (
        sg.TukeyGH,
        {
            "loc": 20 * (X - 0.5) ** 2,
            "scale": 1 / (1 + 3 * (X - 0.25) ** 2),
            "g": (X - 0.5) / 2,
            "h": 0.25 - (X - 0.5) ** 2,
        },
    ),
    "student": (dist.StudentT, {"df": 1.5 * X + 2, "loc": 4 * X**2, "scale": 0.2 + (X - 0.5) ** 2}),
}


def simulated(case, size, seed):
    """The data, and the true model as a fit that has nothing to estimate."""
    family, parameters = TRUTHS[case]
    truth = sg.Model(y=sg.Observed(family, **parameters))
    table = pd.DataFrame({"x": np.random.default_rng(seed).random(size)})
    table["y"] = truth.simulate(table, seed=seed)["y"][0]
    return table, truth.fit(table[:10])


def network_model(family, **network):
    return sg.Model(y=sg.Observed(family, **sg.Neural("x", **network).outputs(family)))


def log_score(fit, table):
    return -fit.predict(table)["y"].log_prob(table["y"]).mean()


if __name__ == "__main__":
    folder, line = Path(sys.argv[1]), pd.DataFrame({"x": np.linspace(0, 1, 200)})
    folder.mkdir(exist_ok=True)
    for case in TRUTHS:
        table, truth = simulated(case, 10_000, seed=0)
        train, test = table[:8000], table[8000:]
        fits = {"g-and-h": network_model(sg.TukeyGH).fit(train), "Gaussian": network_model(dist.Normal).fit(train)}
        print(case, {name: round(float(log_score(fit, test)), 3) for name, fit in (fits | {"truth": truth}).items()})
        curves = sg.plot.parameter_curves(fits["g-and-h"], line, "x", truth if case == "g-and-h" else None)
        sg.plot.save(curves, folder / f"{case}_parameters.png")
        sg.plot.save(
            sg.plot.densities(fits | {"truth": truth}, {"x": [0.1, 0.4, 0.6, 0.9]}), folder / f"{case}_densities.png"
        )
        pits = {name: fit.predict(test)["y"].pit(test["y"]) for name, fit in fits.items()}
        sg.plot.save(sg.plot.pit_histogram(pits), folder / f"{case}_pit.png")
