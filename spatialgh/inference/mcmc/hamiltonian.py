"""NumPyro's no-U-turn transition, on whitened targets whose sparse algebra runs on the host.

A target's log density alternates between its NumPy methods and the rows' likelihood in JAX. One compilation
serves every target of one form and size, because the compiled code looks its target up by id.
"""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc_util import build_tree, euclidean_kinetic_energy, velocity_verlet

from spatialgh.compiled import on_host
from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.language.links import Link

DEEPEST_TREE = 9
_targets: WeakValueDictionary[int, Target] = WeakValueDictionary()


class Signature(NamedTuple):
    """What the compiled code knows of one likelihood."""

    form: LikelihoodForm
    latent: tuple[int, ...]  # the predictors that depend on the latent vector
    shape: tuple[int, int]  # predictors, rows


class Transition(NamedTuple):
    """The statistics of one transition, under ArviZ's names."""

    acceptance_rate: float
    diverging: bool
    n_steps: int
    energy: float


class Target:
    """A density on nearly standard normal values. Its methods are called in turn, and may keep state."""

    def __init__(self, resolved: ResolvedModel) -> None:
        self.resolved = resolved
        self.signatures = tuple(
            Signature(part.form, part.predictors.latent, (len(part.predictors.matrices), len(part.table)))
            for part in resolved.likelihoods
        )
        self.constants: Any = jax.device_put([part.data for part in resolved.likelihoods])
        self.links: tuple[Link, ...] = ()
        _targets[id(self)] = self

    @staticmethod
    def log_density(host: Callable[..., Any], signatures: Any, links: Any, constants: Any, position: Any) -> Any:
        """Return the value and its gradient, in JAX. `host(method, shapes, *arguments)` calls a method on the host."""
        raise NotImplementedError

    def transition(
        self, position: np.ndarray, step_size: float, rng: np.random.Generator, depth: int = DEEPEST_TREE
    ) -> tuple[np.ndarray, Transition]:
        numbers = np.array([id(self), step_size, rng.integers(2**31), depth], float)
        state = np.stack([position, rng.standard_normal(len(position))])
        result = np.asarray(_transition(self.log_density, self.signatures, self.links, self.constants, numbers, state))
        return result[4:], Transition(result[0], bool(result[1]), int(result[2]), result[3])


@jax.jit(static_argnums=(0, 1, 2))
def _transition(log_density: Any, signatures: Any, links: Any, constants: Any, numbers: Any, state: Any) -> jax.Array:
    target_id, step_size, seed, depth = numbers

    def host(method: str, shapes: Any, *arguments: Any) -> Any:
        return on_host(lambda key, *rest: getattr(_targets[int(key)], method)(*rest), shapes, target_id, *arguments)

    def with_gradient(position: Any) -> Any:
        value, gradient = log_density(host, signatures, links, constants, position)
        return jnp.where(jnp.isfinite(value + gradient.sum()), -value, jnp.inf), -gradient

    potential = jax.custom_vjp(lambda position: with_gradient(position)[0])
    potential.defvjp(with_gradient, lambda gradient, cotangent: (cotangent * gradient,))
    begin, leapfrog = velocity_verlet(potential, euclidean_kinetic_energy)
    mass, key = jnp.ones(state.shape[1]), jax.random.key(seed.astype(int))
    depths = depth.astype(int), DEEPEST_TREE
    tree = build_tree(leapfrog, euclidean_kinetic_energy, begin(*state), mass, step_size, key, 1000.0, depths)
    step = [tree.sum_accept_probs / tree.num_proposals, tree.diverging, tree.num_proposals, tree.z_proposal_energy]
    return jnp.concatenate([jnp.array(step), tree.z_proposal])
