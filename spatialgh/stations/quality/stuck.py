"""Stuck sensors: a value that stays for longer than the station's own record makes believable."""

import math
from collections.abc import Iterator

import numpy as np

from spatialgh.stations.quality.runs import level_runs, repeat_chance

CHANCE = 1e-9  # of a run. It is far below one in a network's days, since calm weather lasts longer than chance says.
SHORTEST = 5  # days
SAME, FLICKER = 1e-3, 0.21  # degC: a dead sensor gives one value, or wavers in its last digit
FEWEST_CHANGES = 10  # that show a station's variability
PRIOR_DAYS = 50  # the weight of the whole record in the chance that one value repeats
SHORTEST_DEAD = 60  # days


def stuck(lines: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each variable of one station, the days on which it was stuck, alone or with the other extreme."""
    found = {name: _stuck_days(line, (SAME, FLICKER)) for name, line in lines.items()}
    if "tmax" in lines and "tmin" in lines:
        # A pair repeats more rarely than one value does, so a shorter run gives it away.
        together = _stuck_days(lines["tmax"] + 1j * lines["tmin"], (SAME,))
        found["tmax"] |= together
        found["tmin"] |= together
    return found


def dead(values: np.ndarray) -> np.ndarray:
    """Which of one variable's (stations, days) records hardly ever change, in a network where most do.

    Such a record has no variability of its own for `stuck` to go by.
    """
    found, judged = np.zeros((2, len(values)), bool)
    for row, line in enumerate(values):
        known = line[np.isfinite(line)]
        judged[row] = len(known) >= SHORTEST_DEAD
        found[row] = judged[row] and np.count_nonzero(np.abs(np.diff(known)) > FLICKER) + 1 < FEWEST_CHANGES
    return found & (found.sum() <= judged.sum() / 2)


def _stuck_days(line: np.ndarray, tolerances: tuple[float, ...]) -> np.ndarray:
    """Missing days neither end a run nor add to it."""
    days = np.flatnonzero(np.isfinite(line))
    values, found = line[days], np.zeros(len(line), bool)
    for tolerance in tolerances:
        for run in _unlikely_runs(values, tolerance):
            found[days[run]] = True
    return found


def _unlikely_runs(values: np.ndarray, tolerance: float) -> Iterator[slice]:
    starts, lengths = level_runs(values, tolerance)
    if len(starts) < FEWEST_CHANGES:
        return
    usual = repeat_chance(lengths)
    long = lengths >= _unlikely_length(usual)
    for start, length in zip(starts[long], lengths[long], strict=True):
        run = slice(start, start + length)
        # Some values repeat more than others: those of a calm season, of melting snow, or of years in whole degrees.
        alike = lengths[~long & (np.abs(values[starts] - values[start]) <= tolerance)]
        habitual = length < _unlikely_length(repeat_chance(alike, usual, PRIOR_DAYS))
        habitual |= length < 2 * alike.max(initial=0)
        drifting = np.abs(values[run] - values[run].mean()).max() > 1.5 * tolerance
        if not (habitual or drifting):
            yield run


def _unlikely_length(chance: float) -> float:
    return max(1 + math.log(CHANCE) / math.log(chance), SHORTEST)
