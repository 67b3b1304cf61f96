"""A fit's draws in ArviZ's layout."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from math import ceil

import numpy as np
import xarray as xr

from spatialgh.compiler.form import realise
from spatialgh.compiler.likelihood import as_recorded
from spatialgh.inference.mcmc.hamiltonian import Transition
from spatialgh.inference.mcmc.sample import AnyPosterior, SampledPosterior
from spatialgh.inference.mixture import MixturePosterior
from spatialgh.language.observed import PointProcess
from spatialgh.results.at_rows import MOST_DRAWN
from spatialgh.results.summary import estimands

CHAINS = 4
LONGEST_NAME = 230  # in bytes, which leaves room for endings under NetCDF's limit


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

    if isinstance(posterior, MixturePosterior):  # its few values of psi give way to finer ones of the same ranks
        for parameter in (parameter for parameter in named if not parameter.row[:, : resolved.layout.size].nnz):
            fine = parameter.values(np.zeros((resolved.layout.size, 1)), posterior.outer_draws.T)
            order = np.lexsort([rng.random(count), values[parameter.name]])
            values[parameter.name][order] = np.quantile(fine, np.sort(rng.random(count)))

    names = _variable_names([*values, *simulated], taken=["chain", "draw"])
    axes = _variable_names([f"{names[name]}_row" for name in simulated], taken=names.values())
    rows = {name: axes[f"{names[name]}_row"] for name in simulated}

    def group(arrays: dict[str, np.ndarray], by_row: bool = False, chained: bool = True) -> xr.Dataset:
        variables = {}
        for name, array in arrays.items():
            dims = ["chain", "draw"] * chained + ([rows[name]] if by_row else [])
            label = names.get(name, name)
            attrs = {} if label == name else {"long_name": name}
            variables[label] = dims, array.reshape(*shape, *array.shape[1:]) if chained else array, attrs
        dataset = xr.Dataset(variables)
        sizes: dict[Hashable, int] = {"chain": shape[0], "draw": shape[1]} if chained else {}
        return dataset.assign_coords({dim: np.arange(size) for dim, size in {**sizes, **dataset.sizes}.items()})

    kinds = {part.name: np.int64 if resolved.model[part.name].discrete else float for part in columns}
    observed = {part.name: part.record["y"].astype(kinds[part.name]) for part in columns}
    groups = {
        "posterior": group(values),
        "posterior_predictive": group({name: simulated[name].astype(kinds[name]) for name in simulated}, by_row=True),
        "log_likelihood": group(densities, by_row=True),
        "observed_data": group(observed, by_row=True, chained=False),
    }
    if isinstance(posterior, SampledPosterior):
        types = Transition.__annotations__
        groups["sample_stats"] = group({n: v.ravel().astype(types[n]) for n, v in posterior.statistics.items()})
    return xr.DataTree.from_dict(groups)


def _variable_names(names: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """Give each name a distinct one that xarray and NetCDF allow. Those that need no change are served first."""
    cleaned = {name: _cleaned(name) for name in names}
    used, chosen = set(taken), {}
    for name in sorted(cleaned, key=lambda name: cleaned[name] != name):
        chosen[name] = cleaned[name]
        while chosen[name] in used:
            chosen[name] += "_"
        used.add(chosen[name])
    return chosen


def _cleaned(name: str) -> str:
    text = unicodedata.normalize("NFC", name).encode()[:LONGEST_NAME].decode(errors="ignore")
    return re.sub(r"^(?![\w\x80-\U0010ffff])|[/\x00-\x1f\x7f]| \Z", "_", text)
