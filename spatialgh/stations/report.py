"""What was read, what was left out and what was masked, in words."""

import xarray as xr

from spatialgh.errors import listed
from spatialgh.stations.names import TEMPERATURES
from spatialgh.stations.quality import REASONS


def without_data(stations: xr.Dataset) -> list[str]:
    """The stations that were read but have no value in the period, and so no row."""
    return stations.attrs.get("stations_without_data", "").splitlines()


def report(stations: xr.Dataset) -> str:
    """What was read and what was masked, in a few lines."""
    kept = {name: int(stations[name].count()) for name in TEMPERATURES if name in stations}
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
    if empty := without_data(stations):
        lines.append(f"Left out for having no value in the period: {listed(empty)}.")
    return "\n".join(lines)
