"""The checks that a fit goes through."""

from spatialgh.inference.degeneracies import degeneracies
from spatialgh.inference.mcmc.sample import SampledPosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.results.checks.approximation import fixed_at_mode, importance, meshes, own_doubts
from spatialgh.results.checks.chains import chains
from spatialgh.results.checks.confounding import confounding, repeated_groups
from spatialgh.results.checks.estimate import Estimate
from spatialgh.results.checks.findings import Check, Finding, Note
from spatialgh.results.checks.identification import identification
from spatialgh.results.checks.priors import priors
from spatialgh.results.checks.residuals import residuals
from spatialgh.results.checks.separation import separation
from spatialgh.results.checks.simpler import simpler


def check(posterior: GaussianPosterior, sample: SampledPosterior | None) -> Check:
    measures, found = chains(sample) if sample else importance(posterior)
    found = [*meshes(posterior), *found]
    if not sample:
        found += [*fixed_at_mode(posterior), *own_doubts(posterior)]
    for column, problem, remedy, harmful in degeneracies(posterior.resolved):
        found.append((Finding if harmful else Note)(column, problem, remedy))
    estimate = Estimate.of(posterior, sample)
    for test in (confounding, repeated_groups, separation, simpler, priors, identification):
        found += test(estimate)
    found += residuals(posterior)
    notes = tuple(item for item in found if isinstance(item, Note))
    return Check(tuple(item for item in found if item not in notes), measures, notes)
