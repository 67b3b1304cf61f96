"""Step one: each station's seasonal coefficients, as if its days were independent. All move together."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import numpy as np
from scipy.special import ndtr

from spatialgh.climate.daily import Cells, Daily
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS, pentad_numbers
from spatialgh.compiled import in_batches
from spatialgh.distributions.special import normal_log_pdf, trapezoid
from spatialgh.inference.optimiser import BFGS, Point, Trial, run_together
from spatialgh.language.links import Link
from spatialgh.language.waves import harmonics

BATCH = 32_768
TOLERANCE = 0.02  # of the squared distance from the mode, in standard errors for independent days
LONGEST_STEP, RENEWAL_DISTANCE = 2.0, 0.3  # in typical differences between stations
HERMITE_ORDERS = 4
INNER_SCORES = trapezoid(0.25, 3.5)  # with their weights
SCORE_EDGES = np.concatenate([[-np.inf], INNER_SCORES[0], [np.inf]])


@jax.jit(static_argnums=0)
def _scored(marginal: Marginal, links: Any, low: Any, high: Any) -> tuple[jax.Array, jax.Array]:
    values, pull_back = jax.vjp(lambda links: marginal.log_prob_between(links, low, high), links)
    return values, pull_back(np.ones(values.shape))[0]


@jax.jit(static_argnums=0)
def _quantiles(marginal: Marginal, links: Any) -> jax.Array:
    return marginal.distribution(links).icdf(ndtr(SCORE_EDGES[1:-1, None]))


def scored(marginal: Marginal, links: np.ndarray, group: np.ndarray, low: np.ndarray, high: np.ndarray) -> Any:
    """The log probabilities of intervals and their (K, intervals) gradients, each at the links of its group."""
    flat = links[: marginal.count].reshape(marginal.count, -1)
    return in_batches(partial(_scored, marginal), len(low), BATCH, lambda i: (flat[:, group[i]], low[i], high[i]))


def score_edges(marginal: Marginal, links: np.ndarray) -> np.ndarray:
    """(groups, edges) values at the finite normal scores in SCORE_EDGES."""
    flat = links[: marginal.count].reshape(marginal.count, -1)
    return in_batches(partial(_quantiles, marginal), flat.shape[1], 1024, lambda i: (flat[:, i],)).T


def in_coefficients(marginal: Marginal, by_pentad: np.ndarray) -> np.ndarray:
    """Sum (stations, pentads, K, K) matrices in the parameters into one in the coefficients for each station."""
    owner = marginal.owner[marginal.owner < marginal.count]
    waves = marginal.waves(PENTAD_PHASES)[:, : len(owner)]
    rows = [waves[:, owner == k].T @ (by_pentad[:, :, k, owner] * waves) for k in range(marginal.count)]
    return np.concatenate(rows, axis=1)


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """The likelihood of each of some stations, in the coefficients of the distribution's parameters."""

    marginal: Marginal
    cells: list[Cells]

    def __call__(self, stations: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Any]]:
        """Return the log likelihoods, their gradients, and each station's (K, cells) scores."""
        marginal, cells, size = self.marginal, [self.cells[station] for station in stations], coefficients.shape[1]
        group = np.concatenate([index * PENTADS + own.pentad for index, own in enumerate(cells)])
        low, high, counts = (np.concatenate([getattr(c, name) for c in cells]) for name in ("low", "high", "counts"))
        values, scores = scored(marginal, marginal.at(padded(marginal, coefficients), PENTAD_PHASES), group, low, high)

        def total(terms: np.ndarray) -> np.ndarray:
            return np.bincount(group, terms * counts, len(cells) * PENTADS).reshape(-1, PENTADS)

        sums = np.array([total(row) for row in scores])
        gradients = np.einsum("dsp,pd->sd", sums[marginal.owner[:size]], marginal.waves(PENTAD_PHASES)[:, :size])
        return total(values).sum(1), gradients, np.split(scores, np.cumsum([len(c.counts) for c in cells])[:-1], 1)

    def information(self, station: int, scores: np.ndarray) -> np.ndarray:
        """Estimate a station's information from the outer products of its scores."""
        cells, products = self.cells[station], np.zeros((1, PENTADS, len(scores), len(scores)))
        for i, j in combinations_with_replacement(range(len(scores)), 2):
            sums = np.bincount(cells.pentad, cells.counts * scores[i] * scores[j], PENTADS)
            products[..., i, j] = products[..., j, i] = sums
        return in_coefficients(self.marginal, products)[0]


def padded(marginal: Marginal, coefficients: np.ndarray) -> np.ndarray:
    """With zeros for the persistence."""
    return np.pad(coefficients, [(0, 0), (0, len(marginal.owner) - coefficients.shape[1])])


def first_guess(marginal: Marginal, daily: Daily, station: int) -> tuple[np.ndarray, float]:
    """Coefficients from smoothed quantiles of each pentad, and the station's usual spread."""
    present = np.isfinite(daily.values[station])
    y, pentad = daily.values[station, present], pentad_numbers(daily.days[present]) % PENTADS
    counts = np.bincount(pentad, minlength=PENTADS)

    def smoothed(values: np.ndarray, order: int) -> np.ndarray:
        ordered = values[np.lexsort((values, pentad))]
        medians = ordered[np.minimum(np.cumsum(counts) - (counts + 1) // 2, len(y) - 1)]
        waves = harmonics(PENTAD_PHASES, order)
        ridge = np.diag(((np.arange(2 * order + 1) + 1) // 2) ** 4.0)
        return np.linalg.solve(waves.T * counts @ waves + ridge, waves.T * counts @ medians)

    centre, spread_link = marginal.parameters[0], Link(marginal.parameters[1].link)
    floor, link = 0.1 * y.std() + 0.05 * marginal.scale, Link(centre.link)
    median = smoothed(link.inverse(np.maximum(y, floor) if centre.link == "log" else y), centre.harmonics)
    distances = np.abs(y - link.value(harmonics(PENTAD_PHASES, centre.harmonics) @ median)[pentad]) / 0.6745
    spread = max(float(np.median(distances)), floor)
    coefficients = np.array([p.start for p in marginal.parameters])[marginal.owner] * (marginal.harmonic == 0)
    coefficients[marginal.owner == 0] = median
    coefficients[np.argmax(marginal.owner == 1)] = spread_link.raw(spread)
    return coefficients[marginal.owner < marginal.count], spread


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
    firsts = enumerate(evaluate(np.arange(len(start)), start))
    searches = {station: settings.search(first, partial(covariance, station)) for station, first in firsts if first}
    modes, converged = start.copy(), np.zeros(len(start), bool)
    for station, optimum in run_together(searches, next_trials).items():
        modes[station], converged[station] = optimum.point.position * unit, optimum.converged
    return modes, converged


def hermite(scores: np.ndarray, first: int = 1) -> np.ndarray:
    """(..., HERMITE_ORDERS) orthonormal Hermite polynomials of normal scores, from the order `first`."""
    norms = np.sqrt(np.cumprod([1, *range(1, HERMITE_ORDERS + 1)]))
    return (np.polynomial.hermite_e.hermevander(scores, HERMITE_ORDERS) / norms)[..., first : first + HERMITE_ORDERS]


def expected_scores(marginal: Marginal, links: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One day's Fisher information, (groups, K, K), and its score's Hermite coefficients, (groups, K, orders)."""
    inside = np.clip(edges, *(marginal.support + marginal.scale * np.array([0.05, -0.05])))
    ends = np.pad(inside, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    group = np.repeat(np.arange(len(ends)), ends.shape[1] - 1)
    values, scores = scored(marginal, links, group, ends[:, :-1].ravel(), ends[:, 1:].ravel())
    scores = scores.reshape(marginal.count, len(ends), -1).swapaxes(0, 1)
    weighted = scores * np.exp(values).reshape(len(ends), 1, -1)
    # The integral of h_k phi is -h_(k-1) phi / sqrt(k).
    finite, orders = np.clip(SCORE_EDGES, -30, 30), np.arange(HERMITE_ORDERS) + 1
    integrals = -np.diff(hermite(finite, 0) * np.exp(normal_log_pdf(finite))[:, None], axis=0) / np.sqrt(orders)
    return weighted @ scores.swapaxes(1, 2), weighted @ (integrals / np.diff(ndtr(SCORE_EDGES))[:, None])


def normal_scores(cells: Cells, edges: np.ndarray, length: int) -> np.ndarray:
    """A station's days as normal scores within +-3.5, NaN where missing, from its (pentads, edges) quantiles."""
    apart = 2 * np.ptp(edges) * np.arange(PENTADS)[:, None]  # one increasing table serves all pentads
    within = np.clip(cells.middle, edges[cells.pentad, 0], edges[cells.pentad, -1]) + apart[cells.pentad, 0]
    scores = np.full(length, np.nan)
    scores[cells.present] = np.interp(within, (edges + apart).ravel(), np.tile(SCORE_EDGES[1:-1], PENTADS))[
        cells.cell_of
    ]
    return scores
