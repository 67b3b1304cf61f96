"""Predictive distributions of observations: the family, mixed over the posterior of its parameters."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.optimize import elementwise
from scipy.special import logsumexp, ndtri

from spatialgh.compiled import in_batches, jit
from spatialgh.distributions.standard import SCIPY_CDFS, cdf
from spatialgh.results.leaves import Leaves, cubature, trapezoid
from spatialgh.results.marginals import Marginals, Record
from spatialgh.terms.likelihood import Form, log_density
from spatialgh.terms.predictors import evaluate, leaves_of

BATCH = 8192
MOST_HALVINGS = 6

Measure = Callable[[dist.Distribution, dict[str, Any]], Any]


def _moments(distribution: dist.Distribution, record: Record) -> jax.Array:
    return jnp.stack([distribution.mean, distribution.variance])


def _cdf(distribution: dist.Distribution, record: Record) -> jax.Array:
    return cdf(distribution, record["y"])


def _log_prob(distribution: dist.Distribution, record: Record) -> jax.Array:
    possible = distribution.support(record["y"]) | ("low" in record)
    return jnp.where(possible, log_density(distribution, record), -jnp.inf)


@jit(0, 1)
def _measured(measure: Measure, form: Form, leaves: Any, known: Any, record: Any, blur: Any) -> jax.Array:
    distribution = form.distribution(leaves, known)
    if blur is not None:
        distribution = dist.Normal(distribution.loc, jnp.hypot(distribution.scale, blur), validate_args=False)
    return measure(distribution, record)


def conditional(
    measure: Measure, form: Form, leaves: np.ndarray, known: np.ndarray, record: Record, blur: Any = None
) -> Any:
    """`measure` of the family at (L, rows, m) leaves, with (J, rows) known values and a record for each row.

    `blur` is the sd that integrating a normal's mean out adds to each row.
    """
    rows, nodes = leaves.shape[1:]
    if measure is _cdf and form.family in SCIPY_CDFS:
        values = (evaluate(tree, leaves, known[..., None], plain=True) for tree in form.trees)
        below = SCIPY_CDFS[form.family](record["y"][:, None], **dict(zip(form.names, values, strict=True)))
        return np.broadcast_to(below, (rows, nodes))
    flat = leaves.reshape(len(leaves), -1)

    def arguments(index: np.ndarray) -> tuple[Any, ...]:
        row = index // nodes
        return flat[:, index], *jax.tree.map(lambda values: values[..., row], (known, record, blur))

    result = in_batches(partial(_measured, measure, form), rows * nodes, BATCH, arguments)
    return result.reshape(*result.shape[:-1], rows, nodes)


def log_densities(form: Form, leaves: np.ndarray, known: np.ndarray, record: Record) -> np.ndarray:
    return conditional(_log_prob, form, leaves, known, record)


class Outcomes(Marginals):
    """The location's predictor is integrated exactly for a normal, else by a trapezoid rule that is fine
    enough for the family's own width. The other predictors, which matter less, get a small cubature."""

    def __init__(self, form: Form, leaves: Leaves) -> None:
        super().__init__(leaves)
        self.form, self.exact = form, form.normal_location is not None
        in_location = sorted(leaves_of(form.trees[0]))
        variances = np.einsum("ikk->k", leaves.covariance)
        self.root = leaves.root(max(in_location, key=lambda leaf: variances[leaf], default=0))
        varying = np.flatnonzero(self.root[:, :, :-1].any((0, 1)))
        nodes, self.weights = cubature(len(varying), 16 if len(in_location) < 2 else 64)
        self.centres = (leaves.mean[:, :, None] + self.root[:, :, varying] @ nodes.T).swapaxes(0, 1)
        self.direction, self.known = self.root[:, :, -1].T, leaves.known.T
        support = form.family.support
        if isinstance(support, property):
            support = form.distribution(leaves.mean[0], leaves.known[0]).support
        self.discrete = support.is_discrete

    def _mixture(self, measure: Measure, record: Record, rows: np.ndarray, step: float, reach: float) -> Any:
        """`measure` at every node, (..., rows, nodes), and the nodes' weights."""
        centres, direction, known = self.centres[:, rows], self.direction[:, rows], self.known[:, rows]
        if self.exact:
            blur = direction[self.form.normal_location]
            return conditional(measure, self.form, centres, known, record, blur), self.weights
        along, weights = trapezoid(step, reach if direction.any() else 0)
        leaves = centres[..., None] + direction[:, :, None, None] * along
        leaves = leaves.reshape(*leaves.shape[:2], -1)
        return conditional(measure, self.form, leaves, known, record), np.outer(self.weights, weights).ravel()

    def _integral(self, measure: Measure, record: Record, rows: np.ndarray, total: Callable[..., Any]) -> np.ndarray:
        result, halvings = np.empty(len(rows)), self._halvings[rows]
        for level in np.unique(halvings):
            chosen = np.flatnonzero(halvings == level)
            for part in np.array_split(chosen, -(-len(chosen) * len(self.weights) * 2**level // 2**16)):
                values = {name: column[part] for name, column in record.items()}
                result[part] = total(*self._mixture(measure, values, rows[part], 0.5**level, 6))
        return result

    def _typical(self, leaves: np.ndarray) -> np.ndarray:
        """A value in the middle of the family, at (L, rows) leaves."""
        first = evaluate(self.form.trees[0], leaves, self.known, plain=True)
        if self.form.names[0] in ("loc", "median") and self.form.family is not dist.LogNormal:
            return first
        try:
            mean = conditional(_moments, self.form, leaves[..., None], self.known, {})[0, :, 0]
        except NotImplementedError:
            return first
        mean = np.where(np.isfinite(mean), mean, first)
        return mean.round() if self.discrete else mean

    @cached_property
    def _halvings(self) -> np.ndarray:
        """How often to halve the trapezoid's step, from the log density's curvature along the location."""
        sharpness = np.zeros(self.count)
        for score in () if self.exact else (-2, 2):
            leaves = self.leaves.mean.T + score * self.direction
            near = leaves[..., None] + self.direction[..., None] * np.array([-0.02, 0, 0.02])
            densities = log_densities(self.form, near, self.known, {"y": self._typical(leaves)})
            sharpness = np.maximum(sharpness, np.abs(densities @ [1, -2, 1]) / 0.02**2)
        wanted = np.nan_to_num(np.ceil(np.log2((1 + sharpness) / 1.7) / 2), nan=MOST_HALVINGS)
        return np.clip(wanted, 0, MOST_HALVINGS).astype(int)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        (means, variances), weights = self._mixture(_moments, {}, np.arange(self.count), 1, 8)
        # A tail that is too heavy for moments at nodes of no real weight does not make the mixture's infinite.
        weights = np.where(np.isfinite(variances) | (weights > 1e-6), weights, 0)
        means, variances = np.where(weights > 0, means, 0), np.where(weights > 0, variances, 0)
        mean = np.vecdot(means, weights)
        return mean, np.vecdot(variances + (means - mean[:, None]) ** 2, weights)

    def cdf(self, value: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(self.count) if rows is None else rows
        return np.minimum(self._integral(_cdf, {"y": value}, rows, np.matmul), 1)

    def log_prob(self, record: Record) -> np.ndarray:
        return self._integral(_log_prob, record, np.arange(self.count), lambda logs, w: logsumexp(logs, 1, w))

    def quantile(self, probability: float) -> np.ndarray:
        def gap(value: np.ndarray, rows: np.ndarray) -> np.ndarray:
            below = self.cdf(value.ravel(), rows.ravel().astype(int)).reshape(value.shape)
            if self.discrete:
                return np.where(below >= probability, 1.0, -1.0)
            return np.clip(ndtri(below), -40, 40) - ndtri(probability)

        middle, rows = self._typical(self.leaves.mean.T), (np.arange(self.count, dtype=float),)
        width = 0.5 * np.exp(-self.log_prob({"y": middle}))
        width = np.where(np.isfinite(width) & (middle + width > middle), width, np.abs(middle) + 1)
        guess = middle + width * ndtri(probability) * 0.8
        bracket = elementwise.bracket_root(gap, guess - width / 2, guess + width / 2, args=rows).bracket
        tolerances = {"xatol": 0.5, "xrtol": 0} if self.discrete else {"fatol": 1e-9, "xrtol": 1e-12}
        found = elementwise.find_root(gap, bracket, args=rows, tolerances=tolerances)
        return np.floor(found.bracket[1]) if self.discrete else found.x
