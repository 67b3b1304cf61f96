"""Draws of the private values that a fit integrated out, each given its own row's observation."""

from typing import Any

import jax
import numpy as np

from spatialgh.compiler import quadrature
from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.resolved import ResolvedModel


def private_places(resolved: ResolvedModel) -> dict[str, np.ndarray]:
    """For each observed column with a private term, where its rows' values are in the latent vector."""
    layout = resolved.layout
    return {
        part.name: layout.slices[key].start + layout.blocks[key].design(part.table).indices
        for part in resolved.likelihoods
        if (key := layout.private.get(part.name))
    }


def complete(resolved: ResolvedModel, latent: np.ndarray, outer: np.ndarray, rng: np.random.Generator) -> None:
    """Replace the prior's draws of those values in (size, m) `latent`."""
    places = private_places(resolved)
    for part in (part for part in resolved.likelihoods if part.name in places):
        for draw, leaves in enumerate(np.moveaxis(part.predictors.linear_predictors(latent, outer), 2, 0)):
            shares = rng.random(len(part.table))
            latent[places[part.name], draw] = _drawn(part.form, leaves, part.predictors.known, part.record, shares)


@jax.jit(static_argnums=0)
def _drawn(form: LikelihoodForm, leaves: Any, known: Any, record: Any, shares: Any) -> jax.Array:
    return quadrature.quantiles(*form.private_masses(leaves, known, record), shares)
