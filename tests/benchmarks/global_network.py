"""A simulated network on six continents. python -m tests.benchmarks.global_network STATIONS OUT.nc"""

import sys

import numpy as np
import xarray as xr

from spatialgh.climate.synthetic import World
from spatialgh.files import write_netcdf

# West, east, south, north.
BOXES = [
    *[(-125, -100, 30, 55), (-100, -70, 28, 52), (-72, -45, -35, -5), (-8, 30, 37, 62), (30, 80, 40, 65)],
    *[(80, 140, 45, 68), (70, 120, 12, 42), (-12, 40, 5, 30), (15, 38, -33, 0), (115, 152, -37, -16)],
]


def network(count, years=(1981, 2010)):
    parts = []
    for seed, box in enumerate(BOXES):
        world = World(0, box)
        parts.append(world.observe(world.places(count // len(BOXES), seed), years, seed))
    return xr.concat(parts, "station").astype(np.float32)


if __name__ == "__main__":
    write_netcdf(network(int(sys.argv[1])), sys.argv[2])
