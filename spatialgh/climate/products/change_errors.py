"""The errors of a contrast between years: from the weather, from the steps' sizes, and from steps that were missed.

Smoothing averages out what is a station's own. What neighbours share it takes for climate, so that is kept apart.
"""

import numpy as np

from spatialgh.climate.breaks.detection import Breaks, shares_before

MOST_REGIONS = 30
DRIFT_YEARS = 5

type Neighbours = dict[int, np.ndarray]
"""For each station that counts, its neighbours that do, the best first."""


def of_weather(
    residuals: np.ndarray, weights: np.ndarray, neighbours: Neighbours, tied: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The covariance from a station's own weather, in the entries that are `tied`, and from what all share.

    `residuals` are (stations, years, coefficients), and `weights` are the contrast's on the years.
    """
    total, gaps = _covariance(residuals[list(neighbours)], weights), _gaps(residuals, neighbours)
    own = _covariance(gaps, weights) / 2 if len(gaps) else total / 100
    share = np.clip(np.diag(own) / np.diag(total), 0.01, 1)
    gain = np.sqrt(share * np.diag(total) / np.diag(own))
    return own * np.outer(gain, gain) * tied, total * np.sqrt(np.outer(1 - share, 1 - share))


def of_steps(
    breaks: Breaks, quantity: str, weights: np.ndarray, neighbours: Neighbours
) -> tuple[dict[int, float], float]:
    """The variance at each station, and that of the mean over a typical station and its neighbours."""
    sizes, months, stations = breaks.sizes[quantity], np.repeat(weights, 12) / 12, list(neighbours)
    loads = [shares @ months for shares in shares_before(breaks.table, len(sizes.starts) - 1, len(months))]
    regions = ({station, *neighbours[station]} for station in stations[:: -(-len(stations) // MOST_REGIONS)])
    regional = [sizes.variance([load * (s in own) / len(own) for s, load in enumerate(loads)]) for own in regions]
    return {s: float(loads[s] @ sizes.covariance(s) @ loads[s]) for s in stations}, float(np.mean(regional))


def of_missed_steps(levels: np.ndarray, weights: np.ndarray, neighbours: Neighbours) -> float:
    """The variance of the mean over a station and its neighbours, from adjusted (stations, years) levels.

    Steps that are too small to find make each record a random walk. Its pace shows in how neighbours drift apart,
    and no comparison can take out the mean of their walks.
    """
    gaps = _gaps(levels, neighbours)
    near, far = (np.ma.masked_invalid((gaps[:, lag:] - gaps[:, :-lag]) ** 2) for lag in (1, DRIFT_YEARS))
    if not (near.count() and far.count()):
        return 0.0
    pace = max(far.mean() - near.mean(), 0) / (2 * (DRIFT_YEARS - 1))
    return float(pace * (np.cumsum(weights) ** 2).sum() * np.mean([1 / (1 + len(own)) for own in neighbours.values()]))


def _gaps(values: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """Each station's values less its best neighbour's."""
    pairs = np.array([(station, own[0]) for station, own in neighbours.items() if len(own)], int).reshape(-1, 2)
    return values[pairs[:, 0]] - values[pairs[:, 1]]


def _covariance(series: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the contrast of (n, years, coefficients) noise, with an allowance for its persistence."""
    flat, count = series.reshape(-1, series.shape[2]), len(series) * (len(weights) - 2)
    persistence = (series[:, 1:] * series[:, :-1]).sum((0, 1)) / ((flat**2).sum(0) + 1e-12) + 2 / len(weights)
    factors = np.sqrt((1 + persistence.clip(0, 0.6)) / (1 - persistence.clip(0, 0.6)))
    return flat.T @ flat / count * (weights @ weights) * np.outer(factors, factors) + 1e-10 * np.eye(len(factors))
