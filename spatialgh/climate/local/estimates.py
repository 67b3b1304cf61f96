"""What each station's record says by itself, before its neighbours are consulted."""

from typing import NamedTuple

import numpy as np

from spatialgh.climate.daily import Cells, Daily
from spatialgh.climate.local import anomalies, dependence
from spatialgh.climate.local.likelihoods import Likelihoods, in_coefficients, scored
from spatialgh.climate.local.means import SeasonalMean
from spatialgh.climate.local.modes import find_modes, first_guess
from spatialgh.climate.local.normal_scores import normal_scores, quantile_table, score_moments
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.months import Calendar
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS, seasonal_slope
from spatialgh.compiled import chunks

GROUP = 128  # stations that are fitted together
PRIOR_WIDTH = 3.0  # in typical differences between stations


class QuadraticLikelihood(NamedTuple):
    """A station's log likelihood to second order around some coefficients, as if its days were independent."""

    coefficients: np.ndarray
    score: np.ndarray
    information: np.ndarray  # Fisher's
    hermite: np.ndarray  # (orders, pentads, coefficients): a day's score in Hermite polynomials of its normal score
    mean: SeasonalMean


class StationEstimate(NamedTuple):
    """One station's likelihood, and the statistics of its normal scores that show how its days depend on others."""

    likelihood: QuadraticLikelihood
    prior_mean: np.ndarray
    cell_width: float
    lag_sums: np.ndarray
    monthly: np.ndarray  # (years, 12) means
    persistence: tuple[np.ndarray, np.ndarray]  # its precision and information vector
    step_variance: float = 0.0  # of what was added to its level to take out its breaks


def fit_group(marginal: SeasonalMarginal, daily: Daily, shape: np.ndarray | None) -> dict[int, StationEstimate]:
    """Return, by row, the estimates that converged. The prior of the shapes is centred on the coefficients `shape`."""
    group = range(len(daily.values))
    guesses, spreads = zip(*(first_guess(marginal, daily, station) for station in group), strict=True)
    widths = np.array(spreads) / 6
    cells = [daily.cells(station, widths[station]) for station in group]
    likelihoods, start = Likelihoods(marginal, cells), np.array(guesses)
    precision = np.broadcast_to(weak_precision(marginal), (len(group), marginal.size, marginal.size))
    rough, calendar, found = start, Calendar(daily.days), {}
    if shape is None:  # Centre it on the longest records, which come first, so that all find the same mode.
        rough = find_modes(likelihoods, start, start, precision, tolerance=30)[0]
        shape = np.median(rough[: (len(group) + 1) // 2], axis=0)
    centre = np.where(marginal.owner[: marginal.size] > 1, shape, start)
    modes, converged = find_modes(likelihoods, rough, centre, precision)
    quadratics, quantiles = _quadratics(marginal, cells, modes, np.matvec(precision, modes - centre))
    for row in np.flatnonzero(converged).tolist():
        z = normal_scores(cells[row], quantiles[row], len(daily.days))
        lag_sums, monthly = dependence.lag_sums(z), calendar.means(z, anomalies.FEWEST_DAYS).reshape(-1, 12)
        # The residual variance is below 1, and longer memory inflates the error by about as much.
        persistence = seasonal_slope(daily.days[1:], z[:-1], z[1:], marginal.parameters[-1].harmonics)
        found[row] = StationEstimate(quadratics[row], centre[row], widths[row], lag_sums, monthly, persistence)
    return found


def compile_likelihood(marginal: SeasonalMarginal) -> None:
    """Compile what `fit_group` will call."""
    links = np.array([parameter.start for parameter in marginal.parameters])[:, None]
    scored(marginal, links, np.zeros(1, int), np.zeros(1), np.ones(1))
    quantile_table(marginal, links)


def expanded_at(
    marginal: SeasonalMarginal, cells: list[Cells], estimates: list[StationEstimate], coefficients: np.ndarray
) -> list[StationEstimate]:
    """Return the same estimates, with their likelihoods expanded around other coefficients."""
    likelihoods, quadratics = Likelihoods(marginal, cells), list[QuadraticLikelihood]()
    for group in chunks(np.arange(len(cells)), GROUP):
        at = coefficients[group, : marginal.size]
        quadratics += _quadratics(marginal, [cells[row] for row in group], at, likelihoods(group, at)[1])[0]
    return [estimate._replace(likelihood=new) for estimate, new in zip(estimates, quadratics, strict=True)]


def weak_precision(marginal: SeasonalMarginal) -> np.ndarray:
    """Return the precision of a prior that only keeps a short record's mode defined."""
    sds = PRIOR_WIDTH * marginal.typical * np.where(marginal.owner < 2, 2, 1)
    return np.diag(sds[: marginal.size] ** -2)


def _quadratics(
    marginal: SeasonalMarginal, cells: list[Cells], coefficients: np.ndarray, scores: np.ndarray
) -> tuple[list[QuadraticLikelihood], np.ndarray]:
    """Return each station's likelihood around its coefficients, and its (pentads, nodes) quantiles there."""
    links, size = marginal.at(coefficients, PENTAD_PHASES), marginal.size
    table = quantile_table(marginal, links)
    by_pentad = (table, *score_moments(marginal, links, table))
    quantiles, fisher, hermite = (values.reshape(len(cells), PENTADS, *values.shape[1:]) for values in by_pentad)
    counts = np.array([np.bincount(c.pentad, c.counts, PENTADS) for c in cells])
    information = in_coefficients(marginal, fisher * counts[..., None, None])
    hermite = np.moveaxis(hermite, -1, 1)[..., marginal.owner[:size]] * marginal.pentad_waves
    means = [SeasonalMean.of(marginal, *station) for station in zip(cells, quantiles, hermite, strict=True)]
    return list(map(QuadraticLikelihood, coefficients, scores, information, hermite, means, strict=True)), quantiles
