"""Where each station is, when the files do not all say the same.

The user's own table of stations wins over a publisher's list, and that over a data file. Of several sites in data
files, the one with the most days wins. Of several rows in one table, the last does, and of two tables the first.
Sites of the deciding kind that lie too far apart to be one station's are refused.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from spatialgh.errors import InputError, listed
from spatialgh.stations.contents import Contents, Note
from spatialgh.stations.names import PLACE

SAME_SITE_KM, SAME_SITE_METRES = 1.0, 10.0  # coordinates are often rounded by this much
FARTHEST_MOVE_KM = 55.0
OWN_TABLE, PUBLISHERS_LIST, DATA_FILE, APPROXIMATE = range(4)
COORDINATES = list(PLACE[1:])


def locate(files: Sequence[Contents], stations: pd.Index) -> tuple[pd.DataFrame, list[Note]]:
    """The columns in PLACE for each station, and what was decided on the way."""
    sites = _ranked_sites(files, stations)
    impossible = (sites["lon"].abs() > 180) | (sites["lat"].abs() > 90)
    reason = "Coordinates beyond the range of degrees were not used, and may be swapped or projected"
    notes = [Note(reason, name) for name in sites["station"][impossible].unique()]
    sites.loc[impossible | sites["lon"].isna() | sites["lat"].isna(), ["lon", "lat"]] = np.nan
    chosen = sites.groupby("station")[list(PLACE)].first().reindex(stations)
    notes += _disagreements(sites[sites["rank"] < APPROXIMATE], chosen)
    notes += [Note("Stations have no coordinates", name, minor=True) for name in chosen.index[chosen["lon"].isna()]]
    return chosen, notes


def _ranked_sites(files: Sequence[Contents], stations: pd.Index) -> pd.DataFrame:
    """Every site that a file gives one of the stations, with the winners first."""
    tables = [
        table[::-1].assign(station=table.index[::-1], rank=_rank(contents))
        for contents in files
        for table in contents.places
    ]
    empty = pd.DataFrame({"station": stations, "rank": APPROXIMATE})
    sites = pd.concat([*tables, empty], ignore_index=True).reindex(columns=["station", "rank", "days", *PLACE])
    sites = sites[sites["station"].isin(stations)].astype(dict.fromkeys([*COORDINATES, "days"], float))
    sites["station_name"] = sites["station_name"].astype(object).replace("", None)
    sites["lon"] = sites["lon"].mask(sites["lon"].between(180, 360, "right"), sites["lon"] - 360)
    sites["days"] = sites.groupby(["station", "rank", *COORDINATES], dropna=False)["days"].transform("sum")
    return sites.sort_values(["rank", "days"], ascending=[True, False], kind="stable")


def _rank(contents: Contents) -> int:
    if contents.approximate:
        return APPROXIMATE
    if contents.series:
        return DATA_FILE
    return PUBLISHERS_LIST if contents.publisher else OWN_TABLE


def _disagreements(sites: pd.DataFrame, chosen: pd.DataFrame) -> list[Note]:
    leading = sites.groupby(["station", "rank"])[COORDINATES].transform("first")
    deciding = sites["rank"] == sites["rank"].where(sites["lon"].notna()).groupby(sites["station"]).transform("min")
    if len(far := sites["station"][deciding & (kilometres(sites[COORDINATES], leading) > FARTHEST_MOVE_KM)].unique()):
        raise InputError(
            f"The files put these stations in more than one place, over {FARTHEST_MOVE_KM:g} km apart: {listed(far)}. "
            "Give each its own id, or give a table of stations that has the right place."
        )
    reasons = {
        "Stations moved, or have several sites, of which one was used": (
            sites,
            lie_apart(sites[COORDINATES], leading),
            leading,
        ),
        "A table of stations overruled another file's coordinates": (
            leading,
            lie_apart(leading, used := chosen.loc[sites["station"], COORDINATES]),
            used,
        ),
    }
    notes = []
    for reason, (others, differs, winners) in reasons.items():
        for row in np.flatnonzero(differs & ~sites["station"].where(differs).duplicated().to_numpy()):
            name = f"{sites['station'].iloc[row]} ({_spelt(winners.iloc[row])}, not {_spelt(others.iloc[row])})"
            notes.append(Note(reason, name))
    return notes


def lie_apart(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Whether the sites in each row of two tables of COORDINATES differ by more than rounding."""
    rise = np.abs(np.asarray(first)[:, 2] - np.asarray(second)[:, 2])
    return (kilometres(first, second) > SAME_SITE_KM) | (rise > SAME_SITE_METRES)


def kilometres(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The haversine distance between rows that start with a longitude and a latitude."""
    (lon, lat), (other_lon, other_lat) = (np.radians(np.asarray(points, float).T[:2]) for points in (first, second))
    square = np.sin((lat - other_lat) / 2) ** 2 + np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(square.clip(0, 1)))


def _spelt(site: pd.Series) -> str:
    place = f"{site['lon']:g}°E {site['lat']:g}°N " if np.isfinite(site["lon"]) else ""
    return (place + (f"{site['elevation']:.0f} m" if np.isfinite(site["elevation"]) else "")).strip()
