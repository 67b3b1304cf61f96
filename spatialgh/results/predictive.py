"""Posterior distributions at new rows, as users see them."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from spatialgh.compiled import in_float64
from spatialgh.compiler.form import LikelihoodForm, realise
from spatialgh.compiler.likelihood import coarsening, recorded
from spatialgh.errors import InputError, check_count, check_probabilities
from spatialgh.language.expressions import Expression, columns_of
from spatialgh.language.observed import Observed
from spatialgh.progress import each
from spatialgh.results.at_rows import PosteriorAtRows
from spatialgh.results.outcomes import OutcomeDistributions
from spatialgh.results.row_distributions import ExpressionDistributions, Record, RowDistributions


class Predictive:
    """The posterior distribution, at each row, of an expression or of a new observation.

    Results are arrays with one value for each row, or DataArrays if the rows came from a Dataset. They are
    NaN where a covariate is missing or the mesh ends. For rounded or censored data the distribution is that
    of the true value, while `log_prob`, `pit` and `crps` take their argument as it was recorded.
    """

    @in_float64
    def __init__(self, at_rows: PosteriorAtRows, target: Expression | Observed, name: str) -> None:
        self._at_rows, self._table, self.name = at_rows, at_rows.table, name
        self._observed = target if isinstance(target, Observed) else None
        self._expressions = target.values() if isinstance(target, Observed) else [target]
        at_rows.table.require(columns_of(self._expressions))
        self._rows, self._trees, self._chunks = at_rows.leaves(self._expressions)
        self._form = self._observed and LikelihoodForm(self._observed.family, self._observed.names, self._trees)

    def __repr__(self) -> str:
        return f"Predictive({self.name}, {len(self._table):,} rows)"

    @in_float64
    def _by_row(self, compute: Callable[[RowDistributions, np.ndarray], Any], *leading: int) -> np.ndarray:
        result = np.full((*leading, len(self._table)), np.nan)
        with np.errstate(all="ignore"):
            for rows, leaves in each([chunk for chunk in self._chunks if len(chunk[0])], f"Predicting {self.name}"):
                marginals = (
                    OutcomeDistributions(self._form, leaves())
                    if self._form
                    else ExpressionDistributions(self._trees[0], leaves())
                )
                result[..., rows] = compute(marginals, rows)
        return result

    def _at_values(self, value: Any, compute: Callable[[RowDistributions, np.ndarray, np.ndarray], Any]) -> Any:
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

    def interval(self, level: float = 0.9, shortest: bool = False) -> tuple[Any, Any]:
        """The lower and upper ends of the central interval of probability `level`, or of the shortest."""
        level = check_probabilities("level", level)[0]
        if not shortest:
            return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)
        low, high = self._by_row(lambda marginals, _: marginals.shortest(level), 2)
        return self._table.shaped(low), self._table.shaped(high)

    def exceedance(self, value: Any) -> Any:
        """P(Y > value), for one value or one for each row."""
        return 1 - self.cdf(value)

    @in_float64
    def region(
        self,
        above: Any = None,
        probability: float = 0.9,
        *,
        below: Any = None,
        draws: int = 2000,
        seed: int | None = None,
    ) -> Any:
        """True in a set of rows that all lie `above` a level, or all `below` one, with this joint probability.

        Rows join in the order of their own probabilities, for as long as enough joint draws agree.
        """
        probability = check_probabilities("probability", probability)[0]
        if (above is None) == (below is None):
            raise InputError("Give a level as either above= or below=.")
        sign, level = (1, self._table.flat(above)) if below is None else (-1, self._table.flat(below))
        risks = sign * self._table.flat(self.cdf(level.reshape(self._table.shaped(level).shape)))
        ranks, known = np.argsort(np.argsort(risks)), np.isfinite(risks)
        first_miss = np.full(check_count("The number of draws", draws), known.sum())
        for numbers, rows, values in self._draws(draws, seed):
            missed = np.where(sign * (values - level[rows]) > 0, len(ranks), ranks[rows])
            first_miss[numbers] = np.minimum(first_miss[numbers], missed.min(1, initial=len(ranks)))
        return self._table.shaped(ranks < np.quantile(first_miss, 1 - probability, method="lower"))

    def cdf(self, value: Any) -> Any:
        """P(Y <= value), for one value or one for each row."""
        return self._at_values(value, lambda marginals, y, _: marginals.cdf(y))

    def log_prob(self, value: Any) -> Any:
        """The log predictive density or probability. Minus its mean is the log score."""
        return self._at_values(value, lambda marginals, y, rows: marginals.log_prob(self._record(y, rows)))

    def crps(self, value: Any) -> Any:
        """The continuous ranked probability score, in the data's units. Lower is better."""

        def score(marginals: RowDistributions, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
            limits = coarsening(self._observed, self._table.take(rows))[1:] if self._observed else (-np.inf, np.inf)
            return marginals.crps(y, *limits)

        return self._at_values(value, score)

    def pit(self, value: Any, seed: int | None = None) -> Any:
        """The probability integral transform, randomised for counts and for rounded or censored values."""
        shares = np.random.default_rng(self._at_rows.seed if seed is None else seed).random(len(self._table))

        def transform(marginals: RowDistributions, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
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
        result = np.empty((check_count("The number of draws", count), len(self._table)))
        for numbers, rows, values in self._draws(count, seed):
            result[np.ix_(numbers, rows)] = values
        result[:, np.setdiff1d(np.arange(len(self._table)), self._rows)] = np.nan
        return self._table.shaped(result, draw=np.arange(count))

    def _draws(self, count: int, seed: int | None) -> Iterator[tuple[np.ndarray, ...]]:
        """Pieces of joint draws: their numbers, their rows, and the values."""
        seed = self._at_rows.seed if seed is None else seed
        noise = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        for numbers, chunks in self._at_rows.draws(self._expressions, count, seed):
            for rows, leaves, known in chunks:
                yield numbers, rows, realise(self._form or self._trees[0], leaves, known, noise).T


class PredictiveByColumn(Mapping[str, Predictive]):
    """Each observed column's `Predictive`. One is computed when it is asked for, and needs only its own columns."""

    def __init__(self, at_rows: PosteriorAtRows, targets: dict[str, Expression | Observed]) -> None:
        self._at_rows, self._targets, self._computed = at_rows, targets, dict[str, Predictive]()

    def __getitem__(self, name: str) -> Predictive:
        if name not in self._computed:
            self._computed[name] = Predictive(self._at_rows, self._targets[name], name)
        return self._computed[name]

    def __contains__(self, name: object) -> bool:
        return name in self._targets

    def __iter__(self) -> Iterator[str]:
        return iter(self._targets)

    def __len__(self) -> int:
        return len(self._targets)

    def __repr__(self) -> str:
        return f"Predictions({', '.join(self)})"
