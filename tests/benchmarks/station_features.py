"""The commands and their Python functions, for the benchmark command.

At size 1 there are 20 stations over 30 years and 5,000 grid cells. Each feature reads and writes files.
"""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

import spatialgh as sg
from tests.benchmarks.feature import Feature

YEARS = (1981, 2010)
# West, east, south and north of ten regions on six continents.
BOXES = [
    *[(-125, -100, 30, 55), (-100, -70, 28, 52), (-72, -45, -35, -5), (-8, 30, 37, 62), (30, 80, 40, 65)],
    *[(80, 140, 45, 68), (70, 120, 12, 42), (-12, 40, 5, 30), (15, 38, -33, 0), (115, 152, -37, -16)],
]


def write_ghcn(stations, folder):
    folder.mkdir()
    time, listing = stations.indexes["time"], []
    months, month_of = np.unique(time.strftime("%Y%m"), return_inverse=True)
    for row in range(stations.sizes["station"]):
        own, lines = stations.isel(station=row), []
        name = own["station_id"].item()
        listing.append(
            f"{name} {own['lat'].item():8.4f} {own['lon'].item():9.4f} {own['elevation'].item():6.1f}    MADE UP"
        )
        for element in ("TMAX", "TMIN"):
            tenths = np.full((len(months), 31), -9999)
            tenths[month_of, time.day - 1] = (10 * own[element.lower()]).round().fillna(-9999)
            lines += [
                name + month + element + "%5d  0" * 31 % tuple(days) for month, days in zip(months, tenths, strict=True)
            ]
        (folder / f"{name}.dly").write_text("\n".join(lines))
    (folder / "ghcnd-stations.txt").write_text("\n".join(listing))


def prepare(size, seed):
    from spatialgh.climate.synthetic import World

    if not Path("ghcnd").exists():
        world = World(seed + 100, (-108, -108 + 4 * size**0.5, 35, 35 + 3 * size**0.5))
        write_ghcn(world.observe(world.places(20 * size), YEARS), Path("ghcnd"))
        world.grid(0.049).to_netcdf("grid.nc")
        (fit := sg.fit_stations("ghcnd")).save("fit.nc")
        fit.climatology("grid.nc", out="climatology.nc").close()


def prepare_global(size, seed):
    import xarray as xr

    from spatialgh.climate.synthetic import World

    parts = [World(seed).observe(World(seed, box).places(1000, k), YEARS, k) for k, box in enumerate(BOXES)]
    xr.concat(parts, "station").astype(np.float32).to_netcdf("global.nc")


def prepare_long_table(size, seed):
    """1 GB of CSV, with a row for each day of about 2,000 stations."""
    from spatialgh.climate.synthetic import World

    with Path("long.csv").open("w") as file:
        for k in range(1000):
            world = World(seed + k, BOXES[k % len(BOXES)])
            table = world.observe(world.places(100, k), YEARS, k)[["tmax", "tmin"]].to_dataframe().reset_index("time")
            table = table.drop(columns="station_name").dropna().round({"tmax": 1, "tmin": 1, "lon": 3, "lat": 3})
            table.assign(station_id=f"{k}-" + table.index.astype(str)).round({"elevation": 0}).to_csv(
                file, header=k == 0, index=False
            )
            if file.tell() > 1e9:
                break


def read_fwf(_):
    for path in Path("ghcnd").glob("*.dly"):
        pd.read_fwf(path, widths=[11, 4, 2, 4, *[5, 1, 1, 1] * 31], header=None)


def feature(command, function, **peers):
    def run(_):
        function()

    return Feature({"Python": run, **peers}, command, prepare=prepare)


def saved(dataset):
    import_module("spatialgh.files").write_netcdf(dataset, "out.nc")


def draw_map():
    with import_module("xarray").open_dataset("climatology.nc") as climatology:
        sg.plot.save(sg.plot.climatology_map(climatology, month=2, outlines=False), "out.png")


PERIODS, DAYS = ("1981-1995", "1996-2010"), {"start": "2001-01-01", "end": "2001-01-31"}
FEATURES = {
    "help": Feature({}, "--help", scales=False),
    "read": feature("read ghcnd --out out.nc", lambda: saved(sg.read_stations("ghcnd")), pandas=read_fwf),
    "fit": feature("fit ghcnd --out out.nc", lambda: sg.fit_stations("ghcnd").save("out.nc")),
    "joint_fit": feature(
        "fit ghcnd --method laplace --out out.nc", lambda: sg.fit_stations("ghcnd", method="laplace").save("out.nc")
    ),
    "climatology": feature(
        "climatology fit.nc --at grid.nc --out out.nc",
        lambda: sg.load("fit.nc").climatology("grid.nc", out="out.nc").close(),
    ),
    "map": feature("map climatology.nc --month 2 --no-outlines --out out.png", draw_map),
    "homogenise": feature("homogenise ghcnd --out out.nc", lambda: saved(sg.homogenise("ghcnd"))),
    "change": feature(
        "climatology fit.nc --at grid.nc --change {} {} --out out.nc".format(*PERIODS),
        lambda: sg.load("fit.nc").climatology("grid.nc", change=PERIODS, out="out.nc").close(),
    ),
    "simulate": feature(
        "simulate fit.nc --at grid.nc --start {start} --end {end} --members 3 --conditional --out out.nc".format(
            **DAYS
        ),
        lambda: sg.load("fit.nc").simulate("grid.nc", **DAYS, members=3, conditional=True, out="out.nc").close(),
    ),
    "report": feature(
        "report fit.nc --at grid.nc --no-outlines --out out.html",
        lambda: sg.plot.report(sg.load("fit.nc"), "out.html", "grid.nc", outlines=False),
    ),
    "long_table": Feature({}, "read long.csv --units degC --out out.nc", prepare=prepare_long_table, large=True),
    "global_network": Feature({}, "fit global.nc --out out.nc", prepare=prepare_global, large=True),
}
