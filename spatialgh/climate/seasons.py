"""The time of year, as a phase from 0 at the start of January to 1, and regressions on it."""

from dataclasses import dataclass

import numpy as np

from spatialgh.language.waves import DAYS_PER_YEAR, harmonics

PENTADS = 73
PENTAD_PHASES = (np.arange(PENTADS) + 0.5) / PENTADS
MONTH_DAYS = np.array([31, DAYS_PER_YEAR - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def elapsed_years(days: np.ndarray) -> np.ndarray:
    """Return the years since 1970 at the noon of each day."""
    return (days + 0.5) / DAYS_PER_YEAR


def pentad_numbers(days: np.ndarray) -> np.ndarray:
    """Return the number of five-day periods since 1970. Its remainder by PENTADS is the time of year."""
    return np.floor(elapsed_years(days) * PENTADS).astype(int)


def frequencies(order: int) -> np.ndarray:
    """Return the cycles a year of each column of `harmonics`: 0, 1, 1, 2, 2 and so on."""
    return (np.arange(2 * order + 1) + 1) // 2


def ridge_regression(
    waves: np.ndarray, values: np.ndarray, penalty: np.ndarray, weights: float | np.ndarray = 1.0
) -> np.ndarray:
    """Return the coefficients of the columns of `waves`, by least squares with a `penalty` on each one's square."""
    weighted = waves.T * weights
    return np.linalg.solve(weighted @ waves + np.diag(penalty), weighted @ values)


def seasonal_slope(days: np.ndarray, x: np.ndarray, y: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the precision and the information vector of b in y = b(time of year) x + noise of variance 1."""
    paired = np.isfinite(x + y)
    design = harmonics(elapsed_years(days[paired]), order) * x[paired, None]
    return design.T @ design, design.T @ y[paired]


@dataclass(frozen=True, eq=False)
class Periods:
    """Parts of the year. Each is a mixture of its days, by a quadrature with (periods, nodes) phases and weights."""

    dimension: str
    labels: np.ndarray
    phases: np.ndarray
    weights: np.ndarray


def _of_months(dimension: str, labels: list, months: np.ndarray) -> Periods:
    nodes, weights = np.polynomial.legendre.leggauss(3)
    days = np.cumsum(MONTH_DAYS)[:, None] + np.outer(MONTH_DAYS, nodes - 1) / 2
    shares = np.outer(MONTH_DAYS, weights)[months].reshape(len(labels), -1)
    phases = days[months].reshape(len(labels), -1) / DAYS_PER_YEAR
    return Periods(dimension, np.array(labels), phases, shares / shares.sum(1, keepdims=True))


PERIODS = {
    "day": Periods("dayofyear", np.arange(1, 366), (np.arange(365)[:, None] + 0.5) / 365, np.ones((365, 1))),
    "month": _of_months("month", list(range(1, 13)), np.arange(12)),
    "season": _of_months("season", ["DJF", "MAM", "JJA", "SON"], np.arange(-1, 11)),
    "year": _of_months("period", ["year"], np.arange(12)),
}
