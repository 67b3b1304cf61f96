"""Time every feature, at two sizes, on simulated inputs. python -m tests.benchmarks [FEATURE...] [--seed N]

Each run is a new process with empty caches of compiled code. Cold includes imports and compilation. Warm is a second
call in the same Python process, or a second run of the command. `large` runs the cases at the package's stated scale.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import model_features, station_features

FEATURES = model_features.FEATURES | station_features.FEATURES
SIZES = (1, 10)


def measured(arguments, folder, cache):
    """A Python process's last line, wall time and peak memory in GB."""
    caches = {"SPATIALGH_CACHE_DIR": f"{cache}/jax", "NUMBA_CACHE_DIR": f"{cache}/numba"}
    environment = os.environ | caches | {"PYTHONPATH": str(Path(__file__).parents[2])}
    start, line = time.perf_counter(), [sys.executable, *map(str, arguments)]
    with subprocess.Popen(line, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(line)}")
    return ["", *output.splitlines()][-1], time.perf_counter() - start, usage.ru_maxrss / 1e6


def in_process(name, size, seed, tool):
    feature = FEATURES[name]
    if tool == "prepare":
        return feature.prepare(size, seed)
    inputs, seconds = feature.inputs(size, seed), []
    for _ in range(1 if feature.large else 2):
        start = time.perf_counter()
        result = feature.tools[tool](inputs)
        seconds.append(time.perf_counter() - start)
    print(seconds[0], seconds[1] if seconds[1:] else "nan", result or "")


def rows(name, size, seed, folder):
    """The interface or peer, the cold and warm seconds, the memory, and any accuracy."""
    feature, own = FEATURES[name], ["-m", "tests.benchmarks", name, "--seed", seed, "--size", size, "--tool"]
    measured([*own, "prepare"], folder, folder)
    for tool in feature.tools:
        if tool == "Python" or importlib.util.find_spec(tool.lower()):
            with tempfile.TemporaryDirectory() as cache:
                line, _, memory = measured([*own, tool], folder, cache)
            cold, warm, *accuracy = line.split()
            yield tool, float(cold), float(warm), memory, " ".join(accuracy)
    if feature.command:
        with tempfile.TemporaryDirectory() as cache:
            runs = [
                measured(["-m", "spatialgh", *feature.command.split()], folder, cache) for _ in range(2 - feature.large)
            ]
        yield "command", runs[0][1], runs[1][1] if runs[1:] else float("nan"), max(run[2] for run in runs), ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Features: {', '.join(FEATURES)}")
    parser.add_argument("features", nargs="*")
    parser.add_argument("--seed", type=int, default=0, help="of the inputs")
    parser.add_argument("--size", type=int, choices=SIZES, help="default: both")
    parser.add_argument("--tool", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if unknown := set(given.features) - {*FEATURES, "large"}:
        parser.error(f"There is no feature {', '.join(unknown)}.")
    if given.tool:
        return in_process(given.features[0], given.size, given.seed, given.tool)
    print("| Feature | Size | Through | Cold, s | Warm, s | GB | Held-out accuracy |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as big:
        for name, feature in FEATURES.items():
            if name in given.features or (("large" in given.features) if feature.large else not given.features):
                for size in [1] if feature.large or not feature.scales else [given.size] if given.size else SIZES:
                    for tool, cold, warm, memory, accuracy in rows(name, size, given.seed, small if size == 1 else big):
                        cells = name, f"{size}x", tool, f"{cold:.2f}", f"{warm:.2f}", f"{memory:.2f}", accuracy
                        print("|", " | ".join(cells).replace("nan", ""), "|", flush=True)


if __name__ == "__main__":
    main()
