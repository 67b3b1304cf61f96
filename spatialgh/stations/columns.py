"""Which column of a table is which: by the user's own mapping, or else by the names in its header."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from spatialgh.errors import InputError, listed
from spatialgh.stations.names import SPELLINGS, folded, parse_label
from spatialgh.stations.units import unit_name
from spatialgh.stations.variables import TEMPERATURES

type Columns = str | Mapping[str, str | Sequence[str]] | None
type Pairs = tuple[tuple[str, str], ...]  # each of the package's names, with a label that stands for it

REMEDY = "Say which is which with --columns (columns= in Python), as in date=fecha,tmax=MAX."


def parse_columns(columns: Columns, variables: Iterable[str]) -> Pairs:
    """The pairs in "date=fecha,tmax=MAX" or in {"date": "fecha"}. A name may have a label for each kind of file."""
    pairs: list[tuple[str, str]] = []
    if isinstance(columns, str):
        for item in filter(None, re.split(r",(?=\s*\w+\s*=)", columns.strip(", "))):  # a label may itself have a comma
            name, _, label = item.partition("=")
            pairs.append((name, label))
    elif isinstance(columns, Mapping):
        for name, labels in columns.items():
            pairs += [(name, str(label)) for label in (labels if isinstance(labels, list | tuple) else [labels])]
    elif columns is not None:
        raise InputError(f'columns is a mapping such as {{"date": "fecha"}}, not a {type(columns).__name__}.')
    wanted = {folded(name): name for name in variables}
    roles = [wanted.get(folded(name)) or parse_label(name).role for name, _ in pairs]
    for role, (name, label) in zip(roles, pairs, strict=True):
        if not (role and label.strip()):
            raise InputError(
                f"The columns are given as NAME=HEADER, such as date=fecha, and not as '{name}={label}'. "
                f"The names are {listed(dict.fromkeys([*variables, *SPELLINGS]), 20)}."
            )
    return tuple((str(role), label.strip()) for role, (_, label) in zip(roles, pairs, strict=True))


def matching(wanted: str, labels: Sequence[str]) -> list[int]:
    """The positions of a label: as it is spelt, or else in any case, or else without its units."""
    for key in (str, folded, lambda label: parse_label(label).name or label):
        if found := [position for position, label in enumerate(labels) if key(label) == key(wanted)]:
            return found
        if key is folded and parse_label(wanted).remark:  # "tmax (adj)" must not find "tmax (raw)"
            break
    return []


@dataclass(frozen=True)
class Header:
    """A table's labels, and for each of the package's names the positions of the labels that suit it best.

    Attributes
    ----------
    mapped
        The pairs of the mapping that found a label here.
    """

    labels: Sequence[str]
    candidates: Mapping[str, list[int]]
    mapped: Pairs

    @classmethod
    def of(cls, labels: Sequence[str], pairs: Pairs = (), ignored: Iterable[int] = ()) -> Header:
        candidates, mapped = dict[str, list[int]](), list[tuple[str, str]]()
        for name, label in pairs:
            if found := matching(label, labels):
                candidates.setdefault(name, found)
                mapped.append((name, label))
        taken = {*ignored, *(position for found in candidates.values() for position in found)}
        free = {position: parse_label(label) for position, label in enumerate(labels) if position not in taken}
        for name in SPELLINGS.keys() - candidates.keys():
            ranks = {position: label.rank for position, label in free.items() if label.role == name}
            if ranks:
                candidates[name] = [position for position, rank in ranks.items() if rank == min(ranks.values())]
        return cls(labels, candidates, tuple(mapped))

    def __contains__(self, name: str) -> bool:
        return name in self.candidates

    def has(self, *names: str) -> bool:
        return all(name in self for name in names)

    def is_mapped(self, name: str) -> bool:
        return name in dict(self.mapped)

    def position(self, name: str, source: str) -> int:
        """The one column for a name. Of two that differ only in their units, either will do."""
        found = self.candidates[name]
        labels = [parse_label(self.labels[position]) for position in found]
        units = {unit_name(label.remark) if name in TEMPERATURES else label.remark for label in labels}
        if len(found) > 1 and (len(units) < len(found) or any(label.has_other_words for label in labels)):
            twins = listed(repr(self.labels[position]) for position in found)
            raise InputError(
                f"{source} has more than one column for {name}: {twins}. Rename all but one, or choose with --columns."
            )
        return found[0]

    @property
    def found(self) -> str:
        """A sentence for a refusal. It never quotes a line of values, since a fit that is handed on may keep it."""
        labels = [label for label in self.labels if label]
        names = [
            text[:40] for text in labels if parse_label(text).role or not re.search(r"^\W*\d|\d[.,]\d|\s-?\d", text)
        ]
        if len(names) < len(labels):
            names = [*names[:29], f"{len(labels) - len(names)} with numbers for names, so there may be no header"]
        return f"Its columns are: {listed(names, 30)}."
