"""The ids, names and places of the stations in a CF file."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.stations.contents import Note
from spatialgh.stations.conventions.mappings import frame_of, in_degrees
from spatialgh.stations.conventions.values import attribute, degrees, elevations, texts, valid_values, without_repeats
from spatialgh.stations.variables import TEMPERATURES


def station_places(
    dataset: xr.Dataset, names: dict[str, str], dimension: Any, source: str, notes: list[Note]
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each station along `dimension`, indexed by its id; and the variables that were used for it."""
    count = dataset.sizes.get(dimension, 1)
    names = {role: name for role, name in names.items() if role not in TEMPERATURES} | _axes(dataset, names, dimension)
    given = {role: without_repeats(dataset[name], [dimension], source) for role, name in names.items()}
    columns: dict[str, Any] = {}
    for role, variable in given.items():
        if role in ("station_id", "station_name"):
            columns[role], latin = texts(variable)
            if latin:
                notes.append(Note("Read as Latin-1, since they are not UTF-8", f"{variable.name} in {source}"))
        elif variable.dtype.kind not in "fiu":
            raise InputError(f"{source}: {variable.name} holds text, and numbers are needed for {role}.")
        else:
            columns[role] = (elevations if role == "elevation" else degrees)(variable)
    used = list(names.values())

    series = [name for name, variable in dataset.data_vars.items() if attribute(variable, "grid_mapping")]
    if not {"lon", "lat"} <= set(columns) and (frame := frame_of(dataset, list(map(str, series)), source)):
        x, y = (valid_values(without_repeats(dataset[name], [dimension], source))[0] for name in frame[:2])
        columns["lon"], columns["lat"] = in_degrees(frame.crs, x, y, source)
        used += frame[:2]
    table = pd.DataFrame({role: np.broadcast_to(values, count) for role, values in columns.items()}, range(count))
    table = table.astype({role: float for role in ("lon", "lat") if role in table})
    if "station_id" in given and _is_counter(given["station_id"]) and {"station_name", "lon"} & set(table):
        table = table.drop(columns="station_id")
        notes.append(Note("Not taken for ids, since it only counts the stations", f"{dimension} in {source}", True))
    ids = _distinct(_ids(table, source, notes), table, source, notes)
    return table.drop(columns="station_id", errors="ignore").set_axis(ids), used


def _axes(dataset: xr.Dataset, names: dict[str, str], dimension: Any) -> dict[str, str]:
    """The labels of the stations' axis are their ids, if nothing else is."""
    free = dimension in dataset.coords and dimension not in names.values()
    return {"station_id": dimension} if free and not {"station_id", "station_name"} & set(names) else {}


def _is_counter(ids: xr.DataArray) -> bool:
    """Whether an axis only counts 0, 1, 2 or 1, 2, 3, as that of another file's stations will too."""
    if ids.dims != (ids.name,) or ids.name == "station_id" or ids.dtype.kind not in "fiu" or attribute(ids, "cf_role"):
        return False
    return any(np.array_equal(ids, first + np.arange(ids.size)) for first in (0, 1))


def _ids(table: pd.DataFrame, source: str, notes: list[Note]) -> list[str]:
    """A station without an id goes by its name, else by its place, and else by its position in the file."""
    ids, invented = [], []
    for position, row in enumerate(table.reindex(columns=["station_id", "station_name", "lon", "lat"]).to_numpy()):
        given, name = (label if isinstance(label, str) else "" for label in row[:2])
        lon, lat = (row[2] + 180) % 360 - 180, row[3]
        place = (
            f"{abs(lat):.5f}{'NS'[int(lat < 0)]}_{abs(lon):.5f}{'EW'[int(lon < 0)]}" if np.isfinite(lon + lat) else ""
        )
        ids.append(given or name or place or f"{source}:{position}")
        if not given:
            invented.append(ids[-1])
    if invented:
        reason = "Stations without an id go by their name, their place or their position"
        notes.append(Note(reason, f"{listed(invented, 3)} in {source}", len(invented) == len(ids)))
    return ids


def _distinct(ids: list[str], table: pd.DataFrame, source: str, notes: list[Note]) -> list[str]:
    """Rows that share an id are one station only if they are given that id, and agree on their name and place."""
    located = table.reindex(columns=["lon", "lat"]).notna().all(axis=1).to_numpy()
    labelled = table.reindex(columns=["station_id"]).iloc[:, 0].to_numpy() == np.array(ids, object)
    found, taken, rows = [], set(ids), dict[str, dict[Any, str]]()
    for position, (label, row) in enumerate(zip(ids, table.astype(str).to_numpy().tolist(), strict=True)):
        seen = rows.setdefault(label, {})
        key = tuple(map(str, row)) if located[position] and labelled[position] else position
        if key in seen:
            notes.append(Note("Listed twice at one place, and read as one station", f"{label} in {source}", True))
        elif seen:
            numbered = (f"{label}#{number}" for number in range(len(seen) + 1, 2 * len(ids) + 2))
            seen[key] = next(name for name in numbered if name not in taken)
            taken.add(seen[key])
            notes.append(
                Note("Numbered, since another station of the file has the same id", f"{seen[key]} in {source}")
            )
        else:
            seen[key] = label
        found.append(seen[key])
    return found
