"""The marginal posterior of the outer parameters by expectation propagation.

Laplace's method judges a row's likelihood by its peak. A heavy-tailed density is sharper there than its spread
suggests, so where a field can follow single rows, that favours too large a scale and tails that are too light. Bounded
tails and sparse counts mislead it too. Here each row stands in as a Gaussian site that is fitted to the whole of its
likelihood. Once all sites agree with their rows, the gradient in psi needs no derivative of them.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace.conditional import (
    LatentConditional,
    WholeFactor,
    latent_gradient,
    linear_predictors,
    outer_gradient,
)
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.marginal_posterior import MarginalPosterior
from spatialgh.inference.propagation.sites import first_sites, update
from spatialgh.inference.propagation.tilted import RowAverages
from spatialgh.inference.spectral import without_negative_part
from spatialgh.language.priors import log_prior

MOST_SWEEPS = 50
TOLERANCE_RATIO = 30  # over Newton's, whose steps cost less and gain more
LOOSE_TOLERANCE = 0.5  # for a rough value, whose error is of second order
DAMPING, LEAST_DAMPING = 0.9, 0.2
MOST_GROWTH = 2.5  # of a surface's variance in one sweep. Beyond it, the sites nearly cancel its prior.
REMEMBERED = 5  # sweeps, from which the next sites are extrapolated
LONGEST_MOVE = 4.0  # of a surface's mean in one sweep, in its posterior sds


class Sweep(NamedTuple):
    """The approximation with some `sites`, and the `change` in them that the rows ask for, plain and `whitened`.

    `distance` is about twice the Kullback-Leibler divergence that this change would cause, and `reach` is the furthest
    that it would move a surface's mean, in posterior sds. The gradient in `point` is that of the rows alone.
    """

    point: Evaluation
    sites: np.ndarray
    change: np.ndarray
    whitened: np.ndarray
    distance: float
    reach: float
    variances: np.ndarray  # of the surfaces at the rows
    factor: WholeFactor | None


class ExpectationPropagation(MarginalPosterior):
    """log p(psi, y) by expectation propagation. What it remembers is the sites, which do not depend on the mesh."""

    latent_method = "expectation propagation"
    widest = 1.5  # an outlier may widen its cavity's variance by this factor. More would unsettle its neighbours.

    def __init__(self, resolved: ResolvedModel, outer: np.ndarray, latent: np.ndarray, tolerance: float = 1e-3) -> None:
        super().__init__(resolved, latent, max(TOLERANCE_RATIO * tolerance, 1e-4))
        self.averages = list(map(RowAverages, resolved.likelihoods))
        rows = zip(resolved.likelihoods, linear_predictors(resolved, latent, outer), strict=True)
        with np.errstate(all="ignore"):
            sites = [first_sites(part, eta, part.predictors.design.apply(latent)) for part, eta in rows]
        self.shapes, self.visited = [part.shape for part in sites], [(outer, _flat(sites))]

    def __call__(self, outer: np.ndarray) -> Evaluation:
        conditional = LatentConditional(self.resolved, outer)
        with np.errstate(all="ignore"):
            sweep = self._settled(conditional)
        point = sweep.point
        if not self.values_only:
            of_latent = conditional.prior.expected_gradient(sweep.factor, point.covariance, point.mean)
            point = replace(
                point, gradient=point.gradient + of_latent + log_prior(self.resolved.layout.outer, outer)[1]
            )
        self.visited = self.visited if self.best else []  # the first sites were only a guess
        self._remember(point, sweep.sites + DAMPING * sweep.change)
        return point

    def _settled(self, conditional: LatentConditional) -> Sweep:
        """Sweep until the sites agree with the rows. A step that leaves no valid posterior is taken back by half."""
        starts, damping, history = self._starts(conditional.outer), DAMPING, list[Sweep]()
        sites, spare = starts[0], [starts[-1]]
        for count in range(MOST_SWEEPS):
            try:
                sweep = self._sweep(conditional, sites, history[-1].variances if history else np.inf)
            except np.linalg.LinAlgError:
                if not (history or spare):
                    break
                sites = (sites + history[-1].sites) / 2 if history else self._without_negative_part(spare.pop())
                history, damping = history[-1:], max(0.7 * damping, LEAST_DAMPING)
                continue
            # A few rows that keep wavering, as at the far end of a spline, do not hold up the rest for ever.
            wanted = LOOSE_TOLERANCE if self.rough else self.tolerance
            if sweep.distance < min(wanted * (1 + (count / 10) ** 4), max(2 * wanted, LOOSE_TOLERANCE / 2)):
                return sweep
            if count > 2 and sweep.point.value + sweep.distance < self.floor:
                break
            worsening = sweep.distance / history[-1].distance if history else 0.0
            damping = max(0.8 * damping, LEAST_DAMPING) if worsening > 1 else min(1.15 * damping, DAMPING)
            history = [] if worsening > 3 else history[-1:] if worsening > 1 else history
            history = [*history[1 - REMEMBERED :], sweep := sweep._replace(factor=None)]  # which is large
            sites = _extrapolated(history, damping)
        raise ConvergenceError("Expectation propagation did not settle.")

    @property
    def noise(self) -> float:
        return max(self.tolerance / 3, 1e-3)

    @property
    def work(self) -> float:
        pairs = zip(self.shapes, self.averages, strict=True)
        return 2 * super().work + sum(max(2 * size - 2, 1) * rows * part.work for (rows, size, _), part in pairs)

    def restarted(self, resolved: ResolvedModel, latent: np.ndarray, outer: np.ndarray) -> ExpectationPropagation:
        """Return the same for the model on other meshes, starting from the present sites."""
        other = type(self)(resolved, outer, latent, self.tolerance / TOLERANCE_RATIO)
        other.visited = [(outer, self._starts(outer)[-1])]
        return other

    def _split(self, sites: np.ndarray) -> list[np.ndarray]:
        parts = np.split(sites, list(accumulate(map(math.prod, self.shapes)))[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _without_negative_part(self, sites: np.ndarray) -> np.ndarray:
        """Return sites with positive precisions, and the same slopes at the best latent values so far."""
        parts, latent = self._split(sites.copy()), self.best.mean if self.best else self.latent
        for part, placed in zip(parts, self.resolved.designs, strict=True):
            added = without_negative_part(part[..., :-1]) - part[..., :-1]
            part[..., :-1] += added
            part[..., -1] += np.matvec(added, placed.design.apply(latent))
        return _flat(parts)

    def _sweep(self, conditional: LatentConditional, flat: np.ndarray, before: np.ndarray | float) -> Sweep:
        """Try these sites, unless they give a surface far more than the variances that it had `before`."""
        resolved, outer, sites = self.resolved, conditional.outer, self._split(flat)
        precisions = tuple(part[..., :-1] for part in sites)
        factor = conditional.factor(precisions)
        latent = factor.solve(latent_gradient(resolved, (part[..., -1].T for part in sites)))
        covariance = factor.selected_inverse()
        locations = [placed.design.apply(latent) for placed in resolved.designs]
        covariances = [placed.covariances(covariance) for placed in resolved.designs]
        surfaces = [np.array(part.likelihood.predictors.inner) != part.main for part in self.averages]
        variances = _flat([np.linalg.diagonal(rows)[:, mask] for rows, mask in zip(covariances, surfaces, strict=True)])
        if (variances > MOST_GROWTH * before + 1e-300).any():
            raise np.linalg.LinAlgError
        eta = linear_predictors(resolved, latent, outer)
        updates = list(
            map(partial(update, widest=self.widest), self.averages, sites, eta, locations, covariances, strict=True)
        )

        value = sum(part.value for part in updates) - latent @ conditional.times_prior(latent) / 2
        gradient = outer_gradient(resolved, outer, (part.gradient for part in updates))
        change = _flat([part.change for part in updates])
        if not np.isfinite(value + gradient.sum() + change.sum()):
            raise np.linalg.LinAlgError
        value = conditional.log_marginal(value, factor)
        point = Evaluation(outer, value, gradient, latent, latent, latent, covariance, 0.0, 0 * latent, precisions)

        # Many rows share a smooth surface, so their small changes add up.
        pairs = zip(updates, locations, strict=True)
        slopes = (part.change[..., -1] - np.matvec(part.change[..., :-1], at) for part, at in pairs)
        white = factor.whiten(latent_gradient(resolved, (slope.T for slope in slopes)))
        traces = np.concatenate([np.linalg.diagonal(part.whitened[..., :-1]).sum(0) for part in updates])
        whitened = np.concatenate([white, traces / 3, _flat([part.whitened for part in updates]) / 2])
        step = factor.colour(white)
        moves = _flat(
            [placed.design.apply(step)[:, mask] for placed, mask in zip(resolved.designs, surfaces, strict=True)]
        )
        reach = np.max(np.abs(moves) / np.sqrt(variances + 1e-300), initial=0)
        return Sweep(point, flat, change, whitened, whitened @ whitened, reach, variances, factor)


class CautiousPropagation(ExpectationPropagation):
    """No row widens its cavity. That is a little less exact, and settles where the noise is tiny beside the field."""

    widest = 1.0


def _extrapolated(history: list[Sweep], damping: float) -> np.ndarray:
    """Return the next sites, by Anderson's acceleration once the changes are small enough to be linear."""
    last = history[-1]
    damping = min(damping, LONGEST_MOVE / max(last.reach, 1e-300))
    near = [sweep for sweep in history if sweep.distance < 30]
    if len(near) < 2 or near[-1] is not last:
        return last.sites + damping * last.change
    residuals = np.array([sweep.whitened for sweep in near])
    gram = residuals @ residuals.T
    weights = np.linalg.solve(gram + 1e-3 * np.diag(np.diag(gram)), np.ones(len(near)))
    return weights / weights.sum() @ np.array([sweep.sites + damping * sweep.change for sweep in near])


def _flat(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([part.ravel() for part in parts])
