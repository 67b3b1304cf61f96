"""Downloading GHCN-Daily from NOAA: cached, resumable, and with retries."""

import re
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np

from spatialgh.errors import InputError, check_box, listed
from spatialgh.files import PathLike
from spatialgh.progress import working
from spatialgh.stations.contents import in_box
from spatialgh.stations.read import Years, parse_years

NOAA = "https://www.ncei.noaa.gov/pub/data/ghcn/daily"
PAUSES = (1, 3, 10, 30)  # seconds before each new attempt
TIMEOUT = 60
MOST_STATIONS = 50_000
_INVENTORY = re.compile(r"^([A-Z0-9_-]{11}) +(-?[\d.]+) +(-?[\d.]+) T(?:MAX|MIN|AVG) (\d{4}) (\d{4})", re.MULTILINE)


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

    Parameters
    ----------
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
    """
    if (box is None) == (stations is None):
        raise InputError("Give either a box or a list of stations.")
    check_box(box)
    if not re.match(r"https?://", source):
        raise InputError(f"The source is an address that starts with https://, not {source!r}.")
    root, period = Path(folder).expanduser(), parse_years(years) or (0, 9999)
    root.mkdir(parents=True, exist_ok=True)

    def fetch(name: str) -> Path:
        return _fetched(f"{source.rstrip('/')}/{name}", root / name.removeprefix("all/"), refresh)

    rows = np.array(_INVENTORY.findall(fetch("ghcnd-inventory.txt").read_text("latin-1"))).reshape(-1, 5)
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
    fetch("ghcnd-stations.txt")
    paths = []
    with working("Downloading", len(names)) as advance, ThreadPoolExecutor(4) as pool:
        for path in pool.map(fetch, (f"all/{name}.dly" for name in names)):
            paths.append(path)
            advance()
    return paths


def _fetched(address: str, path: Path, refresh: bool) -> Path:
    """A hidden part is continued if the server's file is still the one that it began."""
    part, version = path.with_name(f".{path.name}.part"), path.with_name(f".{path.name}.version")
    if path.exists() and not refresh:
        return path
    for pause in (0, *PAUSES):
        time.sleep(pause)
        begun = part.exists() and version.exists() and version.read_text("latin-1")
        headers = {"Range": f"bytes={part.stat().st_size}-", "If-Range": begun} if begun else {}
        try:
            with urlopen(Request(address, headers=headers), timeout=TIMEOUT) as reply:
                with part.open("ab" if reply.status == 206 else "wb") as file:
                    version.write_text(reply.headers.get("ETag") or reply.headers.get("Last-Modified", ""), "latin-1")
                    shutil.copyfileobj(reply, file)
                if reply.length:
                    raise HTTPException("the connection closed early")
        except (OSError, HTTPException) as error:
            failure, status = error, error.code if isinstance(error, HTTPError) else 500
            if status == 416:
                part.unlink()
            elif status < 500 and status not in (408, 429):
                raise ConnectionError(
                    f"Could not download {address}: {error}. Check the id, and any source."
                ) from error
        else:
            version.unlink()
            return part.replace(path)
    raise ConnectionError(f"Could not download {address}: {failure}. Run the same command again to go on.")
