"""The mode of the outer parameters' marginal posterior, by a quasi-Newton method."""

import numpy as np

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace import reshaping
from spatialgh.inference.laplace.information import average_information, averaged
from spatialgh.inference.laplace.marginal import TOLERANCE, Evaluation, LatentConditional
from spatialgh.sparse import NotPositiveDefiniteError

MOST_STEPS = 300
LONGEST_STEP = 1.5  # in any raw parameter
ROUGH = 0.3  # a tolerance that serves to choose a mesh or a method
WEAK = 4.0  # a curvature below which a raw parameter is loose
STALE = 0.4  # a move after which a curvature that is cheap to take is taken again


class MarginalPosterior:
    """The marginal posterior. It remembers latent modes, to start each search close to its answer."""

    def __init__(self, resolved: ResolvedModel, latent: np.ndarray, tolerance: float = TOLERANCE) -> None:
        self.resolved, self.latent, self.tolerance = resolved, latent, tolerance
        self.visited: list[tuple[np.ndarray, np.ndarray]] = []
        self.best: Evaluation | None = None

    def __call__(self, outer: np.ndarray) -> Evaluation:
        evaluate = reshaping.evaluate if self.resolved.layout.reshaping and self.resolved.curvatures else reshaping.held
        with np.errstate(all="ignore"):
            point = evaluate(self.resolved, outer, *self._starts(outer), self.latent, tolerance=self.tolerance)
        self.remember(point, point.mode)
        return point

    def remember(self, point: Evaluation, state: np.ndarray) -> None:
        # One Newton step is exact for a quadratic, but a short step loses fewer digits.
        earlier = [] if self.resolved.quadratic else self.visited[-min(2 * len(point.outer), 40) - 2 :]
        self.visited = [*earlier, (point.outer, state)]
        self.best = point if self.best is None or point.value > self.best.value else self.best

    def renew(self, outer: np.ndarray, latent: np.ndarray) -> None:
        """Take the expected curvatures, which reshaping terms need, at this state."""
        if self.resolved.layout.reshaping:
            with np.errstate(all="ignore"):
                self.resolved, self.best = reshaping.with_information(self.resolved, outer, latent), None

    def attempt(self, outer: np.ndarray) -> Evaluation | None:
        """None where the approximation does not exist."""
        try:
            return self(outer)
        except ConvergenceError, NotPositiveDefiniteError, OverflowError, ZeroDivisionError:
            return None

    def reaches(self, outer: np.ndarray) -> bool:
        """Whether every observation has a density at the starting latent values."""
        with np.errstate(all="ignore"):
            return self.resolved.quadratic or np.isfinite(
                LatentConditional(self.resolved, outer).expand(self.latent).value
            )

    def _starts(self, outer: np.ndarray) -> list[np.ndarray]:
        """A linear prediction from nearby modes, weighted by their nearness, and then the nearest itself."""
        if len(self.visited) < 2:
            return [mode for _, mode in self.visited]
        places, modes = map(np.array, zip(*self.visited, strict=True))
        nearest = np.linalg.norm(places - outer, axis=1).argmin()
        offsets, target = places - places[nearest], outer - places[nearest]
        # A mode that is far from the target brings a second-order error, which this ridge weighs.
        error = (offsets**2).sum(1) * ((places - outer) ** 2).sum(1) + 1e-7
        weights = np.linalg.solve(offsets @ offsets.T + np.diag(error), offsets @ target)
        return [modes[nearest] + weights @ (modes - modes[nearest]), modes[nearest]]


def find_mode(
    objective: MarginalPosterior, start: np.ndarray, covariance: np.ndarray | None = None, tolerance: float = 1e-5
) -> tuple[Evaluation, np.ndarray]:
    """The mode, and BFGS's estimate of the inverse curvature there.

    `tolerance` bounds the squared distance from the mode, in posterior standard deviations.
    """
    here = objective(start)
    if not len(start):
        return here, np.zeros((0, 0))
    fresh = covariance is None
    inverse = inverse_curvature(objective, here) if covariance is None else covariance
    taken_at = start
    for _ in range(MOST_STEPS):
        if averaged(objective.resolved) and np.abs(here.outer - taken_at).max() > STALE:
            inverse, fresh, taken_at = inverse_curvature(objective, here), True, here.outer
        decrement = here.gradient @ inverse @ here.gradient
        if decrement < tolerance:
            return here, inverse
        there = _line_search(objective, here, _restrained(inverse, here.gradient))
        if there is None:
            if fresh and decrement < 0.01:  # as near as the noise in the values allows
                return here, inverse
            if fresh:
                break
            inverse, fresh = inverse_curvature(objective, here), True
            continue
        inverse, fresh = _updated(inverse, there.outer - here.outer, here.gradient - there.gradient), False
        here = there
    layout = objective.resolved.layout
    worst = layout.outer[np.abs(here.gradient * np.sqrt(np.diag(inverse))).argmax()]
    raise ConvergenceError(
        f"The search stopped with {worst.name} at {layout.value(worst, here.outer):.3g}, still moving."
    )


def _restrained(inverse: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Newton's step, with curvature added until it is short. So a loose parameter does not hold the others back."""
    values, vectors = np.linalg.eigh(inverse)
    step, added = inverse @ gradient, 0.1 / values.max()
    while np.abs(step).max() > LONGEST_STEP:
        step, added = vectors @ (gradient @ vectors * values / (1 + added * np.abs(values))), 1.3 * added
    return step


def _line_search(objective: MarginalPosterior, here: Evaluation, step: np.ndarray) -> Evaluation | None:
    slope, length = step @ here.gradient, 1.0
    for _ in range(10):
        there = objective.attempt(here.outer + length * step)
        if there is None:
            length /= 4
            continue
        gain = there.value - here.value
        if gain >= 1e-3 * length * slope - 1e-12 * abs(here.value):
            return there
        length *= np.clip(length * slope / (2 * (length * slope - gain)), 0.1, 0.6)
    return None


def _updated(inverse: np.ndarray, move: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update. Where the curvature was overestimated throughout, the whole matrix grows first."""
    bend = move @ change
    if bend <= 1e-10 * np.linalg.norm(move) * np.linalg.norm(change):
        return 2 * inverse
    inverse = inverse * np.clip(bend / (change @ inverse @ change), 1, 2)
    projector = np.eye(len(move)) - np.outer(move, change) / bend
    return projector @ inverse @ projector.T + np.outer(move, move) / bend


def inverse_curvature(objective: MarginalPosterior, here: Evaluation) -> np.ndarray:
    """From the average information and forward differences of the gradient, made positive definite."""
    curvature, size = np.diag(np.abs(here.gradient) + 1), len(here.outer)
    if known := averaged(objective.resolved):
        curvature[np.ix_(known, known)] = average_information(objective.resolved, here)
    # The average is too small for a term that the data hardly see.
    probed = np.flatnonzero(~np.isin(np.arange(size), known) | (np.diag(curvature) < WEAK))
    for index in probed:
        step = (np.arange(size) == index) * (-1e-2 if here.gradient[index] < 0 else 1e-2)
        if (there := objective.attempt(here.outer + step)) is not None:
            curvature[index] = (here.gradient - there.gradient) / step[index]
    rest = np.setdiff1d(np.arange(size), probed)
    curvature[np.ix_(rest, probed)] = curvature[np.ix_(probed, rest)].T
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    floor = np.abs(vectors.T @ here.gradient) / LONGEST_STEP + 0.1
    return vectors / np.maximum(np.abs(values), floor) @ vectors.T
