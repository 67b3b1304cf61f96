"""The quality flags that stand beside the temperatures in a table."""

import re

import numpy as np

from spatialgh.errors import InputError
from spatialgh.stations.conventions.flags import fails
from spatialgh.stations.layout import Piece, Reading
from spatialgh.stations.names import folded, parse_label


def flagged_rows(piece: Piece, reading: Reading, source: str) -> np.ndarray:
    """Where a column of flags, or the second of NCEI's attributes, says that a value failed a check."""
    labels, flagged = piece.labels, np.zeros(len(piece.rows), bool)
    if reading.station is not None:
        return np.any([flagged, *(piece.lookup(position, fails) for position in reading.flags)], axis=0)
    label = parse_label(labels[reading.position])
    spellings = "|".join(map(re.escape, {label.name, label.name + label.remark, reading.variable or label.name}))
    for position, other in enumerate(labels):
        name = re.sub(r"[\W_]", "", folded(other))
        if re.fullmatch(rf"q({spellings})|({spellings})(qflag|qc|flag)|qflag", name):
            canadian = re.fullmatch(r"(max|min|mean)temp(erature)?flag", name)
            flagged |= piece.lookup(position, fails_in_canada if canadian else fails)
        elif re.fullmatch(rf"({spellings})?attributes", name):
            flagged |= piece.lookup(position, lambda cell: bool(re.match(r"[^,]*,\s*[A-Za-z]", cell)))
        elif name == "qualityflag" and _element_of(labels, position, source) == reading.position:
            flagged |= piece.lookup(position, fails)
    return flagged


def fails_in_canada(flag: str) -> bool:
    """Environment Canada also flags values that are estimated, or have not been reviewed."""
    return fails(flag.strip("E†‡"))


def _element_of(labels: list[str], flag: int, source: str) -> int | None:
    """Climate Data Online's older export repeats Measurement Flag and Quality Flag after each element."""
    names = [parse_label(label).name for label in labels]
    if "measurementflag" not in names:
        return None
    if flag < 2 or names[flag - 1] != "measurementflag":
        raise InputError(
            f"In {source}, a Quality Flag does not follow an element and its Measurement Flag, so it is not clear "
            "what it is of. Keep the columns in the order of the export."
        )
    return flag - 2
