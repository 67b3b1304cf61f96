"""The main job, on a simulated network."""

from collections.abc import Callable
from pathlib import Path

from spatialgh import plot
from spatialgh.climate.fitting import fit_stations
from spatialgh.climate.synthetic import World
from spatialgh.errors import InputError
from spatialgh.files import attributes_of, check_outputs, is_netcdf, make_folder, open_netcdf, write_netcdf
from spatialgh.plot.saving import is_own_png
from spatialgh.stations.contents import SIMULATED
from spatialgh.stations.read import read_stations
from spatialgh.stations.report import report

DATA = ("stations.nc", "elevation.nc", "fit.nc", "climatology.nc")
PICTURES = ("february.png", "parameters.png", "station.png")
DRAWING_SECONDS = 300


def run_demo(folder: Path, say: Callable[[str], None]) -> None:
    check_outputs([folder / name for name in (*DATA, *PICTURES)], folder=folder)
    folder = folder.expanduser()
    check_free(folder)
    make_folder(folder)
    say(SIMULATED)
    world = World()
    write_netcdf(world.observe(world.places(50), (2001, 2012)), folder / "stations.nc")
    write_netcdf(world.grid(), folder / "elevation.nc")
    stations = read_stations(folder / "stations.nc")
    say(report(stations))
    fit = fit_stations(stations, "both")
    fit.save(folder / "fit.nc")
    say(repr(fit))
    with fit.climatology(folder / "elevation.nc", parameters=True, out=folder / "climatology.nc") as climatology:
        plot.save(plot.climatology_map(climatology, 2, outlines=False), folder / "february.png")
        plot.save(plot.parameter_map(climatology, 2, outlines=False), folder / "parameters.png")
    plot.save(plot.station(fit, stations, stations["station_id"][0].item()), folder / "station.png")
    say(f"Wrote {', '.join(DATA)} and the pictures {', '.join(PICTURES)} to {folder}.")


def check_free(folder: Path) -> None:
    """Only an earlier demo's files may be replaced."""
    taken = [path for name in (*DATA, *PICTURES) if (path := folder / name).exists()]
    for path in taken:
        if taken[0].name != DATA[0] or not _is_from_demo(path):
            raise InputError(f"{folder} already has {path.name}, which the demo would overwrite. Give another folder.")


def _is_from_demo(path: Path) -> bool:
    if path.name in PICTURES:
        return is_own_png(path) or _follows_unmarked_run(path)
    attributes = attributes_of(path)
    if path.name == "elevation.nc" and not attributes and is_netcdf(path):  # release 0.4.0 did not mark it
        with open_netcdf(path) as grid:
            return grid.equals(World().grid().drop_vars("crs"))
    return any(SIMULATED in str(attributes.get(name)) for name in ("comment", "contents"))  # a fit has the latter


def _follows_unmarked_run(picture: Path) -> bool:
    """Release 0.4.0 gave its climatology no history and its pictures no mark, and drew them straight after it."""
    climatology = picture.with_name("climatology.nc")
    if not climatology.exists() or "history" in attributes_of(climatology):
        return False
    return 0 <= picture.stat().st_mtime - climatology.stat().st_mtime < DRAWING_SECONDS
