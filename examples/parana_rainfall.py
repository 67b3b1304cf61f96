"""January rainfall in Parana, Brazil: a gamma field with a smooth effect of longitude.

    python examples/parana_rainfall.py PRprec.csv

The data are the Brazilian National Water Agency's gauges for 2011, as in the R package INLA.
"""

import sys

import pandas as pd

import spatialgh as sg


def read_january(path):
    gauges = pd.read_csv(path)
    rain = gauges.filter(like="d01").mean(axis=1, skipna=False)
    return gauges[["Longitude", "Latitude"]].assign(rain=rain).dropna()


def rain_model(gauges, spatial=True):
    mean = sg.Constant() + sg.Spline("Longitude", size=10)
    if spatial:
        mean += sg.Matern(sg.Mesh.around(gauges, coords=("Longitude", "Latitude")), name="field")
    return sg.Model(rain=sg.Observed(sg.Gamma, mean=mean))


if __name__ == "__main__":
    gauges = read_january(sys.argv[1])
    fit = rain_model(gauges).fit(gauges)
    print(fit, fit.check(), sep="\n")
    for spatial in (False, True):
        print(f"\nField: {spatial}.", rain_model(gauges, spatial).cross_validate(gauges))
