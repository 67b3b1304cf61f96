"""What was read, what was left out and what was masked, in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import xarray as xr

from spatialgh.errors import DataWarning, listed
from spatialgh.stations.contents import Note
from spatialgh.stations.quality import REASONS, SCREENING
from spatialgh.stations.quality.marks import is_off
from spatialgh.stations.variables import TEMPERATURES

MOST_NAMED = 20  # for each reason in a printed report. The attribute `notes` names them all.
HEAVY_LOSS = 0.05  # of a station's values


class ReadingWarning(DataWarning):
    """A line of the report on a reading that may change a result. The commands print the whole report instead."""


def described(notes: Iterable[Note], most: int | None = None) -> list[str]:
    """A line for each reason, with its names and their counts. The notes that are warnings come first."""
    by_reason = defaultdict[str, Counter[str]](Counter)
    for note in sorted(notes, key=lambda note: note.minor):
        by_reason[note.reason][" ".join(note.name.splitlines())] += note.count
    lines = []
    for reason, counts in by_reason.items():
        names = (f"{name} [{count:,}]" if count else name for name, count in counts.items())
        lines.append(_shortened(f"{reason}: {'; '.join(names)}.", most))
    return lines


def _shortened(line: str, most: int | None) -> str:
    names = line.split("; ")
    return line if most is None or len(names) <= most else f"{'; '.join(names[:most])}; and {len(names) - most:,} more."


def without_data(stations: xr.Dataset) -> list[str]:
    """The stations that were read but have no value in the period, and so no row."""
    return stations.attrs.get("stations_without_data", "").splitlines()


def _recorded(stations: xr.Dataset) -> list[str]:
    """The temperatures that were read, or else the other variable."""
    daily = [str(name) for name, values in stations.items() if set(values.dims) == {"station", "time"}]
    return [name for name in TEMPERATURES if name in daily] or daily


def heavy_losses(stations: xr.Dataset) -> list[str]:
    """A line that names the stations of which screening masked a large share, if there are any."""
    lost = stations["masked"].sel(reason=SCREENING).sum("reason").to_numpy()
    kept = np.sum([stations[name].count("time") for name in _recorded(stations)], axis=0)
    reason = f"Quality control masked over {HEAVY_LOSS:.0%} of these stations' values"
    rows = zip(stations["station_id"].to_numpy(), lost, kept, strict=True)
    notes = [
        Note(reason, str(name), count=int(count)) for name, count, rest in rows if count > HEAVY_LOSS * (count + rest)
    ]
    return described(notes, MOST_NAMED)


def report(stations: xr.Dataset) -> str:
    """What was read and what was masked, in a few lines."""
    kept = {name: int(stations[name].count()) for name in _recorded(stations)}
    first, last = stations["time"].to_numpy()[[0, -1]].astype("datetime64[D]")
    lines = [
        f"{stations.sizes['station']:,} stations, {first} to {last}: "
        + ", ".join(f"{count:,} {name}" for name, count in kept.items())
        + " values."
    ]
    for reason, counts in zip(stations["reason"].to_numpy(), stations["masked"].to_numpy(), strict=True):
        if counts.any():
            worst = stations["station_id"].to_numpy()[counts.argmax()]
            lines.append(f"Masked {counts.sum():,} that {REASONS[reason]} (most at {worst}: {counts.max():,}).")
    lines += heavy_losses(stations)
    if is_off(stations):
        lines.append("Quality control is off: no value or place was checked against its record or its neighbours.")
    if empty := without_data(stations):
        lines.append(f"Left out for having no value in the period: {listed(empty)}.")
    lines += [_shortened(line, MOST_NAMED) for line in stations.attrs.get("notes", "").splitlines()]
    return "\n".join(lines)
