"""Rough constant values of a family's parameters, which centre the default priors and start the search."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import optimize

from spatialgh.distributions import Gamma, TukeyGH, lean
from spatialgh.distributions.mixture import TukeyMixture
from spatialgh.distributions.standard import PointIntensity
from spatialgh.executables import cached_jit
from spatialgh.language.defaults import Defaults
from spatialgh.language.families import BY_PARAMETER, parameter_names, usual_link
from spatialgh.language.links import Link

ROWS = 300  # at most, in a search


def first_guesses(
    family: type[dist.Distribution],
    y: np.ndarray,
    known: dict[str, np.ndarray],
    exposure: np.ndarray,
    defaults: Defaults,
) -> tuple[dict[str, float], float]:
    """Return a rough constant value of each parameter, and the spread of the response on the location's scale."""
    if family is dist.LogNormal:
        least = y[y > 0].min(initial=y.max() or 1 if defaults.unit_free else 1)
        return first_guesses(dist.Normal, np.log(np.maximum(y, least)), known, exposure, defaults)
    if issubclass(family, TukeyMixture):
        whole, sd = first_guesses(TukeyGH, y, known, exposure, defaults)
        places = enumerate(np.quantile(y, (np.arange(family.count) + 0.5) / family.count), 1)
        return {
            f"{n}_{k}": v for k, at in places for n, v in (("loc", at), ("scale", whole["scale"] / family.count))
        }, sd
    names = parameter_names(family)
    if names[0] in ("loc", "median") and "scale" in names:
        low, median, high = np.quantile(y, [0.1, 0.5, 0.9])
        sd = (high - low) / 2.56 or y.std() or 1.0
        median = np.median(y / exposure) if defaults.unit_free and (exposure != 1).any() else median
        return {names[0]: median, "scale": defaults.scale_for(family, sd)}, sd
    total = y.sum() + 0.5 * (y.sum() == 0)
    if family in (dist.Poisson, dist.NegativeBinomial2, Gamma):
        return {names[0]: total / exposure.sum(), "concentration": 2.0}, 1.0
    if family is PointIntensity:
        return {"intensity": total / known["area"].sum()}, 1.0
    if family in (*BY_PARAMETER[dist.Bernoulli], *BY_PARAMETER[dist.Binomial]):
        share = (total + 0.5) / (known.get("total_count", np.ones_like(y)).sum() + 1.5)
        return {"probs": share, "logits": np.log(share / (1 - share))}, 1.0
    rows = (np.argsort(y) if defaults.unit_free else np.arange(len(y)))[:: 1 + len(y) // ROWS]
    factors = {names[0]: exposure[rows]} if defaults.unit_free else {}
    free, known = [name for name in names if name not in known], {name: v[rows] for name, v in known.items()}
    return _searched(family, free, y[rows], known, factors, np.abs(y).mean(), defaults.unit_free), y.std() or 1.0


def _searched(
    family: type[dist.Distribution],
    names: list[str],
    y: np.ndarray,
    known: dict[str, np.ndarray],
    factors: dict[str, np.ndarray],
    size: float,
    finish: bool,
) -> dict[str, float]:
    """Find constant parameters, some with known `factors`, by a coordinate search. The response is about `size`.

    Where that search stops depends on the units, so `finish` goes on to the maximum of the likelihood.
    """
    links = tuple(usual_link(family, name) for name in names)
    data = jax.tree.map(lambda values: np.resize(values, ROWS), (y, known, factors))

    def scores(trials: np.ndarray) -> np.ndarray:
        return np.asarray(_log_densities(family, tuple(names), links, trials, *data))[:, : len(y)].sum(1)

    steps, raw = (np.concatenate([[0], np.outer([-1, 1], 2.0 ** np.arange(-4, 4)).ravel()]), np.zeros(len(names)))
    units = np.diag([size if link.name == "identity" else 1.0 for link in links])
    for unit in list(units) * 8:
        trials = raw + np.outer(steps, unit)
        raw = trials[np.argmax(scores(trials))]
    if finish and names:

        def loss(move: np.ndarray) -> float:
            """A faint pull towards the start holds a parameter whose likelihood has no maximum."""
            return move @ move / 200 - scores(np.tile(raw + move @ units, (len(steps), 1)))[0]

        simplex = np.eye(len(names) + 1, len(names), k=-1) / 2
        options = {"initial_simplex": simplex, "xatol": 1e-2, "fatol": 1e-3}
        raw = raw + optimize.minimize(loss, simplex[0], method="Nelder-Mead", options=options).x @ units
    return {name: float(link.value(value)) for name, link, value in zip(names, links, raw.tolist(), strict=True)}


@cached_jit(static_argnums=(0, 1, 2))
def _log_densities(
    family: Any, names: tuple[str, ...], links: tuple[Link, ...], trials: Any, y: Any, known: Any, factors: Any
) -> jax.Array:
    """Return the (trials, rows) log densities, for (trials, parameters) raw values."""

    def at(raw: jax.Array) -> jax.Array:
        free = {name: link.value(value) for name, link, value in zip(names, links, raw, strict=True)}
        free = {name: value * factors.get(name, 1) for name, value in free.items()}
        logs = lean.log_prob(family(**free, **known, validate_args=False), y)
        return jnp.nan_to_num(logs, nan=-1e30, neginf=-1e30)

    return jax.vmap(at)(trials)
