"""A station fit in formats 1 to 3. Each of its variables has its own prefix in the file."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate import stored_days
from spatialgh.climate.breaks.homogenise import break_table
from spatialgh.climate.families import SeasonalParameter, as_family
from spatialgh.climate.fit import StationFit
from spatialgh.climate.local.pseudo_observations import PseudoObservations
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.records import NO_TABLE
from spatialgh.climate.spatial.network import StationNetwork, column_name, standardisation
from spatialgh.climate.spatial.neural_trend import NeuralTrend, trend_term
from spatialgh.climate.spatial.rotation import Rotation
from spatialgh.climate.spatial.smoothing import ComponentPriors, component_model
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.language.networks import NeuralNetwork
from spatialgh.mesh import Mesh
from spatialgh.migrations.models import DEFAULTS_THEN
from spatialgh.stations.variables import BUILT_IN

PRIORS_THEN = ComponentPriors(level_sd=10.0, slope_sd=2.0, field_sd_limit=3.0, station_sd_limit=2.0, surprise=0.05)
SHAPES_THEN = {
    "poq": [
        SeasonalParameter("skew", 3, 0.1),
        *(SeasonalParameter(name, 1, 0.06, start=-0.13) for name in ("left_tail", "right_tail")),
    ],
    "gh": [
        SeasonalParameter("g", 2, 0.06),
        SeasonalParameter("h", 1, 0.4, link="softplus", start=-4, keeps_prior=True),
    ],
    "normal": [],
}


def station_fit(dataset: xr.Dataset) -> StationFit:
    about = json.loads(dataset.attrs["contents"])
    parts = {name: _surfaces(dataset, name) for name in about.pop("variables")}
    years = tuple(about.pop("years"))
    breaks = break_table(dataset) if "break_date" in dataset else NO_TABLE
    records = stored_days.from_dataset(dataset, parts, years, breaks)
    return StationFit(parts, years, breaks=breaks, records=records, **about)


def _surfaces(dataset: xr.Dataset, prefix: str) -> Surfaces:
    arrays = {str(name).removeprefix(f"{prefix}_"): values.to_numpy() for name, values in dataset.items()}
    about = json.loads(dataset.attrs[prefix])
    network = _network(about, arrays)
    return Surfaces(
        BUILT_IN[about["quantity"]],
        _marginal(about["marginal"], about["quantity"] == "range"),
        network,
        PseudoObservations(arrays["precision"], arrays["pull"], arrays["shared"], arrays["days"]),
        Rotation(arrays["centre"], arrays["rotation"]),
        np.array(arrays["hyperparameters"], ndmin=3),  # Format 1 has one member, without an axis.
        component_model(network, PRIORS_THEN, DEFAULTS_THEN),
        _trend(network, arrays),
    )


def _marginal(family: str, is_range: bool) -> SeasonalMarginal:
    median = SeasonalParameter("median", 6, 0.12, link="log") if is_range else SeasonalParameter("median", 6, 1.5)
    scale, persistence = SeasonalParameter("scale", 5, 0.1, link="log"), SeasonalParameter("persistence", 1, 0.05)
    parameters, support = (median, scale, *SHAPES_THEN[family], persistence), (0.0 if is_range else -np.inf, np.inf)
    return SeasonalMarginal(as_family(family), parameters, support, 1.0, is_range, errors=(5e-3, 10.0, 20.0))


def _network(about: dict[str, Any], arrays: dict[str, np.ndarray]) -> StationNetwork:
    stations = pd.DataFrame({name: arrays[f"column_{index}"] for index, name in enumerate(about["columns"])})
    covariates = tuple(about["covariates"])
    for name in covariates:  # A flag or a count may have been written as text.
        stations[name] = stations[name].replace({"False": "0", "True": "1"}).astype(float)
    for name in ("days", "step"):  # One column served for both this and a covariate of its name.
        if (label := column_name(name, covariates)) not in stations:
            stations[label] = stations[name]
    scaling = standardisation(stations, covariates, least_elevation_sd=150.0)
    mesh = Mesh(arrays["vertices"], arrays["triangles"])
    return StationNetwork(stations, scaling, mesh, about["reach_km"], about["shortest_range_km"])


def _trend(network: StationNetwork, arrays: dict[str, np.ndarray]) -> NeuralTrend | None:
    if not (count := sum(name.startswith("trend_") for name in arrays)):
        return None
    held_out, centre, gain, frequencies, *layers = (arrays[f"trend_{k}"] for k in range(count))
    ensemble = NeuralNetwork(centre, gain, frequencies, list(zip(layers[::2], layers[1::2], strict=True)))
    return NeuralTrend(trend_term(network), ensemble, held_out)
