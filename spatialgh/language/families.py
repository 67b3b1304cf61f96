"""What a model needs to know about a NumPyro family: its parameters and their links."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpyro.distributions as dist

from spatialgh.distributions import TukeyGH
from spatialgh.distributions.mixture import TukeyMixture
from spatialgh.errors import InputError
from spatialgh.language.links import Link

type Family = Callable[..., dist.Distribution]
"""A NumPyro distribution class, or one of the functions that NumPyro has in place of some, such as `Binomial`."""

LOCATIONS = ("loc", "median", "mean", "intensity", "logits", "probs", "rate", "scale")

# NumPyro has these as functions that pick a class by the parameter given.
BY_PARAMETER = {
    dist.Bernoulli: (dist.BernoulliLogits, dist.BernoulliProbs),
    dist.Binomial: (dist.BinomialLogits, dist.BinomialProbs),
    dist.Geometric: (dist.GeometricLogits, dist.GeometricProbs),
    dist.NegativeBinomial: (dist.NegativeBinomialLogits, dist.NegativeBinomialProbs),
}


def family_class(family: Any, given: Iterable[str]) -> type[dist.Distribution]:
    if not isinstance(family, dist.Distribution) and family in BY_PARAMETER:
        return BY_PARAMETER[family]["probs" in given]
    if not (isinstance(family, type) and issubclass(family, dist.Distribution)):
        raise InputError(f"A family is a NumPyro class such as dist.Normal, not an instance or a function: {family!r}")
    return family


def parameter_names(family: type[dist.Distribution]) -> list[str]:
    """Return the family's parameters, its location first."""
    names = [name for name in inspect.signature(family.__init__).parameters if name in family.arg_constraints]
    names = list(family.arg_constraints) if issubclass(family, TukeyMixture) else names
    if not names or any(getattr(family.arg_constraints[name], "event_dim", 0) for name in names):
        raise InputError(f"{family.__name__} is not a family of single numbers with single-number parameters.")
    return sorted(names, key=lambda name: LOCATIONS.index(name) if name in LOCATIONS else len(LOCATIONS))


def component(family: type[dist.Distribution], name: str) -> tuple[type, str]:
    """Return the family and the parameter that a mixture's parameter stands for."""
    return (TukeyGH, name.partition("_")[0]) if issubclass(family, TukeyMixture) else (family, name)


def usual_link(family: type[dist.Distribution], name: str) -> Link:
    if component(family, name) == (TukeyGH, "h"):
        return Link("softplus")
    return Link.onto(family.arg_constraints[name])
