"""The checks that a fit goes through."""

from dataclasses import replace

import numpy as np

from spatialgh.inference.mcmc.sample import SampledPosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.results.checks.approximation import fixed_at_mode, importance, meshes, skewness
from spatialgh.results.checks.chains import chains
from spatialgh.results.checks.findings import Check
from spatialgh.results.checks.identification import identification
from spatialgh.results.checks.priors import priors
from spatialgh.results.checks.residuals import residuals


def check(posterior: GaussianPosterior, sample: SampledPosterior | None) -> Check:
    if sample:
        measures, findings = chains(sample)
        if sample.outer.size:  # the other tests then see the sampled outer parameters
            outer = np.concatenate(sample.outer)
            moved = replace(posterior, outer_mean=outer.mean(0), outer_covariance=np.atleast_2d(np.cov(outer.T)))
            findings += [*priors(moved), *identification(moved)]
    else:
        measures, findings = importance(posterior)
        for test in (priors, identification, fixed_at_mode, skewness):
            findings += test(posterior)
    return Check((*meshes(posterior), *findings, *residuals(posterior)), measures)
