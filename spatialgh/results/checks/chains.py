"""Whether NUTS's chains can be trusted."""

from spatialgh.errors import listed
from spatialgh.inference.mcmc.sample import SampledPosterior, mixing
from spatialgh.results.checks.findings import Finding


def chains(sample: SampledPosterior) -> tuple[dict[str, float], list[Finding]]:
    r_hats, sizes = {}, {}
    for name, values in sample.watched().items():
        r_hats[name], sizes[name] = mixing(values)
    measures = {
        "r_hat": max(r_hats.values(), default=1.0),
        "ess": min(sizes.values(), default=len(sample)),
        "divergences": sample.divergences,
    }
    findings = []
    if slow := [name for name in sizes if r_hats[name] > 1.02 or sizes[name] < 200]:
        problem = "The chains mix slowly: R-hat is up to {r_hat:.3f}, with {ess:.0f} effective draws."
        remedy = "Ask for more draws, above all for the ends of intervals."
        findings.append(Finding(listed(slow), problem.format(**measures), remedy))
    if count := sample.divergences:
        problem = f"{count:,} of {len(sample):,} transitions diverged, so part of the posterior may be missed."
        findings.append(Finding("NUTS", problem, "A few are usual at a bounded tail. Otherwise use firmer priors."))
    return measures, findings
