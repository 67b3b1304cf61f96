"""Rough constant values of a family's parameters, which centre the default priors and start the search."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from spatialgh.distributions import Gamma, TukeyGH
from spatialgh.distributions.mixture import TukeyMixture
from spatialgh.distributions.standard import PointIntensity
from spatialgh.language.defaults import Defaults
from spatialgh.language.families import BY_PARAMETER, parameter_names, usual_link


def first_guesses(
    family: type[dist.Distribution],
    y: np.ndarray,
    known: dict[str, np.ndarray],
    exposure: np.ndarray,
    defaults: Defaults,
) -> tuple[dict[str, float], float]:
    """Return a rough constant value of each parameter, and the spread of the response on the location's scale."""
    if family is dist.LogNormal:
        return first_guesses(dist.Normal, np.log(np.maximum(y, y[y > 0].min(initial=1))), known, exposure, defaults)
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
        return {names[0]: median, "scale": defaults.scale_for(family, sd)}, sd
    total = y.sum() + 0.5 * (y.sum() == 0)
    if family in (dist.Poisson, dist.NegativeBinomial2, Gamma):
        return {names[0]: total / exposure.sum(), "concentration": 2.0}, 1.0
    if family is PointIntensity:
        return {"intensity": total / known["area"].sum()}, 1.0
    if family in (*BY_PARAMETER[dist.Bernoulli], *BY_PARAMETER[dist.Binomial]):
        share = (total + 0.5) / (known.get("total_count", np.ones_like(y)).sum() + 1.5)
        return {"probs": share, "logits": np.log(share / (1 - share))}, 1.0
    return _searched(family, [name for name in names if name not in known], y, known), y.std() or 1.0


def _searched(
    family: type[dist.Distribution], names: list[str], y: np.ndarray, known: dict[str, np.ndarray]
) -> dict[str, float]:
    """Find constant parameters by a coordinate search, on a few hundred rows."""
    rows, links = slice(None, None, 1 + len(y) // 300), [usual_link(family, name) for name in names]

    def score(raw: jax.Array) -> jax.Array:
        free = {name: link.value(value) for name, link, value in zip(names, links, raw, strict=True)}
        distribution = family(**free, **{name: v[rows] for name, v in known.items()}, validate_args=False)
        return jnp.nan_to_num(distribution.log_prob(y[rows]), nan=-1e30, neginf=-1e30).sum()

    scores: Callable[[np.ndarray], Any] = jax.jit(jax.vmap(score))
    steps, raw = (np.concatenate([[0], np.outer([-1, 1], 2.0 ** np.arange(-4, 4)).ravel()]), np.zeros(len(names)))
    for index in list(range(len(names))) * 8:
        unit = np.abs(y).mean() if links[index].name == "identity" else 1.0
        trials = raw + np.outer(steps * unit, np.eye(len(names))[index])
        raw = trials[np.argmax(scores(trials))]
    return {name: float(link.value(value)) for name, link, value in zip(names, links, raw.tolist(), strict=True)}
