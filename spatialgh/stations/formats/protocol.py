"""What a format of station files consists of."""

import re
from collections.abc import Callable
from typing import NamedTuple

from spatialgh.stations.contents import Contents
from spatialgh.stations.source import Source

HEAD_CHARACTERS = 20_000


class Format(NamedTuple):
    """`recognises` looks only at a source's name and head. `read` then takes its whole text."""

    recognises: Callable[[Source], object]
    read: Callable[[Source], Contents]


def has_text(pattern: str | re.Pattern[str]) -> Callable[[Source], object]:
    """Recognise a file by a pattern near its start."""
    compiled = re.compile(pattern, re.MULTILINE) if isinstance(pattern, str) else pattern
    return lambda source: compiled.search(source.head, 0, HEAD_CHARACTERS)


def has_header(*labels: str) -> Callable[[Source], object]:
    """Recognise a file by one line that has a cell for each of these patterns, in any order and letter case."""
    cells = [re.compile(rf"""(?:^|[\t,;|])[ "#]*(?:{label})[ "]*(?:[\t,;|]|$)""", re.IGNORECASE) for label in labels]
    anywhere = re.compile(labels[0], re.IGNORECASE)

    def recognises(source: Source) -> bool:
        head = source.head[:HEAD_CHARACTERS]
        lines = head.split("\n") if anywhere.search(head) else []
        return any(all(cell.search(line) for cell in cells) for line in lines)

    return recognises
