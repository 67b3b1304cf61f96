"""The posterior's first two moments, which are all that most checks need of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.mcmc.sample import SampledPosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.effects import ResolvedEffects
from spatialgh.language.priors import OuterParameter

LOOSE = 0.7  # a posterior sd, on a link's scale


@dataclass(frozen=True, eq=False)
class Estimate:
    """The means and covariances of the latent vector, on the model's pattern, and of the raw outer parameters."""

    resolved: ResolvedModel
    latent: np.ndarray
    covariance: np.ndarray
    outer: np.ndarray
    outer_covariance: np.ndarray

    @classmethod
    def of(cls, posterior: GaussianPosterior, sample: SampledPosterior | None) -> Estimate:
        latent, outer, spread = posterior.mean, posterior.outer_mean, posterior.outer_covariance
        if sample:
            latent, outer = sample.latent.mean((0, 1)), sample.outer.mean((0, 1))
            spread = np.atleast_2d(np.cov(np.concatenate(sample.outer).T)) if outer.size else spread
        return cls(posterior.resolved, latent, posterior.covariance, outer, spread)

    def is_loose(self, parameter: OuterParameter) -> bool:
        index = self.resolved.layout.outer.index(parameter)
        return self.outer_covariance[index, index] > LOOSE**2

    @cached_property
    def effects(self) -> dict[str, ResolvedEffects]:
        """The terms whose coefficients have fixed priors, by their keys."""
        terms = self.resolved.layout.resolved_terms.items()
        return {key: term for key, term in terms if isinstance(term, ResolvedEffects)}

    @cached_property
    def labels(self) -> np.ndarray:
        """The names of those terms' coefficients."""
        return np.array([label for term in self.effects.values() for label in term.labels], object)

    @cached_property
    def coefficients(self) -> sparse.csr_array:
        """The (joint vector, coefficients) matrix whose columns each move one raw coefficient."""
        layout = self.resolved.layout
        rows = [sparse.csr_array((0, layout.width)), *map(layout.raw_values, self.effects)]
        return sparse.csr_array(sparse.vstack(rows).T)
