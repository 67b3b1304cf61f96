"""Networks: python -m tests.benchmarks.networks [simulations|steps]"""

import runpy
import sys
import time
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import spatialgh as sg
from spatialgh.neural import descent
from tests.benchmarks.timing import best_times

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples" / "neural_simulations.py")


def simulations():
    """Nine tenths of n are fitted, as in the paper. The excess over the truth is scored on 20,000 new points."""
    rows, score = [], EXAMPLE["log_score"]
    for case, size in (("g-and-h", 4000), ("g-and-h", 40_000), ("student", 4000)):
        for seed in range(10):
            table, truth = EXAMPLE["simulated"](case, size + 20_000, seed)
            for family in (sg.TukeyGH, dist.Normal)[: 1 + (size == 4000)]:
                start = time.perf_counter()
                fit = EXAMPLE["network_model"](family).fit(table[: size * 9 // 10], seed=seed)
                seconds, excess = time.perf_counter() - start, score(fit, table[size:]) - score(truth, table[size:])
                rows.append({"case": case, "n": size, "fit": family.__name__, "excess": excess, "seconds": seconds})
    print(pd.DataFrame(rows).groupby(["case", "n", "fit"]).agg(["mean", "max"]).round(4))


def our_steps(family, table):
    """One round of the trainer's own compiled steps, as a fit calls it, and its number of steps."""
    calls, descend = [], descent.descend
    descent.descend = lambda *arguments: calls.append(arguments) or descend(*arguments)
    EXAMPLE["network_model"](family, hidden=(128, 128)).fit(table, training=sg.Training(members=1, epochs=2))
    descent.descend = descend
    return lambda: jax.block_until_ready(descend(*calls[-1])), len(calls[-1][-3])


def torch_steps(table, count=20):
    """The paper's method in single precision: bisection without gradients, then the implicit function's."""
    import torch

    nn, (x, y) = torch.nn, torch.tensor(table[["x", "y"]][:256].to_numpy(), dtype=torch.float32).T
    network = nn.Sequential(nn.Linear(1, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, 4))
    adam = torch.optim.Adam(network.parameters(), 1e-5)

    def step():
        loc, log_scale, g, raw = network(x[:, None]).T
        target, h = (y - loc) * torch.exp(-log_scale), nn.functional.softplus(raw)

        def tau(z):
            return torch.expm1(g * z) / g * torch.exp(h * z * z / 2)

        def bracket(z):
            return torch.exp(g * z) + h * z * torch.expm1(g * z) / g

        with torch.no_grad():
            low, high = torch.full_like(y, -16), torch.full_like(y, 16)
            for _ in range(28):
                z = (low + high) / 2
                under = tau(z) < target
                low, high = torch.where(under, z, low), torch.where(under, high, z)
            slope = bracket(z) * torch.exp(h * z * z / 2)
        z = z + (target - tau(z)) / slope
        adam.zero_grad()
        (torch.log(bracket(z)) + log_scale + (1 + h) * z * z / 2).mean().backward()
        adam.step()

    return lambda: [step() for _ in range(count)], count


def steps():
    table = EXAMPLE["simulated"]("g-and-h", 40_000, 0)[0]
    runs = {
        "g-and-h": our_steps(sg.TukeyGH, table),
        "Gaussian": our_steps(dist.Normal, table),
        "PyTorch": torch_steps(table),
    }
    with jax.enable_x64(True):
        times = np.array(best_times(*(run for run, _ in runs.values()), seconds=6)) / [n for _, n in runs.values()]
    print({name: f"{1e3 * t:.3f} ms, {t / times[0]:.2f}x" for name, t in zip(runs, times, strict=True)})


if __name__ == "__main__":
    for name in sys.argv[1:] or ["simulations", "steps"]:
        globals()[name]()
