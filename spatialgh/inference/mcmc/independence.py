"""Independence Metropolis steps, which cross the posterior of a few outer parameters in one move.

A weak field's sd may be near 0 with any range, or large with a long one. NUTS creeps between such parts. These
proposals do not depend on the chain's place: they are a mixture that importance sampling has fitted to the whole.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from spatialgh.inference.adaptive_importance import ImportanceSample, StudentMixture
from spatialgh.inference.mcmc.state import ChainState

ROUNDS = 10  # of importance sampling
FREEDOM = 3.0
POWER = 0.75  # of the density that the proposal is fitted to, since a chain sticks where the proposal is too thin
CLUSTERS, PARTS, BROAD_PARTS = 8, 60, 4
MOST_TRIES = 6
STAYING = 0.15  # the chance that all tries are refused, which decides their number


class IndependenceSampler:
    """Fits its proposal to a density from a rough mean and covariance, with an effort that suits the `draws`.

    Attributes
    ----------
    particles
        Rough draws from the density.
    tries, failure
        The number of proposals in one move, and about the chance that all are refused.
    """

    def __init__(
        self,
        state_at: Callable[[np.ndarray], ChainState | None],
        mean: np.ndarray,
        covariance: np.ndarray,
        draws: int,
        rng: np.random.Generator,
    ) -> None:
        self.state_at, count = state_at, int(np.clip(0.8 * draws / ROUNDS, 40, 200))
        roots = np.linalg.cholesky([covariance, covariance + np.eye(len(mean))] * (BROAD_PARTS // 2))
        self.proposal = StudentMixture(np.tile(mean, (BROAD_PARTS, 1)), roots, FREEDOM)
        sample = ImportanceSample(lambda x: at.value if (at := state_at(x)) else -np.inf, self.proposal, covariance)
        for turn in range(ROUNDS):
            sample.add(points := self.proposal.draws(count, rng), self.proposal)
            ratios = sample.values[-count:] - self.proposal.log_density(points)
            self.proposal = sample.proposal(0.5) if turn < ROUNDS // 2 else _clustered(sample)
        self.particles = sample.points[rng.permutation(sample.resampled(200))]
        shares = softmax(ratios)
        refusal = float(np.clip(1 - np.minimum.outer(shares, shares).sum() / count, 0.01, 0.99))
        self.tries = min(math.ceil(math.log(STAYING, refusal)), MOST_TRIES)
        self.failure = refusal**self.tries

    def moved(self, state: ChainState, rng: np.random.Generator) -> tuple[ChainState, float]:
        """Return where a chain is after all tries, and their mean chance of acceptance."""
        centres, roots = self.proposal[:2]
        parts = rng.integers(len(centres), size=self.tries)
        points = StudentMixture(centres[parts], roots[parts], FREEDOM).draws(self.tries, rng)
        (here, *densities), total = self.proposal.log_density(np.vstack([state.outer, points])), 0.0
        for point, there in zip(points, densities, strict=True):
            if proposed := self.state_at(point):
                total += (rate := math.exp(min(proposed.value - there - state.value + here, 0)))
                if rng.random() < rate:
                    state, here = proposed, there
        return state, total / self.tries


def _clustered(sample: ImportanceSample) -> StudentMixture:
    """Fit a mixture by expectation-maximisation. Its parts have their own shapes, so they follow a bend or a funnel."""
    points, size = sample.points, len(sample.covariance)
    weights = softmax(np.log(sample.weights) + (POWER - 1) * np.where(np.isfinite(sample.values), sample.values, 0))
    counts = weights / (weights @ weights)
    centres, root = sample.smoothed(CLUSTERS, 0.5, POWER)
    roots, shares = np.tile(root, (CLUSTERS, 1, 1)), np.full(CLUSTERS, 1 / CLUSTERS)
    for _ in range(25):
        squares = (np.linalg.solve(roots, (points - centres[:, None]).mT) ** 2).sum(1)
        members = counts * softmax((np.log(shares) - np.linalg.slogdet(roots)[1])[:, None] - squares / 2, axis=0)
        totals = members.sum(1, keepdims=True) + 1e-9
        centres, shares = members @ points / totals, totals[:, 0] / totals.sum()
        offsets = points - centres[:, None]
        scatter = (offsets * members[..., None]).mT @ offsets + size * root @ root.T
        roots = np.linalg.cholesky(scatter / (totals[..., None] + size))
    parts = np.searchsorted(np.cumsum(shares), (np.arange(PARTS) + 0.5) / PARTS)
    # A Student distribution is wider than its scale. Every fourth part reaches further.
    roots = roots[parts] * np.resize([1.4, 0.7, 0.7, 0.7], PARTS)[:, None, None]
    broad = sample.broad
    return StudentMixture(
        np.concatenate([centres[parts], broad.centres]), np.concatenate([roots, broad.roots]), FREEDOM
    )
