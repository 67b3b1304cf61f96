"""The three commands of the main job, cold and then with compiled code in the cache.

python -m tests.benchmarks.commands STATIONS GRID.nc
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main(stations, grid):
    commands = [
        ["fit", stations, "--variable", "range", "--years", "1981-2010", "--out", "fit.nc"],
        ["climatology", "fit.nc", "--at", grid, "--out", "climatology.nc"],
        ["map", "climatology.nc", "--month", "2", "--out", "february.png"],
    ]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/jax", "NUMBA_CACHE_DIR": f"{folder}/numba"}
        for state in ("cold", "warm"):
            for command in commands:
                start, line = time.perf_counter(), [sys.executable, "-m", "spatialgh", *command]
                process = subprocess.Popen(line, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
                _, status, usage = os.wait4(process.pid, 0)
                assert status == 0
                print(f"{state} {command[0]}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
