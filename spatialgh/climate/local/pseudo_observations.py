"""Step one's result: each station's record as one Gaussian observation of its seasonal coefficients.

A likelihood that takes days as independent is far too sure. So its Fisher information I is replaced by the sandwich
I J^-1 I, where J is the variance of its score under the real dependence between days.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from spatialgh.climate.daily import Daily
from spatialgh.climate.local.dependence import pentad_counts
from spatialgh.climate.local.estimates import StationEstimate, weak_precision
from spatialgh.climate.local.sampling_error import SamplingError
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.storage.kinds import stored

MOST_SAMPLED = 100  # records that the shared error is averaged over
LEAST_RATIO = 0.1  # of the score's variance to that for independent days


@stored("pseudo_observations")
@dataclass(frozen=True, eq=False)
class PseudoObservations:
    """Each station's log likelihood of its coefficients x is x' information_vector - x' precision x / 2.

    That counts only the error that smoothing can average out. The error from the period's weather is common to
    neighbours, so it is kept apart, with the covariance `shared`.
    """

    precision: np.ndarray
    information_vector: np.ndarray
    shared: np.ndarray
    days: np.ndarray  # of all stations, in each pentad

    @classmethod
    def of(
        cls, marginal: SeasonalMarginal, daily: Daily, points: np.ndarray, estimates: list[StationEstimate], alone: bool
    ) -> PseudoObservations:
        """Correct the estimates of the stations at `points`.

        Their likelihoods are expanded around each station's mode if `alone`, and otherwise around smoothed values.
        """
        error = SamplingError.of(marginal, daily, points, estimates)
        longest = np.flatnonzero(error.coverage >= 0.9 * error.coverage.max())
        sampled = longest[:: -(-len(longest) // MOST_SAMPLED)]
        precisions, vectors, shared = [], [], []
        for station, estimate in enumerate(estimates):
            precision, vector, loadings = _corrected(marginal, estimate, error, station, alone)
            if station in sampled:
                shared.append(np.tensordot(error.common, error.score_variances(station, loadings)[1], 1))
            precision, vector = _with_step_variance(marginal, estimate, precision, vector)
            precisions.append(linalg.block_diag(precision, estimate.persistence[0]))
            vectors.append(np.append(vector, estimate.persistence[1]))
        covariance = np.pad(np.mean(shared, axis=0), (0, len(marginal.owner) - marginal.size))
        days = pentad_counts(daily.days, error.present.sum(0)).sum(0)
        return cls(np.array(precisions), np.array(vectors), covariance, days)


def _corrected(
    marginal: SeasonalMarginal, estimate: StationEstimate, error: SamplingError, station: int, alone: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a station's precision and information vector, and how each day's Hermite polynomials move its estimate."""
    likelihood, weak = estimate.likelihood, weak_precision(marginal)
    keeps_prior = np.array([parameter.keeps_prior for parameter in marginal.parameters])[marginal.owner[: len(weak)]]
    information = likelihood.information + weak * keeps_prior
    variance = information + error.unshared_variance(station, likelihood.hermite)
    ratios, axes = linalg.eigh(variance, information + 1e-6 * weak)
    gain = information @ (axes / np.maximum(ratios, LEAST_RATIO)) @ axes.T  # I J^-1

    # The score gains the priors that stay in the fit.
    score = likelihood.score + (weak * keeps_prior) @ (estimate.prior_mean - likelihood.coefficients)
    # It loses the anomaly of the record's years from the whole period.
    anomaly = error.anomaly_sums(station)
    score -= anomaly @ likelihood.hermite[0]
    # The weather that the seasonal cycle followed is given back to the spread about that cycle.
    absorbed = error.absorbed[station] * (1 if alone else error.coverage[station])
    score += information @ marginal.level_slopes(likelihood.coefficients, 1, relative=True) * np.log1p(absorbed) / 2

    # The record's seasonal mean is a second observation.
    mean = likelihood.mean
    mean_precision, mean_gain = mean.observation(error.present[station].mean(), error.explained[station])
    precision = gain @ information + mean_precision
    gradient = gain @ score + mean_gain @ (mean.departures - mean.sds * anomaly)

    loadings = likelihood.hermite @ gain.T
    loadings[0] += (mean_gain * mean.sds).T
    return precision, precision @ likelihood.coefficients + gradient, loadings @ np.linalg.inv(precision + weak)


def _with_step_variance(
    marginal: SeasonalMarginal, estimate: StationEstimate, precision: np.ndarray, vector: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add the error of the adjustment for breaks. It moves the centre, and also the spread if breaks multiply."""
    moved, at = (0, 1) if marginal.multiplicative else (0,), estimate.likelihood.coefficients
    direction = np.sum([marginal.level_slopes(at, parameter, marginal.multiplicative) for parameter in moved], axis=0)
    inflation = np.eye(len(vector)) + estimate.step_variance * np.outer(precision @ direction, direction)
    precision = np.linalg.solve(inflation, precision)
    return (precision + precision.T) / 2, np.linalg.solve(inflation, vector)
