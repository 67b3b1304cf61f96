"""The search for each station's most probable coefficients. Many stations take their steps together."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from spatialgh.climate.daily import Daily
from spatialgh.climate.local.likelihoods import Likelihoods
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS, frequencies, pentad_numbers, ridge_regression
from spatialgh.cluster import in_threads
from spatialgh.inference.optimiser import BFGS, Optimum, Point, Trial, run_together
from spatialgh.language.links import Link
from spatialgh.language.waves import harmonics

TOLERANCE = 0.02  # of the squared distance from the mode, in standard errors for independent days
LONGEST_STEP, RENEWAL_DISTANCE = 2.0, 0.3  # in typical differences between stations


def first_guess(marginal: SeasonalMarginal, daily: Daily, station: int) -> tuple[np.ndarray, float]:
    """Return coefficients that follow the medians of a station's pentads, and its usual spread about them."""
    present = np.isfinite(daily.values[station])
    y, pentad = daily.values[station, present], pentad_numbers(daily.days[present]) % PENTADS
    counts = np.bincount(pentad, minlength=PENTADS)
    middles = np.minimum(np.cumsum(counts) - (counts + 1) // 2, len(y) - 1)
    medians = y[np.lexsort((y, pentad))][middles]

    link, order = Link(marginal.parameters[0].link), marginal.parameters[0].harmonics
    floor, waves = 0.1 * y.std() + 0.05 * marginal.scale, harmonics(PENTAD_PHASES, order)
    if not np.isfinite(link.raw(0.0)):  # The link reaches only positive values.
        medians = np.maximum(medians, floor)
    centre = ridge_regression(waves, link.inverse(medians), frequencies(order) ** 4.0, counts)
    spread = max(float(np.median(np.abs(y - link.value(waves @ centre)[pentad]))) / 0.6745, floor)

    coefficients = np.array([p.start for p in marginal.parameters])[marginal.owner] * (marginal.harmonic == 0)
    coefficients[: len(centre) + 1] = *centre, Link(marginal.parameters[1].link).raw(spread)
    return coefficients[: marginal.size], spread


def find_modes(
    likelihoods: Likelihoods, start: np.ndarray, centre: np.ndarray, precision: np.ndarray, tolerance: float = TOLERANCE
) -> tuple[np.ndarray, np.ndarray]:
    """Return each station's mode under a normal prior, and whether it was reached."""
    unit = likelihoods.marginal.typical[: start.shape[1]]  # the searches count in these

    def evaluate(stations: np.ndarray, at: np.ndarray) -> list[Point | None]:
        values, gradients, scores = likelihoods(stations, at)
        prior_slopes = np.matvec(precision[stations], centre[stations] - at)
        values += np.vecdot(prior_slopes, at - centre[stations]) / 2
        points = map(Point, at / unit, values, (gradients + prior_slopes) * unit, scores, strict=True)
        return [point if np.isfinite(point.value + point.gradient.sum()) else None for point in points]

    def covariance(station: int, point: Point) -> np.ndarray:
        curvature = likelihoods.information(station, point.detail) + precision[station]
        return np.linalg.inv(curvature * np.outer(unit, unit))

    def next_trials(trials: dict[int, Trial]) -> list[Point | None]:
        return evaluate(np.array(list(trials)), unit * [position for _, position in trials.values()])

    # Where a bounded tail ends on a value the likelihood has a ridge, on which a search stalls.
    settings = BFGS(tolerance, stalled_tolerance=2.0, longest_step=LONGEST_STEP, renewal_distance=RENEWAL_DISTANCE)

    def search(stations: np.ndarray) -> Iterable[tuple[int, Optimum]]:
        firsts = zip(stations.tolist(), evaluate(stations, start[stations]), strict=True)
        searches = {row: settings.search(first, partial(covariance, row)) for row, first in firsts if first}
        return run_together(searches, next_trials).items()

    modes, converged = start.copy(), np.zeros(len(start), bool)
    halves = [np.arange(first, len(start), 2) for first in range(min(2, len(start)))]
    for station, optimum in in_threads(search, halves):
        modes[station], converged[station] = optimum.point.position * unit, optimum.converged
    return modes, converged
