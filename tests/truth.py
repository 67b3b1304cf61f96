"""The true monthly quantiles of a simulated world."""

import numpy as np

from spatialgh.climate.seasons import MONTH_DAYS


def true_quantiles(world, variable, places, probabilities=(0.05, 0.5, 0.95)):
    """(probabilities, months, places), by pooling a fine grid of each day's quantiles."""
    months = np.repeat(np.arange(12), MONTH_DAYS.round().astype(int))
    climate = world.climate(variable, places, (np.arange(365) + 0.5) / 365)
    values = np.asarray(climate.icdf(((np.arange(300) + 0.5) / 300)[:, None, None]))
    return np.stack([np.quantile(values[..., months == m], probabilities, axis=(0, 2)) for m in range(12)], 1)
