"""Bayesian spatial modelling with transformed Gaussian fields.

Names are imported on first use, since JAX and the plotting libraries take seconds to load.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "climate.fit": ["StationFit"],
    "climate.fitting": ["fit_stations"],
    "distributions": ["Gamma", "POQ", "Rounded", "TukeyGH"],
    "distributions.gmrf": ["GMRF"],
    "distributions.mixture": ["tukey_mixture"],
    "inference.loss": ["network_loss"],
    "inference.minibatch": ["Training"],
    "search": ["search_networks"],
    "terms.neural": ["Fourier", "Neural", "Spherical"],
    "terms.steps": ["Steps"],
    "climate.breaks.detection": ["detect_breaks"],
    "climate.breaks.homogenise": ["break_table", "homogenise"],
    "climate.window": ["daily_model"],
    "stations.download": ["download_ghcn"],
    "climate.grids": ["grid"],
    "errors": ["ConvergenceError", "DataWarning", "InputError"],
    "loading": ["load"],
    "mesh": ["Mesh"],
    "mesh.fields": ["MaternField", "TransformedField"],
    "model": ["Model"],
    "results.fit": ["Fit"],
    "stations.read": ["read_stations"],
    "terms.effects": ["Categorical", "Constant", "Linear"],
    "terms.expressions": ["Column", "exp", "log"],
    "terms.observed": ["Observed", "PointProcess"],
    "terms.priors": ["OnLink", "range_prior", "sd_prior"],
    "terms.matern": ["Matern"],
    "terms.random": ["AR1", "Cosines", "Harmonics", "IID", "Spline"],
    "terms.transformed": ["Transformed"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("spatialgh.plot")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'spatialgh' has no attribute {name!r}")
    return getattr(import_module(f"spatialgh.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plot"]
