"""Dates as people and spreadsheets write them."""

import numpy as np
import pandas as pd

from spatialgh.errors import InputError, listed
from spatialgh.stations.source import NotDaily

FIRST_YEAR, LAST_YEAR = 1600, 2500  # from before the thermometer to the end of the longest climate scenarios
_MONTH = r"(?i)(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+"


def _plain(column: pd.Series) -> pd.Series | None:
    """The dates of a column that is all like 2001-12-31 or all like 20011231, as most are. This is ten times faster."""
    compact = all(isinstance(cell, str) and len(cell) == 8 and cell.isdigit() for cell in column.tolist())
    try:
        dates = pd.to_datetime(column.astype(str), format="%Y%m%d" if compact else "%Y-%m-%d")
    except ValueError:
        return None
    return None if dates.isna().any() else dates.astype("datetime64[s]")


def parse_dates(column: pd.Series, source: str, daily: bool = False) -> pd.Series:
    """Year first, a month's name, or day and month in the one order that the whole column allows.

    A date without a day, or without a month, is the first, unless `daily` values are
    needed. Points between numbers mean day first.
    """
    if column.dtype == object and (plain := _plain(column)) is not None:
        return plain
    if column.dtype.kind == "M":
        text = column.dt.strftime("%Y-%m-%d").fillna("")
    else:
        text = (
            column.astype(object).fillna("").astype(str).str.strip().str.replace(r"^(\d{4,8})\.0$", r"\1", regex=True)
        )
    text = text.str.replace(r"[T ]+\d{1,2}:\d\d.*$", "", regex=True).str.replace(_WEEKDAY, "", regex=True)
    codes, unique = pd.factorize(text)
    spelt = pd.Series(unique, dtype=str)
    first = spelt.str.extract(r"^(\d{4})(?:[-/. ](\d{1,2})(?:[-/. ](\d{1,2}))?|(\d\d)(\d\d)?)?$").astype(float)
    last = spelt.str.extract(r"^(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4})$").astype(float)
    named = spelt.str.contains(_MONTH) & spelt.str.contains(r"\d{4}")
    dayless = (first[0].notna() & first[2].isna() & first[4].isna()) | spelt.str.fullmatch(r"\D*(\d\d?\D)?\d{4}\D*")
    dayless &= ~(named & (spelt.str.count(r"\d+") > 1))
    if daily and dayless.any():
        if dayless.all() and not ((first[0] < FIRST_YEAR) | (first[0] > 2200)).any():
            raise NotDaily(source, "has no day in its dates, so it is monthly or yearly, and daily values are needed")
        raise InputError(
            f"In {source}, {spelt[dayless].iloc[0]!r} is a date without a day. "
            "Daily values are needed. If it is a spreadsheet's serial number, save the dates as 2001-12-31."
        )
    day_first = (last[0] > 12).any() or (
        not (last[1] > 12).any() and spelt[last[0].notna()].str.contains(".", regex=False).all()
    )
    if not day_first and not (last[1] > 12).any() and (doubtful := (last[0] - last[1]).abs() > 0).any():
        raise InputError(
            f"In {source}, {spelt[doubtful].iloc[0]!r} may have the day or the month first. Write dates as 2001-12-31."
        )
    parts = {
        "year": first[0].fillna(last[2]),
        "month": first[1].fillna(first[3]).fillna(last[int(day_first)]).fillna(1),
        "day": first[2].fillna(first[4]).fillna(last[int(not day_first)]).fillna(1),
    }
    dates = pd.to_datetime(pd.DataFrame(parts), errors="coerce").astype("datetime64[s]")
    dates[named] = pd.to_datetime(spelt[named], format="mixed", errors="coerce").astype("datetime64[s]")
    if (bad := dates.isna().to_numpy()[codes]).any():
        raise InputError(
            f"In {source}, {column.name} is not a date with a four-digit year in row {listed(column.index[bad])}: "
            f"{text[bad].iloc[0]!r}."
        )
    return pd.Series(dates.to_numpy()[codes], column.index)


def check_daily_dates(dates: pd.Series, source: str) -> None:
    """Refuse a table's dates, in the order of its rows, if they can be read but cannot be what was meant."""
    year, month, day = dates.dt.year, dates.dt.month, dates.dt.day
    if (odd := ~year.between(FIRST_YEAR, LAST_YEAR)).any():
        raise InputError(
            f"In {source}, row {listed(dates.index[odd])} has a date in the year {year[odd].iloc[0]}. Mend it if it is "
            "mistyped, or convert the dates to the Gregorian calendar."
        )
    days = dates.to_numpy().astype("datetime64[D]")
    exchanged = ((year - 1970) * 12 + day - 1).to_numpy().astype("datetime64[M]") + (month - 1).to_numpy("m8[D]")
    mended = np.where(day <= 12, exchanged, days)
    as_read, if_mended = (int(np.sum(np.abs(np.diff(reading.astype(int))) == 1)) for reading in (days, mended))
    if if_mended > max(as_read + 5, len(days) / 2):
        raise InputError(
            f"In {source}, the dates run day by day only if day and month are exchanged up to the 12th of each month, "
            f"as in row {listed(dates.index[mended != days])}. A spreadsheet does this to a file whose dates are in "
            "another order than its own. Use the original file."
        )
