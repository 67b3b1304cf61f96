"""Posterior distributions at new rows, as users see them."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import jax
import numpy as np

from spatialgh.compiled import in_float64, jit
from spatialgh.errors import InputError, check_probabilities
from spatialgh.progress import each
from spatialgh.results.marginals import Marginals, Record, Values
from spatialgh.results.outcomes import Outcomes
from spatialgh.results.site import Site, columns_of
from spatialgh.terms.expressions import Expression
from spatialgh.terms.likelihood import Form, coarsening, recorded
from spatialgh.terms.observed import Observed
from spatialgh.terms.predictors import Tree, evaluate

MARGINAL_CHUNK = 10_000
MOST_DRAWN = 4_000_000  # values in one batch of draws


class Predictive:
    """The posterior distribution, at each row, of an expression or of a new observation.

    Results are arrays with one value for each row, or DataArrays if the rows came from a Dataset. They are
    NaN where a covariate is missing or the mesh ends. For rounded or censored data the distribution is that
    of the true value, while `log_prob`, `pit` and `crps` take their argument as it was recorded.
    """

    @in_float64
    def __init__(self, site: Site, target: Expression | Observed, name: str) -> None:
        self._site, self._table, self.name = site, site.table, name
        self._observed = target if isinstance(target, Observed) else None
        self._expressions = target.values() if isinstance(target, Observed) else [target]
        site.table.require(columns_of(self._expressions))
        self._rows, self._trees, self._leaves = site.leaves(self._expressions)
        self._form = self._observed and Form(self._observed.family, tuple(self._observed.parameters), self._trees)

    def __repr__(self) -> str:
        return f"Predictive({self.name}, {len(self._table):,} rows)"

    @in_float64
    def _by_row(self, compute: Callable[[Marginals, np.ndarray], Any], *leading: int) -> np.ndarray:
        result = np.full((*leading, len(self._table)), np.nan)
        with np.errstate(all="ignore"):
            for start in each(range(0, len(self._rows), MARGINAL_CHUNK), f"Predicting {self.name}"):
                part = slice(start, start + MARGINAL_CHUNK)
                leaves, rows = self._leaves.take(part), self._rows[part]
                marginals = Outcomes(self._form, leaves) if self._form else Values(self._trees[0], leaves)
                result[..., rows] = compute(marginals, rows)
        return result

    def _at_values(self, value: Any, compute: Callable[[Marginals, np.ndarray, np.ndarray], Any]) -> Any:
        y = self._table.flat(value)
        result = self._by_row(
            lambda marginals, rows: compute(marginals, np.nan_to_num(y[rows], posinf=np.inf, neginf=-np.inf), rows)
        )
        return self._table.shaped(np.where(np.isnan(y), np.nan, result))

    def _record(self, y: np.ndarray, rows: np.ndarray) -> Record:
        return recorded(self._observed, self._table.take(rows), y) if self._observed else {"y": y}

    @cached_property
    def _moments(self) -> np.ndarray:
        return self._by_row(lambda marginals, _: marginals.moments(), 2)

    @property
    def mean(self) -> Any:
        return self._table.shaped(self._moments[0].copy())

    @property
    def sd(self) -> Any:
        return self._table.shaped(np.sqrt(self._moments[1]))

    def quantile(self, probability: Any) -> Any:
        """For one probability, or for a list of them along a new first axis."""
        levels = check_probabilities("probability", probability)
        result = self._by_row(lambda marginals, _: [marginals.quantile(p) for p in levels], len(levels))
        if np.ndim(probability) == 0:
            return self._table.shaped(result[0])
        return self._table.shaped(result, probability=levels)

    def cdf(self, value: Any) -> Any:
        """P(Y <= value), for one value or one for each row."""
        return self._at_values(value, lambda marginals, y, _: marginals.cdf(y))

    def log_prob(self, value: Any) -> Any:
        """The log predictive density or probability. Minus its mean is the log score."""
        return self._at_values(value, lambda marginals, y, rows: marginals.log_prob(self._record(y, rows)))

    def crps(self, value: Any) -> Any:
        """The continuous ranked probability score, in the data's units. Lower is better."""

        def score(marginals: Marginals, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
            limits = coarsening(self._observed, self._table.take(rows))[1:] if self._observed else (-np.inf, np.inf)
            return marginals.crps(y, *limits)

        return self._at_values(value, score)

    def pit(self, value: Any, seed: int | None = None) -> Any:
        """The probability integral transform, randomised for counts and for rounded or censored values."""
        shares = np.random.default_rng(self._site.seed if seed is None else seed).random(len(self._table))

        def transform(marginals: Marginals, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
            record = self._record(y, rows)
            if not marginals.discrete and "low" not in record:
                return marginals.cdf(y)
            low, high = marginals.cdf(record.get("low", y - 1)), marginals.cdf(record.get("high", y))
            return low + shares[rows] * (high - low)

        return self._at_values(value, transform)

    @in_float64
    def sample(self, count: int, seed: int | None = None) -> Any:
        """Joint draws over all rows, along a new first axis.

        With one seed, the draws of everything that one call of `predict` returns belong together.
        """
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"The number of draws must be a positive whole number, not {count!r}.")
        seed = self._site.seed if seed is None else seed
        posterior, result = self._site.posterior, np.empty((count, len(self._table)))
        chunks = list(self._site.predictors(posterior.problem.layout, self._expressions))
        noise = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        most = max(1, MOST_DRAWN // max(posterior.problem.layout.size, len(chunks[0][0])))
        for numbers, latent, outer in posterior.draws(count, np.random.default_rng(seed), most):
            for rows, predictors in chunks:
                leaves = predictors.leaves(latent, outer)
                result[np.ix_(numbers, rows)] = realise(self._form or self._trees[0], leaves, predictors.known, noise).T
        result[:, np.setdiff1d(np.arange(len(self._table)), self._rows)] = np.nan
        return self._table.shaped(result, draw=np.arange(count))


class Predictions(Mapping[str, Predictive]):
    """Each observed column's `Predictive`. One is computed when it is asked for, and needs only its own columns."""

    def __init__(self, site: Site, targets: dict[str, Expression | Observed]) -> None:
        self._site, self._targets, self._computed = site, targets, dict[str, Predictive]()

    def __getitem__(self, name: str) -> Predictive:
        if name not in self._computed:
            self._computed[name] = Predictive(self._site, self._targets[name], name)
        return self._computed[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._targets)

    def __len__(self) -> int:
        return len(self._targets)

    def __repr__(self) -> str:
        return f"Predictions({', '.join(self)})"


def realise(target: Form | Tree, leaves: np.ndarray, known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(rows, m) values of a tree, or draws from a family, at (L, rows, m) leaves."""
    if not isinstance(target, Form):
        return np.broadcast_to(evaluate(target, leaves, known[..., None], plain=True), leaves.shape[1:])
    width = 2 ** int(np.ceil(np.log2(leaves.shape[2])))  # few shapes, so few compilations
    padded = np.nan_to_num(leaves[..., np.arange(width) % leaves.shape[2]])
    return np.asarray(_sample(target, padded, np.nan_to_num(known), rng.integers(2**31)))[:, : leaves.shape[2]]


@jit(0)
def _sample(form: Form, leaves: Any, known: Any, seed: Any) -> jax.Array:
    return form.distribution(leaves, known[..., None]).expand(leaves.shape[1:]).sample(jax.random.key(seed))
