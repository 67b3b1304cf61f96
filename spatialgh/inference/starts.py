"""Choosing the signs that a search starts from.

A factor on a random term has a mode of each sign, and a search seldom crosses from one to the other.
"""

from collections.abc import Iterator

import numpy as np

from spatialgh.compiler.curves.curve import factors
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.fitting import Start
from spatialgh.inference.marginal_posterior import MarginalPosterior
from spatialgh.language.effects import Constant
from spatialgh.language.priors import OuterParameter


def best_start(resolved: ResolvedModel) -> Start:
    """Return the default start, with each factor on a random term turned over if the data prefer that."""
    layout = resolved.layout
    latent, outer = layout.start()
    if not (signed := list(dict.fromkeys(_factors(resolved)))):
        return Start(latent, outer)

    def value(raw: np.ndarray) -> float:
        objective = MarginalPosterior(resolved, latent, 1e-2)
        objective.holds_reshaping = True
        return found.value if (found := objective.attempt(raw)) else -np.inf

    best = value(outer)
    for parameter in reversed(signed):
        trial = outer.copy()
        trial[layout.outer.index(parameter)] = parameter.link.raw(-layout.value(parameter, outer))
        if np.isfinite(trial).all() and (found := value(trial)) > best + 1e-6:
            outer, best = trial, found
    return Start(latent, outer)


def _factors(resolved: ResolvedModel) -> Iterator[OuterParameter]:
    for part in (part for observed in resolved.model.values() for value in observed.values() for part in value.parts()):
        if any(term.latent for term in part.terms()):
            for factor, _ in factors(part):
                if isinstance(factor, Constant):
                    yield from resolved.layout.resolved_terms[factor.key].outer
