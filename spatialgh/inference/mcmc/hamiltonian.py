"""NumPyro's no-U-turn transition, on whitened targets whose sparse algebra runs on the host.

A target's log density alternates between its own NumPy methods and the rows' likelihood in JAX. One compilation
serves every target of one form and size: the compiled code finds its target by a ticket.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc_util import build_tree, euclidean_kinetic_energy, velocity_verlet

from spatialgh.compiled import on_host
from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.likelihood import Derivatives, log_likelihood, row_derivatives
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace.marginal import LatentConditional
from spatialgh.inference.mcmc.transport import Transport
from spatialgh.language.links import Link
from spatialgh.language.priors import traced_log_prior

DEEPEST_TREE = 9
_targets: WeakValueDictionary[int, Target] = WeakValueDictionary()


class Signature(NamedTuple):
    """What the compiled code knows of one likelihood."""

    form: LikelihoodForm
    latent: tuple[int, ...]
    shape: tuple[int, int]  # leaves, rows


class Transition(NamedTuple):
    """What ArviZ calls a transition's statistics."""

    acceptance_rate: float
    diverging: bool
    n_steps: int
    energy: float


class Target:
    """A density on nearly standard normal values. Its methods are called in turn, and may keep state."""

    def __init__(self, resolved: ResolvedModel) -> None:
        self.resolved = resolved
        self.columns = tuple(
            Signature(part.form, part.predictors.latent, (len(part.predictors.matrices), len(part.table)))
            for part in resolved.likelihoods
        )
        self.constants: Any = jax.device_put([part.data for part in resolved.likelihoods])
        self.links: tuple[Link, ...] = ()
        _targets[id(self)] = self

    @staticmethod
    def log_density(host: Callable[..., Any], columns: Any, links: Any, constants: Any, position: Any) -> Any:
        """With its gradient, in JAX. `host(method, shapes, *arguments)` calls one of the target's methods."""
        raise NotImplementedError

    def transition(
        self, position: np.ndarray, step_size: float, rng: np.random.Generator, depth: int = DEEPEST_TREE
    ) -> tuple[np.ndarray, Transition]:
        numbers = np.array([id(self), step_size, rng.integers(2**31), depth], float)
        state = np.stack([position, rng.standard_normal(len(position))])
        result = np.asarray(_transition(self.log_density, self.columns, self.links, self.constants, numbers, state))
        return result[4:], Transition(result[0], bool(result[1]), int(result[2]), result[3])

    def _leaves(self, latent: np.ndarray, outer: np.ndarray) -> list[np.ndarray]:
        return [part.predictors.linear_predictors(latent, outer) for part in self.resolved.likelihoods]


@jax.jit(static_argnums=(0, 1, 2))
def _transition(log_density: Any, columns: Any, links: Any, constants: Any, numbers: Any, state: Any) -> jax.Array:
    ticket, step_size, seed, depth = numbers

    def host(method: str, shapes: Any, *arguments: Any) -> Any:
        return on_host(lambda own, *rest: getattr(_targets[int(own)], method)(*rest), shapes, ticket, *arguments)

    def with_gradient(position: Any) -> Any:
        value, gradient = log_density(host, columns, links, constants, position)
        return jnp.where(jnp.isfinite(value + gradient.sum()), -value, jnp.inf), -gradient

    potential = jax.custom_vjp(lambda position: with_gradient(position)[0])
    potential.defvjp(with_gradient, lambda gradient, cotangent: (cotangent * gradient,))
    begin, leapfrog = velocity_verlet(potential, euclidean_kinetic_energy)
    mass, key = jnp.ones(state.shape[1]), jax.random.key(seed.astype(int))
    depths = depth.astype(int), DEEPEST_TREE
    tree = build_tree(leapfrog, euclidean_kinetic_energy, begin(*state), mass, step_size, key, 1000.0, depths)
    step = [tree.sum_accept_probs / tree.num_proposals, tree.diverging, tree.num_proposals, tree.z_proposal_energy]
    return jnp.concatenate([jnp.array(step), tree.z_proposal])


class Whitening(NamedTuple):
    """Coordinates for the latent vector at one value of psi: x = centre + factor.colour(z)."""

    conditional: LatentConditional
    centre: np.ndarray
    factor: Any  # a Factor

    def latent(self, z: np.ndarray) -> np.ndarray:
        return self.centre + self.factor.colour(z)


class WhitenedTarget(Target):
    """The latent vector given the outer parameters, in the coordinates of `frame`."""

    frame: Whitening

    @staticmethod
    def log_density(host: Callable[..., Any], columns: Any, links: Any, constants: Any, position: Any) -> Any:
        rows = zip(columns, host("leaves", [column.shape for column in columns], position), constants, strict=True)
        parts = [jax.value_and_grad(partial(log_likelihood, own.form))(leaves, *data) for own, leaves, data in rows]
        moving = [gradient[np.array(own.latent or (0,))] for own, (_, gradient) in zip(columns, parts, strict=True)]
        prior, gradient = host("gradient", [(), position.shape], *moving)
        return prior + sum(value for value, _ in parts), gradient

    def leaves(self, z: np.ndarray) -> list[np.ndarray]:
        self._latent = self.frame.latent(z)
        return self._leaves(self._latent, self.frame.conditional.outer)

    def gradient(self, *gradients: np.ndarray) -> list[Any]:
        pull = self.frame.conditional.times_prior(self._latent)
        total = sum(d.design.transpose(rows.T) for d, rows in zip(self.resolved.designs, gradients, strict=True))
        return [-self._latent @ pull / 2, self.frame.factor.whiten(total - pull)]


class CollapsedTarget(Target):
    """The outer parameters, psi = transport.outer(e), with a Gaussian latent vector integrated out.

    The likelihood is quadratic in that vector, so one Newton step from `reference` is exact.
    """

    def __init__(self, resolved: ResolvedModel, reference: np.ndarray, transport: Transport) -> None:
        super().__init__(resolved)
        outer, self.reference = resolved.layout.outer, reference
        self.links = tuple(parameter.prior_link for parameter in outer)
        self.constants = jax.device_put((self.constants, [parameter.prior for parameter in outer], transport))

    @staticmethod
    def log_density(host: Callable[..., Any], columns: Any, links: Any, constants: Any, position: Any) -> Any:
        (datas, priors, transport), shapes = constants, [column.shape for column in columns]
        (outer, log_jacobian), pull_back = jax.vjp(transport.outer, position)

        def derivatives(leaves: Any, covariances: Any) -> Any:
            for own, values, covariance, data in zip(columns, leaves, covariances, datas, strict=True):
                if own.latent:
                    yield row_derivatives(own.form, own.latent, values, covariance, *data)
                else:
                    first = jax.value_and_grad(partial(log_likelihood, own.form))(values, *data)
                    yield *first, *jnp.zeros((2, 1, *own.shape))

        leaves, rest = host("leaves", shapes, outer), [None] * len(columns)
        if any(own.latent for own in columns):
            arrays = [array for part in derivatives(leaves, rest) for array in part[1:3]]
            blocks = [(*[len(own.latent) or 1] * 2, own.shape[1]) for own in columns]
            solved = host("solve", shapes + blocks, *arrays)
            leaves, rest = solved[: len(columns)], solved[len(columns) :]
        parts = list(derivatives(leaves, rest))
        value, gradient = host("gradient", [(), outer.shape], *(part[1] + part[3].sum(0) / 2 for part in parts))
        prior, slope = jax.value_and_grad(partial(traced_log_prior, priors, links))(outer)
        return value + prior + log_jacobian + sum(part[0] for part in parts), pull_back((gradient + slope, 1.0))[0]

    def leaves(self, outer: np.ndarray) -> list[np.ndarray]:
        self._outer, self._own = outer, (0.0, np.zeros(len(outer)))
        return self._leaves(self.reference, outer)

    def solve(self, *arrays: np.ndarray) -> list[np.ndarray]:
        """From each column's gradient and Hessian: its leaves at the mode, and then their covariances."""
        self._own = np.nan, np.nan * self._outer  # unless the factor exists
        conditional, designs = LatentConditional(self.resolved, self._outer), self.resolved.designs
        inner = [list(part.predictors.inner) for part in self.resolved.likelihoods]
        parts = [Derivatives(0.0, *row) for row in zip(arrays[::2], arrays[1::2], inner, strict=True)]
        factor = conditional.factor([part.curvature for part in parts])
        mode = self.reference + factor.solve(conditional.row_gradient(parts) - conditional.times_prior(self.reference))
        covariance, prior = factor.selected_inverse(), conditional.prior
        value = (prior.log_determinant - factor.log_determinant - mode @ conditional.times_prior(mode)) / 2
        self._own = value, prior.expected_gradient(covariance, mode)
        return [*self._leaves(mode, self._outer), *(d.covariances(covariance).transpose(1, 2, 0) for d in designs)]

    def gradient(self, *cotangents: np.ndarray) -> list[Any]:
        rows = zip(self.resolved.likelihoods, cotangents, strict=True)
        return [self._own[0], self._own[1] + sum(part.predictors.outer_gradient(self._outer, c) for part, c in rows)]
