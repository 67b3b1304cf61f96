"""One distribution for each row, and what follows from its CDF and quantiles alone: intervals and the CRPS."""

from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit

type Record = dict[str, np.ndarray]
"""Observed values `y`, and for rounded or censored ones the interval from `low` to `high` that each stands for."""

NODES, WEIGHTS = np.polynomial.legendre.leggauss(20)
MOST_COUNTS = 64  # at which a discrete CDF is evaluated, on each side of the observed value


class RowDistributions:
    """The arrays that its methods take and return have one value for each row."""

    discrete = False

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and the variances."""
        raise NotImplementedError

    def cdf(self, value: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def log_prob(self, record: Record) -> np.ndarray:
        raise NotImplementedError

    def quantile(self, probability: Any) -> np.ndarray:
        """Return the quantiles at one probability, or at one for each row."""
        raise NotImplementedError

    def shortest(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Find the shortest interval. Its length is tabulated against the split of the probability outside it."""
        splits = np.array([-8, -4, -2, -1, 0, 1, 2, 4, 8.0])  # logits
        lengths = np.array([self.quantile(p + level) - self.quantile(p) for p in (1 - level) * expit(splits)])
        if not self.discrete:
            fine = np.linspace(-8, 8, 801)
            splits, lengths = fine, CubicSpline(splits, np.nan_to_num(lengths))(fine)
        best = (lengths * (1 + 1e-9 * np.abs(splits)[:, None])).argmin(0)  # of equal ones, the most central
        below = (1 - level) * expit(splits[best])
        return self.quantile(below), self.quantile(below + level)

    def crps(self, value: np.ndarray, lower: Any = -np.inf, upper: Any = np.inf) -> np.ndarray:
        """Integrate (F(x) - [x >= value])^2 between the censoring limits `lower` and `upper`."""
        low, middle, high = (np.clip(self.quantile(p), lower, upper) for p in (1e-5, 0.5, 1 - 1e-5))
        censored = np.clip(value, lower, upper)
        y = np.clip(censored, low, high)
        if self.discrete:
            rules = [_lattice(low, y, middle), _lattice(y, high, middle)]
        else:
            unit = np.maximum(self.quantile(0.75) - self.quantile(0.25), 1e-300)
            ends = low, np.minimum(middle, y), np.maximum(middle, y), high
            rules = [_stretched(ends[k], ends[k + 1], middle, unit) for k in range(3)]
        total = np.abs(censored - y)  # beyond the extreme quantiles the integrand is 1
        for nodes, weights in rules:
            for x, weight in zip(nodes, weights, strict=True):
                total += weight * (self.cdf(x) - (x >= y)) ** 2
        return total


def _stretched(low: np.ndarray, high: np.ndarray, centre: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the Gauss-Legendre rule in u, where x = centre + unit sinh(u), which reaches heavy tails."""
    a, b = np.arcsinh((low - centre) / unit), np.arcsinh((high - centre) / unit)
    u = a + np.outer(NODES + 1, b - a) / 2
    return centre + unit * np.sinh(u), np.outer(WEIGHTS, b - a) / 2 * unit * np.cosh(u)


def _lattice(low: np.ndarray, high: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return a rule for the sum from `low` up to `high`. A long one is thinned, the more the farther from `centre`."""
    index = np.arange(min(np.nanmax(high - low, initial=1), MOST_COUNTS) + 1)[:, None]
    unit = 2 + np.sqrt(np.abs(centre))
    a, b = np.arcsinh((low - centre) / unit), np.arcsinh((high - centre) / unit)
    thinned = np.round(centre + unit * np.sinh(a + index / MOST_COUNTS * (b - a)))
    edges = np.where(high - low > MOST_COUNTS, thinned, np.minimum(low + index, high))
    middles = (edges[:-1] + np.maximum(edges[1:] - 1, edges[:-1])) / 2
    return np.floor(middles + index[1:] % 2 / 2), np.diff(edges, axis=0)  # halves round up and down in turn


def expectation(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average (rows, nodes) terms. A mean that nodes of no real weight carry does not exist, and is infinite."""
    total, far = np.vecdot(terms, weights), np.vecdot(terms, weights * (weights < 1e-12))
    diverges = np.abs(far) > 0.05 * np.vecdot(np.abs(terms), weights)
    return np.asarray(np.where(diverges, np.copysign(np.inf, far), total))
