"""The main job, on a simulated network."""

from collections.abc import Callable
from pathlib import Path

from spatialgh import plot
from spatialgh.climate.fitting import fit_stations
from spatialgh.climate.synthetic import World
from spatialgh.errors import InputError
from spatialgh.files import open_netcdf, write_netcdf
from spatialgh.stations.contents import SIMULATED
from spatialgh.stations.read import read_stations
from spatialgh.stations.report import report

DATA = ("stations.nc", "elevation.nc", "fit.nc", "climatology.nc")
PICTURES = ("february.png", "parameters.png", "station.png")


def run_demo(folder: Path, say: Callable[[str], None]) -> None:
    _check_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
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


def _check_free(folder: Path) -> None:
    """Only an earlier demo's files may be replaced."""
    taken = [name for name in (*DATA, *PICTURES) if (folder / name).exists()]
    if "stations.nc" in taken:
        with open_netcdf(folder / "stations.nc") as earlier:
            taken = [] if earlier.attrs.get("comment") == SIMULATED else taken
    if taken:
        raise InputError(f"{folder} already has {taken[0]}, which the demo would overwrite. Give another folder.")
