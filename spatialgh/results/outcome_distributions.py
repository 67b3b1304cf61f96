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

from spatialgh.compiled import chunks, in_batches
from spatialgh.compiler.form import LikelihoodForm, log_density
from spatialgh.compiler.trees import evaluate, predictors_in
from spatialgh.distributions.special import trapezoid
from spatialgh.distributions.standard import SCIPY_CDFS, cdf
from spatialgh.distributions.support import outer_support
from spatialgh.executables import cached_jit
from spatialgh.results.predictor_posterior import PredictorPosterior
from spatialgh.results.row_distributions import Record, RowDistributions, expectation

BATCH = 8192
MOST_HALVINGS = 6

type Measure = Callable[[dist.Distribution, dict[str, Any]], Any]
type Parameters = list[np.ndarray]
"""Arrays that broadcast to (rows, ...): one for each of a form's names, and last any blur."""


def _moments(distribution: dist.Distribution, record: Record) -> jax.Array:
    return jnp.stack([distribution.mean, distribution.variance])


def _cdf(distribution: dist.Distribution, record: Record) -> jax.Array:
    return cdf(distribution, record["y"])


def _log_prob(distribution: dist.Distribution, record: Record) -> jax.Array:
    possible = outer_support(distribution)(record["y"]) | ("low" in record)
    return jnp.where(possible, log_density(distribution, record), -jnp.inf)


def _median(distribution: dist.Distribution, record: Record) -> jax.Array:
    return distribution.icdf(0.5)


@cached_jit(static_argnums=(0, 1, 2))
def _measured(measure: Measure, family: Any, names: tuple[str, ...], parameters: Any, record: Any) -> jax.Array:
    form = LikelihoodForm(family, names, tuple(("predictor", index) for index in range(len(names))))
    return measure(form.distribution(parameters, (), *parameters[len(names) :]), record)


def _at_nodes(measure: Measure, form: LikelihoodForm, parameters: Parameters, record: Record) -> Any:
    """Apply `measure` to the family at each row's nodes and with its record. The result is (..., rows, nodes)."""
    arrays = [array.reshape(len(array), -1) for array in np.broadcast_arrays(*parameters)]
    rows, nodes = arrays[0].shape
    if measure is _cdf and form.family in SCIPY_CDFS:
        return SCIPY_CDFS[form.family](record["y"][:, None], **dict(zip(form.names, arrays, strict=True)))
    flat = [array.ravel() for array in arrays]

    def arguments(index: np.ndarray) -> tuple[Any, ...]:
        return [values[index] for values in flat], {name: values[index // nodes] for name, values in record.items()}

    result = in_batches(partial(_measured, measure, form.family, form.names), rows * nodes, BATCH, arguments)
    return result.reshape(*result.shape[:-1], rows, nodes)


class OutcomeDistributions(RowDistributions):
    """The predictive distribution of a new observation at each row.

    The predictors that shift a normal's mean or a copula's score are integrated out exactly. Otherwise the `main`
    one, which moves the location most, gets a trapezoid rule that is fine enough for the family's width. The rest
    matter less, and get a small cubature.
    """

    def __init__(self, form: LikelihoodForm, eta: PredictorPosterior) -> None:
        self.form, self.eta, self.known, self.count = form, eta, eta.known.T, len(eta.mean)
        self._tables: dict[int, Any] = {}
        effects = self._effects()
        self.main, *others = effects
        linear: list[int] = []  # as many as can be integrated exactly together
        for predictor in effects:
            if form.is_normal_in([*linear, predictor]):
                linear.append(predictor)
        exact = self.main in linear
        others_are_minor = sum(effects[k] for k in others) <= 0.3 * effects[self.main] and not form.copula
        self.centres, self.weights, root = eta.mixture(linear if exact else [self.main], 16 if others_are_minor else 64)
        self.main_sd = np.zeros((self.count, 1)) if exact else root[self.main, ..., 0]
        self.blur = [self._centre_sd(root)] if exact else []
        support = form.family.support
        if isinstance(support, property):
            support = form.distribution(eta.mean[0], eta.known[0]).support
        self.discrete = support.is_discrete

    def _centre(self, eta: np.ndarray) -> np.ndarray:
        return np.broadcast_to(evaluate(self.form.centre, eta, self.known[..., None], plain=True), eta.shape[1:])

    def _centre_sd(self, root: np.ndarray) -> np.ndarray:
        """Return the sd that the centre gets from predictors that it is linear in, given their covariance's root."""
        moved = np.array([self._centre(self.centres + column) for column in np.moveaxis(root, 3, 0)])
        return np.linalg.norm(moved - self._centre(self.centres), axis=0)

    def _effects(self) -> dict[int, float]:
        """Return how far the uncertainty of each of the centre's predictors moves it, the largest first."""
        used, mean = sorted(predictors_in(self.form.centre)) or [0], self.eta.mean.T[..., None]
        steps = np.sqrt(np.linalg.diagonal(self.eta.covariance)).T[..., None] * np.eye(len(mean))[:, None, used]
        sizes = np.nansum(np.abs(self._centre(mean + steps) - self._centre(mean - steps)), axis=0)
        return {used[index]: sizes[index] for index in np.argsort(-sizes)}

    def _parameters(self, centres: np.ndarray, along: Any, rows: Any = slice(None)) -> Parameters:
        """Return the parameters at (L, rows, m) centres, with the main predictor moved by the normal scores `along`."""
        eta = list(centres[:, rows, :, None])
        sd = self.main_sd if centres is self.centres else self.main_sd.max(1, keepdims=True)
        eta[self.main] = eta[self.main] + sd[rows, :, None] * along
        parameters = [evaluate(tree, eta, self.known[:, rows, None, None], plain=True) for tree in self.form.trees]
        parameters[0] = np.broadcast_to(parameters[0], eta[self.main].shape)
        return parameters

    def _mixture(self, rows: np.ndarray, step: float, reach: float) -> tuple[Parameters, np.ndarray]:
        """Return the parameters at every node, and the nodes' weights."""
        along, weights = trapezoid(step, (reach if self.eta.draws is None else 4) * bool(self.main_sd.any()))
        parameters = self._parameters(self.centres, along, rows) + [blur[rows, :, None] for blur in self.blur]
        return parameters, np.outer(self.weights, weights).ravel()

    def _integral(self, measure: Measure, record: Record, rows: np.ndarray, total: Callable[..., Any]) -> np.ndarray:
        """Apply `measure` at every node, and combine each row's results with their weights by `total`."""
        result, halvings = np.empty(len(rows)), self._halvings[rows]
        for level in np.unique(halvings):
            members, chosen = np.flatnonzero(self._halvings == level), np.flatnonzero(halvings == level)
            if level not in self._tables:
                self._tables[level] = self._mixture(members, 0.5**level, 6)
            parameters, weights = self._tables[level]
            for part in chunks(chosen, max(1, 2**20 // len(weights))):
                places, values = np.searchsorted(members, rows[part]), {name: v[part] for name, v in record.items()}
                result[part] = total(_at_nodes(measure, self.form, [p[places] for p in parameters], values), weights)
        return result

    def _typical(self, score: float) -> np.ndarray:
        """Return a value in the middle of the family, with the main predictor at this normal score."""
        parameters = self._parameters(self.eta.mean.T[..., None], [score])
        if self.form.copula:
            return _at_nodes(_median, self.form, parameters, {})[:, 0]
        first = parameters[0].ravel()
        if self.form.names[0] in ("loc", "median") and self.form.family is not dist.LogNormal:
            return first
        try:
            mean = _at_nodes(_moments, self.form, parameters, {})[0, :, 0]
        except NotImplementedError:
            return first
        mean = np.where(np.isfinite(mean), mean, first)
        return mean.round() if self.discrete else mean

    @cached_property
    def _halvings(self) -> np.ndarray:
        """How often to halve the trapezoid's step, from the log density's curvature along the location."""
        sharpness = np.zeros(self.count)
        for score in (-2, 2) if self.main_sd.any() else ():
            near = self._parameters(self.eta.mean.T[..., None], score + np.array([-0.02, 0, 0.02]))
            densities = _at_nodes(_log_prob, self.form, near, {"y": self._typical(score)})
            sharpness = np.maximum(sharpness, np.abs(densities @ [1, -2, 1]) / 0.02**2)
        wanted = np.nan_to_num(np.ceil(np.log2((1 + sharpness) / 1.7) / 2), nan=MOST_HALVINGS)
        return np.clip(wanted, 0, MOST_HALVINGS).astype(int)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        parameters, weights = self._mixture(np.arange(self.count), 1, 8)
        means, variances = _at_nodes(_moments, self.form, parameters, {})
        # A tail that is too heavy for moments at nodes of no real weight does not make the mixture's infinite.
        kept = np.isfinite(variances) | (weights > 1e-6) | np.isinf(means)
        means, variances = np.where(kept, means, 0), np.where(kept, variances, 0)
        mean, weights = expectation(means, kept * weights), kept * weights
        return mean, np.where(np.isinf(mean), np.inf, expectation(variances + (means - mean[:, None]) ** 2, weights))

    def cdf(self, value: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(self.count) if rows is None else rows
        return np.minimum(self._integral(_cdf, {"y": value}, rows, np.matmul), 1)

    def log_prob(self, record: Record) -> np.ndarray:
        return self._integral(_log_prob, record, np.arange(self.count), lambda logs, w: logsumexp(logs, 1, w))

    def quantile(self, probability: Any) -> np.ndarray:
        """Find the root in the mixture's normal score, which is nearly linear, or in a step for a count."""

        def gap(value: np.ndarray, rows: np.ndarray, probability: np.ndarray) -> np.ndarray:
            below = self.cdf(value.ravel(), rows.ravel().astype(int)).reshape(value.shape)
            if self.discrete:
                return np.where(below >= probability, 1.0, -1.0)
            return np.clip(ndtri(below), -40, 40) - ndtri(probability)

        middle, rows = self._typical(0), (np.arange(self.count, dtype=float), probability)
        width = 0.5 * np.exp(-self.log_prob({"y": middle}))
        width = np.where(np.isfinite(width) & (middle + width > middle), width, np.abs(middle) + 1)
        guess = middle + width * ndtri(probability) * 0.8
        bracket = elementwise.bracket_root(gap, guess - width / 2, guess + width / 2, args=rows).bracket
        tolerances = {"xatol": 0.5, "xrtol": 0} if self.discrete else {"fatol": 1e-9, "xrtol": 1e-12}
        found = elementwise.find_root(gap, bracket, args=rows, tolerances=tolerances)
        return np.floor(found.bracket[1]) if self.discrete else found.x
