"""Each row's likelihood, averaged over a normal distribution of its main predictor."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

from spatialgh.compiled import in_batches
from spatialgh.compiler import quadrature
from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.trees import degree, evaluate, predictors_in
from spatialgh.distributions import QuantileDistribution
from spatialgh.distributions.special import normal_log_pdf
from spatialgh.executables import cached_jit

BATCH = 256
SHARPEST = 2e-3  # of the noise's scale. A location is never taken as better known, so that the rule can find its peak.


class Tilted(NamedTuple):
    """The log of the average, its gradient in all predictors, and the normal score's moments given the row."""

    log_mass: np.ndarray
    gradient: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


def main_predictor(likelihood: Likelihood) -> int:
    """Return the predictor that follows single rows best: the location's, and of those the one with most values."""
    predictors = likelihood.predictors
    central = predictors_in(likelihood.form.centre)
    return max(predictors.inner, key=lambda k: (k in central, len(np.unique(predictors.matrices[k].indices))))


def shifts_quantiles(likelihood: Likelihood) -> bool:
    """Say whether the family is given by its quantile function, and the main predictor only shifts it."""
    form, main = likelihood.form, [main_predictor(likelihood)]
    exact = issubclass(form.family, QuantileDistribution) and not form.copula and len(likelihood.record) == 1
    shifts = degree(form.centre, main) == 1 and not any(degree(tree, main) for tree in form.trees[1:])
    return exact and shifts and bool(likelihood.predictors.latent)


class RowAverages:
    """The averages of one likelihood's rows."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.main, self.over_noise = (
            likelihood,
            main_predictor(likelihood),
            shifts_quantiles(likelihood),
        )
        self.weighted = bool((likelihood.weights != 1).any())

    @property
    def work(self) -> float:
        """The microseconds that one row takes until it settles. A quantile function's inverse is the dearest part."""
        return 200.0 if issubclass(self.likelihood.form.family, QuantileDistribution) and not self.over_noise else 20.0

    def __call__(self, eta: np.ndarray, sd: np.ndarray) -> Tilted:
        """Average at (predictors, m, rows) values, around which the main one has this (rows,) sd."""
        part, count = self.likelihood, len(sd)
        flat = eta.reshape(len(eta), -1)

        def arguments(index: np.ndarray) -> tuple[Any, ...]:
            return flat[:, index], *jax.tree.map(lambda values: values[..., index % count], (sd, *part.data))

        compiled = partial(_tilted, part.form, self.main, self.over_noise, self.weighted)
        stacked = in_batches(compiled, flat.shape[1], BATCH, arguments).reshape(-1, *eta.shape[1:])
        return Tilted(stacked[0], stacked[3:], stacked[1], stacked[2])


@cached_jit(static_argnums=(0, 1, 2, 3))
def _tilted(
    form: LikelihoodForm,
    main: int,
    over_noise: bool,
    weighted: bool,
    eta: Any,
    sd: Any,
    known: Any,
    record: Any,
    weights: Any,
) -> jax.Array:
    """Return the rows of a `Tilted`, with the gradient last.

    A family that is given by its quantiles is integrated over its own noise, with the location's density as the
    integrand. That needs no inverse, and is smooth however sharply a tail is bounded.
    """

    def moved(eta: Any, scores: Any) -> list[Any]:
        return [row + sd * scores if index == main else row for index, row in enumerate(eta)]

    def over_predictor(eta: Any, scores: Any) -> tuple[Any, Any, Any]:
        logs = form.log_densities(moved(eta, scores), known, record)
        return jnp.where(weights > 0, weights * logs, 0), scores, 0.0

    def over_quantiles(eta: Any, nodes: Any) -> tuple[Any, Any, Any]:
        noise: Any = form.distribution(eta, known)
        fixed = jax.lax.stop_gradient(eta)
        width = evaluate(form.centre, moved(eta, 1.0), known) - evaluate(form.centre, eta, known)
        blur = jnp.sqrt(width**2 + (SHARPEST * evaluate(form.trees[1], fixed, known)) ** 2)
        value, log_weight, log_density = noise.at_nodes(nodes)
        miss = (record["y"] - value) / blur
        logs = normal_log_pdf(miss) - jnp.log(blur) + log_weight + ((weights - 1) * log_density if weighted else 0)
        return logs, miss * width / blur, 1 - (width / blur) ** 2

    integrand = over_quantiles if over_noise else over_predictor
    nodes, log_weights = quadrature.rule(lambda nodes: integrand(eta, nodes)[0])

    def log_mass(eta: Any) -> Any:
        logs, scores, left = integrand(eta, nodes)
        totals = logsumexp(logs + log_weights, axis=0)
        shares = jnp.exp(logs + log_weights - totals)
        mean = (shares * scores).sum(0)
        return totals.sum(), jnp.stack([totals, mean, (shares * (scores - mean) ** 2).sum(0) + left])

    gradient, moments = jax.grad(log_mass, has_aux=True)(eta)
    results = jnp.concatenate([moments, gradient])
    return jnp.where(weights > 0, results, (np.arange(len(results)) == 2)[:, None])
