"""The check that a loaded fit gives the predictions that it gave when it was saved."""

from collections.abc import Mapping

import numpy as np

from spatialgh.errors import InputError

# Networks compute in single precision and fields by iteration, so another machine gives slightly other numbers.
TOLERANCE = 1e-3

type Predictions = Mapping[str, np.ndarray]


def verify(stored: Predictions, found: Predictions) -> None:
    """Refuse a fit whose predictions have changed. Each array's largest value sets the scale of its errors."""
    for name, expected in stored.items():
        loaded, size = found[name], np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if loaded.shape != expected.shape or not np.allclose(
            loaded, expected, 0, TOLERANCE * size + 1e-12, equal_nan=True
        ):
            raise InputError(
                f"The fit does not come back as it was: its {name} should be {expected.ravel()[:3]}, and is "
                f"{loaded.ravel()[:3]}. A distribution of your own may have changed or may not keep its arguments, "
                "or the file is damaged."
            )
