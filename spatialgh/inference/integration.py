"""Integrating over outer parameters whose posterior is skewed or has a shoulder, as it is in small samples.

Each loose parameter's ridge gives its rough marginal. In the normal scores of those marginals the posterior is nearly
Gaussian, and importance sampling mends the rest, with more points the more uneven their weights are.
"""

from dataclasses import replace

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.spatial.distance import cdist

from spatialgh.errors import ConvergenceError
from spatialgh.inference.adaptive_importance import ImportanceSample, StudentMixture
from spatialgh.inference.cubature import mirrored
from spatialgh.inference.funnel import Funnel
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.marginal_posterior import MarginalPosterior
from spatialgh.inference.mixture import FEWEST_EFFECTIVE, OUTER_DRAWS, MixturePosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.inference.ridges import Ridge

LOOSE = 0.2  # the sd of a raw parameter. A variance that is known better has no shoulder worth a twentieth.
VERY_LOOSE = 0.35  # beyond which a cheap model is integrated even if its ridges look normal
MOST_PARAMETERS = 20
SCORES = np.linspace(-3, 3, 25)  # at which a marginal is tabulated
MOST_DETERMINED = 0.97  # the share of a parameter's variance that others may explain
MOST_WIDENING = 1.7  # of a variance by the bend of a ridge
COMPONENTS, FEWEST_COMPONENTS = 32, 8
MOST_KEPT = 40_000_000  # latent covariances, over all points
MOST_ERROR = 1 / 50  # the variance that uneven weights may add to a posterior mean, as a share of the posterior's
MOST_POINTS = 96, 800  # for the costliest models, and for the cheapest
WORK = 3e6  # between those, in the units of `MarginalPosterior.work`
CHEAP = 200  # affordable points, from which some look for parts of the posterior that the ridges do not show
FEW_ROWS = 150  # With more, such parts are rare, and fewer points are spent on them.


def integrated(objective: MarginalPosterior, mode: Evaluation, gaussian: GaussianPosterior) -> MixturePosterior | None:
    """Return the posterior integrated over the outer parameters, or None if their Gaussian will do."""
    outer, (basis, free) = objective.resolved.layout.outer, _untangled(gaussian.outer_covariance)
    covariance, to_raw = basis @ gaussian.outer_covariance @ basis.T, np.linalg.inv(basis)
    sds, widths = np.sqrt(np.diag(covariance)), np.sqrt(np.diag(basis @ gaussian.marginal_covariance @ basis.T))
    loose = [k for k in free if sds[k] > LOOSE and outer[k].shown and len(sds) <= MOST_PARAMETERS]
    if not loose:
        return None
    funnel = Funnel.of(objective, mode, gaussian.outer_covariance)
    ridges = {k: Ridge(funnel, funnel.straightened(mode, mode.outer), gaussian.outer_covariance, k) for k in loose}
    skewed = {k: ridge for k, ridge in ridges.items() if not ridge.is_normal}
    affordable = min(WORK / objective.work, MOST_POINTS[1])
    explored = loose if affordable > CHEAP else []
    bent = (widths**2 > MOST_WIDENING * sds**2).any()
    if not (skewed or bent or (sds[explored] > VERY_LOOSE).any()):
        return None
    quantiles = (basis @ gaussian.outer_mean)[:, None] + np.outer(widths, SCORES)
    for index, ridge in skewed.items():
        quantiles[index] = ridge.quantiles(SCORES)
    # A ridge may end where another branch of the posterior goes on, as when noise can take over from a field.
    far = np.sign(SCORES) * (np.abs(SCORES) - 2).clip(0)
    quantiles[explored] += np.outer(np.minimum(4 * sds[explored], 1.2), far)
    marginals = [make_interp_spline(SCORES, values, k=1) for values in quantiles]
    try:
        sample, points = _sampled(funnel, marginals, to_raw, covariance / np.outer(sds, sds), affordable)
    except ConvergenceError:  # the Gaussian then stands, and `check` weighs it
        return None

    chosen, weights = _representatives(
        sample, np.clip(MOST_KEPT // len(mode.covariance), FEWEST_COMPONENTS, COMPONENTS)
    )
    centres, root = sample.smoothed(OUTER_DRAWS, min(COMPONENTS / sample.effective_size, 1))
    draws = funnel.raw(_at(marginals, centres + mirrored(len(sds), OUTER_DRAWS) @ root.T) @ to_raw.T)
    posterior = MixturePosterior.of(gaussian, [points[k] for k in chosen], weights, draws)
    return replace(posterior, evaluated=len(points), effective=sample.effective_size, log_evidence=sample.log_total)


def _untangled(covariance: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Return a basis in which no ridge is very thin, and the parameters that it leaves as they are.

    Marginals that are warped one by one would step off such a ridge. So a parameter that wider ones nearly determine
    is replaced by what they leave of it.
    """
    basis, free = np.eye(len(covariance)), list[int]()
    for index in np.argsort(-np.diag(covariance)).tolist():
        slopes = np.linalg.solve(covariance[np.ix_(free, free)], covariance[free, index])
        if slopes @ covariance[free, index] > MOST_DETERMINED * covariance[index, index]:
            basis[index, free] = -slopes
        else:
            free.append(index)
    return basis, sorted(free)


def _sampled(
    funnel: Funnel,
    marginals: list[BSpline],
    to_raw: np.ndarray,
    correlation: np.ndarray,
    affordable: float,
) -> tuple[ImportanceSample, list[Evaluation]]:
    """Sample the normal scores, and return the evaluation at each point too."""
    points: list[Evaluation | None] = []
    slopes, size = [marginal.derivative() for marginal in marginals], len(marginals)

    def log_density(scores: np.ndarray) -> float:
        point = funnel.attempt(to_raw @ _at(marginals, scores))
        crowded = point and len(point.covariance) * len(points) > MOST_KEPT
        points.append(replace(point, covariance=np.zeros(0)) if point and crowded else point)
        return point.value + np.log(_at(slopes, scores)).sum() if point else -np.inf

    funnel.objective.values_only = True
    root, rng = np.linalg.cholesky(correlation), np.random.default_rng(0)
    wide = np.linalg.cholesky([correlation, correlation + np.eye(size) * 2 / size] * 4)
    sample = ImportanceSample(log_density, StudentMixture(np.zeros((8, size)), wide, 2.0 + 2 * size), correlation)
    sample.add(mirrored(size, COMPONENTS) @ root.T, StudentMixture(np.zeros((1, size)), root[None], 1e6))
    effort = affordable * min(1, FEW_ROWS / sum(len(part.table) for part in funnel.objective.resolved.likelihoods))
    if affordable > CHEAP:
        scout = StudentMixture(np.zeros((1, size)), np.sqrt(1 + 6 / size) * np.eye(size)[None], sample.broad.freedom)
        sample.add(scout.draws(max(int(effort / 6), COMPONENTS // 2), rng), scout)
    fewest = effort**2 / MOST_POINTS[1]
    while len(points) < max(affordable, MOST_POINTS[0] * (4 if sample.effective_size < 2 * FEWEST_EFFECTIVE else 1)):
        if 1 / sample.effective_size - 1 / len(points) < MOST_ERROR and len(points) >= fewest:
            break
        proposal = sample.proposal(1 - 1.5 / max(size, 3) if len(points) < 0.7 * fewest else 1.0)
        sample.add(proposal.draws(2 * COMPONENTS if effort > CHEAP else COMPONENTS, rng), proposal)
    return sample, points  # type: ignore[return-value]  # a point that does not exist has no weight


def _representatives(sample: ImportanceSample, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose at most `most` weighted points that stand for all, by kernel herding (Chen et al. 2010)."""
    alive = np.flatnonzero(sample.weights > 1e-3 / len(sample.weights))
    points, weights = sample.points[alive], sample.weights[alive] / sample.weights[alive].sum()
    if len(alive) <= most:
        return alive, weights
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / (2 * points.shape[1]))
    wanted, chosen = kernel @ weights, list[int]()
    for count in range(1, most + 1):
        chosen.append(int(np.argmax(count * wanted - kernel[chosen].sum(0))))
    distinct, counts = np.unique(chosen, return_counts=True)
    return alive[distinct], counts / most


def _at(marginals: list[BSpline], scores: np.ndarray) -> np.ndarray:
    return np.stack([marginal(scores[..., k]) for k, marginal in enumerate(marginals)], axis=-1)
