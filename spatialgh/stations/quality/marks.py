"""The attributes by which a Dataset, or its file, shows that it need not be screened again."""

import zlib

import numpy as np
import xarray as xr

from spatialgh.stations.contents import day_numbers
from spatialgh.stations.variables import TEMPERATURES

STATE = "quality_control"  # "on" or "off"
CHECKSUMS = "quality_control_checksums"  # one for each station, as screening left it


def marked(stations: xr.Dataset, screened: bool) -> xr.Dataset:
    """Stations in the package's layout, with the record that they were screened as they are now, or are not to be."""
    result = stations.copy()
    result.attrs.pop(CHECKSUMS, None)
    result.attrs[STATE] = "on" if screened else "off"
    return result.assign_attrs({CHECKSUMS: " ".join(_checksums(stations))}) if screened else result


def is_off(dataset: xr.Dataset) -> bool:
    """Whether a Dataset was read with quality control turned off."""
    return str(dataset.attrs.get(STATE)) == "off"


def screened_ids(dataset: xr.Dataset) -> set[str]:
    """The stations of any Dataset whose values and place are as screening left them."""
    known = set(str(dataset.attrs.get(CHECKSUMS, "")).split())
    if not known or not _has_layout(dataset):
        return set()
    ids = dataset["station_id"].to_numpy().astype(str).tolist()
    return {station for station, checksum in zip(ids, _checksums(dataset), strict=True) if checksum in known}


def _has_layout(dataset: xr.Dataset) -> bool:
    wanted = dict.fromkeys(("station_id", "lon", "lat"), frozenset({"station"})) | {"time": frozenset({"time"})}
    wanted |= {name: frozenset({"station", "time"}) for name in TEMPERATURES if name in dataset}
    on_axes = all(name in dataset.variables and set(dataset[name].dims) == dims for name, dims in wanted.items())
    return on_axes and dataset["time"].dtype.kind == "M"


def _checksums(stations: xr.Dataset) -> list[str]:
    """Each covers a station's id, place, units and dated values, and so does not depend on the other stations."""
    days = day_numbers(stations["time"].to_numpy())
    labels = zip(*(stations[name].to_numpy().tolist() for name in ("station_id", "lon", "lat")), strict=True)
    sums = [zlib.crc32(repr(label).encode()) for label in labels]
    for name in (name for name in TEMPERATURES if name in stations):
        label = f"{name} {stations[name].attrs.get('units', 'degC')}".encode()
        for row, line in enumerate(stations[name].transpose("station", "time").to_numpy()):
            present = np.isfinite(line)
            # Single precision, so that a file that stores it counts as unchanged.
            for part in (label, days[present], line[present].astype(np.float32)):
                sums[row] = zlib.crc32(part, sums[row])
    return [f"{checksum:08x}" for checksum in sums]
