"""Downloading GHCN-Daily from NOAA: cached, resumable, and with retries."""

import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from spatialgh.errors import DataWarning, InputError, check_box, listed
from spatialgh.files import PathLike, make_folder
from spatialgh.files.drafts import removing_drafts_on_signals
from spatialgh.progress import working
from spatialgh.stations.contents import in_box
from spatialgh.stations.read import Years, parse_years
from spatialgh.stations.transfer import Check, Session

NOAA = "https://www.ncei.noaa.gov/pub/data/ghcn/daily"
PAUSES = (1, 3, 10, 30)  # seconds before each new attempt
MOST_STATIONS = 50_000
_INVENTORY = re.compile(r"^([A-Z0-9_-]{11}) +(-?[\d.]+) +(-?[\d.]+) T(?:MAX|MIN|AVG) (\d{4}) (\d{4})", re.MULTILINE)
# A whole line of each kind of file. A record's has an id, a month, an element and 31 days; end blanks may be gone.
_INVENTORY_LINE = re.compile(rb"\S{11} +-?[\d.]+ +-?[\d.]+ +\S{4} +\d{4} +\d{4}\s*")
_STATION_LINE = re.compile(rb"\S{11} +-?[\d.]+ +-?[\d.]+( .*)?")
_RECORD_LINE = re.compile(rb"\S{11}\d{6}\S{4}(?:[ \d-]{4}\d...){30}[ \d-]{4}\d.{0,3}\s*")


def download_ghcn(
    folder: PathLike,
    *,
    box: Sequence[float] | None = None,
    stations: Sequence[str] | None = None,
    years: Years = None,
    refresh: bool = False,
    source: str = NOAA,
) -> list[Path]:
    """Fetch the records that have temperatures, with the station list. `read_stations` reads the folder.

    A file is kept only if it is what was asked for, and whole. One in the folder that is not is fetched again.

    Parameters
    ----------
    folder
        Where the files are kept.
    box
        West, east, south and north, in degrees. A west that is larger than the east crosses the dateline.
    stations
        Ids, in place of a box.
    years
        Keeps only stations whose records overlap this period.
    refresh
        Fetches again what the folder already has.
    source
        The address of NOAA's folder, or of a mirror.

    Examples
    --------
    >>> sg.download_ghcn("ghcnd", box=(-109, -102, 37, 41), years="1981-2010")  # doctest: +SKIP
    """
    if (box is None) == (stations is None):
        raise InputError("Give either a box or a list of stations.")
    check_box(box)
    if not re.match(r"https?://", source):
        raise InputError(f"The source is an address that starts with https://, not {source!r}.")
    root, period = Path(folder).expanduser(), parse_years(years) or (0, 9999)
    make_folder(root)
    session, mended = Session(PAUSES), []

    def fetch(name: str, check: Check) -> Path:
        path = root / name.removeprefix("all/")
        if path.is_file() and not refresh:
            if not check(path.read_bytes(), False):
                return path
            mended.append(path.name)
        session.fetch(f"{source.rstrip('/')}/{name}", path, check)
        return path

    inventory = fetch("ghcnd-inventory.txt", _inventory_fault).read_text("latin-1")
    rows = np.array(_INVENTORY.findall(inventory)).reshape(-1, 5)
    ids, (lat, lon, first, last) = rows[:, 0], rows[:, 1:].astype(float).T
    kept = (first <= period[1]) & (last >= period[0])
    if box is None:
        wanted = [name.strip().upper() for name in ([stations] if isinstance(stations, str) else stations or ())]
        if unknown := sorted(set(wanted) - set(ids)):
            raise InputError(f"GHCN-Daily has no temperatures for {listed(unknown)}.")
        kept &= np.isin(ids, wanted)
    else:
        kept &= in_box(box, lon, lat)
    if not 0 < len(names := np.unique(ids[kept])) <= MOST_STATIONS:
        raise InputError(f"{len(names):,} stations have temperatures there and then. The limit is {MOST_STATIONS:,}.")
    fetch("ghcnd-stations.txt", _station_list_fault)
    last_years = dict(sorted(zip(ids[kept].tolist(), last[kept].tolist(), strict=True)))
    checks = [partial(_record_fault, name, last_years[name]) for name in names]
    paths = []
    with removing_drafts_on_signals(), working("Downloading", len(names)) as advance, ThreadPoolExecutor(4) as pool:
        try:
            for path in pool.map(fetch, (f"all/{name}.dly" for name in names), checks):
                paths.append(path)
                advance()
        finally:
            session.stop()  # after an error or Ctrl-C, the other threads must not sit out their pauses
    if mended:
        message = f"These files in {folder} were damaged, and were fetched again: {listed(sorted(mended))}."
        warnings.warn(message, DataWarning, stacklevel=2)
    return paths


def _lines_fault(pattern: re.Pattern[bytes], kind: str, data: bytes) -> str:
    """What keeps `data` from being lines of this pattern, or ""."""
    lines = [line for line in data.splitlines() if line.strip()]
    if not lines:
        return "is empty"
    if lines[0].lstrip().startswith(b"<"):
        return f"is a web page, not {kind}. The server may be down, or the network may want you to sign in"
    if not pattern.fullmatch(lines[0]):
        return f"is not {kind}"
    return "" if all(map(pattern.fullmatch, lines)) else "is cut short or damaged"


def _inventory_fault(data: bytes, length_in_doubt: bool) -> str:
    return _lines_fault(_INVENTORY_LINE, "GHCN-Daily's inventory", data)


def _station_list_fault(data: bytes, length_in_doubt: bool) -> str:
    fault = _lines_fault(_STATION_LINE, "GHCN-Daily's list of stations", data)
    if not fault and _INVENTORY_LINE.fullmatch(data.strip().splitlines()[0]):
        return "is the inventory, not the list of stations"
    return fault or ("is cut short" if length_in_doubt and not data.endswith(b"\n") else "")


def _record_fault(station: str, last_year: float, data: bytes, length_in_doubt: bool) -> str:
    """`last_year` is where the inventory says that the station's temperatures end."""
    if fault := _lines_fault(_RECORD_LINE, "a GHCN-Daily record", data):
        return fault
    lines = [line for line in data.splitlines() if line.strip()]
    if others := {line[:11].decode("latin-1") for line in lines} - {station}:
        return f"is the record of {listed(sorted(others))}, not of {station}"
    if length_in_doubt and max(int(line[11:15]) for line in lines) < last_year:
        return f"ends before {last_year:.0f}, so it is cut short"
    return ""
