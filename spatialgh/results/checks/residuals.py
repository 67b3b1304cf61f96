"""Values that the fitted family does not account for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy  # It loads `stats`, which is slow to import, on first use.

from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.trees import predictors_in
from spatialgh.errors import InputError
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.observed import PointProcess
from spatialgh.results.checks.findings import Finding
from spatialgh.results.outcome_distributions import OutcomeDistributions
from spatialgh.results.predictor_posterior import PredictorPosterior

RARE = 1e-3


def residuals(posterior: GaussianPosterior) -> Iterator[Finding]:
    """Find values in the far tails of their fitted distributions."""
    resolved = posterior.resolved
    for likelihood, design in zip(resolved.likelihoods, resolved.designs, strict=True):
        if isinstance(resolved.model[likelihood.name], PointProcess) or likelihood.form.private:
            continue
        eta = PredictorPosterior.of(posterior, likelihood.predictors, design)
        try:
            tails = _tails(likelihood, replace(eta, covariance=0 * eta.covariance), slice(None))
        except InputError:  # the family has no CDF
            continue
        tails[likelihood.weights == 0] = 0.5
        if _too_far(tails).any():  # a row may lie even beyond a bound at the mean of a location that is uncertain
            rows = np.flatnonzero(tails < RARE)
            moves = np.isin(np.arange(eta.mean.shape[1]), list(predictors_in(likelihood.form.centre)))
            blurred = replace(eta, covariance=eta.covariance * np.outer(moves, moves))
            tails[rows] = _tails(likelihood, blurred.take(rows), rows)
        if (far := _too_far(tails)).any():
            discrete = resolved.model[likelihood.name].discrete
            wider = "dist.NegativeBinomial2 or dist.BetaBinomial" if discrete else "sg.TukeyGH or dist.StudentT"
            yield Finding(
                likelihood.name,
                f"Values lie too far out for {likelihood.form.family.__name__}, in {likelihood.table.name_rows(far)}.",
                "Check them for errors. If they are real, let the spread vary, or use a family with wider tails, "
                f"such as {wider}.",
            )


def _tails(likelihood: Likelihood, eta: PredictorPosterior, rows: np.ndarray | slice) -> np.ndarray:
    """Return the probability of each value or of one further out, on its nearer side."""
    outcomes, record = OutcomeDistributions(likelihood.form, eta), {n: v[rows] for n, v in likelihood.record.items()}
    below = outcomes.cdf(record.get("high", record["y"]))
    return np.minimum(below, 1 - outcomes.cdf(record.get("low", record["y"] - outcomes.discrete)))


def _too_far(tails: np.ndarray) -> np.ndarray:
    """Mark the rare values if there are too many of them, and otherwise those that could hardly occur at all."""
    too_many = scipy.stats.poisson.sf(np.sum(tails < RARE) - 1, 2 * RARE * len(tails)) <= 1e-4
    return tails < (RARE if too_many else 1e-5 / len(tails))
