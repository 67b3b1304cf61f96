"""Bayesian spatial modelling with transformed Gaussian fields."""

from spatialgh.lazy import on_first_use

_HOMES = {
    "": ["plot"],
    "climate.families": ["SeasonalFamily", "SeasonalParameter"],
    "stations.variables": ["Variable"],
    "climate.fit": ["StationFit"],
    "climate.fitting": ["fit_stations"],
    "distributions": ["Gamma", "POQ", "Rounded", "TukeyGH"],
    "distributions.gmrf": ["GMRF"],
    "distributions.mixture": ["tukey_mixture"],
    "neural.loss": ["network_loss"],
    "neural.schedule": ["Training"],
    "search": ["search_networks"],
    "language.neural": ["Fourier", "Neural", "Spherical"],
    "latent.steps": ["Steps"],
    "climate.breaks.detection": ["detect_breaks"],
    "climate.breaks.homogenise": ["break_table", "homogenise"],
    "climate.daily_model": ["daily_model"],
    "stations.download": ["download_ghcn"],
    "geo.grids": ["grid"],
    "climate.products.export": ["export"],
    "errors": ["ConvergenceError", "DataWarning", "InputError"],
    "loading": ["load"],
    "mesh": ["Mesh"],
    "latent.matern.distributions": ["MaternField", "TransformedField"],
    "model": ["Model"],
    "results.fit": ["Fit"],
    "stations.read": ["read_stations"],
    "language.effects": ["Categorical", "Constant", "Linear"],
    "language.expressions": ["Column", "exp", "log"],
    "language.observed": ["Observed", "PointProcess"],
    "language.priors": ["OnLink", "range_prior", "sd_prior"],
    "latent.matern.term": ["Matern"],
    "latent.ar1": ["AR1"],
    "latent.cosines": ["Cosines"],
    "latent.harmonics": ["Harmonics"],
    "latent.iid": ["IID"],
    "latent.spline": ["Spline"],
    "latent.protocol": ["LatentModel"],
    "latent.term": ["LatentTerm"],
    "language.context": ["TermContext"],
    "storage.kinds": ["stored"],
    "tables": ["Table"],
    "language.transformed": ["Transformed"],
}
__getattr__, __all__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
