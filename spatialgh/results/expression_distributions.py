"""The posterior distribution of an expression at each row."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from spatialgh.compiler.trees import Tree, evaluate
from spatialgh.distributions.special import normal_log_pdf, trapezoid
from spatialgh.inference.cubature import cubature
from spatialgh.results.predictor_posterior import PredictorPosterior
from spatialgh.results.row_distributions import Record, RowDistributions, expectation


class ExpressionDistributions(RowDistributions):
    """The quantiles are tabulated against normal scores, and are linear between and beyond."""

    def __init__(self, tree: Tree, eta: PredictorPosterior) -> None:
        self.tree, self.count = tree, len(eta.mean)
        self.eta = eta.as_draws() if eta.components and eta.mean.shape[1] > 1 else eta

    def _at(self, nodes: np.ndarray | None) -> np.ndarray:
        """Return (rows, m) values at standard normal nodes, or at the draws."""
        values: Any = self.eta.draws
        if nodes is not None and nodes.shape[1] == 1:
            values = self.eta.at_scores(nodes[:, 0])[None]
        elif nodes is not None:
            values = (self.eta.mean[:, :, None] + self.eta.root([0]) @ nodes.T).swapaxes(0, 1)
        result = evaluate(self.tree, values, self.eta.known.T[:, :, None], plain=True)
        return np.broadcast_to(result, values.shape[1:])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self.tree[0] == "predictor":
            return self.eta.mean[:, 0], self.eta.covariance[:, 0, 0]
        if self.eta.draws is not None:
            values = self._at(None)
            return values.mean(1), values.var(1)
        dimension = self.eta.mean.shape[1]
        nodes, weights = trapezoid(0.5, 9) if dimension == 1 else cubature(dimension, 1024)
        values = self._at(nodes.reshape(-1, dimension))
        mean = expectation(values, weights)
        return mean, np.where(np.isinf(mean), np.inf, expectation((values - mean[:, None]) ** 2, weights))

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """Some normal scores, and each row's quantiles at them."""
        dimension, nodes = self.eta.mean.shape[1], None
        if self.eta.draws is None and dimension == 1:
            scores = np.linspace(-6, 6, 385 if self.tree[0] != "predictor" else 49 if self.eta.components else 2)
            values = self._at(scores[:, None])
            steps = np.diff(values)
            if np.all((steps >= 0).all(1) | (steps <= 0).all(1)):
                return scores, np.sort(values)
            nodes = ndtri((np.arange(1024) + 0.5) / 1024)[:, None]
        elif self.eta.draws is None:
            nodes = cubature(dimension, 1024)[0]
        values = np.sort(self._at(nodes))
        ranks = np.unique((ndtr(np.linspace(-2.8, 2.8, 21)) * values.shape[1]).astype(int))
        return ndtri((ranks + 0.5) / values.shape[1]), values[:, ranks]

    def _score(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the normal score of `value`, and its slope."""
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
