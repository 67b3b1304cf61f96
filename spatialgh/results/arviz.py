"""A fit's draws in ArviZ's layout."""

from math import ceil

import numpy as np
import xarray as xr

from spatialgh.compiler.form import realise
from spatialgh.compiler.likelihood import as_recorded
from spatialgh.inference.mcmc.hamiltonian import Transition
from spatialgh.inference.mcmc.sample import AnyPosterior, SampledPosterior
from spatialgh.language.observed import PointProcess
from spatialgh.results.at_rows import MOST_DRAWN
from spatialgh.results.summary import estimands

CHAINS = 4


def to_arviz(posterior: AnyPosterior, draws: int, seed: int) -> xr.DataTree:
    """Draw the named parameters, new observations and each row's log likelihood."""
    shape = posterior.outer.shape[:2] if isinstance(posterior, SampledPosterior) else (CHAINS, ceil(draws / CHAINS))
    resolved, rng, count = posterior.resolved, np.random.default_rng(seed), shape[0] * shape[1]
    named = list(estimands(resolved))
    columns = [part for part in resolved.likelihoods if not isinstance(resolved.model[part.name], PointProcess)]
    values = {parameter.name: np.empty(count) for parameter in named}
    simulated, densities = ({part.name: np.empty((count, len(part.table))) for part in columns} for _ in range(2))
    most = max(1, MOST_DRAWN // max(resolved.layout.size, *(len(part.table) for part in resolved.likelihoods)))
    for numbers, latent, outer in posterior.draws(count, rng, most):
        for parameter in named:
            values[parameter.name][numbers] = parameter.values(latent, outer)
        for part in columns:
            eta, known = part.predictors.linear_predictors(latent, outer), part.predictors.known
            drawn = realise(part.form, eta, known, rng).T
            simulated[part.name][numbers] = as_recorded(resolved.model[part.name], part.table, drawn)
            densities[part.name][numbers] = [part.by_row(draw) for draw in np.moveaxis(eta, 2, 0)]

    def chained(arrays: dict[str, np.ndarray]) -> xr.Dataset:
        variables = {
            name: (("chain", "draw", f"{name}_row")[: array.ndim + 1], array.reshape(*shape, *array.shape[1:]))
            for name, array in arrays.items()
        }
        return xr.Dataset(variables, {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])})

    observed = xr.Dataset({part.name: (f"{part.name}_row", part.record["y"]) for part in columns})
    rows = {name: np.arange(size) for name, size in observed.sizes.items()}
    groups = {
        "posterior_predictive": chained(simulated),
        "log_likelihood": chained(densities),
        "observed_data": observed,
    }
    groups = {"posterior": chained(values), **{name: group.assign_coords(rows) for name, group in groups.items()}}
    if isinstance(posterior, SampledPosterior):
        kinds = Transition.__annotations__
        groups["sample_stats"] = chained({n: v.ravel().astype(kinds[n]) for n, v in posterior.statistics.items()})
    return xr.DataTree.from_dict(groups)
