"""Step one's result: each station's record as a Gaussian likelihood of its seasonal coefficients."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from spatialgh.climate.daily import Cells, Daily
from spatialgh.climate.local import anomalies, dependence
from spatialgh.climate.local.means import SeasonalMean
from spatialgh.climate.local.sampling_error import Weather
from spatialgh.climate.local.station_modes import (
    Likelihoods,
    expected_scores,
    find_modes,
    first_guess,
    in_coefficients,
    normal_scores,
    padded,
    score_edges,
)
from spatialgh.climate.marginals import Marginal
from spatialgh.climate.months import Calendar
from spatialgh.climate.seasons import PENTAD_PHASES, PENTADS
from spatialgh.storage.kinds import stored

GROUP = 128  # stations that are fitted together
MOST_SAMPLED = 100  # records that the shared error is averaged over
LEAST_RATIO = 0.1  # of the score's own variance to that for independent days
PRIOR_WIDTH = 3.0  # in typical differences between stations


@stored("station_summaries")
@dataclass(frozen=True, eq=False)
class Summaries:
    """A station's log likelihood is theta' pull - theta' precision theta / 2.

    That counts the station's own sampling error. The error that comes from the period's weather is common
    to neighbours, so it does not average out; its covariance is `shared`.
    """

    precision: np.ndarray
    pull: np.ndarray
    shared: np.ndarray
    days: np.ndarray  # of all stations, in each pentad


class Expansion(NamedTuple):
    """A station's likelihood around some coefficients, as if its days were independent."""

    coefficients: np.ndarray
    score: np.ndarray
    information: np.ndarray
    hermite: np.ndarray  # (orders, pentads, coefficients): a day's score in Hermite polynomials
    mean: SeasonalMean


class Local(NamedTuple):
    """What is known of one station before its neighbours are consulted."""

    expansion: Expansion
    prior_mean: np.ndarray
    cell_width: float
    lag_sums: np.ndarray
    monthly: np.ndarray
    persistence: tuple[np.ndarray, np.ndarray]
    step_variance: float = 0.0  # of what was added to its level to take out its breaks


def fit_group(marginal: Marginal, daily: Daily, shape: np.ndarray | None) -> dict[int, Local]:
    """By row, the stations whose own fit converged. `shape` has the coefficients that the shape's prior is about."""
    group = range(len(daily.values))
    guesses, spreads = zip(*(first_guess(marginal, daily, station) for station in group), strict=True)
    cells = [daily.cells(station, spread / 6) for station, spread in zip(group, spreads, strict=True)]
    likelihoods, start = Likelihoods(marginal, cells), np.array(guesses)
    precision, is_shape = _prior_precision(marginal, len(group)), marginal.owner[: start.shape[1]] > 1
    rough, found = start, {}
    if shape is None:  # centre it on the longest records, which come first, so that all find the same mode
        rough = find_modes(likelihoods, start, start, precision, tolerance=30)[0]
        shape = np.median(rough[: -(-len(group) // 2)], axis=0)
    centre = np.where(is_shape, shape, start)
    modes, converged = find_modes(likelihoods, rough, centre, precision)
    expansions, edges = _expansions(marginal, cells, modes, np.matvec(precision, modes - centre))
    calendar = Calendar(daily.days)
    for index in np.flatnonzero(converged).tolist():
        z, days = normal_scores(cells[index], edges[index], len(daily.days)), daily.days
        serial = (
            dependence.lag_sums(z),
            calendar.means(z, anomalies.FEWEST_DAYS).reshape(-1, 12),
            dependence.persistence(days, z),
        )
        found[index] = Local(expansions[index], centre[index], spreads[index] / 6, *serial)
    return found


def expanded_at(marginal: Marginal, cells: list[Cells], locals_: list[Local], coefficients: np.ndarray) -> list[Local]:
    """The same stations, with their likelihoods expanded around other coefficients."""
    likelihoods, expansions = Likelihoods(marginal, cells), list[Expansion]()
    for group in np.array_split(np.arange(len(cells)), -(-len(cells) // GROUP)):
        own = coefficients[group][:, marginal.owner < marginal.count]
        expansions += _expansions(marginal, [cells[row] for row in group], own, likelihoods(group, own)[1])[0]
    return [local._replace(expansion=expansion) for local, expansion in zip(locals_, expansions, strict=True)]


def _prior_precision(marginal: Marginal, count: int) -> np.ndarray:
    """A weak prior that keeps a short record's fit defined. Its pull is taken out of the summary again."""
    sd = (PRIOR_WIDTH * marginal.typical * np.where(marginal.owner < 2, 2, 1))[marginal.owner < marginal.count]
    return np.broadcast_to(np.diag(sd**-2), (count, len(sd), len(sd)))


def _expansions(
    marginal: Marginal, cells: list[Cells], modes: np.ndarray, scores: np.ndarray
) -> tuple[list[Expansion], np.ndarray]:
    """With each station's (pentads, edges) quantiles."""
    links = marginal.at(padded(marginal, modes), PENTAD_PHASES)
    edges = score_edges(marginal, links)
    fisher, hermite = (a.reshape(len(cells), PENTADS, *a.shape[1:]) for a in expected_scores(marginal, links, edges))
    counts = np.array([np.bincount(own.pentad, own.counts, PENTADS) for own in cells])
    information = in_coefficients(marginal, fisher * counts[..., None, None])
    size = modes.shape[1]
    hermite = np.moveaxis(hermite, -1, 1)[..., marginal.owner[:size]] * marginal.waves(PENTAD_PHASES)[:, :size]
    edges = edges.reshape(len(cells), PENTADS, -1)
    means = [SeasonalMean.of(marginal, *own) for own in zip(cells, edges, hermite, strict=True)]
    return [Expansion(*own) for own in zip(modes, scores, information, hermite, means, strict=True)], edges


def summarise(marginal: Marginal, daily: Daily, points: np.ndarray, locals_: list[Local], alone: bool) -> Summaries:
    """Tie each record to the period, and replace its information I by I J^-1 I, J being the score's variance.

    `points` are the stations' places in km. The likelihoods are expanded around the stations' own fits if `alone`,
    and otherwise around smoothed ones.
    """
    present = np.isfinite(daily.values)
    coverage = present.sum(1) / present.any(0).sum()
    monthly, lag_sums = np.array([own.monthly for own in locals_]), np.array([own.lag_sums for own in locals_])
    weather = Weather.of(marginal, daily.days, present, points, monthly, lag_sums)
    size, whole = len(locals_[0].prior_mean), len(marginal.owner)
    precision, pull = np.zeros((len(locals_), whole, whole)), np.zeros((len(locals_), whole))
    prior, shared, calendar = _prior_precision(marginal, 1)[0], [], Calendar(daily.days)
    bounded = np.array([parameter.keeps_prior for parameter in marginal.parameters])[marginal.owner[:size]]
    stepped = ((marginal.harmonic == 0) & (marginal.owner <= marginal.multiplicative))[:size]  # what a break moves
    spread = ((marginal.harmonic == 0) & (marginal.owner == 1))[:size]
    longest = np.flatnonzero(coverage >= 0.9 * coverage.max())
    sampled = longest[:: -(-len(longest) // MOST_SAMPLED)]
    for index, local in enumerate(locals_):
        at, explained = local.expansion, weather.explained[index]
        information = at.information + np.diag(np.diag(prior) * bounded)
        added, by_order = weather.score_variances(index, at.hermite)
        removed = weather.common * coverage[index]
        removed[0] += explained * (1 - coverage[index])
        variance = information + added - np.tensordot(removed, by_order, 1)
        ratios, vectors = linalg.eigh(variance, information + 1e-6 * prior)
        gain = information @ (vectors / np.maximum(ratios, LEAST_RATIO)) @ vectors.T
        tie = anomalies.pentad_sums(calendar, present[index], weather.predicted[index])
        held, held_slopes = at.mean.observation(present[index].mean(), explained)
        held_score = held_slopes @ (at.mean.departures - at.mean.sds * tie)
        anchor = prior @ (local.prior_mean - at.coefficients) * bounded
        # The weather that the seasonal cycle follows is missing from the spread about it.
        widening = spread * np.log1p(weather.absorbed[index] * (1 if alone else coverage[index])) / 2
        score = gain @ (at.score + anchor - tie @ at.hermite[0] + information @ widening) + held_score
        own = gain @ information + held
        if index in sampled:
            loadings = at.hermite @ gain.T
            loadings[0] += (held_slopes * at.mean.sds).T
            errors = weather.score_variances(index, loadings @ np.linalg.inv(own + prior))[1]
            shared.append(np.tensordot(weather.common, errors, 1))
        doubt = np.eye(size) + local.step_variance * np.outer(own @ stepped, stepped)
        own, pull[index, :size] = np.linalg.solve(doubt, own), np.linalg.solve(doubt, own @ at.coefficients + score)
        precision[index, :size, :size] = (own + own.T) / 2
        precision[index, size:, size:], pull[index, size:] = local.persistence
    days = dependence.pentad_counts(daily.days, present.sum(0)).sum(0)
    return Summaries(precision, pull, np.pad(np.mean(shared, axis=0), (0, whole - size)), days)
