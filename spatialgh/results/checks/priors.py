"""Priors that are at odds with the data."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from spatialgh.errors import listed
from spatialgh.language.observed import constant_links
from spatialgh.language.priors import OuterParameter, log_prior
from spatialgh.results.checks.estimate import Estimate
from spatialgh.results.checks.findings import Finding

TAIL = 1e-3


def priors(estimate: Estimate) -> Iterator[Finding]:
    """Find estimates in a far tail of their priors."""
    layout, whole = estimate.resolved.layout, constant_links(estimate.resolved.model)
    names = []
    for key, term in layout.resolved_terms.items():
        if key in estimate.effects and key in layout.slices:  # whose raw values have standard normal priors
            pairs = zip(estimate.effects[key].labels, estimate.latent[layout.slices[key]], strict=True)
            names += [label for label, raw in pairs if abs(raw) > -ndtri(TAIL)]
        for parameter in term.outer:
            pressed = key in estimate.effects and key not in whole and estimate.is_loose(parameter)  # against a bound
            if abs(share_below(estimate, parameter) - 0.5) > 0.5 - TAIL and (pressed or _pulls(estimate, parameter)):
                names.append(parameter.name)
    if names:
        yield Finding(
            listed(names),
            "The estimate lies in the last 0.1% of its prior, which is pulling against the data.",
            "Check the units, and give it a prior that allows such a value.",
        )


def share_below(estimate: Estimate, parameter: OuterParameter) -> float:
    """Return the prior probability below a parameter's estimate, or NaN if the prior has no CDF."""
    raw = float(estimate.outer[estimate.resolved.layout.outer.index(parameter)])
    try:
        return float(parameter.prior.cdf(parameter.prior_link.value(raw)))
    except NotImplementedError:
        return np.nan


def _pulls(estimate: Estimate, parameter: OuterParameter) -> bool:
    """Say whether a prior holds a parameter back, in the tail where it lies.

    It does not where it is flat in the value towards 0, or in the reciprocal towards infinity, as a
    penalised-complexity prior is at its simple end. The log density's slope in the log of the value is then 1 or -1.
    """
    link, raw = parameter.link, estimate.outer[estimate.resolved.layout.outer.index(parameter)]
    logarithmic = link.shift == 0 and (link.name == "log" or (link.name == "logit" and raw < 0))
    return not logarithmic or abs(log_prior([parameter], np.array([raw]))[1][0]) > 1.2
