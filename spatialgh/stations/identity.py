"""Which ids, across all the files, are one station.

Ids that differ only in leading zeros or letter case are one station, unless their data or a table tell them apart.
Two publishers' ids are never one station, since each numbers its own.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spatialgh.errors import InputError, listed
from spatialgh.stations.contents import Contents, Note, Series
from spatialgh.stations.locations import COORDINATES, lie_apart
from spatialgh.stations.names import loose_id

SAME_VALUE = 0.051  # one rounding to tenths
SAME_DEGREES = 1.0  # two copies of a record differ by less, even after rounding to whole degrees
FEWEST_SHARED_DAYS = 20  # that show one id to be two stations


@dataclass
class _Spelling:
    """One id as one publisher's files, or the user's own, spell it."""

    publisher: str
    id: str
    files: list[tuple[Contents, list[Series]]] = field(default_factory=list)
    sites: list[np.ndarray] = field(default_factory=list)  # each a longitude, a latitude and an elevation

    @property
    def series(self) -> list[Series]:
        return [series for _, found in self.files for series in found]


def identify(files: Sequence[Contents]) -> list[Note]:
    """Rename the series and places of all files, so that each station has one id and no other has it."""
    stations, notes = [], []
    tables = [set(table.index) for contents in files if not contents.series for table in contents.places]
    for spellings in _similar_ids(files):
        groups: list[list[_Spelling]] = []
        for spelling in spellings:
            same = next(
                (candidate for candidate in groups if all(_same(spelling, other, tables) for other in candidate)), None
            )
            groups.append([spelling]) if same is None else same.append(spelling)
        names = [max((spelling.id for spelling in group), key=len) for group in groups]
        for name, group in zip(names, groups, strict=True):
            if names.count(name) > 1 and (published := [candidate for candidate in group if candidate.publisher]):
                name = f"{published[0].publisher}:{published[0].id}"
                notes.append(Note("Two publishers use one id, so these stations have their publisher's name too", name))
            if len(ids := dict.fromkeys(spelling.id for spelling in group)) > 1:
                notes.append(Note("Ids that differ in zeros or case were taken for one station", " = ".join(ids)))
            _check_one_station(name, group)
            stations.append((name, group))
    by_loose_id = defaultdict(list)
    for name, group in stations:
        for key in {loose_id(name), loose_id(group[0].id)}:
            by_loose_id[key].append((name, group))
    for contents in files:
        _rename(contents, by_loose_id, notes)
    return notes


def _similar_ids(files: Sequence[Contents]) -> list[list[_Spelling]]:
    similar: dict[str, dict[tuple[str, str], _Spelling]] = defaultdict(dict)
    for contents in files:
        by_station = defaultdict(list)
        for series in contents.series:
            by_station[series.station].append(series)
        for name, found in by_station.items():
            key = contents.publisher, name
            similar[loose_id(name)].setdefault(key, _Spelling(*key)).files.append((contents, found))
        for table in contents.places if by_station else []:
            for name, site in zip(table.index, table.reindex(columns=COORDINATES).to_numpy(float), strict=True):
                if name in by_station and np.isfinite(site[0]):
                    similar[loose_id(name)][contents.publisher, name].sites.append(site)
    return [list(spellings.values()) for spellings in similar.values()]


def _same(first: _Spelling, second: _Spelling, tables: Sequence[set[str]]) -> bool:
    if first.publisher and second.publisher and first.publisher != second.publisher:
        return False
    if first.id == second.id:
        return True
    if any(first.id in table and second.id in table for table in tables):
        return False
    if first.sites and second.sites and lie_apart(first.sites[:1], second.sites).all():
        return False
    gaps = _gaps(first.series + second.series)
    return not (len(gaps) and np.median(gaps) > SAME_VALUE)


def _gaps(series: Sequence[Series]) -> np.ndarray:
    """The differences between the values that stand for one variable on one day, and have passed their checks."""
    found = [np.zeros(0)]
    for variable in {item.variable for item in series}:
        days = np.concatenate([item.days[~item.flagged] for item in series if item.variable == variable])
        values = np.concatenate([item.values[~item.flagged] for item in series if item.variable == variable])
        order = np.argsort(days, kind="stable")
        found.append(np.abs(np.diff(values[order]))[np.diff(days[order]) == 0])
    return np.concatenate(found)


def _check_one_station(name: str, group: list[_Spelling]) -> None:
    files = [pair for spelling in group for pair in spelling.files]
    graded = all(series.grade is not None for _, found in files for series in found)
    if len(files) == 1 or graded:
        return
    gaps = _gaps([series for _, found in files for series in found])
    if len(gaps) >= FEWEST_SHARED_DAYS and np.median(gaps) > SAME_DEGREES:
        raise InputError(
            f"These files give station {name} quite other values on the same days: "
            f"{listed(dict.fromkeys(contents.source for contents, _ in files))}. If they are of distinct stations, "
            "give each its own id. If not, check their units, or leave one out."
        )


def _rename(contents: Contents, stations: dict[str, list[tuple[str, list[_Spelling]]]], notes: list[Note]) -> None:
    """Give one file its stations' final ids. Its places that belong to no station are dropped and counted."""
    ids = dict.fromkeys(
        [*(series.station for series in contents.series), *(n for t in contents.places for n in t.index)]
    )
    exact, loose = {}, {}
    for local_id in ids:
        candidates = [
            (name, group)
            for name, group in stations.get(loose_id(local_id), [])
            if not contents.publisher or {spelling.publisher for spelling in group} <= {"", contents.publisher}
        ]
        spelt = [
            name for name, group in candidates if local_id == name or any(local_id == spelling.id for spelling in group)
        ]
        mine = [
            name
            for name, group in candidates
            if any((s.publisher, s.id) == (contents.publisher, local_id) for s in group)
        ]
        if mine or len(set(spelt)) == 1:
            exact[local_id] = (mine or spelt)[0]
        elif len(candidates) == 1:
            loose[local_id] = candidates[0][0]
    counts = Counter([*exact.values(), *loose.values()])
    final = exact | {local_id: name for local_id, name in loose.items() if counts[name] == 1}
    if unmatched := [local_id for local_id in ids if local_id not in final]:
        where = f"{contents.source} ({listed(unmatched, 3)})"
        notes.append(Note("Stations are listed, but no file has their temperatures", where, True, len(unmatched)))
    contents.places = [table[table.index.isin(final.keys())] for table in contents.places]
    contents.rename(final)
