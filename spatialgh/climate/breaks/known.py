"""Users' tables of known break dates."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spatialgh.errors import InputError, listed, warn
from spatialgh.files import PathLike
from spatialgh.stations.contents import day_numbers
from spatialgh.stations.dates import parse_dates
from spatialgh.stations.delimited import read_spreadsheet
from spatialgh.stations.names import standard_names, station_rows

type BreakTable = pd.DataFrame | dict[str, Any] | PathLike


def read_breaks(source: Any) -> pd.DataFrame:
    """Read `station_id` as text, and `date`, from a CSV file or a DataFrame."""
    name = "the table of breaks"
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.is_file():
            raise InputError(
                f"Breaks are detect, none, or a table with station_id and date. There is no file {source}."
            )
        name, source = path.name, read_spreadsheet(path, ["station_id", "date"])
    labels = standard_names(source) if isinstance(source, pd.DataFrame | dict) else {}
    if not {"station_id", "date"} <= set(labels):
        raise InputError("A table of breaks has the columns station_id and date.")
    table = pd.DataFrame(source)
    ids = table[labels["station_id"]].astype(str).str.strip().str.replace(r"\.0$", "", regex=True)
    return pd.DataFrame({"station_id": ids, "date": parse_dates(table[labels["date"]], name)})


def inside_records(known: pd.DataFrame, ids: np.ndarray, days: np.ndarray, present: np.ndarray) -> pd.DataFrame:
    """Return the `station` (a row) and `day` of the breaks that split a record. The others are named."""
    known = known.assign(station=station_rows(ids, known["station_id"]), day=day_numbers(known["date"].to_numpy()))
    if (known["station"] < 0).any():
        names = listed(known["station_id"][known["station"] < 0].unique())
        if (known["station"] < 0).all():
            raise InputError(f"None of the breaks' stations is in the data: {names}. The data have {listed(ids)}.")
        warn(f"The data do not have these stations, so their breaks are left out: {names}.")
    known = known[known["station"] >= 0].drop_duplicates(["station", "day"])
    first, last = days[present.argmax(1)], days[::-1][present[:, ::-1].argmax(1)]
    rows = known["station"]
    inside = present.any(1)[rows] & (first[rows] < known["day"]) & (known["day"] <= last[rows])
    if not inside.all():
        names = listed(f"{row.station_id} {row.date:%Y-%m-%d}" for row in known[~inside].itertuples())
        warn(f"These breaks lie outside their station's record, and are left out: {names}.")
    return known.loc[inside, ["station", "day"]]
