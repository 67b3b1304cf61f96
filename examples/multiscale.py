"""The multiscale components of daily temperature, as in Finn Lindgren's POQ slides. No data are involved.

python examples/multiscale.py multiscale.png
"""

import sys

import numpyro.distributions as dist
import pandas as pd
from matplotlib.figure import Figure

import spatialgh as sg


def components(seed=1):
    """One draw of each component at one place, and of the mean and the range that they make."""
    table = pd.DataFrame({"date": pd.date_range("2001-01-01", "2006-12-31")})
    slow, weather, other = sg.AR1("date", rho=0.997, sd=0.8), sg.AR1("date", rho=0.7, sd=2.5), sg.AR1("date", rho=0.4)
    season, stretch = sg.Harmonics("date", order=1, sd=8.0), sg.Harmonics("date", order=1, sd=0.25)
    shape = {"skew": 0.1, "left_tail": -0.35, "right_tail": -0.15, "links": {"median": "log"}}
    daily_range = sg.Transformed(other, sg.POQ, median=2.2 + stretch, scale=1.8 + stretch, **shape)
    mean = 10 + season + slow + weather
    parts = {"season": season, "slow variation": slow, "weather": weather, "mean": mean, "range": daily_range}
    model = sg.Model(**{name: sg.Observed(dist.Normal, loc=part, scale=1.0) for name, part in parts.items()})
    drawn = model.simulate(table, seed=seed)
    return pd.DataFrame({name: drawn[f"{name}.loc"][0] for name in parts}, table["date"])


if __name__ == "__main__":
    drawn, figure = components(), Figure((9, 7), layout="constrained")
    for axes, name in zip(figure.subplots(5, sharex=True), drawn, strict=True):
        axes.plot(drawn[name], color="C3" if name in ("mean", "range") else "C0", linewidth=0.6)
        axes.set_ylabel(f"{name}, °C")
    figure.suptitle("Components of daily temperature, drawn from the prior")
    sg.plot.save(figure, sys.argv[1])
