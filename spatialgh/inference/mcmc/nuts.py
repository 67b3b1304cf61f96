"""Running the chains: warm-up, sampling, and going on until they agree."""

import numpy as np
import psutil

from spatialgh.errors import ConvergenceError, InputError, check_count
from spatialgh.inference.expectation_propagation import objective_around
from spatialgh.inference.mcmc.chains import ChainState, CollapsedKernel, JointKernel, Kernel
from spatialgh.inference.mcmc.hamiltonian import Transition
from spatialgh.inference.mcmc.sample import SampledPosterior
from spatialgh.inference.mcmc.transport import MOST_BENT, POINTS, Transport
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.progress import each

WARM_UP = 320  # transitions of all chains together, which learn from each other
WARM_UP_WITH_JUMPS = 60  # their particles leave only the step size to learn
THINNINGS = (1, 3, 9)
WORST_R_HAT = 1.05  # chance alone gives more in a short sample
FEWEST_EFFECTIVE = 100
MOST_DIVERGENT = 0.05


def check_lengths(chains: int, draws: int, size: int = 0) -> None:
    check_count("chains", chains)
    check_count("draws", draws, least=50)
    if (needed := 8 * chains * draws * (size + 100)) > psutil.virtual_memory().available:
        raise InputError(f"These draws need {needed / 1e9:,.0f} GB. Ask for fewer, or use a coarser mesh.")


def sample(guide: GaussianPosterior, chains: int, draws: int, seed: int) -> SampledPosterior:
    """Chains that disagree are tuned again and run on, longer and thinned, before the fit is given up."""
    check_lengths(chains, draws, len(guide.mean))
    with np.errstate(all="ignore"):
        kernel = (CollapsedKernel if guide.resolved.quadratic else JointKernel)(guide, np.random.default_rng(seed))
        states = [kernel.start() for _ in range(chains)]
        seen = kernel.jumps.particles if kernel.jumps else np.zeros((0, len(guide.outer_mean)))
        warm_up = WARM_UP_WITH_JUMPS if kernel.jumps else WARM_UP
        length = max(min(warm_up // chains, draws), warm_up // 8)
        for thinning in THINNINGS:
            for _ in range(2):
                _learn(kernel, seen)
                seen = np.concatenate([seen, _warmed(kernel, states, length * thinning // 2)])
            result = _run(kernel, states, draws, thinning)
            if not (fault := _fault(result)):
                return result
            seen = np.concatenate([seen, *result.outer])
            if result.divergences:
                kernel.step_size.goal = 1 - (1 - kernel.step_size.goal) / 3
    raise ConvergenceError(
        f"The chains did not converge: {fault}. Ask for more draws, look for terms that repeat each other, "
        "or give the parameters that the data cannot settle a firmer prior."
    )


def _learn(kernel: Kernel, seen: np.ndarray) -> None:
    """Blend the guide's mean and covariance with those of the later draws, and bend the map to the gradients there.

    Before there are draws, the guide's own stand in.
    """
    late, guide = seen[len(seen) // 4 :], kernel.guide
    transport, size, found = kernel.transport, len(guide.outer_mean), []
    if late.size:
        share = len(late) / (len(late) + 15 * size)
        covariance = share * np.atleast_2d(np.cov(late.T)) + (1 - share) * guide.own_covariance
        transport = Transport.linear(share * late.mean(0) + (1 - share) * guide.outer_mean, covariance)
    if 1 < size <= MOST_BENT and not kernel.jumps:  # they follow any bend
        points = (
            kernel.rng.permutation(late)
            if late.size
            else transport.mean + kernel.rng.standard_normal((POINTS, size)) @ transport.root.T
        )
        objective = objective_around(guide, 1e-2)
        found = [point for point in map(objective.attempt, points[:POINTS]) if point]
        if len(found) > POINTS / 2:
            transport = transport.bent(
                *(np.resize([getattr(p, n) for p in found], (POINTS, size)) for n in ("outer", "gradient"))
            )
    kernel.whiten(transport, found)


def _warmed(kernel: Kernel, states: list[ChainState], length: int) -> np.ndarray:
    seen = []
    for state in states:
        kernel.reframe(state)
    for state in each(states * length, "Warming up"):
        kernel.advance(state, learning=True)
        seen.append(state.outer)
    return np.array(seen)


def _run(kernel: Kernel, states: list[ChainState], draws: int, thinning: int) -> SampledPosterior:
    shape = len(states), draws
    outer, latent = (
        np.empty((*shape, len(kernel.guide.outer_mean))),
        np.empty((*shape, len(kernel.guide.mean)), np.float32),
    )
    steps = np.empty((*shape, len(Transition._fields)))
    for index in each(list(np.ndindex(shape)), "Sampling"):
        state = states[index[0]]
        taken = [kernel.advance(state, learning=False) for _ in range(thinning)]
        outer[index], latent[index], steps[index] = state.outer, kernel.latent(state), taken[-1]
    return SampledPosterior(
        kernel.resolved, outer, latent, dict(zip(Transition._fields, np.moveaxis(steps, 2, 0), strict=True))
    )


def _fault(result: SampledPosterior) -> str:
    # Exact draws of the latent vector mix as well as the outer parameters do, and would only add false alarms.
    count = len(result.resolved.layout.outer) if result.resolved.quadratic else None
    for name, (r_hat, size) in list(result.mixing.items())[:count]:
        if r_hat > max(WORST_R_HAT, 1 + 20 / len(result)) or size < min(FEWEST_EFFECTIVE, len(result) / 4):
            return f"{name} has an R-hat of {r_hat:.2f} and {size:.0f} effective draws"
    if result.divergences > MOST_DIVERGENT * len(result):
        return f"{result.divergences:,} of {len(result):,} transitions diverged"
    return ""
