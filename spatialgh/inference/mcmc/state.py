"""Where one chain is."""

from typing import Any, NamedTuple

import numpy as np

from spatialgh.inference.laplace.conditional import LatentConditional


class Whitening(NamedTuple):
    """Coordinates z for the latent vector at one value of psi: x = centre + factor.colour(z)."""

    conditional: LatentConditional
    centre: np.ndarray
    factor: Any

    def latent(self, z: np.ndarray) -> np.ndarray:
        return self.centre + self.factor.colour(z)

    def corrected(self, latent: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Take a Newton step from predictions of the latent vector and of the rows' gradient there.

        The prior enters exactly, so a term whose sd is tiny is centred within it however poor the prediction.
        """
        return latent + self.factor.solve(gradient - self.conditional.times_prior(latent))


class ChainState(NamedTuple):
    """The outer parameters psi, any latent vector `z` that the chain carries, and the log density of the two."""

    outer: np.ndarray
    value: float
    whitening: Whitening
    z: np.ndarray = np.zeros(0)
