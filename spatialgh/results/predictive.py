"""Posterior distributions at new rows, as users see them."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spatialgh.compiled import in_float64
from spatialgh.compiler.form import LikelihoodForm, realise
from spatialgh.compiler.likelihood import coarsening, recorded
from spatialgh.errors import InputError, check_count, check_probabilities
from spatialgh.language.expressions import Expression, columns_of
from spatialgh.language.observed import Observed
from spatialgh.progress import each
from spatialgh.results.at_rows import PosteriorAtRows
from spatialgh.results.expression_distributions import ExpressionDistributions
from spatialgh.results.outcome_distributions import OutcomeDistributions
from spatialgh.results.row_distributions import Record, RowDistributions
from spatialgh.tables import ByRow


class Predictive:
    """The posterior distribution, at each row, of an expression or of a new observation.

    `Fit.predict` and `Fit.evaluate` return it. Results are arrays with one value for each row, or DataArrays if the
    rows came from a Dataset. They are NaN where a covariate is missing or the mesh ends. For rounded or censored data
    the distribution is that of the true value, while `log_prob`, `pit` and `crps` take values as they were recorded.

    Examples
    --------
    >>> model = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Column("x"), scale=1.0))
    >>> y = model.fit({"x": [0.0], "y": [0.3]}).predict({"x": [0.0, 5.0]})["y"]
    >>> y.mean, y.sd
    (array([0., 5.]), array([1., 1.]))
    >>> y.quantile(0.975).round(2), np.round(y.interval(0.9), 2).tolist()
    (array([1.96, 6.96]), [[-1.64, 3.36], [1.64, 6.64]])
    >>> y.cdf(1.0).round(2), y.exceedance([1.0, 5.0]).round(2), y.pit([0.0, 6.0]).round(2)
    (array([0.84, 0.  ]), array([0.16, 0.5 ]), array([0.5 , 0.84]))
    >>> y.log_prob(0.0).round(2), y.crps(0.0).round(2)
    (array([ -0.92, -13.42]), array([0.23, 4.44]))
    >>> y.sample(100).shape, y.region(above=2.0)
    ((100, 2), array([False,  True]))
    """

    @in_float64
    def __init__(self, at_rows: PosteriorAtRows, target: Expression | Observed, name: str) -> None:
        self._at_rows, self._table, self.name = at_rows, at_rows.table, name
        self._observed = target if isinstance(target, Observed) else None
        self._expressions = target.values() if isinstance(target, Observed) else [target]
        at_rows.table.require(columns_of(self._expressions))
        self._rows, self._trees, self._chunks = at_rows.predictor_posteriors(self._expressions)
        self._form = self._observed and LikelihoodForm(self._observed.family, self._observed.names, self._trees)

    def __repr__(self) -> str:
        return f"Predictive({self.name}, {len(self._table):,} rows)"

    @property
    def mean(self) -> ByRow:
        """The mean, which is infinite where the tails are too heavy for one."""
        return self._table.shaped(self._moments[0].copy())

    @property
    def sd(self) -> ByRow:
        """The standard deviation, which is infinite where the tails are too heavy for one."""
        return self._table.shaped(np.sqrt(self._moments[1]))

    def quantile(self, probability: ArrayLike) -> ByRow:
        """Return quantiles.

        Parameters
        ----------
        probability
            One probability, or a list of them, which adds a first axis.
        """
        levels = check_probabilities("probability", probability)
        result = self._by_row(lambda distributions, _: [distributions.quantile(p) for p in levels], len(levels))
        if np.ndim(probability) == 0:
            return self._table.shaped(result[0])
        return self._table.shaped(result, probability=levels)

    def interval(self, level: float = 0.9, shortest: bool = False) -> tuple[ByRow, ByRow]:
        """Return the lower and upper ends of an interval.

        Parameters
        ----------
        level
            The interval's probability.
        shortest
            Whether it is the shortest such interval, in place of the central one.
        """
        level = check_probabilities("level", level)[0]
        if not shortest:
            return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)
        low, high = self._by_row(lambda distributions, _: distributions.shortest(level), 2)
        return self._table.shaped(low), self._table.shaped(high)

    def cdf(self, value: ArrayLike) -> ByRow:
        """Return P(Y <= value).

        Parameters
        ----------
        value
            One number, or one for each row.
        """
        return self._at_values(value, lambda distributions, y, _: distributions.cdf(y))

    def exceedance(self, value: ArrayLike) -> ByRow:
        """Return P(Y > value).

        Parameters
        ----------
        value
            One number, or one for each row.
        """
        return 1 - self.cdf(value)

    def log_prob(self, value: ArrayLike) -> ByRow:
        """Return the log predictive density or probability. Minus its mean is the log score.

        Parameters
        ----------
        value
            One number, or one for each row.
        """
        return self._at_values(value, lambda distributions, y, rows: distributions.log_prob(self._record(y, rows)))

    def crps(self, value: ArrayLike) -> ByRow:
        """Return the continuous ranked probability score, in the data's units. Lower is better.

        Parameters
        ----------
        value
            One number, or one for each row.
        """

        def score(distributions: RowDistributions, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
            limits = coarsening(self._observed, self._table.take(rows))[1:] if self._observed else ()
            return distributions.crps(y, *limits)

        return self._at_values(value, score)

    def pit(self, value: ArrayLike, seed: int | None = None) -> ByRow:
        """Return the probability integral transform, which is uniform if the predictions are calibrated.

        Parameters
        ----------
        value
            One number, or one for each row.
        seed
            It randomises the transform of counts, and of rounded or censored values. The default is the fit's.
        """
        shares = np.random.default_rng(self._at_rows.seed if seed is None else seed).random(len(self._table))

        def transform(distributions: RowDistributions, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
            record = self._record(y, rows)
            if not distributions.discrete and "low" not in record:
                return distributions.cdf(y)
            low, high = distributions.cdf(record.get("low", y - 1)), distributions.cdf(record.get("high", y))
            return low + shares[rows] * (high - low)

        return self._at_values(value, transform)

    @in_float64
    def sample(self, count: int, seed: int | None = None) -> ByRow:
        """Return joint draws over all rows, along a new first axis.

        Parameters
        ----------
        count
            The number of draws.
        seed
            The default is the fit's. With one seed, the draws of all the columns of one `predict` belong together.
        """
        result = np.empty((check_count("The number of draws", count), len(self._table)))
        for numbers, rows, values in self._draws(count, seed):
            result[np.ix_(numbers, rows)] = values
        result[:, np.setdiff1d(np.arange(len(self._table)), self._rows)] = np.nan
        return self._table.shaped(result, draw=np.arange(count))

    @in_float64
    def region(
        self,
        above: ArrayLike | None = None,
        probability: float = 0.9,
        *,
        below: ArrayLike | None = None,
        draws: int = 2000,
        seed: int | None = None,
    ) -> ByRow:
        """Mark an excursion set: rows that all lie beyond a level, with a given joint probability.

        Rows join in the order of their marginal probabilities, for as long as enough joint draws agree.

        Parameters
        ----------
        above, below
            The level, as one number or one for each row. Give one of the two.
        probability
            The probability that all the marked rows lie beyond it.
        draws, seed
            The number of joint draws, and their seed. The default seed is the fit's.
        """
        probability = check_probabilities("probability", probability)[0]
        if (above is None) == (below is None):
            raise InputError("Give a level as either above= or below=.")
        sign, level = (1, self._table.flat(above)) if below is None else (-1, self._table.flat(below))
        risks = sign * self._table.flat(self.cdf(np.asarray(self._table.shaped(level))))
        ranks = np.argsort(np.argsort(risks))
        first_miss = np.full(check_count("The number of draws", draws), np.isfinite(risks).sum())
        for numbers, rows, values in self._draws(draws, seed):
            missed = np.where(sign * (values - level[rows]) > 0, len(ranks), ranks[rows])
            first_miss[numbers] = np.minimum(first_miss[numbers], missed.min(1, initial=len(ranks)))
        return self._table.shaped(ranks < np.quantile(first_miss, 1 - probability, method="lower"))

    @in_float64
    def _by_row(self, compute: Callable[[RowDistributions, np.ndarray], Any], *leading: int) -> np.ndarray:
        result = np.full((*leading, len(self._table)), np.nan)
        with np.errstate(all="ignore"):
            for rows, posterior in each([chunk for chunk in self._chunks if len(chunk[0])], f"Predicting {self.name}"):
                if self._form:
                    result[..., rows] = compute(OutcomeDistributions(self._form, posterior()), rows)
                else:
                    result[..., rows] = compute(ExpressionDistributions(self._trees[0], posterior()), rows)
        return result

    def _at_values(self, value: Any, compute: Callable[[RowDistributions, np.ndarray, np.ndarray], Any]) -> ByRow:
        y = self._table.flat(value)
        filled = np.where(np.isnan(y), 0, y)
        result = self._by_row(lambda distributions, rows: compute(distributions, filled[rows], rows))
        return self._table.shaped(np.where(np.isnan(y), np.nan, result))

    @cached_property
    def _moments(self) -> np.ndarray:
        return self._by_row(lambda distributions, _: distributions.moments(), 2)

    def _record(self, y: np.ndarray, rows: np.ndarray) -> Record:
        return recorded(self._observed, self._table.take(rows), y) if self._observed else {"y": y}

    def _draws(self, count: int, seed: int | None) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield pieces of joint draws: their numbers, their rows, and the values."""
        seed = self._at_rows.seed if seed is None else seed
        noise = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        for numbers, rows, eta, known in self._at_rows.draws(self._expressions, count, seed):
            yield numbers, rows, realise(self._form or self._trees[0], eta, known, noise).T


class PredictiveByColumn(Mapping[str, Predictive]):
    """Each observed column's `Predictive`. One is computed when it is asked for, and needs only its covariates."""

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
