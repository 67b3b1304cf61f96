"""Effective draws per second of method="nuts", beside NumPyro's default NUTS on the same sparse models.

    python -m tests.benchmarks.sampling REFERENCE [CASE...]

Times include compilation, warm-up and the Laplace fit. The sample size is the least over the hyperparameters, the
intercept and 50 of the field's vertices. NumPyro runs one chain, with 500 warm-up transitions and 1,000 draws.
"""

import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_median

import spatialgh as sg
from spatialgh.inference.mcmc.sample import mixing
from tests.reference_cases import given_mesh, inla_model, read

RANGE, NOISE = sg.range_prior(0.05), sg.sd_prior(1)
MARGINAL = {
    "loc": dist.Normal(0.0, 5.0),
    "scale": dist.LogNormal(0.0, 1.0),
    "g": dist.Normal(0.0, 1.0),
    "h": dist.Exponential(5.0),
}


def ours(case, mesh, **given):
    field = sg.Matern(mesh, range=given.pop("range", RANGE))
    noise, marginal = given.pop("noise", None), given or MARGINAL
    if case == "copula":
        return sg.Model(y=sg.Observed(sg.TukeyGH, copula=field, nugget=noise, **marginal))
    if case == "component":
        return sg.Model(
            y=sg.Observed(dist.Normal, loc=sg.Transformed(field, sg.TukeyGH, **marginal), scale=noise or NOISE)
        )
    return inla_model(case, mesh)[0]


def plain(case, mesh, table, centred):
    sd = numpyro.sample("sd", sg.sd_prior(3)) if case == "poisson" else 1.0
    field, y = sg.MaternField(mesh, numpyro.sample("range", RANGE), sd), table["y"].to_numpy()
    if centred:
        x = numpyro.sample("x", field)
    else:
        x = numpyro.deterministic("x", field.from_noise(numpyro.sample("z", dist.Normal(jnp.zeros(len(mesh))))))
    if case == "poisson":
        rate = jnp.exp(numpyro.sample("intercept", dist.Normal(0.0, 1000**0.5)) + field.at(x, table))
        return numpyro.sample("y", dist.Poisson(rate), obs=y)
    marginal = sg.TukeyGH(**{name: numpyro.sample(name, prior) for name, prior in MARGINAL.items()})
    u = field.normal_scores(x, table)
    if case == "component":
        return numpyro.sample("y", dist.Normal(marginal.from_normal(u), numpyro.sample("noise", NOISE)), obs=y)
    nugget, (z, log_density) = numpyro.sample("nugget", dist.Uniform()), marginal.normal_and_log_prob(y)
    given = dist.Normal(jnp.sqrt(1 - nugget) * u, jnp.sqrt(nugget), validate_args=False)
    return numpyro.factor("y", given.log_prob(z) + log_density + z * z / 2)


def numpyro_rate(case, mesh, table, centred):
    start = time.perf_counter()
    with jax.enable_x64(True):
        chain = MCMC(NUTS(plain, init_strategy=init_to_median), num_warmup=500, num_samples=1000, progress_bar=False)
        chain.run(jax.random.key(0), case, mesh, table, centred)
        draws = {name: np.asarray(values).reshape(1, 1000, -1) for name, values in chain.get_samples().items()}
    size = min(mixing(v[..., :: -(-v.shape[2] // 50)])[1] for name, v in draws.items() if name != "z")
    return size, time.perf_counter() - start


def main(reference, *cases):
    numpyro.enable_validation(False)
    folder = Path(reference) / "poisson"
    mesh, table = given_mesh(folder), read(folder, "train")
    for case in cases or ("poisson", "copula", "component"):
        data = table
        if case != "poisson":
            truth = ours(case, mesh, range=0.3, noise=0.3, loc=1.0, scale=1.0, g=0.5, h=0.1)
            data = table.assign(y=truth.simulate(table.drop(columns="y"), seed=1)["y"][0])
        start = time.perf_counter()
        fit = ours(case, mesh).fit(data, "nuts")
        seconds = time.perf_counter() - start
        rate = fit.check().measures["ess"] / seconds
        print(f"{case}: {rate * seconds:.0f} effective draws in {seconds:.0f} s", flush=True)
        for centred in (True, False):
            size, seconds = numpyro_rate(case, mesh, data, centred)
            print(
                f"  NumPyro, centred {centred}: {size:.0f} in {seconds:.0f} s; ours is {rate * seconds / size:.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
