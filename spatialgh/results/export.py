"""A fit's draws in ArviZ's layout."""

from typing import Any

import numpy as np
import xarray as xr

from spatialgh.inference.posterior import Posterior
from spatialgh.results.outcomes import log_densities
from spatialgh.results.predictive import MOST_DRAWN, realise
from spatialgh.results.summary import parameters
from spatialgh.terms.likelihood import as_recorded
from spatialgh.terms.observed import PointProcess

CHAINS = 4


def to_arviz(posterior: Posterior, draws: int, seed: int) -> Any:
    problem, rng, count = posterior.problem, np.random.default_rng(seed), -(-draws // CHAINS) * CHAINS
    named = list(parameters(problem))
    columns = [part for part in problem.likelihoods if not isinstance(problem.model[part.name], PointProcess)]
    values = {parameter.name: np.empty(count) for parameter in named}
    simulated, densities = ({part.name: np.empty((count, len(part.table))) for part in columns} for _ in range(2))
    most = max(1, MOST_DRAWN // max(problem.layout.size, *(len(part.table) for part in problem.likelihoods)))
    for numbers, latent, outer in posterior.draws(count, rng, most):
        for parameter in named:
            values[parameter.name][numbers] = parameter.values(latent, outer)
        for part in columns:
            leaves, known = part.predictors.leaves(latent, outer), part.predictors.known
            drawn = realise(part.form, leaves, known, rng).T
            simulated[part.name][numbers] = as_recorded(problem.model[part.name], part.table, drawn)
            densities[part.name][numbers] = log_densities(part.form, leaves, known, part.record).T * part.weights

    def chained(arrays: dict[str, np.ndarray]) -> xr.Dataset:
        variables = {
            name: (("chain", "draw", f"{name}_row")[: array.ndim + 1], array.reshape(CHAINS, -1, *array.shape[1:]))
            for name, array in arrays.items()
        }
        return xr.Dataset(variables, {"chain": np.arange(CHAINS), "draw": np.arange(count // CHAINS)})

    observed = xr.Dataset({part.name: (f"{part.name}_row", part.record["y"]) for part in columns})
    rows = {name: np.arange(size) for name, size in observed.sizes.items()}
    groups = {
        "posterior_predictive": chained(simulated),
        "log_likelihood": chained(densities),
        "observed_data": observed,
    }
    return _container(
        {"posterior": chained(values), **{name: group.assign_coords(rows) for name, group in groups.items()}}
    )


def _container(groups: dict[str, Any]) -> Any:
    """ArviZ 0 keeps groups in its InferenceData, and ArviZ 1 in xarray's DataTree."""
    import arviz

    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xr.DataTree.from_dict(groups)
