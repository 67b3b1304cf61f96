"""Row-by-row posterior distributions of an expression, and what any such distributions share."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit, ndtr, ndtri

from spatialgh.compiler.trees import Tree, evaluate
from spatialgh.distributions.special import normal_log_pdf, trapezoid
from spatialgh.inference.cubature import cubature
from spatialgh.results.predictor_posterior import PredictorPosterior

type Record = dict[str, np.ndarray]
GAUSS_LEGENDRE = np.polynomial.legendre.leggauss(20)


class RowDistributions:
    """One distribution for each row. Arrays have one value for each row."""

    discrete = False

    def __init__(self, leaves: PredictorPosterior) -> None:
        self.leaves, self.count = leaves, len(leaves.mean)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances."""
        raise NotImplementedError

    def cdf(self, value: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def log_prob(self, record: Record) -> np.ndarray:
        raise NotImplementedError

    def quantile(self, probability: Any) -> np.ndarray:
        """For one probability, or one for each row."""
        raise NotImplementedError

    def shortest(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The interval's length is tabulated against the split of the probability outside it, and interpolated."""
        splits = np.array([-8, -4, -2, -1, 0, 1, 2, 4, 8.0])  # logits
        lengths = np.array([self.quantile(p + level) - self.quantile(p) for p in (1 - level) * expit(splits)])
        if not self.discrete:
            fine = np.linspace(-8, 8, 801)
            splits, lengths = fine, CubicSpline(splits, np.nan_to_num(lengths))(fine)
        below = (1 - level) * expit(splits[(lengths * (1 + 1e-9 * np.abs(splits)[:, None])).argmin(0)])
        return self.quantile(below), self.quantile(below + level)

    def crps(self, value: np.ndarray, lower: np.ndarray | float, upper: np.ndarray | float) -> np.ndarray:
        """The integral of (F(x) - [x >= value])^2 between the censoring limits."""
        low, middle, high = (np.clip(self.quantile(p), lower, upper) for p in (1e-5, 0.5, 1 - 1e-5))
        y = np.clip(np.clip(value, lower, upper), low, high)
        total = np.abs(np.clip(value, lower, upper) - y)
        if self.discrete:
            pieces = [_lattice(low, y, middle), _lattice(y, high, middle)]
        else:
            unit = np.maximum(self.quantile(0.75) - self.quantile(0.25), 1e-300)
            ends = low, np.minimum(middle, y), np.maximum(middle, y), high
            pieces = [_stretched(ends[k], ends[k + 1], middle, unit) for k in range(3)]
        for nodes, weights in pieces:
            for x, weight in zip(nodes, weights, strict=True):
                total += weight * (self.cdf(x) - (x >= y)) ** 2
        return total


def _stretched(low: np.ndarray, high: np.ndarray, centre: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, ...]:
    """Gauss-Legendre in u, where x = centre + unit sinh(u), which reaches heavy tails."""
    a, b = np.arcsinh((low - centre) / unit), np.arcsinh((high - centre) / unit)
    u = a + np.outer(GAUSS_LEGENDRE[0] + 1, b - a) / 2
    return centre + unit * np.sinh(u), np.outer(GAUSS_LEGENDRE[1], b - a) / 2 * unit * np.cosh(u)


def _lattice(low: np.ndarray, high: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, ...]:
    """The whole numbers from `low` up to `high`. More than 64 are thinned, the more the farther from `centre`."""
    index, unit = np.arange(min(np.nanmax(high - low, initial=1), 64) + 1)[:, None], 2 + np.sqrt(np.abs(centre))
    a, b = np.arcsinh((low - centre) / unit), np.arcsinh((high - centre) / unit)
    thinned = np.round(centre + unit * np.sinh(a + index / 64 * (b - a)))
    edges = np.where(high - low > 64, thinned, np.minimum(low + index, high))
    return np.floor((edges[:-1] + np.maximum(edges[1:] - 1, edges[:-1])) / 2 + index[1:] % 2 / 2), np.diff(
        edges, axis=0
    )


def expectation(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of (rows, nodes) terms. Where it does not exist, nodes of no real weight carry it, and it is infinite."""
    total, far = np.vecdot(terms, weights), np.vecdot(terms, weights * (weights < 1e-12))
    diverges = np.abs(far) > 0.05 * np.vecdot(np.abs(terms), weights)
    return np.asarray(np.where(diverges, np.copysign(np.inf, far), total))


class ExpressionDistributions(RowDistributions):
    """An expression. Its quantiles are tabulated against normal scores, and are linear between and beyond."""

    def __init__(self, tree: Tree, leaves: PredictorPosterior) -> None:
        super().__init__(leaves)
        self.tree = tree

    def _at(self, nodes: np.ndarray | None) -> np.ndarray:
        """(rows, m) values at standard normal nodes, or at the draws."""
        values: Any = self.leaves.draws
        if nodes is not None:
            values = (self.leaves.mean[:, :, None] + self.leaves.root([0]) @ nodes.T).swapaxes(0, 1)
        result = evaluate(self.tree, values, self.leaves.known.T[:, :, None], plain=True)
        return np.broadcast_to(result, values.shape[1:])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self.tree[0] == "predictor":
            return self.leaves.mean[:, 0], self.leaves.covariance[:, 0, 0]
        if self.leaves.draws is not None:
            values = self._at(None)
            return values.mean(1), values.var(1)
        dimension = self.leaves.mean.shape[1]
        nodes, weights = trapezoid(0.5, 9) if dimension == 1 else cubature(dimension, 1024)
        values = self._at(nodes.reshape(-1, dimension))
        mean = expectation(values, weights)
        return mean, np.where(np.isinf(mean), np.inf, expectation((values - mean[:, None]) ** 2, weights))

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """Normal scores, and each row's quantiles at them."""
        dimension, nodes = self.leaves.mean.shape[1], None
        if self.leaves.draws is None and dimension == 1:
            scores = np.array([-1.0, 1.0]) if self.tree[0] == "predictor" else np.linspace(-6, 6, 385)
            values = self._at(scores[:, None])
            steps = np.diff(values)
            if np.all((steps >= 0).all(1) | (steps <= 0).all(1)):
                return scores, np.sort(values)
            nodes = ndtri((np.arange(1024) + 0.5) / 1024)[:, None]
        elif self.leaves.draws is None:
            nodes = cubature(dimension, 1024)[0]
        values = np.sort(self._at(nodes))
        ranks = np.unique((ndtr(np.linspace(-2.8, 2.8, 21)) * values.shape[1]).astype(int))
        return ndtri((ranks + 0.5) / values.shape[1]), values[:, ranks]

    def _score(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal score of `value`, and its slope."""
        scores, values = self._table
        piece, rows = (values[:, 1:-1] <= value[:, None]).sum(1), np.arange(self.count)
        start = values[rows, piece]
        slope = np.diff(scores)[piece] / np.maximum(values[rows, piece + 1] - start, 1e-150)
        return scores[piece] + (value - start) * slope, slope

    def cdf(self, value: np.ndarray) -> np.ndarray:
        return ndtr(self._score(value)[0])

    def log_prob(self, record: Record) -> np.ndarray:
        score, slope = self._score(record["y"])
        return normal_log_pdf(score) + np.log(slope)

    def quantile(self, probability: Any) -> np.ndarray:
        scores, values = self._table
        score, rows = ndtri(probability), np.arange(self.count)
        piece = np.searchsorted(scores[1:-1], score)
        share = (score - scores[piece]) / (scores[piece + 1] - scores[piece])
        return values[rows, piece] + share * (values[rows, piece + 1] - values[rows, piece])
