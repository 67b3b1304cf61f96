"""The Student prior of a bias step, which models and the detector of breaks share."""

import numpy as np

FREEDOM = 3.0


def student_variances(squares: np.ndarray) -> np.ndarray:
    """Return the variances of the normal priors that stand for Student's, from the steps' posterior mean squares.

    Both are in units of the prior's scale. This is the variational update of a scale mixture.
    """
    return (FREEDOM + squares) / (FREEDOM + 1)


def drawn_variances(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Draw the variances of the normal distributions whose mixture is Student's, in units of its scale."""
    return FREEDOM / rng.chisquare(FREEDOM, shape)
