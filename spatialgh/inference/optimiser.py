"""The package's one optimiser: the BFGS quasi-Newton method, with a backtracking line search.

It finds the mode of the outer parameters, that of the reshaping terms, and each station's own. SciPy's BFGS cannot
serve them: these objectives do not exist everywhere, their curvature can be renewed or is a sparse factor, and the
stations must be evaluated together. So a search is a generator, which yields each trial and is sent its result.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

MOST_STEPS = 300
MOST_TRIALS = 10  # in one line search
MOST_NESTED = 40  # updates of an operator, each of which wraps the last and keeps two vectors


class Point(NamedTuple):
    """A log density's value and gradient at one position. `detail` is whatever else the caller computed there."""

    position: np.ndarray
    value: float
    gradient: np.ndarray
    detail: Any = None


class Optimum(NamedTuple):
    """Where a search ended, and its estimate of the inverse of minus the Hessian there."""

    point: Point
    covariance: Any
    converged: bool


type Trial = tuple[Point, np.ndarray]
"""The best point so far, and the position to try next."""
type Search[Result] = Generator[Trial, Point | None, Result]


@dataclass(frozen=True)
class BFGS:
    """The settings of a search for the maximum of a log density.

    Attributes
    ----------
    tolerance
        The search ends when the Newton decrement is below this. That is the squared distance from the maximum, in
        posterior standard deviations.
    stalled_tolerance
        The decrement that is accepted on a ridge or in rounding noise: if a line search with a new covariance finds
        nothing better, or if two gain next to nothing. One alone may only have overshot the maximum.
    longest_step
        No coordinate moves further in one step. A finite limit needs a dense covariance.
    renewal_distance
        The covariance is computed anew once some coordinate has moved this far.
    noise
        The error in the values, which the line search overlooks in a full step, and in proportion in a shorter one.
    """

    tolerance: float
    stalled_tolerance: float = 0.01
    longest_step: float = np.inf
    renewal_distance: float = np.inf
    noise: float = 0.0

    def search(self, here: Point, covariance_at: Callable[[Point], Any], guess: Any = None) -> Search[Optimum]:
        """Start a search, which `run` or `run_together` then drives.

        `covariance_at` approximates the inverse of minus the Hessian, as a matrix or a LinearOperator. The search
        begins with `guess` in its place, if there is one.
        """
        covariance = covariance_at(here) if guess is None else guess
        renewed_at, fresh, stalls = here.position, guess is None, 0
        for count in range(1, MOST_STEPS + 1):
            full = isinstance(covariance, LinearOperator) and count % MOST_NESTED == 0
            if full or np.abs(here.position - renewed_at).max() > self.renewal_distance:
                covariance, renewed_at, fresh = covariance_at(here), here.position, True
            step = covariance @ here.gradient
            decrement = step @ here.gradient
            if decrement < self.tolerance:
                return Optimum(here, covariance, True)
            if np.abs(step).max() > self.longest_step:
                step = self._shortened(covariance, here.gradient)
            if there := (yield from self._line_search(here, step)):
                stalls += decrement < self.stalled_tolerance and there.value - here.value < self.tolerance / 10
                if stalls == 2:
                    return Optimum(there, covariance, True)
                covariance = _updated(covariance, there.position - here.position, here.gradient - there.gradient)
                here, fresh = there, False
            elif fresh:
                return Optimum(here, covariance, decrement < self.stalled_tolerance)
            else:
                covariance, fresh = covariance_at(here), True
        return Optimum(here, covariance, False)

    def _shortened(self, covariance: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Add curvature until the step is short enough, so that a loose coordinate does not hold the others back."""
        variances, axes = np.linalg.eigh(covariance)
        step, damping = covariance @ gradient, 0.1 / variances.max()
        while np.abs(step).max() > self.longest_step:
            step = axes @ (gradient @ axes * variances / (1 + damping * np.abs(variances)))
            damping *= 1.3
        return step

    def _line_search(self, here: Point, step: np.ndarray) -> Search[Point | None]:
        """Shorten the step, by quadratic interpolation, until it meets Armijo's condition."""
        slope, length = step @ here.gradient, 1.0
        for _ in range(MOST_TRIALS):
            there = yield here, here.position + length * step
            if there is None:
                length /= 4
                continue
            gain = there.value - here.value
            if gain >= length * (1e-3 * slope - self.noise) - 1e-12 * abs(here.value):
                return there
            length *= np.clip(length * slope / (2 * (length * slope - gain)), 0.1, 0.6)
        return None


def _updated(covariance: Any, move: np.ndarray, change: np.ndarray) -> Any:
    """Apply the BFGS update for a move and the fall in the gradient along it.

    Where the curvature was overestimated, the whole covariance grows first. An operator stays an operator, which
    makes this the two-loop recursion of L-BFGS.
    """
    curvature = move @ change
    if curvature <= 1e-10 * np.linalg.norm(move) * np.linalg.norm(change):
        return 2 * covariance
    growth = np.clip(curvature / (change @ (covariance @ change)), 1, 2)

    def times(gradient: np.ndarray) -> np.ndarray:
        along = move @ gradient / curvature
        step = growth * (covariance @ (gradient - np.multiply.outer(change, along)))
        return step + np.multiply.outer(move, along - change @ step / curvature)

    if isinstance(covariance, LinearOperator):
        return LinearOperator(covariance.shape, times, dtype=float)
    return times(np.eye(len(move)))


def run(search: Search[Optimum], evaluate: Callable[[Point, np.ndarray], Point | None]) -> Optimum:
    """Drive one search to its end. `evaluate` takes a trial, and gives None where the objective does not exist."""
    return run_together({0: search}, lambda trials: [evaluate(*trials[0])])[0]


def run_together(
    searches: dict[int, Search[Optimum]], evaluate: Callable[[dict[int, Trial]], Sequence[Point | None]]
) -> dict[int, Optimum]:
    """Drive many searches. `evaluate` takes the next trial of each unfinished one, by the search's key."""
    optima: dict[int, Optimum] = {}
    results: dict[int, Point | None] = dict.fromkeys(searches)
    while results:
        trials = {}
        for number, result in results.items():
            try:
                trials[number] = searches[number].send(result)
            except StopIteration as end:
                optima[number] = end.value
        results = dict(zip(trials, evaluate(trials), strict=True)) if trials else {}
    return optima
