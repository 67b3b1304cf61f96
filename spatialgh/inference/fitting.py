"""The steps from a resolved model to the Gaussian approximation of its posterior."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference import expectation_propagation
from spatialgh.inference.approximation import around_mode, at_mode, at_point
from spatialgh.inference.expectation_propagation import ExpectationPropagation
from spatialgh.inference.failures import explained
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.marginal_posterior import ROUGH, MarginalPosterior, find_mode
from spatialgh.inference.mesh_refinement import with_finer_meshes
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.sparse import NotPositiveDefiniteError

type Method = Literal["laplace", "map", "nuts"]

MOST_SKEW = 10.0
MOST_ROUNDS = 4  # of refining meshes and priors, and of renewing expected curvatures


@dataclass(frozen=True, eq=False)
class Start:
    """Where a search begins. `covariance` is a guess at the outer parameters', if there is one."""

    latent: np.ndarray
    outer: np.ndarray
    covariance: np.ndarray | None = None

    @classmethod
    def like(cls, earlier: GaussianPosterior, resolved: ResolvedModel) -> Start:
        """Return the default start, with whatever an earlier fit has under the same names and sizes."""
        old, new = earlier.resolved.layout, resolved.layout
        latent, outer = new.start()
        values = {parameter.name: old.value(parameter, earlier.outer_mode) for parameter in old.outer}
        for index, parameter in enumerate(new.outer):
            if np.isfinite(raw := parameter.link.raw(values.get(parameter.name, np.nan))):
                outer[index] = raw
        parts = {(block.name, block.size): old.slices[key] for key, block in old.blocks.items()}
        for key, block in new.blocks.items():
            if (block.name, block.size) in parts and block.field:
                latent[new.slices[key]] = earlier.modes.mean(0)[parts[block.name, block.size]]
        same = list(values) == [parameter.name for parameter in new.outer]
        return cls(latent, outer, earlier.outer_covariance if same else None)


@explained
def infer(
    resolved: ResolvedModel, method: Method, start: Start | None = None, refine: bool = True
) -> GaussianPosterior:
    """Find the outer parameters' mode, refine default meshes, and approximate the posterior.

    For "nuts" the result only guides the sampler, so a rough one will do.
    """
    # Squared distances from the latent and the outer mode, in posterior sds. Laplace recentres, so it needs less.
    inner_tolerance, outer_tolerance = (1e-7, 1e-5) if method == "map" else (1e-3, 0.02)
    may_propagate = method != "map" and expectation_propagation.applies(resolved)
    start, objective = start or Start(*resolved.layout.start()), None
    layout, covariance = resolved.layout, start.covariance
    adaptive = refine and any(block.field and block.field.adapts for block in layout.blocks.values())
    try:
        objective, outer = begin_search(resolved, start.latent, start.outer, inner_tolerance)
        for _ in range(MOST_ROUNDS if adaptive or layout.reshaping or layout.heavy_tailed else 0):
            objective, rough, covariance = _rough_mode(objective, outer, covariance, may_propagate)
            moved, outer, resolved = rough.outer - outer, rough.outer, objective.resolved
            if changed := (adaptive and with_finer_meshes(resolved, rough)) or _with_updated_mixtures(resolved, rough):
                objective, outer = begin_search(resolved.with_layout(changed[0]), changed[1], outer, inner_tolerance)
                continue
            objective.renew(outer, rough.mode)
            if not layout.reshaping or moved @ np.linalg.solve(covariance, moved) < 4:
                break
        if may_propagate:
            objective, rough, covariance = _rough_mode(objective, outer, covariance, may_propagate)
            if isinstance(objective, ExpectationPropagation):
                return objective.posterior(rough, covariance)
            outer = rough.outer
        mode, covariance = find_mode(objective, outer, covariance, outer_tolerance)
        if mode.skew > MOST_SKEW:
            raise ConvergenceError('The posterior is too skewed for Laplace\'s method; method="nuts" may reach it.')
        return (at_mode if method == "map" else around_mode)(objective, mode, covariance)
    except ConvergenceError, NotPositiveDefiniteError:
        if method == "nuts" and objective and objective.best:
            return at_point(objective.resolved, objective.best, 0.02 * np.eye(len(start.outer)), np.nan)
        raise


def _rough_mode(
    objective: MarginalPosterior, outer: np.ndarray, covariance: np.ndarray | None, may_propagate: bool
) -> tuple[MarginalPosterior, Evaluation, np.ndarray]:
    """Find the mode roughly, and change to expectation propagation if Laplace's method ends where that is needed."""
    if may_propagate and not isinstance(objective, ExpectationPropagation):
        try:
            point, covariance = find_mode(objective, outer, covariance, ROUGH)
            if not expectation_propagation.is_needed(objective.resolved, point):
                return objective, point, covariance
        except ConvergenceError:  # the latent vector may have many modes there
            if not (objective.best and expectation_propagation.is_needed(objective.resolved, objective.best)):
                raise
            point, covariance = objective.best, None
        objective, outer = ExpectationPropagation(objective.resolved, point.outer, point.centre), point.outer
    return objective, *find_mode(objective, outer, covariance, ROUGH)


def _with_updated_mixtures(resolved: ResolvedModel, point: Evaluation) -> tuple[Layout, np.ndarray] | None:
    """Update the variances of heavy-tailed priors, which are scale mixtures. Return None if they hardly change."""
    layout, pattern = resolved.layout, resolved.pattern
    squares = point.mean**2 + point.covariance[pattern.rows == pattern.columns]
    models, moves = {}, [0.0]
    for key, model in layout.heavy_tailed.items():
        scale = layout.value(layout.blocks[key].sd, point.outer)
        models[key], move = model.reweighted(squares[layout.slices[key]] / scale**2)
        moves.append(move)
    return None if max(moves) < 0.4 else (layout.with_models(models), point.mode)


def begin_search(
    resolved: ResolvedModel, latent: np.ndarray, outer: np.ndarray, tolerance: float
) -> tuple[MarginalPosterior, np.ndarray]:
    """Set up a search from these values; or from the default ones, if a bounded family loses observations there."""
    objective = MarginalPosterior(resolved, latent, tolerance)
    if not objective.has_density(outer):
        objective.latent, outer = resolved.layout.start()
    if resolved.layout.reshaping and not resolved.curvatures:  # the first curvatures need a sensible state
        objective.holds_reshaping = True
        rough = find_mode(objective, outer, tolerance=5.0)[0]
        objective.latent, outer = rough.mode, rough.outer
    objective.renew(outer, objective.latent)
    return objective, outer


def marginal_posterior_of(posterior: GaussianPosterior, tolerance: float) -> MarginalPosterior:
    """Return the function that a fit approximated."""
    resolved, latent = posterior.resolved, posterior.modes.mean(0)
    if posterior.latent_method == "expectation propagation":
        return ExpectationPropagation(resolved, posterior.outer_mean, latent)
    return MarginalPosterior(resolved, latent, tolerance)
