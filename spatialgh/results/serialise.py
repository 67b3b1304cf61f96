"""Models as JSON and arrays. Reading builds only known kinds of object, and imports nothing."""

import dataclasses
import inspect
import sys
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import xarray as xr

from spatialgh.distributions import POQ, Gamma, TukeyGH
from spatialgh.distributions.mixture import MIXTURES
from spatialgh.errors import InputError
from spatialgh.mesh import Mesh
from spatialgh.tables import Table
from spatialgh.terms import effects, expressions, matern, neural, observed, priors, random, steps, transformed

# The package's own classes are stored by name alone, so that they can move between modules.
OWN: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(expressions.Number, expressions.Column, expressions.Operation),
        *(effects.Constant, effects.Linear, effects.Categorical),
        *(random.IID, random.AR1, random.Spline, random.Harmonics, random.Cosines, matern.Matern, steps.Steps),
        *(neural.Neural, neural.Fourier, neural.Spherical, *MIXTURES.values()),
        *(observed.Observed, observed.PointProcess, transformed.Transformed, priors.OnLink, POQ, Gamma, TukeyGH),
    )
}
FOREIGN = (dist.Distribution, dist.transforms.Transform, dist.constraints.Constraint)


class Writer:
    """Turns objects into JSON values, and collects their arrays as `variables` of a Dataset."""

    def __init__(self) -> None:
        self.variables: dict[str, xr.Variable] = {}
        self.meshes: dict[Mesh, Any] = {}

    def array(self, values: np.ndarray) -> str:
        name = f"array_{len(self.variables)}"
        self.variables[name] = xr.Variable([f"{name}_axis_{axis}" for axis in range(values.ndim)], values)
        return name

    def encode(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, dict):
            return {"mapping": {name: self.encode(item) for name, item in value.items()}}
        if isinstance(value, type):
            return {"class": _class_name(value)}
        if isinstance(value, pd.DataFrame):
            table = Table(value)
            columns = {n: value[n].to_numpy() if value[n].dtype.kind in "fiubM" else table.labels(n) for n in value}
            return {"frame": {name: self.array(np.asarray(column)) for name, column in columns.items()}}
        if isinstance(value, Mesh):
            if value not in self.meshes:
                arrays = {"vertices": self.array(value.points), "triangles": self.array(value.triangles)}
                self.meshes[value] = {"mesh": arrays, "coords": value.coords, "radius": value.radius}
            return self.meshes[value]
        if hasattr(value, "__array__"):
            return {"array": self.array(np.asarray(value))} if np.ndim(value) else value.item()
        return {"class": _class_name(type(value)), "arguments": self.encode(_arguments(value))}


def _class_name(kind: type) -> str:
    if OWN.get(kind.__name__) is kind:
        return kind.__name__
    if not issubclass(kind, FOREIGN) or kind.__qualname__ != kind.__name__:
        raise InputError(f"{kind.__qualname__} cannot be saved. Define your own distribution at a module's top level.")
    module = "numpyro.distributions" if getattr(dist, kind.__name__, None) is kind else kind.__module__
    return f"{module}:{kind.__name__}"


def _arguments(value: Any) -> dict[str, Any]:
    if isinstance(value, observed.Observed | transformed.Transformed):
        return value.keywords()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    names = [name for name in inspect.signature(type(value)).parameters if name != "validate_args"]
    try:
        return {name: getattr(value, "base_dist" if name == "base_distribution" else name) for name in names}
    except AttributeError as error:
        raise InputError(f"A {type(value).__name__} prior cannot be saved: it does not keep its arguments.") from error


class Reader:
    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset
        self.meshes: dict[str, Mesh] = {}

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        if "mapping" in value:
            return {name: self.decode(item) for name, item in value["mapping"].items()}
        if "array" in value:
            return self.dataset[value["array"]].to_numpy()
        if "frame" in value:
            frame = pd.DataFrame({name: self.dataset[array].to_numpy() for name, array in value["frame"].items()})
            return frame.mask(frame.eq(""))
        if "mesh" in value:
            vertices, triangles = value["mesh"]["vertices"], value["mesh"]["triangles"]
            if vertices not in self.meshes:
                arrays = self.dataset[vertices].to_numpy(), self.dataset[triangles].to_numpy()
                self.meshes[vertices] = Mesh(*arrays, tuple(value["coords"]), radius=value["radius"])
            return self.meshes[vertices]
        kind = _class(value["class"])
        return kind(**self.decode(value["arguments"])) if "arguments" in value else kind


def _class(name: str) -> Any:
    if name in OWN:
        return OWN[name]
    module, _, attribute = name.partition(":")
    kind = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
    if not (isinstance(kind, type) and issubclass(kind, FOREIGN)):
        raise InputError(f"The fit uses the distribution {name}. Import or define it before loading the fit.")
    return kind
