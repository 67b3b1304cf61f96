"""What a fit knows against its own approximation, without any more evaluations."""

from collections.abc import Iterator

import numpy as np

from spatialgh.inference.mixture import FEWEST_EFFECTIVE, MixturePosterior
from spatialgh.inference.posterior import GaussianPosterior

WORST_LAPLACE_ERROR = 3.0  # times what would be left to expectation propagation, where that cannot serve
MOST_SAMPLED = 3000  # rows, and latent values, up to which a doubtful fit is sampled unasked


def doubts(posterior: GaussianPosterior) -> Iterator[tuple[str, str]]:
    """Yield the subject and the problem of each doubt."""
    if isinstance(posterior, MixturePosterior) and posterior.evaluated and posterior.effective < FEWEST_EFFECTIVE:
        yield "The outer parameters", f"Only {posterior.effective:.0f} of the points that integrate them are effective."
    shift, resolved = (posterior.means - posterior.modes).mean(0), posterior.resolved
    skewed = [
        likelihood.name
        for likelihood, placed in zip(resolved.likelihoods, resolved.designs, strict=True)
        if shift.any()
        and np.mean(placed.design.apply(shift) ** 2 > np.linalg.diagonal(placed.covariances(posterior.covariance)) / 2)
        > 0.1
    ]
    if skewed or posterior.laplace_error > WORST_LAPLACE_ERROR:
        yield (
            ", ".join(skewed or resolved.model),
            "The posterior is far from Gaussian, so Laplace's approximation is doubtful.",
        )


def should_be_sampled(posterior: GaussianPosterior) -> bool:
    """Say whether a fit is doubtful, and small enough for NUTS to take its place in a few minutes."""
    resolved = posterior.resolved
    small = max(resolved.layout.size, sum(len(part.table) for part in resolved.likelihoods)) <= MOST_SAMPLED
    return small and any(doubts(posterior))
