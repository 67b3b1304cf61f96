"""Coasts and borders from Natural Earth (public domain), through cartopy's cache."""

import threading
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import cartopy
from cartopy.io import Downloader, DownloadWarning, shapereader

from spatialgh.errors import DataWarning

PATIENCE_SECONDS = 10
# Each layer, with the width of its lines.
LAYERS = {
    ("physical", "coastline"): 0.6,
    ("cultural", "admin_0_boundary_lines_land"): 0.6,
    ("cultural", "admin_1_states_provinces_lakes"): 0.3,
}


def _stored(category: str, name: str) -> Path | None:
    for resolution in ("50m", "10m", "110m"):
        source = Downloader.from_config(("shapefiles", "natural_earth", resolution, category, name))
        about = {"config": cartopy.config, "category": category, "name": name, "resolution": resolution}
        for path in (source.pre_downloaded_path(about), source.target_path(about)):
            if path and Path(path).is_file():
                return Path(path)
    return None


def _download() -> None:
    with suppress(OSError):
        for category, name in LAYERS:
            shapereader.natural_earth("50m", category, name)


@cache
def outlines() -> list[tuple[list[Any], float]]:
    """The geometries and line width of each layer that is at hand, or can be fetched in a few seconds."""
    if not any(_stored(*layer) for layer in LAYERS):
        with warnings.catch_warnings(action="ignore", category=DownloadWarning):
            fetching = threading.Thread(target=_download, daemon=True)
            fetching.start()
            fetching.join(PATIENCE_SECONDS)
    paths = [(path, width) for layer, width in LAYERS.items() if (path := _stored(*layer))]
    if not paths:
        message = "Coasts and borders could not be fetched, so the map has none. CARTOPY_DATA_DIR can point to a copy."
        warnings.warn(message, DataWarning, stacklevel=2)
    return [(list(shapereader.Reader(path).geometries()), width) for path, width in paths]
