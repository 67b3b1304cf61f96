"""What a model needs to know about a NumPyro family: its parameters, their links, and where they start."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from spatialgh.compiler.defaults import Defaults
from spatialgh.distributions import Gamma, TukeyGH
from spatialgh.distributions.mixture import TukeyMixture
from spatialgh.distributions.standard import PointIntensity
from spatialgh.errors import InputError
from spatialgh.language.links import Link

LOCATIONS = ("loc", "median", "mean", "intensity", "logits", "probs", "rate", "scale")

# NumPyro has these as functions that pick a class by the parameter given.
_BY_PARAMETER = {
    dist.Bernoulli: (dist.BernoulliLogits, dist.BernoulliProbs),
    dist.Binomial: (dist.BinomialLogits, dist.BinomialProbs),
    dist.Geometric: (dist.GeometricLogits, dist.GeometricProbs),
    dist.NegativeBinomial: (dist.NegativeBinomialLogits, dist.NegativeBinomialProbs),
}


def family_class(family: Any, given: Iterable[str]) -> type[dist.Distribution]:
    if not isinstance(family, dist.Distribution) and family in _BY_PARAMETER:
        return _BY_PARAMETER[family]["probs" in given]
    if not (isinstance(family, type) and issubclass(family, dist.Distribution)):
        raise InputError(f"A family is a NumPyro class such as dist.Normal, not an instance or a function: {family!r}")
    return family


def parameter_names(family: type[dist.Distribution]) -> list[str]:
    """The family's parameters, its location first."""
    names = [name for name in inspect.signature(family.__init__).parameters if name in family.arg_constraints]
    names = list(family.arg_constraints) if issubclass(family, TukeyMixture) else names
    if not names or any(getattr(family.arg_constraints[name], "event_dim", 0) for name in names):
        raise InputError(f"{family.__name__} is not a family of single numbers with single-number parameters.")
    return sorted(names, key=lambda name: LOCATIONS.index(name) if name in LOCATIONS else len(LOCATIONS))


def component(family: type[dist.Distribution], name: str) -> tuple[type, str]:
    """The family and the parameter that a mixture's parameter stands for."""
    return (TukeyGH, name.partition("_")[0]) if issubclass(family, TukeyMixture) else (family, name)


def usual_link(family: type[dist.Distribution], name: str) -> Link:
    if component(family, name) == (TukeyGH, "h"):
        return Link("softplus")
    return Link.onto(family.arg_constraints[name])


def first_guesses(
    family: type[dist.Distribution],
    y: np.ndarray,
    known: dict[str, np.ndarray],
    exposure: np.ndarray,
    defaults: Defaults,
) -> tuple[dict[str, float], float]:
    """A rough constant value of each parameter, and the spread of the response on the location's scale."""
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
    if family in (*_BY_PARAMETER[dist.Bernoulli], *_BY_PARAMETER[dist.Binomial]):
        share = (total + 0.5) / (known.get("total_count", np.ones_like(y)).sum() + 1.5)
        return {"probs": share, "logits": np.log(share / (1 - share))}, 1.0
    return _searched(family, [name for name in names if name not in known], y, known), y.std() or 1.0


def _searched(
    family: type[dist.Distribution], names: list[str], y: np.ndarray, known: dict[str, np.ndarray]
) -> dict[str, float]:
    """A coordinate search for constant parameters, on a few hundred rows."""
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
