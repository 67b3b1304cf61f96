"""The shape of a likelihood, and each row's log density and draws under it, in JAX.

`eta` holds the values of the rows' linear predictors, and `known` those of the parts without unknowns.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import logsumexp

from spatialgh.compiled import in_batches
from spatialgh.compiler import quadrature
from spatialgh.compiler.trees import PRIVATE, Tree, contains, degree, evaluate
from spatialgh.distributions import lean
from spatialgh.distributions.interval import log_prob_between
from spatialgh.distributions.warped import Warped
from spatialgh.executables import cached_jit

DRAWS = 65_536  # in each compiled call


@dataclass(frozen=True)
class LikelihoodForm:
    """A likelihood without its numbers. Models of one form share their compiled code.

    There is a tree for each of the family's parameters, and with a copula two more: "copula" and "nugget".
    """

    family: type[dist.Distribution]
    names: tuple[str, ...]
    trees: tuple[Tree, ...]

    @property
    def copula(self) -> bool:
        return "copula" in self.names

    @property
    def private(self) -> bool:
        """Whether the trees take one more known value, a standard normal one of the row's own."""
        return any(contains(tree, PRIVATE) for tree in self.trees)

    @property
    def centre(self) -> Tree:
        """The tree that moves a row's distribution: its copula field, or else its location."""
        return self.trees[self.names.index("copula") if self.copula else 0]

    def is_normal_in(self, predictors: Collection[int]) -> bool:
        """Return whether these predictors only shift the mean of a normal variable, and do so linearly."""
        others = list(self.trees)
        others.remove(self.centre)
        normal = (self.copula or self.family is dist.Normal) and not self.private
        return normal and degree(self.centre, predictors) <= 1 and not any(degree(tree, predictors) for tree in others)

    def distribution(self, eta: Any, known: Any, blur: Any = None) -> dist.Distribution:
        """Return the rows' distribution. `blur` is the sd of a normal `centre`, which is then integrated out."""
        parameters = {name: evaluate(tree, eta, known) for name, tree in zip(self.names, self.trees, strict=True)}
        field, nugget = parameters.pop("copula", None), parameters.pop("nugget", None)
        for name, value in parameters.items():
            if self.family.arg_constraints[name].is_discrete:
                parameters[name] = jnp.asarray(value).astype(int)
        if blur is not None and not self.copula:
            parameters["scale"] = jnp.hypot(parameters["scale"], blur)
        marginal = self.family(**parameters, validate_args=False)
        if not self.copula:
            return marginal
        variance = nugget if blur is None else nugget + (1 - nugget) * blur**2
        return Warped(marginal, jnp.sqrt(1 - nugget) * field, jnp.sqrt(variance))

    def log_densities(self, eta: Any, known: Any, record: dict[str, Any]) -> jax.Array:
        """Return each row's log density, with any private value integrated out."""
        if self.private:
            return logsumexp(self.private_masses(eta, known, record)[1], axis=0)
        values = log_density(self.distribution(eta, known), record)
        return jnp.logaddexp(values, record["floor"]) if "floor" in record else values

    def private_masses(self, eta: Any, known: Any, record: dict[str, Any]) -> tuple[jax.Array, jax.Array]:
        """Return (nodes, rows) private values, and the log of each one's part in its row's density."""

        def given(eta: Any, values: Any) -> jax.Array:
            values = jnp.broadcast_to(values, (len(values), len(record["y"])))
            return log_density(self.distribution(eta, [*known, values]), record)

        held = jax.lax.stop_gradient(eta)
        nodes, log_weights = quadrature.rule(lambda values: given(held, values))
        return nodes, log_weights + given(eta, nodes)


def log_density(distribution: dist.Distribution, record: dict[str, Any]) -> jax.Array:
    """Return the log density of an exact value, or the log probability of an interval."""
    if "low" not in record:
        return lean.log_prob(distribution, record["y"])
    exact = record["low"] == record["high"]
    # Each branch is given a harmless argument where the other counts, which keeps NaN out of derivatives.
    point = distribution.log_prob(jnp.where(exact, record["y"], jax.lax.stop_gradient(distribution.icdf(0.5))))
    low, high = jnp.where(exact, -jnp.inf, record["low"]), jnp.where(exact, jnp.inf, record["high"])
    return jnp.where(exact, point, log_prob_between(distribution, low, high))


def realise(target: LikelihoodForm | Tree, eta: np.ndarray, known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a tree's (rows, m) values, or draw them from a family, at the linear predictors `eta` (K, rows, m)."""
    if not isinstance(target, LikelihoodForm):
        return np.broadcast_to(evaluate(target, eta, known[..., None], plain=True), eta.shape[1:])
    rows, width = eta.shape[1], 2 ** int(np.ceil(np.log2(eta.shape[2])))
    eta, known = np.nan_to_num(eta), np.nan_to_num(known)
    private = [rng.standard_normal(rows * width)] if target.private else []
    seed = rng.integers(2**31)

    def arguments(index: np.ndarray) -> tuple[Any, ...]:
        row, column = np.divmod(index, width)
        values = [*known[:, row], *(scores[index] for scores in private)]
        return target, eta[:, row, column % eta.shape[2]], values, seed + (index[0] // DRAWS << 31)

    return in_batches(_sample, rows * width, DRAWS, arguments).reshape(rows, width)[:, : eta.shape[2]]


@cached_jit(static_argnums=0)
def _sample(form: LikelihoodForm, eta: Any, known: Any, seed: Any) -> jax.Array:
    return form.distribution(eta, known).expand(eta.shape[1:]).sample(jax.random.key(seed))
