"""Running the chains: warm-up, sampling, and going on until they agree."""

from functools import partial

import numpy as np
import psutil

from spatialgh.cluster import in_threads
from spatialgh.compiled import chunks
from spatialgh.errors import ConvergenceError, InputError, check_count
from spatialgh.inference.fitting import marginal_posterior_of
from spatialgh.inference.mcmc.collapsed import CollapsedKernel
from spatialgh.inference.mcmc.hamiltonian import Transition
from spatialgh.inference.mcmc.joint import JointKernel
from spatialgh.inference.mcmc.kernel import Kernel
from spatialgh.inference.mcmc.sample import SampledPosterior, mixing
from spatialgh.inference.mcmc.state import ChainState
from spatialgh.inference.mcmc.transport import MOST_BENT, POINTS, Transport
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.progress import each

WARM_UP = 320  # transitions of all chains together, which learn from each other
SHORT_WARM_UP = 60  # an independence sampler's particles leave only the step size to learn
THINNINGS = (1, 3, 9)
WORST_R_HAT = 1.05  # chance alone gives more in a short sample
FEWEST_EFFECTIVE = 100
MOST_DIVERGENT = 0.05
BATCH = 10  # draws that a chain takes in one turn
LEAST_THREADED = 10_000  # rows and entries of the precision; with fewer, threads only wait for the interpreter's lock


def check_lengths(chains: int, draws: int, size: int = 0) -> None:
    check_count("chains", chains)
    check_count("draws", draws, least=50)
    if (needed := 8 * chains * draws * (size + 100)) > psutil.virtual_memory().available:
        raise InputError(f"These draws need {needed / 1e9:,.0f} GB. Ask for fewer, or use a coarser mesh.")


def sample(
    guide: GaussianPosterior, chains: int, draws: int, seed: int, thinnings: tuple[int, ...] = THINNINGS
) -> SampledPosterior:
    """Sample the posterior. Chains that nearly agree run on. Others are tuned again, and run anew with thinning."""
    check_lengths(chains, draws, len(guide.mean))
    with np.errstate(all="ignore"):
        rng = np.random.default_rng(seed)
        kernel = CollapsedKernel(guide, chains * draws, rng) if guide.resolved.quadratic else JointKernel(guide, rng)
        states = [kernel.start() for _ in range(chains)]
        seen = kernel.independence.particles if kernel.independence else np.zeros((0, len(guide.outer_mean)))
        warm_up = SHORT_WARM_UP if kernel.independence else WARM_UP
        length = max(min(warm_up // chains, draws), warm_up // 8)
        for thinning in thinnings:
            for _ in range(2):
                _adapt(kernel, states, seen[len(seen) // 4 :])
                for chain in each(list(range(chains)) * (length * thinning // 2), "Warming up"):
                    states[chain] = kernel.advance(states[chain], kernel.rng, learning=True)[0]
                    seen = np.vstack([seen, states[chain].outer])
            result = _run(kernel, states, draws, thinning)
            if (fault := _fault(result)) and not _fault(result, longer=2):
                fault = _fault(result := result.followed_by(_run(kernel, states, draws, thinning)))
            if not fault:
                return result
            seen = np.concatenate([seen, *result.outer])
            if result.divergences:
                kernel.step_size.goal = 1 - (1 - kernel.step_size.goal) / 3
    raise ConvergenceError(
        f"The chains did not converge: {fault}. Ask for more draws, look for terms that repeat each other, "
        "or give the parameters that the data cannot settle a firmer prior."
    )


def _adapt(kernel: Kernel, states: list[ChainState], draws: np.ndarray) -> None:
    """Blend the guide's mean and covariance with those of the draws, and bend the map to the gradients there.

    Before there are draws, the guide's stand in.
    """
    guide, size, found = kernel.guide, draws.shape[1], []
    mean, covariance = guide.outer_mean, guide.marginal_covariance
    if draws.size:
        share = len(draws) / (len(draws) + 15 * size)
        mean = share * draws.mean(0) + (1 - share) * mean
        covariance = share * np.atleast_2d(np.cov(draws.T)) + (1 - share) * covariance
    if 1 < size <= MOST_BENT and not kernel.independence:  # its proposals follow any bend
        rng = kernel.rng
        points = rng.permutation(draws)[:POINTS] if draws.size else rng.multivariate_normal(mean, covariance, POINTS)
        found = [point for point in map(marginal_posterior_of(guide, 1e-2).attempt, points) if point]
    transport = Transport.linear(mean, covariance, kernel.leading(found))
    if len(found) > POINTS / 2:
        outer = np.resize([point.outer for point in found], (POINTS, size))
        transport = transport.bent(outer, np.resize([point.gradient for point in found], outer.shape))
    kernel.adapt(transport, found, states)


def _run(kernel: Kernel, states: list[ChainState], draws: int, thinning: int) -> SampledPosterior:
    shape = len(states), draws
    outer = np.empty((*shape, len(kernel.guide.outer_mean)))
    latent = np.empty((*shape, len(kernel.guide.mean)), np.float32)
    transitions = np.empty((*shape, len(Transition._fields)))
    streams, resolved = kernel.rng.spawn(len(states)), kernel.resolved
    threaded = len(resolved.pattern.keys) + sum(len(part.table) for part in resolved.likelihoods) >= LEAST_THREADED

    def run(batch: np.ndarray, chain: int) -> list[ChainState]:
        """Each chain has its own random numbers, so the draws do not depend on the threads."""
        state, rng = states[chain], streams[chain]
        for draw in batch:
            for _ in range(thinning):
                state, transitions[chain, draw] = kernel.advance(state, rng, learning=False)
            outer[chain, draw], latent[chain, draw] = state.outer, kernel.latent(state, rng)
        return [state]

    for batch in each(chunks(np.arange(draws), BATCH), "Sampling"):
        work, chains = partial(run, batch), range(len(states))
        states[:] = in_threads(work, chains) if threaded else [work(chain)[0] for chain in chains]
    statistics = dict(zip(Transition._fields, np.moveaxis(transitions, 2, 0), strict=True))
    return SampledPosterior(kernel.resolved, outer, latent, statistics)


def _fault(result: SampledPosterior, longer: int = 1) -> str:
    """Say what is wrong with the chains, if anything is, or what would be if they were so many times `longer`."""
    # Exact draws of the latent vector mix as well as the outer parameters do, and would only add false alarms.
    for name, values in result.watched(latent=not result.resolved.quadratic).items():
        r_hat, size = mixing(values)
        r_hat, size = 1 + (r_hat - 1) / longer, size * longer
        if r_hat > max(WORST_R_HAT, 1 + 20 / len(result)) or size < min(FEWEST_EFFECTIVE, len(result) / 4):
            return f"{name} has an R-hat of {r_hat:.2f} and {size:.0f} effective draws"
    if result.divergences > MOST_DIVERGENT * len(result):
        return f"{result.divergences:,} of {len(result):,} transitions diverged"
    return ""
