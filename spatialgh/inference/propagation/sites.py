"""The Gaussian sites that stand in for one likelihood's rows, and their update.

A row's site is exp(v' eta - eta' W eta / 2) in the latent part of its K inner predictors, and is kept as the
(K, K + 1) matrix [W, v]. The main predictor gets the mean and variance that the row's likelihood would give it
(Minka 2001). One row says little about the others, such as a surface on the scale, so they get the slope and curvature
of the log of that average, in the mean over their posterior. Both are stationary points of one approximate evidence.
"""

from typing import NamedTuple

import numpy as np

from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.trees import evaluate, predictors_in
from spatialgh.inference.propagation.tilted import RowAverages, shifts_quantiles
from spatialgh.inference.spectral import map_eigenvalues, without_negative_part


class Update(NamedTuple):
    """What the rows make of the present sites.

    Attributes
    ----------
    value, gradient
        Their part in the log evidence, and its (predictors, rows) slopes.
    change
        The sites that they ask for, less the present ones.
    whitened
        The same change, for predictors that are centred and whitened by their posterior.
    """

    value: float
    gradient: np.ndarray
    change: np.ndarray
    whitened: np.ndarray


def first_sites(likelihood: Likelihood, eta: np.ndarray, location: np.ndarray) -> np.ndarray:
    """Return rough sites around the predictors `eta`, whose latent part is the (rows, K) `location`."""
    if shifts_quantiles(likelihood):
        precision, slope = _as_if_normal(likelihood, eta)
    else:
        part = likelihood.expansion(eta)
        precision, slope = without_negative_part(part.curvature), part.gradient[part.inner].T
    return np.nan_to_num(_joined(precision, slope + np.matvec(precision, location)), posinf=0, neginf=0)


def _as_if_normal(likelihood: Likelihood, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the curvatures and slopes that normal noise would have, which saves compiling the family's own."""
    form, known, inner = likelihood.form, likelihood.predictors.known, list(likelihood.predictors.inner)
    centre, scale = (evaluate(tree, eta, known, plain=True) for tree in form.trees[:2])
    step = 1e-6 * (np.abs(eta).max(1) + 1)
    moved = (evaluate(form.centre, eta + np.diag(step)[:, [k]], known, plain=True) for k in inner)
    slopes = np.column_stack([(values - centre) / scale for values in moved]) / step[inner]
    precision = slopes[:, :, None] * slopes[:, None] + np.diag([k not in predictors_in(form.centre) for k in inner])
    residuals = np.clip((likelihood.record["y"] - centre) / scale, -4, 4)
    return precision * likelihood.weights[:, None, None], slopes * (residuals * likelihood.weights)[:, None]


def update(
    averages: RowAverages,
    sites: np.ndarray,
    eta: np.ndarray,
    location: np.ndarray,
    covariance: np.ndarray,
    widest: float,
) -> Update:
    """Compare the sites with the rows, given the posterior of the inner predictors that the sites lead to.

    The work is done in z, with eta = mean + root z. The last z moves the main predictor alone, and the others are
    held at a few nodes while it is integrated out. No row may widen its cavity's variance by more than `widest`.
    """
    inner = list(averages.likelihood.predictors.inner)
    main, others = inner.index(averages.main), len(inner) - 1
    root, inverse = _root(covariance, [*(k for k in range(len(inner)) if k != main), main])
    curvature = root.mT @ sites[..., :-1] @ root
    slope = np.vecmat(sites[..., -1] - np.matvec(sites[..., :-1], location), root)
    nodes = np.sqrt(others) * np.vstack([np.eye(others), -np.eye(others)]) if others else np.zeros((1, 0))

    # The cavity is the last z without the row's site, and the tilted distribution has the row's likelihood instead.
    if (kept := 1 - curvature[:, -1, -1]).min() < -1e-6:
        raise np.linalg.LinAlgError("Other rows' negative sites leave a row no cavity.")
    kept = np.maximum(kept, 1e-8)
    z = np.zeros((len(nodes), *slope.shape))
    z[..., :-1] = nodes[:, None]
    site_slope = slope - np.matvec(curvature, z)
    log_site = np.vecdot(slope + site_slope, z) / 2
    z[..., -1] = -site_slope[..., -1] / kept
    at_cavity = np.repeat(eta[:, None], len(nodes), 1)
    at_cavity[inner] += np.moveaxis(np.matvec(root, z), 2, 0)
    tilted = averages(at_cavity, root[:, main, -1] / np.sqrt(kept))
    value = (tilted.log_mass - log_site + (kept * z[..., -1] ** 2 - np.log(kept)) / 2).mean(0).sum()

    z[..., -1] += tilted.mean / np.sqrt(kept)
    excess = (np.vecmat(np.moveaxis(tilted.gradient[inner], 0, 2), root) - slope + np.matvec(curvature, z))[..., :-1]
    mean, lean = z[..., -1].mean(0), z[..., -1].T @ nodes / len(nodes)
    scatter = ((z[..., -1] - mean - nodes @ lean.T) ** 2).mean(0)
    variance = tilted.variance.clip(1e-8, widest).mean(0) / kept + scatter

    # The wanted posterior of z: the others' own part, and then the last given them.
    given = np.column_stack([-lean, np.ones(len(lean))]) / np.sqrt(variance)[:, None]
    precision, information = given[:, :, None] * given[:, None], given * (mean / np.sqrt(variance))[:, None]
    if others:
        bend = np.einsum("jik,jl->ikl", excess, nodes) / len(nodes)
        precision[:, :-1, :-1] += np.eye(others) - _at_most_half((bend + bend.mT) / 2)
        information[:, :-1] += excess.mean(0)
    precision -= np.eye(len(inner))
    change = inverse.mT @ precision @ inverse
    change = _joined(change, np.vecmat(information, inverse) + np.matvec(change, location))
    return Update(value, tilted.gradient.mean(1), change, _joined(precision, information))


def _root(covariance: np.ndarray, order: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's root of the covariance that is triangular in this order, and its inverse."""
    variances = np.linalg.diagonal(covariance)
    floor = 1e-9 * variances + 1e-12 * variances.mean(0) + 1e-200
    covariance = covariance + floor[..., None] * np.eye(len(order))
    if len(order) == 1:
        return np.sqrt(covariance), covariance**-0.5
    root = np.linalg.cholesky(covariance[:, order][:, :, order])[:, np.argsort(order)]
    return root, np.linalg.inv(root)


def _at_most_half(bend: np.ndarray) -> np.ndarray:
    """Limit the eigenvalues, so that no row takes more than half of a posterior precision away in one step."""
    large = np.abs(bend).sum(2).max(1) > 0.5
    bend[large] = map_eigenvalues(lambda values: values.clip(max=0.5), np.nan_to_num(bend[large]))
    return bend


def _joined(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.concatenate([matrices, vectors[..., None]], axis=-1)
