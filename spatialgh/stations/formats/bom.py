"""The Australian Bureau of Meteorology's daily files: Climate Data Online's with their notes, and those on request.

Temperatures are in degC, and ids have six digits. The quality is Y if a value was checked and accepted, N if it has not
been checked, and W, S or I if it is wrong, suspect or inconsistent. A thermometer that was not read every day gives the
extreme of several days of accumulation, which belongs to no one of them.
"""

import re

import numpy as np
import pandas as pd

from spatialgh.stations.contents import Contents
from spatialgh.stations.formats.protocol import Format, has_header, has_text
from spatialgh.stations.layout import FAILED, NOT_MEASURED, Dialect, Piece
from spatialgh.stations.source import Source, Unrecognised
from spatialgh.stations.tabular import read_text

PUBLISHER = "BoM"
STATION = "Bureau of Meteorology station number"
COLUMNS = (
    ("station_id", STATION),
    ("station_id", "Station Number"),
    ("tmax", "Maximum temperature in 24 hours after 9am (local time) in Degrees C"),
    ("tmin", "Minimum temperature in 24 hours before 9am (local time) in Degrees C"),
)
QUALITIES = {"Y": 1, "W": FAILED, "S": FAILED, "I": FAILED}
NOTED = {"lon": "Longitude", "lat": "Latitude", "elevation": "Height of station"}


def grades(piece: Piece, variable: str) -> np.ndarray:
    word = {"tmax": "maximum", "tmin": "minimum", "tmean": "mean"}[variable]
    quality = piece.under(f"Quality( of {word} temperature.*)?", lambda flag: QUALITIES.get(flag.upper(), 0))
    several = piece.under(f"Days of accumulation of {word}.*", lambda days: bool(re.match(r"[2-9]|1\d", days)))
    return np.where(several, NOT_MEASURED, quality)


def read_days(source: Source) -> Contents:
    return read_text(source, Dialect(PUBLISHER, COLUMNS, "degC", id_width=6, grades=grades))


def read_note(source: Source) -> Contents:
    text = source.text().replace("\N{NO-BREAK SPACE}", " ")

    def entry(label: str, pattern: str) -> str | None:
        return found[1].strip() if (found := re.search(rf"^{label}[^:\n]*: *({pattern})", text, re.MULTILINE)) else None

    if not (station := entry(STATION, r"\d+")):
        raise Unrecognised(source.name, "does not say which station it is of")
    place = {name: float(entry(label, r"-?\d+(?:\.\d+)?") or "nan") for name, label in NOTED.items()}
    table = pd.DataFrame(place | {"station_name": entry("Station name", ".*")}, [station.zfill(6)])
    return Contents(places=[table], publisher=PUBLISHER)


FORMATS = (
    Format(has_header(STATION, "Year"), read_days),
    Format(has_header(r"M..imum temperature in 24 hours \w+ 9am[^,;\t]*", "Station Number"), read_days),
    Format(has_text(rf"^{STATION}: "), read_note),
)
