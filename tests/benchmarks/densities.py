"""Log density and its gradient in every parameter, beside bisection in NumPy and, if installed, PyTorch."""

import importlib.util

import jax
import numpy as np

from spatialgh.distributions import POQ, TukeyGH
from tests.benchmarks.timing import best_times


def bisection(xp, y, loc, scale, g, h):
    """Bisect to the precision of the type, then differentiate by the implicit function, in closed form."""
    x = (y - loc) / scale
    low, high = xp.zeros_like(x) - 16, xp.zeros_like(x) + 16
    for _ in range(28 if x.dtype == xp.float32 else 56):
        z = (low + high) / 2
        under = xp.expm1(g * z) / g * xp.exp(h * z * z / 2) < x
        low, high = xp.where(under, z, low), xp.where(under, high, z)
    grown, power = xp.exp(g * z), xp.expm1(g * z) / g
    bracket, power_g = grown + h * z * power, (z * grown - power) / g
    value = -xp.log(bracket * scale) - (1 + h) * z * z / 2 - 0.5 * np.log(2 * np.pi)
    by_z = -(g * grown + h * power + h * z * grown) / bracket - (1 + h) * z
    by_x = by_z / (bracket * xp.exp(h * z * z / 2))
    by_g = -(z * grown + h * z * power_g + by_z * power_g) / bracket
    by_h = -(z * power + by_z * power * z * z / 2) / bracket - z * z / 2
    return value.sum(), (-by_x / scale, -(by_x * x + 1) / scale, by_g, by_h)


def ours(family, parameters):
    y = family(*parameters).sample(jax.random.key(0))
    function = jax.jit(jax.value_and_grad(lambda parameters, y: family(*parameters).log_prob(y).sum()))
    arrays = jax.device_put(parameters)
    return np.array(y), lambda: jax.block_until_ready(function(arrays, y))


def compare(size, kind):
    rng = np.random.default_rng(0)

    def uniform(*bounds):
        return [rng.uniform(low, high, size).astype(kind) for low, high in bounds]

    parameters = uniform((-1, 1), (0.5, 2), (0.01, 1), (0.01, 0.4))
    parameters[2] *= rng.choice([-1, 1], size).astype(kind)
    y, tukey = ours(TukeyGH, parameters)
    _, poq = ours(POQ, uniform((-1, 1), (0.5, 2), (-0.8, 0.8), (-0.6, 0.3), (-0.6, 0.3)))
    peers = {"NumPy": lambda: bisection(np, y, *parameters)}
    np.testing.assert_allclose(tukey()[1][3], peers["NumPy"]()[1][3], rtol=0.01, atol=0.01)
    if importlib.util.find_spec("torch"):
        import torch

        tensors = [torch.from_numpy(array) for array in (y, *parameters)]
        peers["PyTorch"] = lambda: bisection(torch, *tensors)
    own, own_poq, *others = best_times(tukey, poq, *peers.values())
    ratios = ", ".join(f"{name} {t * 1e3:.3f} ms ({t / own:.1f}x)" for name, t in zip(peers, others, strict=True))
    print(f"{size:>9,} {kind.__name__}: g-and-h {own * 1e3:.3f} ms, POQ {own_poq / own:.2f}x that; {ratios}")


if __name__ == "__main__":
    with jax.enable_x64(True):
        for size in (256, 1_000_000):
            for kind in (np.float32, np.float64):
                compare(size, kind)
