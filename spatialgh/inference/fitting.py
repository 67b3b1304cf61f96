"""The steps from a resolved model to the approximation of its posterior."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.compiler.trees import predictors_in
from spatialgh.errors import ConvergenceError
from spatialgh.inference.approximation import around_mode, at_mode, at_point
from spatialgh.inference.failures import explained
from spatialgh.inference.integration import integrated
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.marginal_posterior import ROUGH, MarginalPosterior, find_mode
from spatialgh.inference.mesh_refinement import with_finer_fields
from spatialgh.inference.mixture import MixturePosterior
from spatialgh.inference.placement import placed_from_the_start
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.inference.propagation import need
from spatialgh.inference.propagation.marginal import CautiousPropagation, ExpectationPropagation
from spatialgh.inference.staging import with_shape_held

type Method = Literal["laplace", "map", "nuts"]

MOST_SKEW = 10.0
MOST_GAIN = 1.5  # by which the log density may exceed the mode's before the search goes on from there
TIGHT = 0.05  # an sd of the raw outer parameters, below which kriging hardly depends on them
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
    resolved: ResolvedModel, method: Method, start: Start | None = None, adaptive: bool = True
) -> GaussianPosterior:
    """Find the outer parameters' mode and approximate the posterior, by another route if the first fails.

    If `adaptive`, fields are resolved as finely as they need, and a skewed posterior is integrated. For "nuts" the
    result only guides the sampler, so a rough one will do.
    """
    start, can_propagate = start or Start(*resolved.layout.start()), need.applies(resolved)
    search = ModeSearch(resolved, method, adaptive, may_switch=can_propagate)
    try:
        return search.posterior(start, ExpectationPropagation if need.comes_first(resolved) else None)
    except ConvergenceError, np.linalg.LinAlgError:
        untried: list[type[ExpectationPropagation] | None]
        untried = [CautiousPropagation, None] if search.propagates else [ExpectationPropagation, CautiousPropagation]
        for propagation in untried if can_propagate else ():
            with suppress(ConvergenceError, np.linalg.LinAlgError):
                return ModeSearch(resolved, method, adaptive).posterior(start, propagation)
        for guide in (search.objective, search.left) if method == "nuts" else ():
            if guide and guide.best:
                return at_point(guide, guide.best, 0.02 * np.eye(len(start.outer)), np.nan)
        raise


class ModeSearch:
    """One route to the posterior. If it `may_switch`, it leaves Laplace's method where that is too far off."""

    def __init__(self, resolved: ResolvedModel, method: Method, adaptive: bool, may_switch: bool = False) -> None:
        self.method, self.adaptive, self.may_switch = method, adaptive, may_switch
        # Squared distances from the latent and the outer mode, in posterior sds. Laplace recentres, so it needs less.
        self.inner_tolerance, self.outer_tolerance = (1e-7, 1e-5) if method == "map" else (1e-3, 0.02)
        self.objective = MarginalPosterior(resolved, resolved.layout.start()[0])
        self.left: MarginalPosterior | None = None  # the objective that it switched from

    @property
    def propagates(self) -> bool:
        return isinstance(self.objective, ExpectationPropagation)

    def posterior(self, start: Start, propagation: type[ExpectationPropagation] | None) -> GaussianPosterior:
        """Search from `start`, at first by this kind of `propagation`, or else by Laplace's method."""
        rough, covariance = self._settled(self._begun(start, propagation), start.covariance)
        mode, covariance = find_mode(self.objective, rough, covariance, self.outer_tolerance)
        if mode.skew > MOST_SKEW:
            raise ConvergenceError('The posterior is too skewed for Laplace\'s method; method="nuts" may reach it.')
        posterior = self._around(mode, covariance)
        if (separable := posterior.resolved.separable) and separable.probed:
            return posterior.without_covariances()
        if self.propagates or self.may_switch or posterior.resolved.quadratic:  # nothing is left to doubt
            return posterior
        return replace(posterior, laplace_error=need.laplace_error(posterior.resolved, mode))

    def _around(self, mode: Evaluation, covariance: np.ndarray) -> GaussianPosterior:
        if self.method == "map":
            return at_mode(self.objective, mode, covariance)
        if self.method == "nuts" or not self.adaptive or not len(mode.outer):
            return around_mode(self.objective, mode, covariance)[0]
        for _ in range(MOST_ROUNDS):
            gaussian, points = around_mode(self.objective, mode, covariance, rounds=2)
            with self.objective.roughly():
                mixture = integrated(self.objective, mode, gaussian)
            if not (higher := self._higher_mode(mode)):
                break
            mode, covariance = higher
        if mixture:
            return mixture
        bent, placed = _is_bent(gaussian.resolved), bool(gaussian.resolved.layout.placed)
        # A Gaussian corrects its points by regression, while a mixture takes them as they are.
        strict = bent or (placed and np.diag(gaussian.outer_covariance).max() > TIGHT**2)
        if not _is_spread_as_its_points(gaussian, *((0.25, 1.5) if strict else (0.8, 3.0))):
            gaussian, points = around_mode(self.objective, mode, gaussian.outer_covariance, 4, gaussian.outer_mean)
        return MixturePosterior.of_equal_points(gaussian, points) if bent or placed else gaussian

    def _higher_mode(self, mode: Evaluation) -> tuple[Evaluation, np.ndarray] | None:
        """Search on from any clearly higher point, since `mode` was then a saddle or a lesser one."""
        best, needed = self.objective.best, mode.value + MOST_GAIN
        if best is None or best.value < needed:
            return None
        self.objective.best = None  # its value was rough, and its gradient may mean nothing
        with suppress(ConvergenceError, np.linalg.LinAlgError):
            higher, covariance = find_mode(self.objective, best.outer, None, self.outer_tolerance)
            if higher.value >= needed:
                return higher, covariance
        return None

    def _begun(self, start: Start, propagation: type[ExpectationPropagation] | None) -> np.ndarray:
        resolved, latent, outer = self.objective.resolved, start.latent, start.outer
        if self.adaptive and (placed := placed_from_the_start(resolved, latent)):
            resolved, latent = resolved.with_layout(placed[0]), placed[1]
        if propagation:
            self.objective = propagation(resolved, outer, latent, self.inner_tolerance)
        else:
            latent, outer = with_shape_held(resolved, latent, outer)
            self.objective, outer = begin_search(resolved, latent, outer, self.inner_tolerance)
        return outer

    def _settled(self, outer: np.ndarray, covariance: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Find the mode roughly, until the meshes, the heavy-tailed priors and the expected curvatures suit it."""
        for _ in range(MOST_ROUNDS):
            rough, covariance = self._rough_mode(outer, covariance)
            moved, outer, resolved = rough.outer - outer, rough.outer, self.objective.resolved
            refined = with_finer_fields(resolved, rough) if self.adaptive else None
            if changed := refined or _with_updated_mixtures(resolved, rough):
                finer, latent = resolved.with_layout(changed[0]), changed[1]
                if isinstance(self.objective, ExpectationPropagation):
                    self.objective = self.objective.restarted(finer, latent, outer)
                else:
                    self.objective, outer = begin_search(finer, latent, outer, self.inner_tolerance)
                continue
            self.objective.renew(outer, rough.mode)
            if not resolved.layout.reshaping or moved @ np.linalg.solve(covariance, moved) < 4:
                break
        return outer, covariance

    def _rough_mode(self, outer: np.ndarray, covariance: np.ndarray | None) -> tuple[Evaluation, np.ndarray]:
        point, covariance = find_mode(self.objective, outer, covariance, ROUGH)
        resolved = self.objective.resolved
        if self.may_switch and not self.propagates and need.laplace_error(resolved, point) > 1:
            self.left = self.objective
            self.objective = ExpectationPropagation(resolved, point.outer, point.centre, self.inner_tolerance)
            return find_mode(self.objective, point.outer, covariance, ROUGH)
        return point, covariance


def _is_bent(resolved: ResolvedModel) -> bool:
    """Say whether predictions are not linear in the latent and the outer values together."""
    forms = [part.form for part in resolved.likelihoods if part.predictors.latent]
    return any(form.copula or len(predictors_in(form.centre)) > 1 for form in forms)


def _is_spread_as_its_points(gaussian: GaussianPosterior, shift: float, ratio: float) -> bool:
    """Say whether the points' mean is within `shift` sds of its own, and their variances within a `ratio`."""
    white = np.linalg.solve(gaussian.outer_root, (gaussian.points - gaussian.outer_mean).T)
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(white, ddof=0)))
    return bool(np.abs(white.mean(1)).max() < shift and 1 / ratio < variances[0] <= variances[-1] < ratio)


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
        return ExpectationPropagation(resolved, posterior.outer_mean, latent, tolerance)
    return MarginalPosterior(resolved, latent, tolerance)
