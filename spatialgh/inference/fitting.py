"""From a problem to its posterior."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference import expectation_propagation as propagation
from spatialgh.inference.laplace.approximation import around_mode, at_mode, at_point
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.marginal_posterior import ROUGH, MarginalPosterior, find_mode
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.inference.refine import with_finer_meshes, with_updated_mixtures
from spatialgh.sparse import NotPositiveDefiniteError

METHODS = ("laplace", "map", "nuts")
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
        """The default start, with whatever an earlier fit has under the same names and sizes."""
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


@contextmanager
def explained() -> Iterator[None]:
    """Give a failure to converge its remedies."""
    try:
        yield
    except (ConvergenceError, NotPositiveDefiniteError) as error:
        raise ConvergenceError(
            f"The fit did not converge. {error} Look for outliers and for terms that repeat each other, "
            "or give the parameters that the data cannot settle a firmer prior or a fixed value. "
            "A density with a kink or a sharp edge, such as POQ with a tail near -1, needs rounding= or another family."
        ) from error


@explained()
def infer(resolved: ResolvedModel, method: str, start: Start | None = None, refine: bool = True) -> GaussianPosterior:
    """Find the outer parameters' mode, refine default meshes, and approximate the posterior.

    For "nuts" the result only guides the sampler, so a rough one will do.
    """
    # Squared distances from the latent and the outer mode, in posterior sds. Laplace recentres, so it needs less.
    inner_tolerance, outer_tolerance = (1e-7, 1e-5) if method == "map" else (1e-3, 0.02)
    start, objective = start or Start(*resolved.layout.start()), None
    search = propagation.rough_mode if method != "map" and propagation.applies(resolved) else _rough_mode
    try:
        objective, outer = begin_search(resolved, start.latent, start.outer, inner_tolerance)
        covariance = start.covariance
        adaptive = refine and any(block.field and block.field.adapts for block in resolved.layout.blocks.values())
        for _ in range(MOST_ROUNDS if adaptive or resolved.layout.reshaping or resolved.layout.steps else 0):
            objective, rough, covariance = search(objective, outer, covariance)
            moved, outer = rough.outer - outer, rough.outer
            if finer := (adaptive and with_finer_meshes(objective.resolved, rough)) or with_updated_mixtures(
                objective.resolved, rough
            ):
                objective, outer = begin_search(
                    objective.resolved.with_layout(finer[0]), finer[1], outer, inner_tolerance
                )
                continue
            objective.renew(outer, rough.mode)
            if not resolved.layout.reshaping or moved @ np.linalg.solve(covariance, moved) < 4:
                break
        if search is propagation.rough_mode:
            objective, rough, covariance = search(objective, outer, covariance)
            if isinstance(objective, propagation.ExpectationPropagation):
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
    objective: MarginalPosterior, outer: np.ndarray, covariance: np.ndarray | None
) -> tuple[MarginalPosterior, Evaluation, np.ndarray]:
    return objective, *find_mode(objective, outer, covariance, ROUGH)


def begin_search(
    resolved: ResolvedModel, latent: np.ndarray, outer: np.ndarray, tolerance: float
) -> tuple[MarginalPosterior, np.ndarray]:
    """A search from these values; or from the default ones, if a bounded family loses observations there."""
    objective = MarginalPosterior(resolved, latent, tolerance)
    if not objective.reaches(outer):
        objective.latent, outer = resolved.layout.start()
    if resolved.layout.reshaping and not resolved.curvatures:
        rough = find_mode(objective, outer, tolerance=5.0)[0]
        objective.latent, outer = rough.mode, rough.outer
    objective.renew(outer, objective.latent)
    return objective, outer
