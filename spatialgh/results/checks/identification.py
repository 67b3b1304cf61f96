"""Parameters that the data say little about."""

import itertools
from collections.abc import Iterator

import numpy as np

from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.priors import OuterParameter
from spatialgh.latent.blocks import Block
from spatialgh.results.checks.findings import Finding


def identification(posterior: GaussianPosterior) -> Iterator[Finding]:
    layout, sds = posterior.resolved.layout, np.sqrt(np.diag(posterior.outer_covariance))
    for block in layout.resolved_terms.values():
        if not isinstance(block, Block):
            continue
        loose = [p.name for p in block.outer if p.shown and sds[layout.outer.index(p)] > 0.7]
        if isinstance(block.sd, OuterParameter) and block.sd.name in loose:
            yield Finding(
                block.name,
                "The data can hardly tell its sd from 0.",
                "Leave the term out, unless you want its prior uncertainty in the predictions.",
            )
        elif loose:
            yield Finding(loose[0], "The data say little about it.", "Fix it, or give it a prior that you believe.")
    for i, j in itertools.combinations(range(len(sds)), 2):
        if abs(posterior.outer_covariance[i, j]) > 0.98 * sds[i] * sds[j]:
            yield Finding(
                f"{layout.outer[i].name} and {layout.outer[j].name}",
                "The data settle only a combination of the two.",
                "Fix one of them. Predictions near the data are not harmed.",
            )
