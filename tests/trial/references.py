"""Small models with explicit priors, and draws from their exact posteriors by dense matrices.

Each reference returns a model, its data, new rows, and draws by name: (draws,) for a row of `summary`, and
(draws, new rows) for a name that `evaluate` takes.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_median
from scipy import special

import spatialgh as sg
from tests.trial import families, terms
from tests.trial.assessment import LEVELS
from tests.trial.cases import simulated
from tests.trial.draws import matern_correlation
from tests.trial.recipes import Recipe

COORDS, REACH, GROUPS = ["east", "north"], 0.4, 6
LEVEL_SD, SD_RATE, NOISE_RATE, RANGE_RATE = 10.0, 0.3, 0.5, 0.3
LEVEL_PRIORS = {"scale": (0.3, 0.7), "g": (0, 0.4), "h": (-2, 0.7), "df": (1.6, 0.5), "skew": (0, 0.7)}
LEVEL_PRIORS |= {"left_tail": (-0.2, 0.25), "right_tail": (-0.2, 0.25)}
GROUP_SD_PRIOR = np.log(0.3), 0.4  # of its log


def shares_below(model, data, new, draws):
    """Fit the model, and give the share of each name's exact draws below the fit's 5%, 50% and 95% quantiles."""
    fit = model.fit(data)
    summary, shares = fit.summary(0.9)[["lower", "median", "upper"]], {}
    for name, values in draws.items():
        quantiles = summary.loc[name].to_numpy() if values.ndim == 1 else fit.evaluate(name, new).quantile(LEVELS)
        shares[name] = np.array([np.mean(values < quantile, axis=0) for quantile in quantiles])
    return shares


def _data(recipe, seed):
    """The rows to fit, with a response of mean 0, and ten new ones."""
    case = simulated(recipe, seed, presentation=0)
    return case.data.assign(y=case.data["y"] - case.data["y"].mean()), case.held_out[:10]


def _location(data, new, reach):
    mesh = sg.Mesh.around({name: np.r_[data[name], new[name]] for name in COORDS}, tuple(COORDS))
    field = sg.Matern(mesh, range=reach, sd=dist.Exponential(SD_RATE), name="field")
    return sg.Constant(prior=dist.Normal(0, LEVEL_SD), name="level") + field


def by_quadrature(seed, rows, design, count=20_000):
    """A Gaussian field with normal noise. Its range, its sd and the noise's sd are summed over a grid of their logs."""
    data, new = _data(Recipe(families.NORMAL, rows, design, matern=terms.Matern(REACH), signal=(1.5, 4)), seed)
    sites, site_of = np.unique(np.r_[data[COORDS], new[COORDS]], axis=0, return_inverse=True)
    axes = np.geomspace(0.01, 100, 45), np.geomspace(0.01, 40, 50), np.geomspace(1e-3, 10, 120)
    reaches, sds, noises = axes
    log_mass = np.empty([len(axis) for axis in axes])
    means, variances = np.empty((2, *log_mass.shape, 1 + len(new)))  # of the level, and of the new rows' locations
    for index, reach in enumerate(reaches):
        prior = LEVEL_SD**2 + sds[:, None, None] ** 2 * matern_correlation(sites, reach)[np.ix_(site_of, site_of)]
        values, vectors = np.linalg.eigh(prior[:, :rows, :rows])
        weights = 1 / (values.clip(0)[:, None] + noises[:, None] ** 2)
        y = (data["y"].to_numpy() @ vectors)[:, None]
        cross = vectors.mT @ np.insert(prior[:, :rows, rows:], 0, LEVEL_SD**2, axis=2)
        own = np.insert(np.linalg.diagonal(prior)[:, rows:], 0, LEVEL_SD**2, axis=1)
        log_mass[index] = (np.log(weights) - weights * y**2).sum(-1) / 2
        means[index], variances[index] = weights * y @ cross, own[:, None] - weights @ cross**2
    reach, sd, noise = np.ix_(*axes)
    log_mass += np.log(sd * noise / reach) - RANGE_RATE / reach - SD_RATE * sd - NOISE_RATE * noise

    rng = np.random.default_rng(seed)
    cells = np.unravel_index(rng.choice(log_mass.size, count, p=special.softmax(log_mass.ravel())), log_mass.shape)
    draws = {
        name: axis[cell] * (axis[1] / axis[0]) ** rng.uniform(-0.5, 0.5, count)
        for name, axis, cell in zip(["field.range", "field.sd", "scale"], axes, cells, strict=True)
    }
    latent = rng.normal(means[cells], np.sqrt(variances[cells].clip(0)))
    location = _location(data, new, dist.InverseGamma(1.0, RANGE_RATE))
    model = sg.Model(y=sg.Observed(dist.Normal, loc=location, scale=dist.Exponential(NOISE_RATE)))
    return model, data, new, draws | {"level": latent[:, 0], "y.loc": latent[:, 1:]}


def grouped(study, name, size, unit):
    return terms.iid(study, name, size, unit, GROUPS)


def by_nuts(seed, family, varying, rows=150, count=800):
    """Heavy-tailed noise around a field of known range, with group effects on the parameters named in `varying`."""
    recipe = Recipe(family, rows, matern=terms.Matern(REACH), surfaces=dict.fromkeys(varying, grouped), signal=(3, 3))
    data, _ = _data(recipe, seed)
    location, *others = family.parameters
    with jax.enable_x64(True):
        kernel = NUTS(_dense_model(family, data, varying), target_accept_prob=0.85, init_strategy=init_to_median)
        sampler = MCMC(kernel, num_warmup=250, num_samples=count, progress_bar=False)
        sampler.run(jax.random.key(seed), extra_fields=["diverging"])
        sampled = {name: np.asarray(values) for name, values in sampler.get_samples().items()}
        divergent = float(sampler.get_extra_fields()["diverging"].mean())
    draws = {name: sampled[name] for name in ("level", "field.sd")}
    draws |= {f"y.{p.name}": sampled[f"y.{p.name}"][:, :20] for p in family.parameters}
    effective = min(effective_sample_size(values[None]).min() for values in draws.values())
    if effective < 50 or divergent > 0.03:
        raise RuntimeError(f"The reference is poor: {effective:.0f} effective draws, {divergent:.0%} divergent.")

    given = {p.name: sg.Constant(prior=dist.Normal(*LEVEL_PRIORS[p.name])) for p in others}
    for name in varying:
        given[name] = given[name] + sg.IID(f"grouped_{name}", sd=dist.LogNormal(*GROUP_SD_PRIOR))
    observed = sg.Observed(family.distribution, **{location.name: _location(data, data, REACH)}, **given)
    return sg.Model(y=observed), data, data[:20], draws


def _dense_model(family, data, varying):
    """The unknowns are each row's standardised noise, and y less the noise has the field's dense Gaussian density.

    For a quantile family they are normal scores, so the density is smooth at a bounded tail and needs no inverse.
    """
    y, (location, *others) = data["y"].to_numpy(), family.parameters
    whiten = np.linalg.inv(np.linalg.cholesky(matern_correlation(data[COORDS].to_numpy(), REACH)))

    def model():
        values = {}
        for p in others:
            raw = numpyro.sample(p.name, dist.Normal(*LEVEL_PRIORS[p.name]))
            if p.name in varying:
                sd = numpyro.sample(f"{p.name}.sd", dist.LogNormal(*GROUP_SD_PRIOR))
                effects = numpyro.sample(f"{p.name}.effects", dist.Normal().expand([GROUPS]))
                raw = raw + sd * effects[data[f"grouped_{p.name}"].factorize()[0]]
            values[p.name] = p.link.value(raw, jnp)
            numpyro.deterministic(f"y.{p.name}", jnp.broadcast_to(values[p.name], y.shape))
        if family is families.STUDENT:
            noise = values["scale"] * numpyro.sample("t", dist.StudentT(values["df"]).expand(y.shape))
        else:
            scores = numpyro.sample("z", dist.Normal().expand(y.shape))
            noise = family.quantile(scores, 0.0, **values, xp=jnp, special=jax.scipy.special)
        level, sd = (
            numpyro.sample("level", dist.Normal(0, LEVEL_SD)),
            numpyro.sample("field.sd", dist.Exponential(SD_RATE)),
        )
        field = numpyro.deterministic(f"y.{location.name}", y - noise) - level
        numpyro.factor("field", dist.Normal(0, sd).log_prob(whiten @ field).sum())

    return model
