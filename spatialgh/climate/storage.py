"""A station fit's surfaces as NetCDF variables. Each variable of the fit has its own prefix."""

import json
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.components import Rotation
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.network import Network, own_label
from spatialgh.climate.smoothing import component_model
from spatialgh.climate.summaries import Summaries
from spatialgh.climate.surfaces import Surfaces
from spatialgh.climate.trend import Trend
from spatialgh.language import networks
from spatialgh.mesh import Mesh


def to_dataset(surfaces: Surfaces, prefix: str) -> xr.Dataset:
    network, matrix = surfaces.network, ("coefficient", "other_coefficient")
    arrays: dict[str, Any] = {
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
    if network.years is not None:
        arrays["years"] = ("station", "year"), network.years
    if trend := surfaces.trend:
        parts = jax.tree.leaves([trend.held_out, trend.ensemble])
        arrays |= {f"trend_{k}": (tuple(f"trend_{k}_axis_{a}" for a in range(v.ndim)), v) for k, v in enumerate(parts)}
    for index, (_, column) in enumerate(network.stations.items()):
        arrays[f"column_{index}"] = (("station",), column.to_numpy(None if column.dtype.kind in "fiub" else str))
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
    for name in about["covariates"]:  # formats 1 to 3 may hold a flag or a count as text
        stations[name] = stations[name].replace({"False": "0", "True": "1"}).astype(float)
    mesh = Mesh(array("vertices"), array("triangles"))
    covariates = tuple(about["covariates"])
    for name in ("days", "step"):  # formats 1 to 3 have one column for both this and a covariate of its name
        if (label := own_label(name, covariates)) not in stations:
            stations[label] = stations[name]
    years = array("years").astype(bool) if f"{prefix}_years" in dataset else None
    network = Network(stations, covariates, mesh, about["reach_km"], about["shortest_range_km"], years)
    trend = None
    if count := sum(str(name).startswith(f"{prefix}_trend_") for name in dataset):
        held_out, centre, gain, frequencies, *layers = (array(f"trend_{k}") for k in range(count))
        ensemble = networks.NeuralNetwork(centre, gain, frequencies, list(zip(layers[::2], layers[1::2], strict=True)))
        trend = Trend(ensemble, held_out)
    return Surfaces(
        about["quantity"],
        Marginal(about["marginal"], about["quantity"] == "range"),
        network,
        Summaries(array("precision"), array("pull"), array("shared"), array("days")),
        Rotation(array("centre"), array("rotation")),
        np.array(array("hyperparameters"), ndmin=3),  # format 1 has one member, without an axis
        component_model(network),
        trend,
    )
