"""A model's fit as a Dataset, and back. The model is bound to its data again on loading."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.inference.posterior import Posterior
from spatialgh.inference.sample import Sample
from spatialgh.results.serialise import Reader, Writer
from spatialgh.tables import Table
from spatialgh.terms.networks import Network
from spatialgh.terms.problem import Problem

POSTERIOR = ("outer_mode", "outer_mean", "outer_covariance", "points", "modes", "means", "log_density", "widened")
SAMPLE = ("outer", "latent", "statistics")
# What files of earlier releases may lack.
ABSENT: dict[str, Any] = {"curvatures": (), "sample": None, "networks": {}, "rounds": None, "steps": {}, "labels": {}}


def to_dataset(
    posterior: Posterior, method: str, seed: int, sample: Sample | None, rounds: np.ndarray | None
) -> xr.Dataset:
    problem, writer = posterior.problem, Writer()
    responses = {name: problem.table.numbers(name) for name in problem.model if name in problem.table}
    contents = {
        "model": dict(problem.model),
        "data": problem.table.frame.assign(**responses),
        "labels": _row_labels(problem.table),
        "meshes": {key: block.field.mesh for key, block in problem.layout.blocks.items() if block.field},
        "posterior": {name: getattr(posterior, name) for name in POSTERIOR},
        "method": method,
        "seed": seed,
        "networks": {key: network._asdict() for key, network in problem.layout.networks.items()},
        "steps": {key: axis.variances for key, axis in problem.layout.steps.items()},
        "rounds": rounds,
        "curvatures": problem.curvatures,
        "sample": sample and {name: getattr(sample, name) for name in SAMPLE},
    }
    description = json.dumps(writer.encode(contents))
    return xr.Dataset(writer.variables, attrs={"contents": description})


def from_dataset(dataset: xr.Dataset) -> tuple[Any, ...]:
    """The arguments of `to_dataset`."""
    contents = ABSENT | Reader(dataset).decode(json.loads(dataset.attrs["contents"]))
    problem = Problem.of(contents["model"], _labelled(contents["data"], **contents["labels"]))
    layout = problem.layout.on_meshes(contents["meshes"]).with_step_variances(contents["steps"])
    if contents["networks"]:
        layout = replace(layout, networks={key: Network(**arrays) for key, arrays in contents["networks"].items()})
    if layout.reshaping and not contents["curvatures"]:  # fits of format 1 integrated all terms out together
        layout = replace(layout, reshaping=frozenset())
    problem = replace(problem.with_layout(layout), curvatures=contents["curvatures"])
    sample = contents["sample"] and Sample(problem, **contents["sample"])
    return Posterior(problem, **contents["posterior"]), contents["method"], contents["seed"], sample, contents["rounds"]


def _row_labels(table: Table) -> dict[str, Any]:
    """A Dataset's axes and coordinates, or a DataFrame's index."""
    if table.grid is not None:
        coords = [(str(name), own.dims, _column(own.to_numpy().ravel())) for name, own in table.grid.coords.items()]
        return {"sizes": dict(table.grid.sizes), "coords": coords}
    index = table.frame.index
    return {"levels": [(name and str(name), _column(index.get_level_values(k))) for k, name in enumerate(index.names)]}


def _column(values: Any) -> pd.DataFrame:
    return Table.of({"values": np.asarray(values)}, ["values"]).frame


def _labelled(frame: pd.DataFrame, sizes: Any = None, coords: Any = (), levels: Any = ()) -> Table:
    if sizes is not None:
        own = {name: (dims, v["values"].to_numpy().reshape([sizes[dim] for dim in dims])) for name, dims, v in coords}
        return Table(frame, xr.DataArray(np.broadcast_to(False, tuple(sizes.values())), own, list(sizes)))
    return Table(frame.set_index([pd.Index(v["values"]).rename(name) for name, v in levels]) if levels else frame)
