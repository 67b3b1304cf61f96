"""The seeded cases that R-INLA was run on, with its meshes and priors."""

import numpyro.distributions as dist
import pandas as pd

import spatialgh as sg

COORDS = ("x1", "x2")


def read(folder, name):
    return pd.read_csv(next(folder.glob(f"{name}.csv*")))


def given_mesh(folder):
    return sg.Mesh(read(folder, "mesh_vertices").to_numpy(), read(folder, "mesh_triangles").to_numpy(), COORDS)


def inla_model(case, mesh):
    """The model, and its linear predictor."""
    time = sg.AR1("t") if case == "spacetime" else None
    field = sg.Matern(mesh, range=sg.range_prior(0.05), sd=sg.sd_prior(3), time=time, name="field")
    eta = sg.Constant(prior=dist.Normal(0.0, 1000**0.5), name="intercept") + field
    if case == "poisson":
        return sg.Model(y=sg.Observed(dist.Poisson, rate=eta)), eta
    return sg.Model(y=sg.Observed(dist.Normal, loc=eta, scale=sg.sd_prior(1))), eta
