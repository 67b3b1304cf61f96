"""Values that the fitted family does not account for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import stats

from spatialgh.errors import InputError
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.observed import PointProcess
from spatialgh.results.checks.findings import Finding
from spatialgh.results.outcome_distributions import OutcomeDistributions
from spatialgh.results.predictor_posterior import PredictorPosterior


def residuals(posterior: GaussianPosterior) -> Iterator[Finding]:
    """Find values in the far tails of their fitted distributions."""
    resolved = posterior.resolved
    for likelihood, design in zip(resolved.likelihoods, resolved.designs, strict=True):
        if isinstance(resolved.model[likelihood.name], PointProcess) or likelihood.form.private:
            continue
        eta = PredictorPosterior.of(posterior, likelihood.predictors, design)
        outcomes = OutcomeDistributions(likelihood.form, replace(eta, covariance=0 * eta.covariance))
        y = likelihood.record["y"]
        try:
            below = outcomes.cdf(likelihood.record.get("high", y))
            above = 1 - outcomes.cdf(likelihood.record.get("low", y - outcomes.discrete))
        except InputError:  # the family has no CDF
            continue
        tails = np.minimum(below, above)
        far = tails < 1e-3
        if stats.poisson.sf(far.sum() - 1, 2e-3 * len(y)) > 1e-4:
            far = tails < 1e-5 / len(y)
        if far.any():
            yield Finding(
                likelihood.name,
                f"Values lie too far out for {likelihood.form.family.__name__}, in {likelihood.table.name_rows(far)}.",
                "Check them for errors. If they are real, let the scale vary, or use a family with wider "
                "tails: sg.TukeyGH or dist.StudentT for a normal, dist.NegativeBinomial2 for a Poisson.",
            )
