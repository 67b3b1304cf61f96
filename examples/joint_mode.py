"""Why the joint mode is wrong: the toy and the skew-logistic model of Finn Lindgren's POQ slides.

    python examples/joint_mode.py joint_mode.png

Standard normal values are transformed and seen with noise. Maximising over them and the transform's scale together
gives a scale that grows with the data. All three methods integrate them out first, and find the true one.
"""

import sys

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import spatialgh as sg

NOISE, SIZE, METHODS = 0.1, 1000, ("map", "laplace", "nuts")
SCALES = np.geomspace(0.5, 60, 300)


def toy(sigma):
    return sigma * sg.IID("i", sd=1.0)


def skew_logistic(sigma, skew=None):
    return sg.Transformed(
        sg.IID("i"),
        sg.POQ,
        median=0.0,
        scale=sigma,
        skew=skew,
        left_tail=0.0,
        right_tail=0.0,
        links={"scale": "identity"},
    )


def model(signal):
    return sg.Model(y=sg.Observed(dist.Normal, loc=signal, scale=NOISE))


def joint_profile(y, transform):
    """The joint log posterior at each scale, maximised over the values."""
    x = np.sinh(np.linspace(-5.5, 5.5, 2001)) / 20
    values = np.asarray(transform(x))
    return np.array([-(x**2 + ((y[:, None] - s * values) / NOISE) ** 2).min(1).sum() / 2 - s for s in SCALES])


CASES = {
    "Toy model": (toy, toy(1.0), lambda x: x),
    "Skew-logistic POQ": (skew_logistic, skew_logistic(1.0, 0.5), sg.POQ(skew=0.5).from_normal),
}


def estimates(case, methods=METHODS):
    """The joint posterior's profile, and each method's summary of the scale."""
    signal, truth, transform = CASES[case]
    table = pd.DataFrame({"i": np.arange(SIZE)})
    table["y"] = model(truth).simulate(table)["y"][0]
    unknown = model(signal(sg.Constant(prior=dist.Exponential(1.0), name="sigma")))
    found = {method: unknown.fit(table, method, draws=250).summary().loc["sigma"] for method in methods}
    return joint_profile(table["y"].to_numpy(), transform), pd.DataFrame(found).T


if __name__ == "__main__":
    figure = Figure((10, 3.6), layout="constrained")
    for axes, case in zip(figure.subplots(1, 2, sharey=True), CASES, strict=True):
        profile, found = estimates(case)
        print(f"{case}: the joint mode is {SCALES[profile.argmax()]:.1f}", found[["mean", "sd"]], sep="\n")
        axes.plot(SCALES, np.exp(profile - profile.max()), "0.4", label="joint mode: wrong")
        for (method, row), style in zip(found.iterrows(), ["-", "--", ":"], strict=True):
            near = row["mean"] + row["sd"] * np.linspace(-5, 5, 101)
            density = stats.norm.pdf(near, row["mean"], row["sd"])
            axes.plot(near, density / density.max(), style, label=f"{method}: {row['mean']:.2f}")
        axes.axvline(1, color="k", linewidth=0.6, label="truth: 1")
        axes.set(xscale="log", xlabel="scale", title=case)
        axes.legend(loc="upper right", frameon=False, fontsize=8)
    figure.supylabel("relative posterior density", fontsize="medium")
    sg.plot.save(figure, sys.argv[1])
