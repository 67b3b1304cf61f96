"""What compilation costs each family. python -m tests.benchmarks.compilation [FAMILY...]

One process fits 2,000 rows with an empty cache of executables. A second fits 1,700 others, and then fits those again.
"Compilation" is what the very first fit takes beyond its own repeat.
The figures are seconds of CPU, after imports and meshing. numba's kernels are compiled beforehand.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import spatialgh as sg


def cases(signal, rng):
    """Each family, the parameter that has the field, its values, and any other arguments."""
    z, mean, chance = rng.standard_normal(len(signal)), np.exp(signal + 1), 1 / (1 + np.exp(-signal))
    return {
        "normal": (dist.Normal, "loc", signal + 0.3 * z, {}),
        "poisson": (dist.Poisson, "rate", rng.poisson(mean), {}),
        "negative_binomial": (dist.NegativeBinomial2, "mean", rng.negative_binomial(3, 3 / (3 + mean)), {}),
        "binomial": (dist.BinomialLogits, "logits", rng.binomial(5, chance), {"total_count": 5}),
        "gamma": (sg.Gamma, "mean", rng.gamma(3, mean / 3), {}),
        "log_normal": (dist.LogNormal, "loc", np.exp(signal + 0.3 * z), {}),
        "weibull": (dist.Weibull, "scale", mean * rng.weibull(2, len(z)), {}),
        "beta": (dist.Beta, "concentration1", rng.beta(mean, 3), {}),
        "student": (dist.StudentT, "loc", signal + 0.3 * rng.standard_t(4, len(z)), {}),
        "g_and_h": (sg.TukeyGH, "loc", signal + np.expm1(0.3 * z) * np.exp(0.05 * z * z), {}),
        "poq": (sg.POQ, "median", signal + 0.3 * rng.logistic(size=len(z)), {}),
        "mixture": (sg.tukey_mixture(2), "loc_1", np.where(rng.random(len(z)) < 0.5, signal, 5) + 0.3 * z, {}),
    }


def timed_fits(name, rows, count):
    """Return the seconds of each fit, and the number of XLA's compilations."""
    rng, compilations, seconds = np.random.default_rng(rows), [], []
    table = pd.DataFrame(rng.random((rows, 2)), columns=["x1", "x2"])
    family, parameter, table["y"], others = cases(np.sin(5 * table["x1"]) * np.cos(4 * table["x2"]), rng)[name]
    surface = sg.Constant() + sg.Matern(sg.Mesh.around(table, ("x1", "x2"), edge=0.08))
    model = sg.Model(y=sg.Observed(family, **{parameter: surface}, **others))

    def listen(event, duration, **_):
        if "backend_compile" in event:
            compilations.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    for _ in range(count):
        start = time.process_time()
        model.fit(table)
        seconds.append(time.process_time() - start)
    return seconds, len(compilations)


def in_new_process(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    command = [sys.executable, "-m", "tests.benchmarks.compilation", "--run", json.dumps(arguments)]
    return json.loads(subprocess.check_output(command, env=environment | {"SPATIALGH_CACHE_DIR": folder}))


def main(names):
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(folder, "normal", 2000, 1)
    print(
        "| Family | Compilation | New data in a new process | Repeat | Ratio | Compiled again |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for name in names or cases(np.zeros(1), np.random.default_rng(0)):
        with tempfile.TemporaryDirectory() as folder:
            (cold, warm), _ = in_new_process(folder, name, 2000, 2)
            (first, repeat), again = in_new_process(folder, name, 1700, 2)
        print(
            f"| {name} | {cold - warm:.1f} | {first:.2f} | {repeat:.2f} | {first / repeat:.1f} | {again} |", flush=True
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        print(json.dumps(timed_fits(*json.loads(sys.argv[2]))))
    else:
        main(sys.argv[1:])
