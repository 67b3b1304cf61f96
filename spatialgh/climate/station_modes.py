"""Step one: each station's seasonal coefficients, as if its days were independent. All move together."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.special import ndtr

from spatialgh.climate.daily import Cells, Daily
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS, pentad_numbers
from spatialgh.compiled import in_batches
from spatialgh.distributions.special import normal_log_pdf, trapezoid
from spatialgh.language.waves import harmonics

BATCH = 32_768
MOST_STEPS = 150
TOLERANCE = 0.02  # of the squared distance from the mode, in standard errors for independent days
LONGEST_STEP = 4.0  # in typical differences between stations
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

    def __call__(self, stations: np.ndarray, coefficients: np.ndarray, outer: bool) -> tuple[Any, ...]:
        """Log likelihoods and gradients, and if `outer` the sums of the scores' outer products."""
        marginal, cells, count = (self.marginal, [self.cells[station] for station in stations], self.marginal.count)
        group = np.concatenate([index * PENTADS + own.pentad for index, own in enumerate(cells)])
        low, high, counts = (np.concatenate([getattr(c, name) for c in cells]) for name in ("low", "high", "counts"))
        values, scores = scored(marginal, marginal.at(padded(marginal, coefficients), PENTAD_PHASES), group, low, high)

        def total(terms: np.ndarray) -> np.ndarray:
            return np.bincount(group, terms, len(cells) * PENTADS).reshape(-1, PENTADS)

        weighted, size = scores * counts, coefficients.shape[1]
        sums = np.array([total(row) for row in weighted])
        gradients = np.einsum("dsp,pd->sd", sums[marginal.owner[:size]], marginal.waves(PENTAD_PHASES)[:, :size])
        products = np.zeros((len(cells), PENTADS, count, count))
        for i, j in zip(*np.tril_indices(count * outer), strict=True):
            products[..., i, j] = products[..., j, i] = total(weighted[i] * scores[j])
        return (total(values * counts).sum(1), gradients, in_coefficients(marginal, products) if outer else None)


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

    floor = 0.1 * y.std() + 0.05
    median = smoothed(np.log(np.maximum(y, floor)) if marginal.positive else y, marginal.parameters[0].order)
    centre = harmonics(PENTAD_PHASES, marginal.parameters[0].order) @ median
    distances = np.abs(y - (np.exp(centre) if marginal.positive else centre)[pentad]) / 0.6745
    spread = max(float(np.median(distances)), floor)
    coefficients = np.where(
        marginal.harmonic == 0, np.array([p.normal for p in marginal.parameters])[marginal.owner], 0
    )
    coefficients[marginal.owner == 0] = median
    coefficients[np.argmax(marginal.owner == 1)] = np.log(spread)
    return coefficients[marginal.owner < marginal.count], spread


def find_modes(
    likelihoods: Likelihoods, start: np.ndarray, centre: np.ndarray, precision: np.ndarray, tolerance: float = TOLERANCE
) -> tuple[np.ndarray, np.ndarray]:
    """Each station's mode under a normal prior, and whether it was reached.

    The first steps take the curvature from the scores' outer products, and the later ones update it by BFGS.
    """
    stations, modes = np.arange(len(start)), start.copy()

    def posterior(which: np.ndarray, at: np.ndarray, outer: bool) -> tuple[Any, ...]:
        values, gradients, curvatures = likelihoods(which, at, outer)
        pull = np.matvec(precision[which], at - centre[which])
        values = np.where(np.isfinite(gradients).all(1), values - np.vecdot(pull, at - centre[which]) / 2, -np.inf)
        return values, gradients - pull, curvatures + precision[which] if outer else None

    value, gradient, curvature = posterior(stations, modes, True)
    length, converged, active = np.ones(len(start)), np.zeros(len(start), bool), stations[np.isfinite(value)]
    for iteration in range(MOST_STEPS):
        step = np.linalg.solve(curvature[active], gradient[active, :, None])[..., 0]
        decrement = np.vecdot(step, gradient[active])
        # Where a bounded tail ends on a value the likelihood has a ridge, and only tiny steps still gain.
        converged[active] = (decrement < tolerance) | ((length[active] < 1e-3) & (decrement < 2))
        going = ~converged[active]
        if not going.any():
            break
        reach = np.abs(step / likelihoods.marginal.typical[: step.shape[1]]).max(1) / LONGEST_STEP
        active, step = active[going], (step * (length[active] / np.maximum(reach, 1))[:, None])[going]
        refresh = iteration < 4 or iteration % 12 == 0
        new_value, new_gradient, new_curvature = posterior(active, modes[active] + step, refresh)
        better = new_value > value[active]
        change = np.nan_to_num(gradient[active] - new_gradient) * np.isfinite(new_value)[:, None]
        if refresh:
            curvature[active[better]] = new_curvature[better]
        else:
            curvature[active] = _bfgs(curvature[active], step, change)
        length[active] = np.where(better, np.minimum(3 * length[active], 1), length[active] / 3)
        moved = active[better]
        modes[moved], value[moved], gradient[moved] = (
            modes[moved] + step[better],
            new_value[better],
            new_gradient[better],
        )
    return modes, converged


def _bfgs(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The update with Powell's damping, which keeps each matrix positive definite."""
    expected = np.matvec(curvature, step)
    own, seen = np.vecdot(step, expected)[:, None], np.vecdot(step, change)[:, None]
    share = 0.8 * own / np.maximum(own - seen, 0.8 * own)
    change = share * change + (1 - share) * expected
    gained = change[:, :, None] * (change / np.vecdot(step, change)[:, None])[:, None]
    return curvature + gained - expected[:, :, None] * (expected / own)[:, None]


def hermite(scores: np.ndarray, first: int = 1) -> np.ndarray:
    """(..., HERMITE_ORDERS) orthonormal Hermite polynomials of normal scores, from the order `first`."""
    norms = np.sqrt(np.cumprod([1, *range(1, HERMITE_ORDERS + 1)]))
    return (np.polynomial.hermite_e.hermevander(scores, HERMITE_ORDERS) / norms)[..., first : first + HERMITE_ORDERS]


def expected_scores(marginal: Marginal, links: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One day's Fisher information, (groups, K, K), and its score's Hermite coefficients, (groups, K, orders)."""
    ends = np.pad(
        np.maximum(edges, 0.05) if marginal.positive else edges, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf)
    )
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
    middle = np.where(np.isfinite(cells.low), (cells.low + cells.high) / 2, cells.high)
    apart = 1e4 * np.arange(PENTADS)[:, None]  # one increasing table serves all pentads
    within = np.clip(middle, edges[cells.pentad, 0], edges[cells.pentad, -1]) + apart[cells.pentad, 0]
    scores = np.full(length, np.nan)
    scores[cells.present] = np.interp(within, (edges + apart).ravel(), np.tile(SCORE_EDGES[1:-1], PENTADS))[
        cells.cell_of
    ]
    return scores
