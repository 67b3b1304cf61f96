"""Pacific cod in Queen Charlotte Sound: a hurdle model in space and time.

    python examples/pacific_cod.py pcod.csv qcs_grid.csv

The data are Fisheries and Oceans Canada's trawl survey, as in the R package sdmTMB (Anderson et al.).
"""

import sys

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import spatialgh as sg


def cod_model(tows):
    mesh = sg.Mesh.around(tows, coords=("X", "Y"), edge=14, margin=50)

    def predictor():
        depth = sg.Spline("depth_scaled", size=10)
        return sg.Categorical("year") + depth + sg.Matern(mesh, time=sg.AR1("year", step=1))

    return sg.Model(
        present=sg.Observed(dist.Bernoulli, logits=predictor()), catch=sg.Observed(sg.Gamma, mean=predictor())
    )


def read_tows(path):
    tows = pd.read_csv(path)
    return tows.assign(catch=tows["density"].where(tows["density"] > 0))


def biomass_index(fit, grid, years):
    """Tonnes over the grid's 4 km^2 cells, with a 90% interval from joint draws."""
    cells = grid.merge(pd.DataFrame({"year": years}), how="cross")
    model = fit.model
    density = model["present"].value("logits"), model["catch"].value("mean")
    draws = fit.evaluate(density[1] / (1 + sg.exp(-density[0])), cells).sample(200)
    totals = pd.DataFrame(draws.T).groupby(cells["year"]).sum() * 4 / 1000
    return totals.quantile([0.05, 0.5, 0.95], axis=1).T


if __name__ == "__main__":
    tows = read_tows(sys.argv[1])
    fit = cod_model(tows).fit(tows)
    print(fit, fit.check(), sep="\n")
    print(biomass_index(fit, pd.read_csv(sys.argv[2]), np.unique(tows["year"])).round())
