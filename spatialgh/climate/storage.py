"""A station fit's surfaces as NetCDF variables. Each variable of the fit has its own prefix."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.components import Rotation
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.network import Network
from spatialgh.climate.smoothing import component_problem
from spatialgh.climate.summaries import Summaries
from spatialgh.climate.surfaces import Surfaces
from spatialgh.mesh import Mesh


def to_dataset(surfaces: Surfaces, prefix: str) -> xr.Dataset:
    network, matrix = surfaces.network, ("coefficient", "other_coefficient")
    arrays = {
        "precision": (("station", *matrix), surfaces.summaries.precision),
        "pull": (("station", "coefficient"), surfaces.summaries.pull),
        "shared": (matrix, surfaces.summaries.shared),
        "days": (("pentad",), surfaces.summaries.days),
        "centre": (("coefficient",), surfaces.rotation.centre),
        "rotation": (("coefficient", "component"), surfaces.rotation.matrix),
        "hyperparameters": (("member", "component", "hyperparameter"), surfaces.hyperparameters),
        "vertices": (("vertex", "xyz"), network.mesh.points),
        "triangles": (("triangle", "corner"), network.mesh.triangles),
    }
    for index, (_, column) in enumerate(network.stations.items()):
        arrays[f"column_{index}"] = (("station",), column.to_numpy(None if column.dtype.kind in "fi" else str))
    about = {
        "quantity": surfaces.quantity,
        "marginal": surfaces.marginal.family,
        "columns": list(network.stations),
        "covariates": network.covariates,
        "reach_km": network.reach_km,
        "shortest_range_km": network.shortest_range_km,
    }
    variables = {
        f"{prefix}_{name}": ([f"{prefix}_{d}" for d in dims], values) for name, (dims, values) in arrays.items()
    }
    return xr.Dataset(variables, attrs={prefix: json.dumps(about)})


def from_dataset(dataset: xr.Dataset, prefix: str) -> Surfaces:
    def array(name: str) -> np.ndarray:
        return dataset[f"{prefix}_{name}"].to_numpy()

    about = json.loads(dataset.attrs[prefix])
    stations = pd.DataFrame({name: array(f"column_{index}") for index, name in enumerate(about["columns"])})
    mesh = Mesh(array("vertices"), array("triangles"))
    network = Network(stations, tuple(about["covariates"]), mesh, about["reach_km"], about["shortest_range_km"])
    return Surfaces(
        about["quantity"],
        Marginal(about["marginal"], about["quantity"] == "range"),
        network,
        Summaries(array("precision"), array("pull"), array("shared"), array("days")),
        Rotation(array("centre"), array("rotation")),
        np.array(array("hyperparameters"), ndmin=3),  # format 1 has one member, without an axis
        component_problem(network),
    )
