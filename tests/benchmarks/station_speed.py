"""Station work beside an earlier release: python -m tests.benchmarks.station_speed DATA [CASE...] [--release CHECKOUT]

DATA holds rockies/ (GHCN-Daily), elevation/rockies.nc (70,000 cells) and natural_earth/. `demo` and `rockies` are
commands, with no compiled code in any cache. The other cases are second calls in Python, and both checkouts load the
same fit for them. Run it again under `taskset -c 0` to see what the second core gains.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

COMMANDS = {
    "demo": ["demo --out demo"],
    "rockies": [
        "fit ../ghcnd --variable range --years 1981-2010 --out fit.nc",
        "climatology fit.nc --at ../elevation.nc --out climatology.nc",
        "map climatology.nc --month 2 --out february.png",
    ],
}
CALLS = ("fit", "daily", "draws", "simulate", "conditional")
SITES, MEMBERS = 53, 2


def call(case, thin):
    """Print the wall and CPU seconds of a case, after a small call that compiles what it needs."""
    import xarray as xr

    import spatialgh as sg

    warnings.simplefilter("ignore")
    if case == "range.nc":
        return sg.fit_stations("../ghcnd", years="1981-2010").save(f"../{case}")
    if case == "both.nc":
        stations = sg.read_stations("../ghcnd", years="1981-2008")
        return sg.fit_stations(stations.isel(station=stations["lon"].argsort()[:SITES]), "both").save(f"../{case}")

    def work(small):
        if case == "fit":
            return sg.fit_stations("../ghcnd", years="1981-1983" if small else "1981-2010")
        if case in ("daily", "draws"):
            options = {"by": "day"} if case == "daily" else {"draws": 100}
            return fit.climatology(grid.thin(50 if small else {"lat": thin}), out="out.nc", **options).close()
        end = "1981-01-31" if small else "2008-12-31"
        return fit.simulate(start="1981-01-01", end=end, members=MEMBERS, conditional=case == "conditional")

    grid, fit = xr.open_dataset("../elevation.nc"), case != "fit" and sg.load(f"../{fit_for(case)}")
    work(small=True)
    wall, cpu = time.perf_counter(), time.process_time()
    work(small=False)
    print(time.perf_counter() - wall, time.process_time() - cpu)


def fit_for(case):
    return "range.nc" if case in ("daily", "draws") else "both.nc"


def measured(arguments, checkout, folder, data):
    """A process's wall seconds, CPU seconds and peak GB, and the last line of its output."""
    import matplotlib

    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "SPATIALGH_"))}
    environment |= {"XDG_CACHE_HOME": f"{folder}/cache", "NUMBA_CACHE_DIR": f"{folder}/cache/numba"}
    environment |= {"CARTOPY_DATA_DIR": str(data / "natural_earth"), "MPLCONFIGDIR": matplotlib.get_cachedir()}
    environment["PYTHONPATH"] = str(checkout)
    start, line = time.perf_counter(), [sys.executable, "-P", *map(str, arguments)]
    with subprocess.Popen(line, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(line)}")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return wall, cpu, usage.ru_maxrss / 1e6, ["", *output.splitlines()][-1]


def rows(case, checkout, top, given):
    """Yield a name, wall seconds, CPU seconds and GB."""
    with tempfile.TemporaryDirectory(dir=top) as folder:

        def run(*arguments):
            return measured(arguments, checkout, folder, given.data.resolve())

        if case in COMMANDS:
            walls, cpus, memories, _ = zip(*(run("-m", "spatialgh", *c.split()) for c in COMMANDS[case]), strict=True)
            if len(walls) > 1:
                yield from zip((f"{case}: {c.split()[0]}" for c in COMMANDS[case]), walls, cpus, memories, strict=True)
            yield case, sum(walls), sum(cpus), max(memories)
            return
        if case != "fit" and not (top / fit_for(case)).exists():
            run(__file__, top, "--call", fit_for(case))
        *_, memory, line = run(__file__, top, "--call", case, "--thin", given.thin)
        yield case, *map(float, line.split()), memory


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {', '.join([*COMMANDS, *CALLS])}")
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", choices=[*COMMANDS, *CALLS], metavar="CASE")
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--thin", type=int, default=1, help="`daily` and `draws` take one in so many rows of the grid")
    parser.add_argument("--call", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.call:
        return call(given.call, given.thin)
    checkouts = {"release": given.release, "this": Path(__file__).parents[2]}
    print("| Case | Checkout | Wall, s | CPU, s | GB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as top:
        shutil.unpack_archive(given.data / "rockies" / "dly.tar.gz", f"{top}/ghcnd")
        shutil.copy(given.data / "rockies" / "ghcnd-stations.txt", f"{top}/ghcnd")
        shutil.copy(given.data / "elevation" / "rockies.nc", f"{top}/elevation.nc")
        for case in given.cases or [*COMMANDS, *CALLS]:
            for label, checkout in checkouts.items():
                for name, wall, cpu, memory in rows(case, checkout.resolve(), Path(top), given) if checkout else ():
                    print(f"| {name} | {label} | {wall:.1f} | {cpu:.1f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    main()
