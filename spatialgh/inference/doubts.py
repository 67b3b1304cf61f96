"""What a fit knows against its own approximation, without any more evaluations."""

from collections.abc import Iterator

import numpy as np

from spatialgh.distributions.quantile import QuantileDistribution
from spatialgh.inference.mixture import FEWEST_EFFECTIVE, MixturePosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.inference.propagation.need import MOST_SKEW

WORST_LAPLACE_ERROR = 3.0  # times what would be left to expectation propagation, where that cannot serve
MOST_SAMPLED = 3000  # rows, and latent values, up to which a doubtful fit is sampled unasked
INVERTED = 6  # rows that one counts for, if its density takes the inverse of a quantile function


def doubts(posterior: GaussianPosterior) -> Iterator[tuple[str, str]]:
    """Yield the subject and the problem of each doubt."""
    if isinstance(posterior, MixturePosterior) and posterior.evaluated and posterior.effective < FEWEST_EFFECTIVE:
        yield "The outer parameters", f"Only {posterior.effective:.0f} of the points that integrate them are effective."
    resolved, shift, skewed = posterior.resolved, (posterior.means - posterior.modes).mean(0), []
    for likelihood, placed in zip(resolved.likelihoods, resolved.designs, strict=True) if shift.any() else ():
        sds = np.sqrt(np.linalg.diagonal(placed.covariances(posterior.covariance)))
        if np.mean(np.abs(placed.design.apply(shift)) > MOST_SKEW * sds) > 0.1:
            skewed.append(likelihood.name)
    if skewed or posterior.laplace_error > WORST_LAPLACE_ERROR:
        problem = "The posterior is far from Gaussian, so Laplace's approximation is doubtful."
        yield ", ".join(skewed or resolved.model), problem


def should_be_sampled(posterior: GaussianPosterior) -> bool:
    """Say whether a fit is doubtful, and small enough for NUTS to take its place in a few minutes."""
    resolved = posterior.resolved
    weights = (INVERTED if issubclass(part.form.family, QuantileDistribution) else 1 for part in resolved.likelihoods)
    rows = sum(weight * len(part.table) for weight, part in zip(weights, resolved.likelihoods, strict=True))
    return max(resolved.layout.size, rows) <= MOST_SAMPLED and any(doubts(posterior))
