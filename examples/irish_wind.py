"""Daily wind speed in Ireland: skewed copula fields against a Gaussian one, at stations on days that they miss.

    python examples/irish_wind.py irish_wind.csv irish_wind_loc.csv

The data are Haslett and Raftery's (1989), as in the R package gstat.
"""

import sys

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import spatialgh as sg


def read_wind(speeds, places, years=(61, 62)):
    wide, stations = pd.read_csv(speeds).query(f"{years[0]} <= year <= {years[1]}"), pd.read_csv(places)
    wide["date"] = pd.to_datetime(wide[["month", "day"]].assign(year=1900 + wide["year"]))
    for name, column, sign in (("lon", "Longitude", -1), ("lat", "Latitude", 1)):
        stations[name] = sign * stations[column].str.extract(r"(\d+)d(\d+)").astype(float) @ [1, 1 / 60]
    return wide.melt("date", stations["Code"], "Code", "knots").merge(stations[["Code", "lon", "lat"]])


def wind_model(table, family):
    """Each station has its own seasonal marginal, and each day its own field."""
    weather = sg.Matern(sg.Mesh.around(table, edge=120, margin=600), replicate="date")
    centre = sg.Constant() + sg.IID("Code") + sg.Harmonics("date", order=2)
    parameters = {"median" if family is sg.POQ else "loc": centre, "scale": sg.Constant() + sg.IID("Code")}
    return sg.Model(knots=sg.Observed(family, **parameters, copula=weather))


def compare(table):
    held = np.random.default_rng(0).random(len(table)) < 0.25
    for family in (dist.Normal, sg.TukeyGH, sg.POQ):
        scores = wind_model(table, family).fit(table[~held]).score(table[held])
        yield family.__name__, scores.summary().join(scores.quantile_coverage([0.01, 0.05, 0.95, 0.99])).iloc[0]


if __name__ == "__main__":
    print(pd.DataFrame(dict(compare(read_wind(*sys.argv[1:])))).round(3))
