"""Local weather. A cold pool, a foehn or a sea fog sets a station apart for days, and a slip of the pen does not."""

import numpy as np

SHORTEST, LONGEST = 3, 21  # days
LARGEST = 22.0  # degC from the neighbours, about the most that an inversion or a chinook gives
SHARE = 0.45  # of a day's departure, which the other days of its spell reach
AROUND = 30  # days on each side
CALM = 4.5  # degC: the mean departure around a spell, above which the record is in disorder


def takes_part(others: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Whether other departures go far enough in the direction of `suspects` to be of the same weather."""
    return others * np.sign(suspects) > SHARE * np.abs(suspects)


def in_spell(
    days: np.ndarray, suspects: np.ndarray, departures: np.ndarray, partner: np.ndarray | None, largest: float = LARGEST
) -> np.ndarray:
    """Whether each of some days, whose departures are `suspects`, is part of a spell of local weather.

    `departures` are those of the whole record, and `partner` has those of the other extreme. A spell takes three days,
    or two if both extremes take part. Missing days do not end it.
    """
    padded = np.pad(departures, AROUND, constant_values=np.nan)
    offsets = np.arange(1, AROUND + 1)
    sides = padded[days[:, None, None] + AROUND + np.array([-offsets, offsets])]
    known = np.isfinite(sides)
    alike = takes_part(sides, suspects[:, None, None])
    unbroken = np.logical_and.accumulate(alike | ~known, axis=2)
    length = 1 + (unbroken & alike).sum((1, 2))

    outside = known & ~unbroken
    calm = np.where(outside, np.abs(sides), 0).sum((1, 2)) <= CALM * outside.sum((1, 2))
    both = takes_part(partner[days], suspects) if partner is not None else False
    return (length + both >= SHORTEST) & (length <= LONGEST) & calm & (np.abs(suspects) <= largest)
