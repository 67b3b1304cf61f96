"""The modal factor, corrected for values whose weight falls short of a product, as that of a missing one does.

With L L' the complete precision and E = L^-1 times the roots of the shortfalls, the true one is L (I - E E') L'. All
follows from M = I - E'E, which has a row for each gap. Solves and draws are exact. The log-determinant and the
variances take M from a few probes, each of which has a random sign at gaps that lie far apart.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from spatialgh.sparse.separable.lanczos import Lanczos
from spatialgh.sparse.separable.modal import ModalFactor
from spatialgh.sparse.separable.prior import Moments, Pairs, SeparablePrior, rotated
from spatialgh.sparse.separable.runs import Runs

SOLVED, PROBED = 1e-6, 1e-3  # tolerances
MOST_AT_ONCE = 4_000_000  # values of the field, over the vectors that are solved for together
KEPT_STEPS = 20  # of the Lanczos method that this allows for, each of which keeps a value for each gap


class Probing(NamedTuple):
    """The number of probes, and the seed of their signs. With no more gaps than probes, the result is exact."""

    probes: int = 16
    seed: int = 0


def shortfalls(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write (times, places) weights as a product of one for each time and one for each place, less shortfalls."""
    by_place = weights.max(0)
    by_time = (weights / np.where(by_place > 0, by_place, 1)).max(1)
    whole = np.outer(by_time, by_place)
    return by_time, by_place, np.where(weights < (1 - 1e-10) * whole, whole - weights, 0)


def modal_factor(
    prior: SeparablePrior, weights: np.ndarray, ranks: np.ndarray, probing: Probing
) -> ModalFactor | GappedFactor:
    """Factor the prior plus non-negative weights. Places that lie close together have close `ranks`."""
    by_time, by_place, short = shortfalls(weights)
    complete = ModalFactor(prior, by_time, by_place)
    return GappedFactor(complete, short, ranks, probing) if short.any() else complete


class GappedFactor:
    def __init__(self, complete: ModalFactor, short: np.ndarray, ranks: np.ndarray, probing: Probing) -> None:
        self.complete, self.ranks, self.probing = complete, ranks, probing
        self.times, self.places = np.nonzero(short)
        self.sizes = np.sqrt(short[self.times, self.places])
        ends = np.searchsorted(self.times, np.arange(len(short) + 1)).tolist()
        self.by_time = [(t, slice(*ends[t : t + 2])) for t in np.unique(self.times).tolist()]
        self.runs = Runs(complete, self.times, self.places, self.sizes)

    def _whole_is_quicker(self, count: int) -> bool:
        """Say whether to rotate all of this many vectors. To pick a gap's row of the modes costs as much as 20 uses."""
        return count * self.complete.roots.size < (count + 20) * len(self.times)

    def _spread(self, at_gaps: np.ndarray) -> np.ndarray:
        """Return E times some (count, gaps) vectors."""
        modes, at_gaps = self.complete.modes, at_gaps * self.sizes
        z = np.zeros((len(self.complete.roots), len(at_gaps), len(modes)))
        if self._whole_is_quicker(len(at_gaps)):
            z[self.times, :, self.places] = at_gaps.T
            return self.complete.whiten(z)
        for t, gaps in self.by_time:
            np.matmul(at_gaps[:, gaps], modes[self.places[gaps]], out=z[t])
        return self.complete.forward(z)

    def _gathered(self, white: np.ndarray) -> np.ndarray:
        """Return E' times some vectors, which it overwrites."""
        modes, z = self.complete.modes, self.complete.backward(white)
        if self._whole_is_quicker(z.shape[1]):
            return rotated(z, modes.T)[self.times, :, self.places].T * self.sizes
        return np.hstack([z[t] @ modes[self.places[gaps]].T for t, gaps in self.by_time]) * self.sizes

    def _times(self, at_gaps: np.ndarray) -> np.ndarray:
        """Return M times some vectors."""
        return at_gaps - self._gathered(self._spread(at_gaps))

    def _preconditioned(self, at_gaps: np.ndarray) -> np.ndarray:
        return self.runs.whiten(self._times(self.runs.colour(at_gaps)))

    def _batches(self, count: int) -> list[np.ndarray]:
        load = max(self.complete.roots.size, KEPT_STEPS * len(self.times))
        return np.array_split(np.arange(count), min(count, 1 + count * load // MOST_AT_ONCE))

    def solve(self, x: np.ndarray) -> np.ndarray:
        white = self.complete.whiten(x)
        for batch in self._batches(x.shape[1]):
            spaces = Lanczos(self._preconditioned, self.runs.whiten(self._gathered(white.take(batch, 1))), SOLVED)
            white[:, batch] += self._spread(self.runs.colour(spaces.applied(np.reciprocal)))
        return self.complete.colour(white)

    def _widened(self, white: np.ndarray) -> np.ndarray:
        """Multiply by the inverse square root of I - E E', in place."""
        for batch in self._batches(white.shape[1]):
            spaces = Lanczos(self._times, self._gathered(white.take(batch, 1)), SOLVED)
            white[:, batch] += self._spread(spaces.applied(lambda values: 1 / (values + np.sqrt(values))))
        return white

    def whiten(self, x: np.ndarray) -> np.ndarray:
        return self._widened(self.complete.whiten(x))

    def colour(self, x: np.ndarray) -> np.ndarray:
        return self.complete.colour(self._widened(x.copy()))

    @cached_property
    def _probed(self) -> tuple[float, np.ndarray]:
        """log|M|, and vectors whose outer products add up to what the gaps add to the covariance."""
        (count, seed), total = self.probing, self.runs.log_determinant
        stride = 2 * round(count**0.5 / 2) + 1  # between times
        owners = (self.ranks[self.places] + stride * self.times) % count
        if len(owners) <= count:
            owners, count = np.arange(len(owners)), len(owners)
        signs, parts = np.random.default_rng(seed).choice([-1.0, 1.0], len(owners)), []
        for batch in self._batches(count):
            spaces = Lanczos(self._preconditioned, signs * (owners == batch[:, None]), PROBED)
            total += spaces.trace(np.log)
            roots = self.runs.colour(spaces.applied(lambda values: values**-0.5))
            parts.append(self.complete.backward(self._spread(roots)))
        return float(total), rotated(np.concatenate(parts, 1), self.complete.modes.T)

    @property
    def log_determinant(self) -> float:
        return self.complete.log_determinant + self._probed[0]

    def covariances(self, pairs: Pairs) -> np.ndarray:
        return self.complete.covariances(pairs) + pairs.products(self._probed[1])

    def moments(self) -> Moments:
        return self.complete.moments().plus(self.complete.prior.moments(self._probed[1]))
