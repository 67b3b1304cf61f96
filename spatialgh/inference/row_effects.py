"""Draws of the observation-level effects that a fit integrated out by quadrature, each given its row's observation."""

from typing import Any

import jax
import numpy as np

from spatialgh.compiler import quadrature
from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.executables import cached_jit


def row_effect_places(resolved: ResolvedModel) -> dict[str, np.ndarray]:
    """Return where the rows' effects are in the latent vector, for each observed column that has such a term."""
    layout = resolved.layout
    return {
        part.name: layout.slices[key].start + layout.blocks[key].design(part.table).indices
        for part in resolved.likelihoods
        if (key := layout.private.get(part.name))
    }


def draw_row_effects(resolved: ResolvedModel, latent: np.ndarray, outer: np.ndarray, rng: np.random.Generator) -> None:
    """Replace the prior's draws of those effects, in place, in the (size, m) draws `latent`."""
    places = row_effect_places(resolved)
    for part in (part for part in resolved.likelihoods if part.name in places):
        for draw, eta in enumerate(np.moveaxis(part.predictors.linear_predictors(latent, outer), 2, 0)):
            shares = rng.random(len(part.table))
            latent[places[part.name], draw] = _drawn(part.form, eta, part.predictors.known, part.record, shares)


@cached_jit(static_argnums=0)
def _drawn(form: LikelihoodForm, eta: Any, known: Any, record: Any, shares: Any) -> jax.Array:
    return quadrature.quantiles(*form.private_masses(eta, known, record), shares)
