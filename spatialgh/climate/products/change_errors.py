"""The errors of a contrast between years: from the weather, from the steps' sizes, and from steps that were missed.

Smoothing averages out what is a station's own. What neighbours share it takes for climate, so that is kept apart.
"""

import numpy as np

from spatialgh.climate.breaks.detection import Breaks, shares_before

MOST_REGIONS = 30
DRIFT_YEARS = 5

type Neighbours = dict[int, np.ndarray]
"""Each station that counts has the rows of its neighbours that do, the best first."""


def of_weather(
    residuals: np.ndarray, weights: np.ndarray, neighbours: Neighbours, coupled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariance from a station's own weather, in the entries that are `coupled`, and from what all share.

    `residuals` are (stations, years, coefficients), and `weights` are the contrast's on the years.
    """
    total, gaps = _covariance(residuals[list(neighbours)], weights), _gaps(residuals, neighbours)
    unshared = _covariance(gaps, weights) / 2 if len(gaps) else total / 100
    share = np.clip(np.diag(unshared) / np.diag(total), 0.01, 1)
    gain = np.sqrt(share * np.diag(total) / np.diag(unshared))
    return unshared * np.outer(gain, gain) * coupled, total * np.sqrt(np.outer(1 - share, 1 - share))


def of_steps(breaks: Breaks, name: str, weights: np.ndarray, neighbours: Neighbours) -> tuple[dict[int, float], float]:
    """Return the variance at each station, and that of the mean over a typical station and its neighbours."""
    sizes, months, stations = breaks.sizes[name], np.repeat(weights, 12) / 12, list(neighbours)
    loads = [shares @ months for shares in shares_before(breaks.table, len(sizes.starts) - 1, len(months))]
    regions = ({station, *neighbours[station]} for station in stations[:: -(-len(stations) // MOST_REGIONS)])
    regional = [sizes.variance([load * (s in near) / len(near) for s, load in enumerate(loads)]) for near in regions]
    return {s: float(loads[s] @ sizes.covariance(s) @ loads[s]) for s in stations}, float(np.mean(regional))


def of_missed_steps(levels: np.ndarray, weights: np.ndarray, neighbours: Neighbours) -> float:
    """Return the variance of the mean over a station and its neighbours, from adjusted (stations, years) levels.

    Steps that are too small to find make each record a random walk. Its pace shows in how neighbours drift apart,
    and no comparison can take out the mean of their walks.
    """
    gaps = _gaps(levels, neighbours)
    near, far = (np.ma.masked_invalid((gaps[:, lag:] - gaps[:, :-lag]) ** 2) for lag in (1, DRIFT_YEARS))
    if not (near.count() and far.count()):
        return 0.0
    pace = max(far.mean() - near.mean(), 0) / (2 * (DRIFT_YEARS - 1))
    of_one_record = pace * (np.cumsum(weights) ** 2).sum()
    return float(np.mean([of_one_record / (1 + len(rows)) for rows in neighbours.values()]))


def _gaps(values: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """Return each station's values less its best neighbour's."""
    pairs = np.array([(station, near[0]) for station, near in neighbours.items() if len(near)], int).reshape(-1, 2)
    return values[pairs[:, 0]] - values[pairs[:, 1]]


def _covariance(series: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the covariance of the contrast of (n, years, coefficients) noise, allowing for its persistence."""
    flat, count = series.reshape(-1, series.shape[2]), len(series) * (len(weights) - 2)
    persistence = (series[:, 1:] * series[:, :-1]).sum((0, 1)) / ((flat**2).sum(0) + 1e-12) + 2 / len(weights)
    factors = np.sqrt((1 + persistence.clip(0, 0.6)) / (1 - persistence.clip(0, 0.6)))
    return flat.T @ flat / count * (weights @ weights) * np.outer(factors, factors) + 1e-10 * np.eye(len(factors))
