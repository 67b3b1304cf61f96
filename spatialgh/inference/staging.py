"""A first stage of the search, for a family whose support moves with its shape.

A search that starts far from the right location and scale soon shortens a tail. It then creeps along the edge of the
support, where every longer step loses an observation. So the shape is held until the rest is roughly right.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.marginal_posterior import MarginalPosterior, find_mode

STIFFNESS = 100.0  # for each row


class HeldShape(MarginalPosterior):
    """The marginal posterior, with some raw parameters tied to their `start` by springs of this `stiffness`."""

    def __init__(self, resolved: ResolvedModel, latent: np.ndarray, start: np.ndarray, stiffness: np.ndarray) -> None:
        super().__init__(resolved, latent, 1e-2)
        self.start, self.stiffness = start, stiffness

    def __call__(self, outer: np.ndarray) -> Evaluation:
        point, pull = super().__call__(outer), self.stiffness * (outer - self.start)
        self.best = None  # whose value would lack the springs
        return replace(point, value=point.value - pull @ (outer - self.start) / 2, gradient=point.gradient - pull)


def with_shape_held(resolved: ResolvedModel, latent: np.ndarray, outer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the latent and outer values at the rough mode with the shape held, or these if no shape is estimated."""
    layout, stiffness = resolved.layout, np.zeros(len(outer))
    for part in resolved.likelihoods:
        observed = resolved.model[part.name]
        for name in getattr(observed.family, "bounding", ()):
            terms = (layout.resolved_terms[term.key] for term in observed.value(name).terms())
            stiffness[[layout.outer.index(p) for term in terms for p in term.outer]] = STIFFNESS * len(part.table)
    if stiffness.any() and not layout.reshaping:
        with suppress(ConvergenceError, np.linalg.LinAlgError):
            rough = find_mode(HeldShape(resolved, latent, outer, stiffness), outer, tolerance=5.0)[0]
            return rough.mode, rough.outer
    return latent, outer
