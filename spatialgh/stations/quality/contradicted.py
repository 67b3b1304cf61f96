"""Values that the neighbours contradict, on single days or for weeks."""

import numpy as np
from scipy import ndimage

from spatialgh.stations.quality.expected import Comparison
from spatialgh.stations.quality.spells import in_spell

LIMIT = 9.0  # degC of evidence, beyond the station's usual sd
FEWEST_SDS = 4.0  # of evidence, which decides in a sparse network
PLAIN, PLAIN_SDS = 10.0, 8.0  # degC and sds: a departure beyond both needs little more evidence
LEAST_DEPARTURE = 6.0  # degC
SPIKE_WEIGHT = 0.15
OVERLAP_SDS = 2.5  # of a departure, where a maximum lies below the minimum of an adjacent day
STRETCH, STRETCH_DAYS = 28, 24  # a stretch is wrong if so many of its days are far off
STRETCH_DEPARTURE = 8.0  # degC, on average


def contradicted(
    line: np.ndarray, comparison: Comparison, partner: np.ndarray | None, overlaps: np.ndarray
) -> np.ndarray:
    """The days of one record that are too far from what its neighbours say, and are no spell of local weather.

    `partner` has the departures of the other extreme, and `overlaps` is the result of `out_of_order`.
    """
    departure, sd, excess = comparison
    days = np.flatnonzero((np.abs(departure) > LEAST_DEPARTURE) & (excess > 0))
    size, sd, excess = np.abs(departure[days]), sd[days], excess[days]
    evidence = (size + excess) / 2 + SPIKE_WEIGHT * _spikes(line, days, np.sign(departure[days]))
    strong = evidence > np.maximum(LIMIT + sd, FEWEST_SDS * sd)
    plain = (size > np.maximum(PLAIN, PLAIN_SDS * sd)) & (excess > size / 2)
    disordered = overlaps[days] & (size > OVERLAP_SDS * sd)
    days = days[strong | plain | disordered]
    found = _wrong_stretches(comparison)
    found[days[~in_spell(days, departure[days], departure, partner)]] = True
    return found


def out_of_order(lines: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each variable, the days on which a maximum is over 1 degC below the minimum of an adjacent day.

    Adjacent days share an instant, so this is suspect. It is no proof, since some services measure each extreme over
    its own half of the day.
    """
    found = {name: np.zeros(len(line), bool) for name, line in lines.items()}
    if "tmax" in lines and "tmin" in lines:
        earlier, later = slice(None, -1), slice(1, None)
        for high, low in ((earlier, later), (later, earlier)):
            wrong = lines["tmax"][high] < lines["tmin"][low] - 1
            found["tmax"][high] |= wrong
            found["tmin"][low] |= wrong
    return found


def _spikes(line: np.ndarray, days: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """How far each of some values stands out from both adjacent days', in the direction of its sign."""
    padded = np.pad(line, 1, constant_values=np.nan)
    rises = [signs * (line[days] - padded[days + 1 + shift]) for shift in (-1, 1)]
    return np.fmax(np.fmin(*rises), 0)


def _wrong_stretches(comparison: Comparison) -> np.ndarray:
    """The far-off days of any four weeks that are far off nearly throughout, as a month from another station is."""
    sizes = np.abs(comparison.departure)
    far = (sizes > np.maximum(2.5 * comparison.sd, 5)) & np.isfinite(comparison.excess)
    if far.sum() < STRETCH_DAYS:
        return np.zeros(len(far), bool)
    share = ndimage.uniform_filter1d(far.astype(float), STRETCH, mode="constant")
    total = ndimage.uniform_filter1d(np.where(far, sizes, 0), STRETCH, mode="constant")
    centres = (share * STRETCH > STRETCH_DAYS - 0.5) & (total > STRETCH_DEPARTURE * share)
    return far & ndimage.maximum_filter1d(centres, STRETCH + 1)
