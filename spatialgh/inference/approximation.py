"""The Gaussian approximation in the outer parameters: at their mode for a MAP fit, or averaged around it."""

import numpy as np

from spatialgh.errors import ConvergenceError
from spatialgh.inference.laplace.average_information import FEWEST_VALUES, averaged
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.marginal_posterior import MarginalPosterior, find_mode, inverse_curvature
from spatialgh.inference.posterior import GaussianPosterior, stacked
from spatialgh.inference.spectral import map_eigenvalues

MOST_ROUNDS = 6
DEEPEST = 15.0  # a fall in the log density from the mode, with 2 more for each parameter
WIDEST_SD = 3.0  # of a raw parameter; their priors are all narrower unless a user says otherwise


def at_mode(objective: MarginalPosterior, mode: Evaluation, covariance: np.ndarray) -> GaussianPosterior:
    """Return the posterior given the mode. `covariance` is a guess, which the curvature there replaces."""
    if objective.resolved.layout.size >= FEWEST_VALUES and averaged(objective.resolved):
        return at_point(objective, mode, inverse_curvature(objective, mode), mode.value)
    for _ in range(MOST_ROUNDS if len(covariance) else 0):
        root = np.linalg.cholesky(covariance)
        _, curvature, slopes = _probe(objective, mode.outer, root, 0.3 if objective.noise else 0.02)
        slope = slopes.mean(0)
        covariance = _covariance(root, curvature, floor=0.01)
        if mode.gradient @ covariance @ mode.gradient < max(1e-4, 10 * objective.noise) or slope @ slope < 1e-4:
            break
        mode, covariance = find_mode(objective, mode.outer, covariance)
    return at_point(objective, mode, covariance, mode.value)


def at_point(
    objective: MarginalPosterior, point: Evaluation, covariance: np.ndarray, log_density: float
) -> GaussianPosterior:
    """Return the posterior with the outer parameters held at one point."""
    return GaussianPosterior(
        objective.resolved,
        outer_mode=point.outer,
        outer_mean=point.outer,
        outer_covariance=covariance,
        **stacked([point]),
        log_density=log_density,
        known_covariance=point.covariance,
        outer_held=True,
        latent_method=objective.latent_method,
    )


def around_mode(
    objective: MarginalPosterior,
    mode: Evaluation,
    covariance: np.ndarray,
    rounds: int = MOST_ROUNDS,
    mean: np.ndarray | None = None,
) -> tuple[GaussianPosterior, list[Evaluation]]:
    """Return the posterior averaged over the outer parameters, and its points. `covariance` and `mean` are guesses.

    Their Gaussian is fitted to gradients at points that are spread as it is itself: its mean is where
    the average gradient vanishes, and its precision the average curvature. So it follows a skewed
    posterior better than the curvature at the mode does.
    """
    if not len(covariance):
        return at_mode(objective, mode, covariance), [mode]
    # One point far down a wall, such as a bounded tail's, would swamp the others' gradients.
    mean, objective.floor = mode.outer if mean is None else mean, mode.value - DEEPEST - 2 * len(covariance)
    for attempt in range(rounds):
        root = np.linalg.cholesky(covariance)
        points, curvature, slopes = _probe(objective, mean, root, 1.0)
        covariance = _covariance(root, curvature, floor=0.2)
        shift = covariance @ np.linalg.solve(root.T, slopes.mean(0))
        distance = np.abs(np.linalg.solve(root, shift)).max()
        mean = mean + shift / max(1, distance)
        ratios = np.linalg.eigvalsh(curvature)
        if distance < 0.8 and 1 / 3 < ratios[0] <= ratios[-1] < 3:
            break
        if attempt:  # a second miss suggests overshooting, so meet halfway
            covariance = _covariance(root, map_eigenvalues(lambda v: np.sqrt(v.clip(0.01)), curvature), floor=0.2)
    posterior = GaussianPosterior(
        objective.resolved,
        outer_mode=mode.outer,
        outer_mean=mean,
        outer_covariance=covariance,
        **stacked(points),
        log_density=mode.value,
        known_covariance=np.mean([point.covariance for point in points], axis=0),
        widened=_widened(objective, mode, covariance, slopes @ np.linalg.inv(root)),
        latent_method=objective.latent_method,
    )
    return posterior, points


def _widened(objective: MarginalPosterior, mode: Evaluation, covariance: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the outer parameters' marginal covariance, which a Gaussian inside a bent ridge understates.

    To second order, what it lacks is the covariance of the pairs' mean gradients. Where that is too large to
    trust, the curvature at the mode, which does not feel the bend, is a lower bound.
    """
    root = np.linalg.cholesky(covariance)
    bends = (slopes - slopes.mean(0)) @ root
    values, vectors = np.linalg.eigh(bends.T @ bends / max(len(bends) - 1, 1))
    widened = root @ vectors * np.sqrt(1 + values.clip(0, 1))
    if values[-1] > 1:
        values, vectors = np.linalg.eigh(_probe(objective, mode.outer, widened, 0.3 if objective.noise else 0.02)[1])
        widened = widened @ vectors / np.sqrt(values.clip(0.01, 1))
    return _bounded(widened @ widened.T)


def _probe(
    objective: MarginalPosterior, centre: np.ndarray, root: np.ndarray, radius: float
) -> tuple[list[Evaluation], np.ndarray, np.ndarray]:
    """Evaluate pairs of points with mean `centre` and covariance radius^2 root root'.

    The results are the points, the curvature and each pair's mean gradient, in the coordinates that `root` whitens.
    The 2d points are plus and minus the rows of a Hartley matrix, whose entries are at most sqrt(2), so that
    no single parameter is pushed far. A pair that leaves the approximation's domain is drawn inwards.
    """
    angles = 2 * np.pi * np.outer(*[np.arange(len(centre))] * 2) / len(centre)
    points, steps, changes, slopes = [], [], [], []
    for direction in np.cos(angles) + np.sin(angles):
        for step in np.outer(radius * 0.5 ** np.arange(6), direction):
            plus = objective.attempt(centre + root @ step)
            minus = plus and objective.attempt(centre - root @ step)
            if plus and minus:
                break
        else:
            raise ConvergenceError("The marginal posterior breaks down right beside its mode.")
        points += [plus, minus]
        steps.append(step)
        changes.append((minus.gradient - plus.gradient) @ root / 2)
        slopes.append((minus.gradient + plus.gradient) @ root / 2)
    curvature = np.linalg.solve(steps, changes)
    return points, (curvature + curvature.T) / 2, np.array(slopes)


def _covariance(root: np.ndarray, curvature: np.ndarray, floor: float) -> np.ndarray:
    """Invert a whitened curvature, whose eigenvalues are raised to `floor`, and undo the whitening."""
    return _bounded(root @ map_eigenvalues(lambda values: 1 / values.clip(floor), curvature) @ root.T)


def _bounded(covariance: np.ndarray) -> np.ndarray:
    return map_eigenvalues(lambda variances: variances.clip(max=WIDEST_SD**2), covariance)
