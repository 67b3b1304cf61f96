"""NUTS on the latent vector, whitened by its Gaussian approximation given the outer parameters.

Those move by Metropolis steps that hold the whitened vector, so a field rescales with its sd and the funnel
between them is gone. The approximation is a fixed function of the outer parameters, which keeps this exact.
"""

from collections.abc import Sequence

import numpy as np

from spatialgh.compiled import chunks
from spatialgh.inference.laplace.conditional import LatentConditional
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.mcmc.hamiltonian import Transition
from spatialgh.inference.mcmc.kernel import FAILURES, AdaptedScale, Kernel
from spatialgh.inference.mcmc.state import ChainState, Whitening
from spatialgh.inference.mcmc.trajectory import Trajectories
from spatialgh.inference.mcmc.transport import Transport
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.inference.spectral import without_negative_part

BLOCK = 3  # outer parameters that move together
FREEDOM = 6.0  # of the Student distribution that their proposals keep invariant
# Rows that need sites have corners where the usual moves are all refused, and the next three shares free a chain.
SHORT_SHARE = 0.3  # of the proposals
SHORT_STEP_SHARE = 0.2  # of the trajectories
STRAIGHT_SHARE = 0.6  # of the proposals, which leave out bends that were fitted to rough gradients
MOST_GROWTH = 0.3  # of the log of the rows' inverse sds, over a parameter's posterior sd, if it is to travel with z


class JointKernel(Kernel):
    """One NUTS transition of z alternates with a Metropolis step for each block of outer parameters.

    Where Laplace's method is good, the whitening follows the mode. Otherwise the rows stand in as Gaussian
    pseudo-observations, which are a regression on the guide's evaluations. If those are the sites of expectation
    propagation, the parameters that their precisions hardly depend on also travel with z.
    """

    def __init__(self, guide: GaussianPosterior, rng: np.random.Generator) -> None:
        self.mode_to_mean, self.linear = (guide.means - guide.modes).mean(0), _linear_centre(guide)
        curvatures = guide.curvatures(LatentConditional(guide.resolved, guide.points[0]), 0)
        self.central_curvatures = [without_negative_part(curvature) for curvature in curvatures]
        self.has_sites = guide.latent_method != "laplace"
        self.follows_mode = not self.has_sites and not guide.resolved.layout.reshaping
        self.strides: dict[tuple[int, ...], AdaptedScale] = {}
        super().__init__(guide, len(guide.mean), rng)

    def leading(self, points: Sequence[Evaluation]) -> list[int]:
        layout, sds = self.resolved.layout, np.sqrt(np.diag(self.guide.marginal_covariance))
        in_prior = [layout.outer.index(parameter) for block in layout.blocks.values() for parameter in block.outer]
        growth = np.zeros(len(sds))
        if gains := self._log_gains(points):
            design = np.array([[1, *point.outer / sds] for point in points])
            growth = np.abs(np.linalg.lstsq(design, np.hstack([part.mean(1) for part in gains]))[0][1:]).max(1)
        return np.setdiff1d(np.flatnonzero(growth < MOST_GROWTH), in_prior).tolist() if self.has_sites else []

    def adapt(self, transport: Transport, points: Sequence[Evaluation], states: list[ChainState]) -> None:
        """Also learn from `points` how the latent mode bends with the outer parameters, and how any sites grow."""
        super().adapt(transport, points, states)
        travelling = self.leading(points) if states else []
        self.trajectories = Trajectories(self.guide, self.linear[..., 1:], travelling, states)
        self.steers = ~np.isin(np.arange(len(transport.mean)), travelling)  # the whitening
        self.bends, self.growths = None, []
        if points:
            design = np.array([self._features(point.outer) for point in points])
            regression = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T)
            self.bends = np.array([self._miss(point) for point in points]).transpose(1, 2, 0) @ regression.T
            self.growths = [np.tensordot(gains, regression, (0, 1)) for gains in self._log_gains(points)]
        self.blocks = self._blocks()
        self.strides = {b: self.strides.get(b) or AdaptedScale(0.7, goal=0.35, largest=1.0) for b in self.blocks}
        states[:] = [self._state_at(state.outer, state.z) or self.start() for state in states]

    def advance(self, state: ChainState, rng: np.random.Generator, learning: bool) -> tuple[ChainState, Transition]:
        is_short = self.has_sites and rng.random() < SHORT_STEP_SHARE
        step_size = self.step_size.value * (rng.uniform(0.3, 0.6) if is_short else rng.uniform(0.8, 1.2))
        state, statistics = self.trajectories.moved(state, step_size, rng)
        if learning and not is_short:
            self.step_size.learn(statistics.acceptance_rate)
        for block in self.blocks:
            is_short = self.has_sites and rng.random() < SHORT_SHARE
            stride = self.strides[block].value * (rng.uniform(0.1, 0.6) if is_short else 1)
            outer, log_hastings = self._proposal(state.outer, list(block), stride, rng)
            proposed = self._state_at(outer, state.z)
            rate = np.exp(min(proposed.value - state.value + log_hastings, 0)) if proposed else 0.0
            if proposed and rng.random() < rate:
                state = proposed
            if learning and not is_short:
                self.strides[block].learn(rate)
        return state, statistics

    def latent(self, state: ChainState, rng: np.random.Generator) -> np.ndarray:
        return state.whitening.latent(state.z)

    def _blocks(self) -> list[tuple[int, ...]]:
        """Group the transport's coordinates. Rows that need sites allow some far shorter steps, so they move singly.

        Those that travel have blocks too, since only these steps follow a ridge between them and the rest.
        """
        indices, leading = np.arange(len(self.steers)), (~self.steers).sum()
        groups = chunks(indices[:leading], BLOCK) + chunks(indices[leading:], 1 if self.has_sites else BLOCK)
        blocks = [tuple(group.tolist()) for group in groups if len(group)]
        return blocks * (2 if len(blocks) == 1 else 1)

    def _log_gains(self, points: Sequence[Evaluation]) -> list[np.ndarray]:
        """Return each likelihood's (points, rows, K) logs of the sites' inverse sds, over the central ones."""
        gains = []
        for central, *sites in zip(self.central_curvatures, *(point.sites for point in points), strict=False):
            usual = np.linalg.diagonal(central)
            least = 0.2 * usual.mean(0) + 1e-300  # an outlier's site is near 0, and its log would be all noise
            gains += [np.log((np.linalg.diagonal(sites).clip(0) + least) / (usual + least)) / 2] if sites else []
        return gains

    def _features(self, outer: np.ndarray) -> np.ndarray:
        return self.transport.features(np.where(self.steers, outer, self.transport.mean))

    def _linear_centre(self, outer: np.ndarray) -> np.ndarray:
        return self.linear @ np.append(1, outer - self.guide.outer_mean)

    def _miss(self, point: Evaluation) -> np.ndarray:
        """Return what the linear prediction lacks, of an evaluation's centre and of the rows' gradient there."""
        centre, times_prior = point.mode + self.mode_to_mean, LatentConditional(self.resolved, point.outer).times_prior
        return np.array([centre, times_prior(centre)]) - self._linear_centre(point.outer)

    def _whitening(self, outer: np.ndarray) -> Whitening:
        """Centre the coordinates one Newton step from the prediction, with the rows' own derivatives where sound."""
        conditional, predicted = LatentConditional(self.resolved, outer), self._linear_centre(outer)
        curvatures = self.central_curvatures
        if self.bends is not None:
            features = self._features(outer)
            predicted, gains = predicted + self.bends @ features, [np.exp(growth @ features) for growth in self.growths]
            curvatures = [w * g[:, None] * g[..., None] for w, g in zip(curvatures, gains, strict=False)] or curvatures
        if self.follows_mode and np.isfinite((at := conditional.expand(predicted[0] - self.mode_to_mean)).value):
            factor = conditional.damped_factor(at.curvatures)[0]
            step = factor.solve(at.gradient)
            is_sound = step @ at.gradient < 50 + len(step)
            return Whitening(conditional, predicted[0] + step * is_sound, factor)
        whitening = Whitening(conditional, predicted[0], conditional.factor(curvatures))
        return whitening._replace(centre=whitening.corrected(*predicted))

    def _state_at(self, outer: np.ndarray, z: np.ndarray) -> ChainState | None:
        try:
            conditional, _, factor = whitening = self._whitening(outer)
        except FAILURES:
            return None
        value = conditional.log_marginal(conditional.log_density(whitening.latent(z)), factor)
        return ChainState(outer, value, whitening, z) if np.isfinite(value) else None

    def _state_if_possible(self, outer: np.ndarray, spread: float) -> ChainState | None:
        z = spread * self.rng.standard_normal(len(self.guide.mean))
        drawn, centre = self._state_at(outer, z), self._state_at(outer, 0 * z)
        # A Gaussian draw can land far up an exponential wall, where no step is small enough.
        return None if drawn and centre and drawn.value <= centre.value - len(z) - 10 else drawn

    def _proposal(
        self, outer: np.ndarray, block: list[int], stride: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Return an autoregressive step under a Student distribution, and its log Hastings ratio."""
        transport = self.transport
        if self.has_sites and rng.random() < STRAIGHT_SHARE:
            transport = transport._replace(coefficients=0 * transport.coefficients)
        (e, before), shape = transport.straightened(outer), FREEDOM + len(block)
        old = e[block]
        size = np.sqrt((FREEDOM + old @ old) / rng.chisquare(shape))
        e[block] = new = np.sqrt(1 - stride**2) * old + stride * size * rng.standard_normal(len(block))
        outer, after = transport.outer(e)
        return outer, after - before + shape / 2 * np.log((FREEDOM + new @ new) / (FREEDOM + old @ old))


def _linear_centre(guide: GaussianPosterior) -> np.ndarray:
    """Return the latent mean x, and the rows' gradient Q x that balances the prior there, as (2, size, 1 + outer).

    The first column is at the outer parameters' mean, and the rest are the slopes in them.
    """
    columns = np.column_stack([guide.mean, guide.slopes])
    gradients = LatentConditional(guide.resolved, guide.outer_mean).times_prior(columns)
    for index, change in guide.resolved.structure.changes(guide.outer_mean, guide.mean).items():
        gradients[:, 1 + index] += change
    return np.array([columns, gradients])
