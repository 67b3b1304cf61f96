"""Values that the neighbours contradict, on single days or for weeks."""

import numpy as np
from scipy import ndimage

from spatialgh.stations.quality.expected import NeighbourCheck
from spatialgh.stations.quality.spells import AROUND, in_spell, takes_part

LIMIT = 8.3  # degC of evidence, beyond the station's usual sd
FEWEST_SDS = 3.5  # of evidence, which decides in a sparse network
PLAIN, PLAIN_SDS = 10.0, 8.0  # degC and sds: a departure beyond both needs little more evidence
LEAST_DEPARTURE = 6.0  # degC
SOUND_SDS = 3.0  # within which the neighbours bear a value out
EXCESS_WEIGHT, SPIKE_WEIGHT = 0.75, 0.15  # in the evidence, where the departure's weight is 1 - EXCESS_WEIGHT
OVERLAP_SDS, OVERLAP_SPIKE = 2.5, 8.0  # sds and degC: either will do if a maximum lies below an adjacent minimum
LARGEST_ALONE = 17.0  # degC, of a spell in which the other extreme takes no part
LEAST_RANGE = 3.0  # degC: a minimum that is far too warm, and this close to its maximum, is a second maximum
ERROR_DAYS = 2  # within a month of a spell, which show that the observer or the instrument is at fault
STRETCH, STRETCH_DAYS = 28, 24  # a stretch is wrong if so many of its days are far off
STRETCH_DEPARTURE = 8.0  # degC, on average

PARTNERS = {"tmax": "tmin", "tmin": "tmax"}

type Lines = dict[str, np.ndarray]


def contradicted(lines: Lines, comparisons: dict[str, NeighbourCheck], errors: np.ndarray) -> Lines:
    """For each variable of one station, the days that are too far from what its neighbours say, and no local weather.

    `errors` are the days on which other checks have found a wrong value.
    """
    overlaps, found, spells = _out_of_order(lines), {}, {}
    for name, line in lines.items():
        days = _suspects(line, comparisons[name], overlaps[name])
        weather = _local_weather(name, days, lines, comparisons, overlaps[name])
        found[name], spells[name] = _wrong_stretches(comparisons[name]), days[weather]
        found[name][days[~weather]] = True
    wrong = np.flatnonzero(np.any([errors, *found.values()], axis=0))
    for name, days in spells.items():
        nearby = np.searchsorted(wrong, days + AROUND, "right") - np.searchsorted(wrong, days - AROUND)
        found[name][days[nearby >= ERROR_DAYS]] = True
    return found


def to_blame(suspect: NeighbourCheck, other: NeighbourCheck) -> np.ndarray:
    """The days on which the neighbours speak against one extreme, and bear out the other."""
    witnessed = np.isfinite(suspect.excess) & np.isfinite(other.excess)
    sound = np.abs(other.departure) < np.minimum(SOUND_SDS * other.sd, LEAST_DEPARTURE)
    return witnessed & sound & (np.abs(suspect.departure) > LEAST_DEPARTURE)


def _suspects(line: np.ndarray, comparison: NeighbourCheck, overlaps: np.ndarray) -> np.ndarray:
    """The indices of the values that are too far from their expectation."""
    days = np.flatnonzero((np.abs(comparison.departure) > LEAST_DEPARTURE) & np.isfinite(comparison.excess))
    departure, sd, excess = (part[days] for part in comparison)
    size, spikes = np.abs(departure), _spikes(line, days, np.sign(departure))
    evidence = EXCESS_WEIGHT * excess + (1 - EXCESS_WEIGHT) * size + SPIKE_WEIGHT * spikes
    strong = (excess > 0) & (evidence > np.maximum(LIMIT + sd, FEWEST_SDS * sd))
    plain = (size > np.maximum(PLAIN, PLAIN_SDS * sd)) & (excess > size / 2)
    disordered = overlaps[days] & (((excess > 0) & (size > OVERLAP_SDS * sd)) | (spikes > OVERLAP_SPIKE))
    return days[strong | plain | disordered]


def _local_weather(
    name: str, days: np.ndarray, lines: Lines, comparisons: dict[str, NeighbourCheck], overlaps: np.ndarray
) -> np.ndarray:
    """Which of some days are part of a spell. One of a single extreme must also suit the other extreme's values."""
    departures, other = comparisons[name].departure, PARTNERS.get(name, "")
    suspects = departures[days]
    if other not in lines:
        return in_spell(days, suspects, departures, None)
    partner = comparisons[other].departure
    believable = (np.abs(suspects) <= LARGEST_ALONE) & ~overlaps[days]
    if name == "tmin":  # a cold maximum that is close to its minimum may be fog
        believable &= ~((suspects > 0) & (lines["tmax"][days] - lines["tmin"][days] < LEAST_RANGE))
    return in_spell(days, suspects, departures, partner) & (believable | takes_part(partner[days], suspects))


def _out_of_order(lines: Lines) -> Lines:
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


def _wrong_stretches(comparison: NeighbourCheck) -> np.ndarray:
    """The far-off days of any four weeks that are far off nearly throughout, as a month from another station is."""
    sizes = np.abs(comparison.departure)
    far = (sizes > np.maximum(2.5 * comparison.sd, 5)) & np.isfinite(comparison.excess)
    if far.sum() < STRETCH_DAYS:
        return np.zeros(len(far), bool)
    share = ndimage.uniform_filter1d(far.astype(float), STRETCH, mode="constant")
    total = ndimage.uniform_filter1d(np.where(far, sizes, 0), STRETCH, mode="constant")
    centres = (share * STRETCH > STRETCH_DAYS - 0.5) & (total > STRETCH_DEPARTURE * share)
    return far & ndimage.maximum_filter1d(centres, STRETCH + 1)
