"""The Gaussian approximation to the joint posterior of the latent vector and the outer parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from spatialgh.compiled import chunks
from spatialgh.compiler.layout import Layout
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace.conditional import LatentConditional, WholeFactor
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.sparse.separable.gaps import Probing

PROBES = 128  # over all points, where the variances that gaps add are estimated


@dataclass(frozen=True, eq=False)
class GaussianPosterior:
    """psi = outer_mean + outer_root e, and x = mean + loadings e + z, with e standard normal.

    The latent vector is solved for at a few values of psi. Its mean is regressed on them, and z is an
    equal mixture of the Gaussians N(0, H^-1) there. A MAP fit has one such point and no spread in psi.

    Attributes
    ----------
    outer_mode, outer_covariance
        The raw outer parameters' mode, and their covariance, which a MAP fit reports but does not use.
    points, modes, means
        (m, outer) values of psi, and (m, latent) conditional modes and means.
    log_density
        log p(y, psi) at the mode.
    known_covariance
        The value of `covariance`, if the fit has computed it already.
    widened
        A better covariance of psi on its own. The joint Gaussian cannot use it: it would leave a bent ridge.
    outer_held
        Whether psi is held at one point, as in a MAP fit.
    latent_method
        How the latent vector was integrated out.
    laplace_error
        If that was by Laplace's method, its estimated error as a multiple of what is tolerated.
    sites
        After expectation propagation, each likelihood's (m, rows, K, K) precisions of its sites.
    """

    resolved: ResolvedModel
    outer_mode: np.ndarray
    outer_mean: np.ndarray
    outer_covariance: np.ndarray
    points: np.ndarray
    modes: np.ndarray
    means: np.ndarray
    log_density: float
    known_covariance: np.ndarray | None = field(default=None, repr=False)
    widened: np.ndarray | None = None
    outer_held: bool = False
    latent_method: Literal["laplace", "expectation propagation"] = "laplace"
    laplace_error: float = 0.0
    sites: tuple[np.ndarray, ...] = ()

    @cached_property
    def outer_root(self) -> np.ndarray:
        if self.outer_held:
            return np.zeros((len(self.outer_mean), 0))
        return np.linalg.cholesky(self.outer_covariance)

    @property
    def marginal_covariance(self) -> np.ndarray:
        """The covariance of psi, for what does not depend on the latent vector."""
        return self.outer_covariance if self.widened is None else self.widened

    @cached_property
    def slopes(self) -> np.ndarray:
        """The slopes of the latent mean in psi."""
        return (np.linalg.pinv(self.points - self.points.mean(0)) @ (self.means - self.means.mean(0))).T

    @cached_property
    def mean(self) -> np.ndarray:
        return self.means.mean(0) + self.slopes @ (self.outer_mean - self.points.mean(0))

    @cached_property
    def loadings(self) -> np.ndarray:
        return self.slopes @ self.outer_root

    @cached_property
    def covariance(self) -> np.ndarray:
        """The covariance of z on the model's pattern."""
        if self.known_covariance is not None:
            return self.known_covariance
        inverses = (self.factor(point).selected_inverse() for point in range(len(self.points)))
        return self._with_covariances(inverses).covariance

    @property
    def log_marginal_likelihood(self) -> float:
        return self.log_density + np.linalg.slogdet(2 * np.pi * self.outer_covariance)[1] / 2

    def factor(self, point: int) -> WholeFactor:
        """Factor H at one of the points."""
        conditional = LatentConditional(self.resolved, self.points[point], self._probing(point))
        return conditional.factor(self.curvatures(conditional, point))

    def curvatures(self, conditional: LatentConditional, point: int) -> Sequence[np.ndarray]:
        """Return the rows' curvatures at one of the points, where x has this conditional posterior."""
        return [part[point] for part in self.sites] or conditional.curvatures_at(self.modes[point])

    def draws(self, count: int, rng: np.random.Generator, most: int) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield batches of at most `most` joint draws: their numbers, (size, k) latent and (outer, k) outer values."""
        choice = rng.integers(len(self.points), size=count)
        for point in np.unique(choice):
            factor, numbers = self.factor(point), np.flatnonzero(choice == point)
            for batch in chunks(numbers, most):
                shared = rng.standard_normal((self.outer_root.shape[1], len(batch)))
                residual = factor.colour(rng.standard_normal((len(self.mean), len(batch))))
                latent = self.mean[:, None] + self.loadings @ shared + residual
                yield batch, latent, self.outer_mean[:, None] + self.outer_root @ shared

    def with_pairs(self, links: tuple[sparse.sparray, ...]) -> Self:
        """Return the same posterior, with the covariances of these pairs of latent values too."""
        wider = replace(self, resolved=self.resolved.with_layout(self.resolved.layout, (*self.resolved.links, *links)))
        return wider._with_covariances(wider.factor(point).selected_inverse() for point in range(len(self.points)))

    def extended(self, layout: Layout, places: np.ndarray, links: tuple[sparse.sparray, ...]) -> Self:
        """Return the posterior on a layout with new levels, which has the old at `places`, and the pairs `links`.

        No data touch the new values, so they follow the prior given the old: x_new solves
        H_new x_new = H x, padded with zeros.
        """
        resolved = self.resolved.with_layout(layout, links)
        modes, means = np.zeros((2, len(self.points), layout.size))

        def solved(index: int) -> np.ndarray:
            old = LatentConditional(self.resolved, self.points[index])
            curvatures = self.curvatures(old, index)
            factor = LatentConditional(resolved, self.points[index], self._probing(index)).factor(curvatures)
            times_hessian = old.prior.multiplier(old.hessian(curvatures))
            padded = np.zeros((layout.size, 2))
            padded[places] = times_hessian(np.column_stack([self.modes[index], self.means[index]]))
            modes[index], means[index] = factor.solve(padded).T
            return factor.selected_inverse()

        posterior = self._with_covariances(map(solved, range(len(self.points))))
        return replace(posterior, resolved=resolved, modes=modes, means=means)

    def without_covariances(self) -> Self:
        """Return the posterior that computes its covariances anew, with more probes than the search used."""
        return replace(self, known_covariance=None)

    def _probing(self, point: int) -> Probing:
        return Probing(max(PROBES // len(self.points), Probing().probes), seed=point)

    def _with_covariances(self, covariances: Iterator[np.ndarray]) -> Self:
        """Return the posterior that has these covariances of x at its points."""
        return replace(self, known_covariance=reduce(np.add, covariances) / len(self.points))


def stacked(points: Sequence[Evaluation]) -> dict[str, Any]:
    """Return the attributes of a posterior that have a row for each point."""
    return {
        "points": np.array([point.outer for point in points]),
        "modes": np.array([point.centre for point in points]),
        "means": np.array([point.mean for point in points]),
        "sites": tuple(map(np.array, zip(*(point.sites for point in points), strict=True))),
    }
