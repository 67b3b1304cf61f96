"""Parameters that the data say little about, and terms that the data show nothing of."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from spatialgh.language.priors import OuterParameter
from spatialgh.results.checks.estimate import Estimate
from spatialgh.results.checks.findings import Finding, Note
from spatialgh.results.checks.priors import share_below
from spatialgh.sparse import Design


def identification(estimate: Estimate) -> Iterator[Finding]:
    """A wide posterior is no fault, so these are notes, unless a term is wholly absent."""
    layout, covariance = estimate.resolved.layout, estimate.outer_covariance
    for key, block in layout.blocks.items():
        loose = [parameter.name for parameter in block.outer if parameter.shown and estimate.is_loose(parameter)]
        if isinstance(block.sd, OuterParameter) and block.sd.name in loose:
            # A curve that the data leave flat is a usual answer.
            absent = (
                not layout.terms[key].smooth
                and share_below(estimate, block.sd) < 0.15
                and _signal(estimate, key) < 0.02
            )
            yield (Finding if absent else Note)(
                block.name,
                f"The data {'show nothing of it, and cannot' if absent else 'can hardly'} tell its sd from 0.",
                "Leave the term out, unless you want its prior uncertainty in the predictions.",
            )
        elif loose:
            yield Note(loose[0], "The data say little about it.", "Fix it, or give it a prior that you believe.")
    for i, j in itertools.combinations(range(len(covariance)), 2):
        if covariance[i, j] ** 2 > 0.98**2 * covariance[i, i] * covariance[j, j]:
            yield Note(
                f"{layout.outer[i].name} and {layout.outer[j].name}",
                "The data settle a combination of the two far better than either.",
                "Fix one of them if you need the other. Predictions near the data are not harmed.",
            )


def _signal(estimate: Estimate, key: str) -> float:
    """Return the variance of a term's posterior mean over the rows, against its mean posterior variance there."""
    resolved, layout = estimate.resolved, estimate.resolved.layout
    users = (part for part in resolved.likelihoods if part.predictors.touching(layout.mask([key])))
    if not (parts := [layout.blocks[key].design(part.table) for part in users]):
        return np.inf
    design = sparse.csr_array(sparse.vstack(parts) @ layout.raw_values(key)[:, : layout.size])
    variances = Design([design]).on(resolved.pattern).covariances(estimate.covariance)
    return np.var(design @ estimate.latent) / variances.mean()
