"""Users' own tables of daily values or of stations, and the exports that are like them.

Daily values have a date, or a year, month and day. Then come a column for each variable; or an element and a value; or
a column for each station, with the variable in the table's name.
"""

import re
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.cf import FLAG_ENDINGS, failed_checks
from spatialgh.stations.contents import Contents, Series, day_numbers
from spatialgh.stations.dates import parse_dates
from spatialgh.stations.heights import in_metres
from spatialgh.stations.names import PLACE, TEMPERATURES, in_celsius, split_unit, standard_names, unit_name
from spatialgh.stations.spreadsheet import find_table, to_numbers

HEADERS = (["date"], ["year", "month", "day"], ["station_id", "lon", "lat"], ["station_name", "lon", "lat"])
MISSING_CODES = (-9999, -9999.9, -999, -999.9, 9999, 9999.9, 999.9)
MISSING_DEGREES = (-99, -99.9, -99.99, 999)  # in tenths these may be real
# Formats that have usual units without stating them: Meteostat's, and NCEI's padded values in tenths.
USUAL_UNITS = {
    rb"\A[^\n]*tavg[,;]tmin[,;]tmax[,;]prcp|\Ayear,month,day,temp,temp_source,tmin": "degC",
    rb'\A"STATION","DATE","LATITUDE","LONGITUDE","ELEVATION","NAME"[\s\S]*"  [ \d-]{2}\d"': "0.1degC",
}


def read_text(data: bytes, source: str, units: str | None) -> Contents | None:
    usual = next((own for pattern, own in USUAL_UNITS.items() if re.search(pattern, data[:20_000])), None)
    table = None if b"\0" in data[:1000] else find_table(data, source, HEADERS)
    return None if table is None else read_table(table, source, units or usual)


def read_table(table: pd.DataFrame, source: str, units: str | None) -> Contents | None:
    """None if it has neither daily temperatures nor stations."""
    if isinstance(table.index, pd.DatetimeIndex) or any(table.index.names):
        table = table.reset_index(names="date" if not any(table.index.names) else None, allow_duplicates=True)
    if table.columns.has_duplicates:
        raise InputError(f"{source} has more than one column called {table.columns[table.columns.duplicated()][0]}.")
    labels = standard_names(table)
    words = re.split(r"[\W_]+", stem := re.sub(r"(\.[a-z]{2,4})+$", "", PurePath(source).name, flags=re.IGNORECASE))
    named = [name for name in standard_names(words) if name in TEMPERATURES]
    fallback = (
        "_".join(word for word in words if not set(standard_names([word])) & set(TEMPERATURES)) if named else stem
    )
    ids = _ids(table, labels, fallback or stem)
    dated = "date" in labels or {"year", "month", "day"} <= set(labels)
    columns = {name: labels[name] for name in TEMPERATURES if name in labels}
    long = {"element", "value"} <= set(labels)
    wide = [label for label in table if label not in labels.values()] if len(named) == 1 else []
    wide = wide if not (columns or long or "station_id" in labels or "value" in labels) else []
    if "value" in labels and not (columns or long) and len(named) == 1:
        columns = {named[0]: labels["value"]}
    if (
        not (columns or long or wide)
        if dated
        else not ({"lon", "lat"} <= set(labels) and {"station_id", "station_name"} & set(labels))
    ):
        return None
    wanted = (
        [*columns.values(), *wide, *(labels[name] for name in PLACE[1:] if name in labels)]
        if dated
        else [labels[name] for name in PLACE[1:] if name in labels]
    )
    elements = table[labels["element"]].astype(str) if long and dated else pd.Series("", table.index)
    variables = elements.map(
        {label: name for label in elements.unique() for name in standard_names([label]) if name in TEMPERATURES}
    )
    if long and dated:
        table = table.assign(**{labels["value"]: table[labels["value"]].where(variables.notna())})
        wanted.append(labels["value"])
    numbers = to_numbers(table[wanted], source).set_axis(table.index)
    contents = Contents(places=[_places(table, numbers, labels, ids)])
    if not dated:
        return contents
    readings = [(name, label, ids, True) for name, label in columns.items()]
    readings += [(name, labels["value"], ids, variables == name) for name in variables.dropna().unique()]
    readings += [
        (named[0], label, pd.Series(re.sub(r"\s*[(\[].*", "", str(label)), table.index), True) for label in wide
    ]
    used = (
        np.any([numbers[label].notna() for _, label, _, _ in readings], axis=0)
        if readings
        else np.zeros(len(table), bool)
    )
    dates, days = _date_texts(table, labels), np.zeros(len(table), int)
    days[used] = day_numbers(parse_dates(dates[used], source).to_numpy())
    if dates[used].nunique() > 1.5 * len(np.unique(days[used])) + 1:
        raise InputError(f"{source} has several values a day. Reduce them to a daily maximum and minimum first.")
    for name, label, own_ids, rows in readings:
        kept = (numbers[label].notna() & rows).to_numpy()
        stated = _stated_units(table[kept], labels, label, elements[kept], source)
        values = numbers[label].to_numpy()
        kept = kept & ~np.isin(values, MISSING_CODES + MISSING_DEGREES * ((unit_name(stated) or units) != "0.1degC"))
        if kept.any():
            values, flagged = in_celsius(values[kept], stated, units, source), _flagged(table, label)[kept]
            for station, own in pd.Series(days[kept]).groupby(own_ids.to_numpy()[kept], sort=False):
                contents.series.append(
                    Series(str(station), name, own.to_numpy(), values[own.index], flagged[own.index])
                )
    return contents


def _ids(table: pd.DataFrame, labels: dict[str, Any], fallback: str) -> pd.Series:
    """A blank id is that of the row above, as under merged cells."""
    if label := labels.get("station_id", labels.get("station_name")):
        text = table[label].astype(object).fillna("").astype(str)
        distinct = text.drop_duplicates()
        ids = text.map(distinct.str.strip().str.replace(r"^GHCND:|\.0$", "", regex=True).set_axis(distinct))
        return ids.mask(ids == "").ffill().fillna(fallback)
    if {"lon", "lat"} <= set(labels) and len(table[[labels["lon"], labels["lat"]]].drop_duplicates()) > 1:
        return table[labels["lon"]].astype(str) + " " + table[labels["lat"]].astype(str)
    return pd.Series(fallback, table.index)


def _places(table: pd.DataFrame, numbers: pd.DataFrame, labels: dict[str, Any], ids: pd.Series) -> pd.DataFrame:
    places = pd.DataFrame(
        {name: numbers[labels[name]].to_numpy() for name in PLACE[1:] if name in labels}, ids.to_numpy()
    )
    if "elevation" in places:
        places["elevation"] = in_metres(places["elevation"], split_unit(labels["elevation"])[1])
    if "station_name" in labels:
        places["station_name"] = table[labels["station_name"]].astype(object).replace("", None).to_numpy()
    return places[~places.reset_index().duplicated().to_numpy()]


def _date_texts(table: pd.DataFrame, labels: dict[str, Any]) -> pd.Series:
    if not {"year", "month", "day"} <= set(labels):
        return table[labels["date"]]
    year, month, day = (table[labels[name]].astype(str).str.removesuffix(".0") for name in ("year", "month", "day"))
    return (year + "-" + month + "-" + day).rename("the year, month and day")


def _stated_units(table: pd.DataFrame, labels: dict[str, Any], label: Any, elements: pd.Series, source: str) -> str:
    spellings = [label, *elements.unique()]
    found = {split_unit(one)[1] for one in spellings} | set(
        table[labels["units"]].astype(str) if "units" in labels else ()
    )
    if len(known := {own for one in found if (own := unit_name(one))}) > 1:
        raise InputError(f"{source} mixes the units {' and '.join(sorted(known))} in {label}. Convert them to one.")
    return next(iter(known), "")


def _flagged(table: pd.DataFrame, label: Any) -> np.ndarray:
    """By a column of flags beside the values, or the second of NCEI's attributes."""
    flagged, own = np.zeros(len(table), bool), str(label).lower()
    for name, column in table.items():
        if str(name).lower() in (f"q_{own}", *(own + ending for ending in FLAG_ENDINGS), "qflag", "q_flag"):
            flagged |= failed_checks(column.to_numpy(object))
        elif str(name).lower() in ("attributes", f"{own}_attributes"):
            flagged |= column.fillna("").astype(str).str.match(r"[^,]*,[A-Z]").to_numpy(bool)
    return flagged
