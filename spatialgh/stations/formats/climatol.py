"""The pair of input files of R's climatol (Guijarro), such as TX_1981-2010.dat and TX_1981-2010.est.

Their name holds the variable and the first and last year. The .est file has a line for each station, with its
longitude, latitude, elevation in m, code and name. The .dat file has every day of the first station, then of the
second, and so on, with any number of values on a line and NA for a missing one. It states no units.
"""

import re
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from spatialgh.errors import InputError
from spatialgh.stations.columns import matching
from spatialgh.stations.contents import Contents, Series, day_numbers
from spatialgh.stations.delimited import split_line
from spatialgh.stations.formats.protocol import Format
from spatialgh.stations.heights import in_metres
from spatialgh.stations.layout import variable_of
from spatialgh.stations.numbers import to_numbers
from spatialgh.stations.source import NotDaily, Source, Unrecognised, buffered
from spatialgh.stations.tabular import MISSING_CODES
from spatialgh.stations.units import converted

NAME = re.compile(r"(.+)_(\d{4})-(\d{4})\.(dat|est)", re.IGNORECASE)


def _parts(source: Source) -> tuple[str, ...]:
    """The variable, the two years and the ending; or nothing, for a file of another name."""
    return found.groups() if (found := NAME.fullmatch(PurePath(source.name).name)) else ()


def is_values(source: Source) -> bool:
    numbers = re.fullmatch(r"[-+\d.\seENA]+", source.head[:1000]) if _parts(source) else None
    return bool(numbers) and _parts(source)[-1].lower() == "dat"


def is_stations(source: Source) -> bool:
    return bool(_parts(source)) and _parts(source)[-1].lower() == "est"


def read_stations(source: Source) -> Contents:
    lines = enumerate(source.text().split("\n"), 1)
    rows = {number: split_line(line, " ") for number, line in lines if line.strip()}
    if bad := [number for number, cells in rows.items() if len(cells) < 4]:
        raise InputError(f"Line {bad[0]} of {source.name} lacks a longitude, latitude, elevation or code.")
    cells = pd.DataFrame([fields[:3] for fields in rows.values()], list(rows), ["lon", "lat", "elevation"], object)
    codes = [
        fields[3].removeprefix("*") for fields in rows.values()
    ]  # the asterisk marks a series that climatol trusts
    if len(set(codes)) < len(codes):
        raise InputError(f"{source.name} has the code {max(codes, key=codes.count)} twice. Give each station its own.")
    table = pd.DataFrame(to_numbers(cells, source.name), codes, cells.columns)
    table["elevation"] = in_metres(table["elevation"], "m")
    table["station_name"] = [" ".join(fields[4:]) for fields in rows.values()]
    return Contents(places=[table])


def read_values(source: Source) -> Contents:
    word, first, last, _ = _parts(source)
    places = _places_beside(source)
    values = np.concatenate([np.zeros(0), *(_numbers(lines, source) for lines in source.blocks())])
    days = np.arange(*day_numbers(np.array([first, str(int(last) + 1)], "datetime64[Y]")))
    if len(values) == len(places) * 12 * (int(last) - int(first) + 1):
        raise NotDaily(source.name, "has monthly data, and daily values are needed")
    if not (variable := variable_of(word, source.options)):
        remedy = f"If it is one, say so with --columns (columns= in Python), as in tmax={word}."
        raise Unrecognised(
            source.name, f"is of the variable {word}, which is not known as {source.options.wanted}", remedy
        )
    if len(values) != len(places) * len(days):
        raise InputError(
            f"{source.name} has {len(values):,} values, but {len(places):,} stations on the {len(days):,} days of "
            f"{first}-{last} need {len(places) * len(days):,}. Each must have a value or NA for every day."
        )
    contents = Contents(places=[places], mapped={pair for pair in source.options.columns if matching(pair[1], [word])})
    for station, line in zip(places.index, values.reshape(len(places), len(days)), strict=True):
        kept = ~(np.isnan(line) | np.isin(line.astype(np.float32), MISSING_CODES))
        line = converted(line, source.options.units, source.options.variables[variable], source.name)
        contents.series.append(Series(station, variable, days, line, np.zeros(len(days), bool)).take(kept))
    return contents


def _numbers(lines: list[str], source: Source) -> np.ndarray:
    return to_numbers(pd.DataFrame({"a value": "".join(lines).split()}, dtype=object), source.name)[:, 0]


def _places_beside(source: Source) -> pd.DataFrame:
    path = Path(source.name)
    beside = next((candidate for ending in (".est", ".EST") if (candidate := path.with_suffix(ending)).is_file()), None)
    if beside is None:
        raise Unrecognised(source.name, f"needs {path.stem}.est beside it, and both must be unpacked")
    with beside.open("rb") as file:
        return read_stations(Source(str(beside), source.options, buffered(file, str(beside)))).places[0]


FORMATS = (Format(is_values, read_values), Format(is_stations, read_stations))
