"""Names for the stations whose files give them no id."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spatialgh.stations.contents import Contents, FileName, Note, Series
from spatialgh.stations.layout import variable_of, words_of
from spatialgh.stations.names import loose_id
from spatialgh.stations.source import Source, stem


def file_name(source: Source, series: Sequence[Series]) -> FileName:
    """A word of the path is set aside only where the file's own data show what it means."""
    filled = [own for own in series if len(own.days)]
    variables = {own.variable for own in filled}
    parts = [stem(part) for part in Path(source.name).absolute().parts[1:]]
    words = {word for part in parts for word in words_of(part)}
    parts = _without(parts, {word for word in words if {variable_of(word, source.options.columns)} == variables})
    days = np.array([end(own.days) for own in filled for end in (np.min, np.max)], "datetime64[D]")
    years = days.astype("datetime64[Y]").astype(str).tolist()
    span = {min(years), max(years)} if years else set()
    dated = [_without([part], span) if span <= set(words_of(part)) else [part] for part in parts]
    named = [part for part, rest in zip(parts, dated, strict=True) if rest]
    return FileName(named[-1] if named else stem(source.name), tuple(part for rest in dated for part in rest))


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
    one name that a table of stations lists. All others are of distinct stations.
    """
    nameless = [(contents, contents.nameless) for contents in files if contents.nameless]
    if not nameless:
        return []
    listed = {loose_id(name) for own in files if not own.series for table in own.places for name in table.index}
    wholes = defaultdict[tuple[str, ...], set[str]](set)
    for _, name in nameless:
        if loose_id(name.whole) not in listed:
            wholes[name.parts].add(name.whole)
    names = {}
    for parts, spelt in wholes.items():
        shorter = bool(parts) and (len(spelt) > 1 or loose_id(parts[-1]) in listed)
        names[parts] = parts[-1] if shorter else min(spelt)
    names = _told_apart(names, listed)
    notes = []
    for contents, name in nameless:
        station = name.whole if loose_id(name.whole) in listed else names[name.parts]
        contents.rename({contents.source: station})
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
