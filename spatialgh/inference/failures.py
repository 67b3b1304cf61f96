"""Why a fit failed, in the terms of its model and its data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate

import numpy as np
import numpyro.distributions as dist

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.compiler.trees import evaluate, predictors_in
from spatialgh.distributions import POQ
from spatialgh.errors import ConvergenceError
from spatialgh.inference.degeneracies import degeneracies
from spatialgh.language.effects import ResolvedEffects
from spatialgh.language.links import Link
from spatialgh.language.observed import constant_links
from spatialgh.language.priors import OuterParameter

VANISHED = 1e-4  # a scale, as a share of the data's sd


@contextmanager
def explaining(resolved: ResolvedModel) -> Iterator[None]:
    """Add the cause and a remedy to the message of a failure to converge."""
    try:
        yield
    except (ConvergenceError, np.linalg.LinAlgError) as error:
        with np.errstate(all="ignore"):
            causes = list(_causes(resolved))
        stop = str(error) if isinstance(error, ConvergenceError) else "A matrix was singular to working precision."
        parts = [*causes, stop] if causes else [stop, *_advice(resolved)]
        raise ConvergenceError(" ".join(["The fit did not converge.", *parts])) from error


def _causes(resolved: ResolvedModel) -> Iterator[str]:
    yield from (f"{found.problem} {found.remedy}" for found in degeneracies(resolved) if found.harmful)
    for part in resolved.likelihoods:
        densities = part.by_row(part.predictors.linear_predictors(*resolved.layout.start()))
        if (impossible := (part.weights > 0) & ~np.isfinite(densities)).any():
            fault = f"has no density under {part.form.family.__name__}, at the values that the fit starts from,"
            yield f"{part.table.fault(impossible, part.name, fault)} Check those rows, and the fixed parameters."


def _advice(resolved: ResolvedModel) -> Iterator[str]:
    yield (
        "Look for outliers and for terms that repeat each other, "
        "or give the parameters that the data cannot settle a firmer prior or a fixed value."
    )
    for name, observed in resolved.model.items():
        if observed.family is POQ and "rounding" not in observed.settings:
            yield f"POQ has a sharp edge where a tail is near -1: if {name!r} has one, give it rounding=."


def stopped(resolved: ResolvedModel, moving: OuterParameter, raw: np.ndarray) -> str:
    """Say where a search stopped, and whether some column's noise had vanished there."""
    layout, words = resolved.layout, [f"The search stopped with {_described(resolved, moving, raw)}, still moving."]
    for part in resolved.likelihoods:
        if part.form.names[0] in ("loc", "median") and "scale" in part.form.names:
            latent, tree = layout.start()[0], part.form.trees[part.form.names.index("scale")]
            scales = evaluate(tree, part.predictors.linear_predictors(latent, raw), part.predictors.known, plain=True)
            y = part.record["y"]
            spread = np.std(np.log(y[y > 0]) if part.form.family is dist.LogNormal else y)
            if predictors_in(tree) and np.median(scales) < VANISHED * spread:
                words.append(f"The noise had vanished, so the model can fit {part.name!r} exactly: fix its scale.")
    return " ".join(words)


def _described(resolved: ResolvedModel, parameter: OuterParameter, raw: np.ndarray) -> str:
    """Name an outer parameter, with its value unless that is only a part of a sum on some link's scale."""
    layout = resolved.layout
    key, term = next((key, term) for key, term in layout.resolved_terms.items() if parameter in term.outer)
    link = constant_links(resolved.model).get(key) if isinstance(term, ResolvedEffects) else Link()
    if link is None or not parameter.shown:
        return parameter.name
    return f"{parameter.name} at {link.value(layout.value(parameter, raw)):.3g}"


def explained[**Rest, Result](
    function: Callable[Concatenate[ResolvedModel, Rest], Result],
) -> Callable[Concatenate[ResolvedModel, Rest], Result]:
    """Explain the failures of a function whose first argument is the resolved model."""

    @wraps(function)
    def wrapped(resolved: ResolvedModel, /, *arguments: Rest.args, **keywords: Rest.kwargs) -> Result:
        with explaining(resolved):
            return function(resolved, *arguments, **keywords)

    return wrapped
