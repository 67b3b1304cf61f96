"""Names for the stations whose files give them no id."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from spatialgh.stations.contents import Contents, FileName, Note, Series
from spatialgh.stations.layout import variable_of, words_of
from spatialgh.stations.locations import SAME_SITE_KM, kilometres
from spatialgh.stations.names import loose_id
from spatialgh.stations.source import Source, stem


def file_name(source: Source, series: Sequence[Series], column: str | None) -> FileName:
    """A word of the path is set aside only where the file's own data show what it means."""
    filled = [item for item in series if len(item.days)]
    variables = {item.variable for item in filled}
    parts = [stem(part) for part in Path(source.name).absolute().parts[1:]]
    words = {word for part in parts for word in words_of(part)}
    parts = _without(parts, {word for word in words if {variable_of(word, source.options)} == variables})
    days = np.array([end(item.days) for item in filled for end in (np.min, np.max)], "datetime64[D]")
    years = days.astype("datetime64[Y]").astype(str).tolist()
    dated = [_without([part], _years_in(part, min(years), max(years))) for part in parts]
    named = [part for part, rest in zip(parts, dated, strict=True) if rest]
    bare = all(word.isdigit() or variable_of(word, source.options) for word in words_of(stem(source.name)))
    rest = tuple(part for item in dated for part in item)
    return FileName(named[-1] if named else stem(source.name), rest, column, bare)


def _years_in(name: str, first: str, last: str) -> set[str]:
    """The words of a name that are the first and last year of the data, or of a period that holds them."""
    years = [word for word in words_of(name) if re.fullmatch(r"(1[6-9]|2[01])\d\d", word)]
    periods = ({start, end} for start, end in pairwise(years) if start <= first and last <= end)
    return next(periods, {first, last} if {first, last} <= set(years) else set())


def _without(parts: list[str], words: set[str]) -> list[str]:
    """The parts of a path without these whole words. A part that has nothing else is dropped."""
    if not words:
        return parts
    word = rf"(?<![^\W_])(?:{'|'.join(map(re.escape, words))})(?![^\W_])"
    cut = [re.sub(rf"^(?:{word}[-_. ]*)+|[-_. ]*{word}", "", part) for part in parts]
    return [part for part in cut if part]


def name_after_files(files: Sequence[Contents]) -> list[Note]:
    """Give each file without ids the name of its station.

    Files are of one station if their paths differ only in the variable and the years that they hold, or if they have
    one name that a table of stations lists. All others are of distinct stations. A lone column's label is an
    id only if other files know it, or if the file's name says nothing and no other path has that label.
    """
    nameless = [(contents, contents.nameless) for contents in files if contents.nameless]
    if not nameless:
        return []
    listed = {loose_id(name) for file in files if not file.series for table in file.places for name in table.index}
    known = listed | {loose_id(series.station) for file in files if not file.nameless for series in file.series}
    paths = Counter(column for column, _ in {(name.column, name.parts) for _, name in nameless})
    nameless = [
        (contents, name)
        for contents, name in nameless
        if not (name.column and (loose_id(name.column) in known or (name.bare and paths[name.column] == 1)))
    ]
    wholes = defaultdict[tuple[str, ...], set[str]](set)
    for _, name in nameless:
        if loose_id(name.whole) not in listed:
            wholes[name.parts].add(name.whole)
    names = {}
    for parts, spelt in wholes.items():
        shorter = bool(parts) and (len(spelt) > 1 or loose_id(parts[-1]) in listed)
        names[parts] = parts[-1] if shorter else min(spelt)
    apart = _told_apart(names, listed)
    reason = "Files of one name were taken for distinct stations, since no table of stations lists that name"
    renamed = {parts: name for parts, name in apart.items() if name != names[parts] and loose_id(name) not in listed}
    notes = [Note(reason, f"{name} ({names[parts]})") for parts, name in renamed.items()]
    for contents, name in nameless:
        station = name.whole if loose_id(name.whole) in listed else apart[name.parts]
        contents.rename({name.column or contents.source: station})
        notes.append(Note("For lack of an id, stations were called after their files", station, minor=True))
    return notes


def _told_apart(names: dict[tuple[str, ...], str], listed: set[str]) -> dict[tuple[str, ...], str]:
    """Where several paths end in one name, their folders name the stations."""
    counts = Counter(map(loose_id, names.values()))
    twins = [parts for parts, name in names.items() if counts[loose_id(name)] > 1 and loose_id(name) not in listed]
    if not twins:
        return names
    folders = {parts: parts[-2] if len(parts) > 1 else names[parts] for parts in twins}
    others = {name for parts, name in names.items() if parts not in folders}
    if len(set(folders.values()) - others) == len(twins):
        return names | folders
    depth = next(k for k in range(2, max(map(len, twins)) + 2) if len({parts[-k:] for parts in twins}) == len(twins))
    return names | {parts: "/".join(parts[-depth:]) for parts in twins}


def name_after_places(places: pd.DataFrame, site_of: np.ndarray, day_of: np.ndarray) -> np.ndarray:
    """An id for each site from its `lon` and `lat`, or "" if it has none. Each row of data has a site and a day.

    Places that differ only by rounding, and never share a day, are one station, which is called after the first.
    """
    codes = places.groupby(["lon", "lat"], sort=False).ngroup().fillna(-1).to_numpy(int)
    points = places.dropna().drop_duplicates().to_numpy()
    days = pd.Series(day_of).groupby(codes[site_of]).unique()
    length = day_of.max() + 1
    first, seen = np.full(len(points), -1), dict[int | np.integer, np.ndarray]()
    for k, point in enumerate(points):
        near = np.flatnonzero((first == np.arange(len(points))) & (np.abs(points[:, 1] - point[1]) < 0.1))
        near = near[kilometres(points[near], point) <= SAME_SITE_KM]
        first[k] = next((other for other in near if not seen[other][days[k]].any()), k)
        if first[k] == k:
            seen[k] = np.zeros(length, bool)
        seen[first[k]][days[k]] = True
    return np.array([*(f"{lon} {lat}" for lon, lat in points[first]), ""], object)[codes]
