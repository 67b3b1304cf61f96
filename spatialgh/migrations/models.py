"""A model's fit in formats 1 to 3. The file has the model as the user wrote it, so it is resolved again."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import xarray as xr

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.distributions import POQ, Gamma, TukeyGH
from spatialgh.distributions.mixture import MIXTURES
from spatialgh.inference.mcmc.sample import SampledPosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language import effects, expressions, neural, observed, priors, transformed
from spatialgh.language.defaults import Defaults, ShapePrior
from spatialgh.language.networks import NeuralNetwork
from spatialgh.latent import ar1, cosines, harmonics, iid, spline, steps
from spatialgh.latent.matern.term import Matern
from spatialgh.mesh import Mesh
from spatialgh.results.fit import Fit
from spatialgh.storage.foreign import class_called
from spatialgh.tables import Table

DEFAULTS_THEN = Defaults(
    location_width=10.0,
    linked_location_width=5.0,
    modest_spread=0.5,
    modest_width=2.5,
    shapes={
        (TukeyGH, "g"): ShapePrior(0.0, 0.0, 1.0, 0.3),
        (TukeyGH, "h"): ShapePrior(-2.0, -2.5, 1.5, 0.5, (-5.0, math.inf)),
        (POQ, "skew"): ShapePrior(0.0, 0.0, 1.5, 0.5),
        (POQ, "left_tail"): ShapePrior(0.05, -0.1, 0.5, 0.1),
        (POQ, "right_tail"): ShapePrior(0.05, -0.1, 0.5, 0.1),
        (dist.StudentT, "df"): ShapePrior(2.0, 2.0, 1.0, 0.3, (-math.inf, 4.0)),
    },
    tail_cuts={(random, blurred): -0.5 if random else -0.8 for random in (False, True) for blurred in (False, True)},
    scale_per_sd={POQ: 2.0},
    usual_scale_per_sd=0.7,
    few=12,
    sd_limit=3.0,
    range_limit=0.05,
    surprise=0.05,
    line_widths=(30.0, 30.0),
    rho_width=0.15**-0.5,
    stretch_width=0.8,
    profile_spread=0.4,
    profile_width=0.7,
    roots={0.5: (0.4, 25.0), 1.0: (1.0, 1.0), 1.5: (0.77, 0.77, 9.3), 2.0: (1.0, 1.0, 1.0)},
    starts=0,
    unit_free=False,
)
CLASSES: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        *(expressions.Number, expressions.Column, expressions.Operation),
        *(effects.Constant, effects.Linear, effects.Categorical),
        *(iid.IID, ar1.AR1, spline.Spline, harmonics.Harmonics, cosines.Cosines, Matern, steps.Steps),
        *(neural.Neural, neural.Fourier, neural.Spherical, *MIXTURES.values()),
        *(observed.Observed, observed.PointProcess, transformed.Transformed, priors.OnLink, POQ, Gamma, TukeyGH),
    )
}
# What files of formats 1 and 2 lack.
ABSENT: dict[str, Any] = {"curvatures": (), "sample": None, "networks": {}, "rounds": None, "steps": {}, "labels": {}}
ABSENT_ARGUMENTS = {"Matern": {"smoothness": 1, "anisotropy": False}}


def model_fit(dataset: xr.Dataset) -> Fit:
    contents = ABSENT | _Reader(dataset).decode(json.loads(dataset.attrs["contents"]))
    table = _labelled(_with_gaps(contents["data"], contents["model"]), **contents["labels"])
    resolved = ResolvedModel.of(contents["model"], table, defaults=DEFAULTS_THEN)
    layout = resolved.layout.on_meshes(contents["meshes"])
    sizes: dict[str, Any] = layout.heavy_tailed
    layout = layout.with_models({key: replace(sizes[key], mixing_variances=v) for key, v in contents["steps"].items()})
    if contents["networks"]:
        layout = replace(
            layout, networks={key: NeuralNetwork(**arrays) for key, arrays in contents["networks"].items()}
        )
    if layout.reshaping and not contents["curvatures"]:  # fits of format 1 integrated all terms out together
        layout = replace(layout, reshaping=frozenset())
    resolved = replace(resolved.with_layout(layout), curvatures=contents["curvatures"])
    sample = contents["sample"] and SampledPosterior(resolved, **contents["sample"])
    posterior = GaussianPosterior(resolved, **contents["posterior"])
    posterior = replace(posterior, outer_held=len(posterior.points) == 1)
    if resolved.curvatures and not layout.reshaping:  # those formats knew no other source of fixed curvatures
        posterior = replace(posterior, latent_method="expectation propagation")
    return Fit(posterior, contents["method"], contents["seed"], sample, contents["rounds"])


class _Reader:
    """Those formats' JSON, in which an object is its class and the arguments of its constructor."""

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
            return pd.DataFrame({name: self.dataset[array].to_numpy() for name, array in value["frame"].items()})
        if "mesh" in value:
            vertices, triangles = value["mesh"]["vertices"], value["mesh"]["triangles"]
            if vertices not in self.meshes:
                arrays = self.dataset[vertices].to_numpy(), self.dataset[triangles].to_numpy()
                self.meshes[vertices] = Mesh(*arrays, tuple(value["coords"]), radius=value["radius"])
            return self.meshes[vertices]
        cls = CLASSES.get(value["class"]) or class_called(value["class"])
        if "arguments" not in value:
            return cls
        arguments = ABSENT_ARGUMENTS.get(value["class"], {}) | self.decode(value["arguments"])
        if "transforms" in arguments:  # NumPyro wants a list
            arguments["transforms"] = list(arguments["transforms"])
        if cls is neural.Fourier and arguments["period"]:
            arguments["count"] = arguments["count"] or 3
        return cls(**arguments)


def _with_gaps(frame: pd.DataFrame, model: dict[str, observed.Observed]) -> pd.DataFrame:
    """A missing label was written as an empty one. It was truly empty only if the fit used a row that has it."""
    used = ((part.rows(name, Table(frame)).frame, part.columns()) for name, part in model.items())
    empty = [column for rows, columns in used for column in columns if rows[column].eq("").any()]
    return frame.mask(frame.eq("") & ~frame.columns.isin(empty))


def _labelled(frame: pd.DataFrame, sizes: Any = None, coords: Any = (), levels: Any = ()) -> Table:
    if sizes is not None:
        axes = {name: (dims, v["values"].to_numpy().reshape([sizes[dim] for dim in dims])) for name, dims, v in coords}
        return Table(frame, xr.DataArray(np.broadcast_to(False, tuple(sizes.values())), axes, list(sizes)))
    return Table(frame.set_index([pd.Index(v["values"]).rename(name) for name, v in levels]) if levels else frame)
