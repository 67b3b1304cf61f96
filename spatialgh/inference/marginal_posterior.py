"""The marginal posterior of the outer parameters as a function, and the search for its mode."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal

import numpy as np

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.failures import stopped
from spatialgh.inference.laplace import marginal, reshaping
from spatialgh.inference.laplace.average_information import average_information, averaged
from spatialgh.inference.laplace.conditional import LatentConditional
from spatialgh.inference.laplace.expected_curvature import with_expected_curvatures
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.optimiser import BFGS, Point, run
from spatialgh.sparse import NotPositiveDefiniteError

LONGEST_STEP = 1.5  # in any raw parameter
ROUGH = 0.3  # a tolerance that serves to choose a mesh or a method
WEAK = 4.0  # a curvature below which a raw parameter is loose
PROBING_NOISE = 0.02
STALE = 0.4  # a move after which a curvature that is cheap to take is taken again


class MarginalPosterior:
    """log p(psi, y) by Laplace's method, as a function of the raw outer parameters psi.

    It remembers the latent modes that it has found, so that each inner search starts close to its answer.
    While `holds_reshaping` is set, reshaping terms stay at their starting values and are not integrated out.
    While `rough` is set, an error of a few tenths will do, and while `values_only` is, the gradients may mean nothing.
    A value below `floor` is of no interest, and counts as one that does not exist.
    """

    latent_method: Literal["laplace", "expectation propagation"] = "laplace"

    def __init__(self, resolved: ResolvedModel, latent: np.ndarray, tolerance: float = marginal.TOLERANCE) -> None:
        self.resolved, self.latent, self.tolerance = resolved, latent, tolerance
        self.holds_reshaping = self.rough = self.values_only = False
        self.visited: list[tuple[np.ndarray, np.ndarray]] = []
        self.best: Evaluation | None = None
        self.floor = -np.inf

    @property
    def noise(self) -> float:
        """The error in its values, as its gradients see it."""
        return PROBING_NOISE if self.resolved.separable and self.resolved.separable.probed else 0.0

    def __call__(self, outer: np.ndarray) -> Evaluation:
        evaluate: Callable[..., Evaluation] = partial(marginal.evaluate, value_only=self.values_only)
        if self.resolved.layout.reshaping:
            evaluate = reshaping.evaluate_held if self.holds_reshaping else reshaping.evaluate
        with np.errstate(all="ignore"):
            point = evaluate(self.resolved, outer, *self._starts(outer), self.latent, tolerance=self.tolerance)
        self._remember(point, point.mode)
        return point

    @property
    def work(self) -> float:
        """The cost of one value, in units of about a microsecond. A measured time would make fits differ."""
        resolved = self.resolved
        per_row = (0.5 if part.quadratic else 3.0 * len(part.predictors.inner) for part in resolved.likelihoods)
        rows = sum(cost * len(part.table) for cost, part in zip(per_row, resolved.likelihoods, strict=True))
        passes = (1 if resolved.quadratic else 2) * (5 if resolved.layout.reshaping else 1)
        separable = resolved.separable.cost if resolved.separable else 0
        return passes * (1000 + 0.3 * len(resolved.pattern.keys) + rows) + separable

    def attempt(self, outer: np.ndarray) -> Evaluation | None:
        """Evaluate, or return None where the approximation does not exist."""
        try:
            point = self(outer)
        except ConvergenceError, NotPositiveDefiniteError, OverflowError, ZeroDivisionError:
            return None
        return point if point.value > self.floor else None

    @contextmanager
    def roughly(self) -> Iterator[None]:
        """Set `rough` for a while. `values_only` may be set meanwhile, and ends with it."""
        self.rough = True
        try:
            yield
        finally:
            self.rough = self.values_only = False

    def renew(self, outer: np.ndarray, latent: np.ndarray) -> None:
        """Take the expected curvatures, which reshaping terms need, at this state."""
        if self.resolved.layout.reshaping:
            with np.errstate(all="ignore"):
                self.resolved = with_expected_curvatures(self.resolved, outer, latent)
            self.best, self.holds_reshaping = None, False

    def has_density(self, outer: np.ndarray) -> bool:
        """Say whether every observation has a density at the starting latent values."""
        if self.resolved.quadratic:
            return True
        with np.errstate(all="ignore"):
            return np.isfinite(LatentConditional(self.resolved, outer).expand(self.latent).value)

    def _remember(self, point: Evaluation, solution: np.ndarray) -> None:
        # One Newton step is exact for a quadratic, but a short step loses fewer digits.
        earlier = [] if self.resolved.quadratic else self.visited[-min(2 * len(point.outer), 40) - 2 :]
        self.visited = [*earlier, (point.outer, solution)]
        if self.best is None or point.value > self.best.value:
            self.best = point

    def _starts(self, outer: np.ndarray) -> list[np.ndarray]:
        """Return a linear prediction from the nearby solutions, and then the nearest solution itself."""
        if len(self.visited) < 2:
            return [solution for _, solution in self.visited]
        places, solutions = map(np.array, zip(*self.visited, strict=True))
        nearest = np.linalg.norm(places - outer, axis=1).argmin()
        offsets, target = places - places[nearest], outer - places[nearest]
        # A solution that is far from the target brings a second-order error, which this ridge weighs.
        error = (offsets**2).sum(1) * ((places - outer) ** 2).sum(1) + 1e-7
        weights = np.linalg.solve(offsets @ offsets.T + np.diag(error), offsets @ target)
        return [solutions[nearest] + weights @ (solutions - solutions[nearest]), solutions[nearest]]


def find_mode(
    objective: MarginalPosterior, start: np.ndarray, covariance: np.ndarray | None = None, tolerance: float = 1e-5
) -> tuple[Evaluation, np.ndarray]:
    """Return the mode, and the optimiser's estimate of the covariance there, of which `covariance` is a guess.

    `tolerance` bounds the squared distance from the mode, in posterior standard deviations.
    """

    def as_point(found: Evaluation) -> Point:
        return Point(found.outer, found.value, found.gradient, found)

    if not len(start):
        return objective(start), np.zeros((0, 0))
    renewal = STALE if averaged(objective.resolved) else np.inf
    tolerance = max(tolerance, 2 * objective.noise)
    settings = BFGS(tolerance, max(0.01, 10 * objective.noise), LONGEST_STEP, renewal, objective.noise)
    known = objective.best if objective.best and np.array_equal(objective.best.outer, start) else objective(start)
    search = settings.search(as_point(known), lambda at: inverse_curvature(objective, at.detail), covariance)
    end = run(search, lambda _, outer: as_point(found) if (found := objective.attempt(outer)) else None)
    if not end.converged:
        layout = objective.resolved.layout
        worst = layout.outer[np.abs(end.point.gradient * np.sqrt(np.diag(end.covariance))).argmax()]
        raise ConvergenceError(stopped(objective.resolved, worst, end.point.position))
    return end.point.detail, end.covariance


def inverse_curvature(objective: MarginalPosterior, here: Evaluation) -> np.ndarray:
    """Estimate the covariance from the average information and from forward differences of the gradient."""
    curvature, size = np.diag(np.abs(here.gradient) + 1), len(here.outer)
    if known := averaged(objective.resolved):
        curvature[np.ix_(known, known)] = average_information(objective.resolved, here)
    # The average is too small for a term that the data hardly see.
    probed = np.flatnonzero(~np.isin(np.arange(size), known) | (np.diag(curvature) < WEAK))
    for index in probed:
        step = (np.arange(size) == index) * np.copysign(0.1 if objective.noise else 0.01, here.gradient[index])
        if there := objective.attempt(here.outer + step):
            curvature[index] = (here.gradient - there.gradient) / step[index]
    rest = np.setdiff1d(np.arange(size), probed)
    curvature[np.ix_(rest, probed)] = curvature[np.ix_(probed, rest)].T
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    floor = np.abs(vectors.T @ here.gradient) / LONGEST_STEP + 0.1
    return vectors / np.maximum(np.abs(values), floor) @ vectors.T
