"""NUTS against exact posteriors and against plain dense NumPyro."""

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import signal, special, stats

import spatialgh as sg
from spatialgh.inference.mcmc import collapsed, nuts
from spatialgh.inference.mcmc.sample import mixing
from tests.dense import own_triangles

pytestmark = pytest.mark.slow

LOG_SDS = np.linspace(-7, 2, 400)


def moments(values, log_masses):
    weights = special.softmax(log_masses)
    return weights @ values, np.sqrt(weights @ (values - weights @ values) ** 2)


@pytest.fixture(scope="module")
def counts():
    rng, group = np.random.default_rng(3), np.repeat(np.arange(15), 2)
    return pd.DataFrame({"group": group, "y": rng.poisson(np.exp(rng.normal(0, 0.7, 15)[group]))})


@pytest.fixture(scope="module")
def count_fit(counts):
    effect = sg.IID("group", sd=dist.Exponential(1.0), name="effect")
    return sg.Model(y=sg.Observed(dist.Poisson, rate=effect)).fit(counts, "nuts", chains=2, draws=750)


def test_a_funnel_with_counts_agrees_with_quadrature(counts, count_fit):
    z, sds, sums = np.linspace(-7, 7, 281), np.exp(LOG_SDS), counts.groupby("group")["y"].sum().to_numpy()
    rates = np.exp(np.outer(sds, z))
    logs = stats.poisson.logpmf(sums[:, None, None], 2 * rates) - z**2 / 2
    by_sd = special.logsumexp(logs, axis=2).sum(0) - sds + LOG_SDS
    mean, sd = moments(sds, by_sd)
    found = count_fit.summary().loc["effect.sd"]
    assert abs(found["mean"] - mean) < 0.15 * sd
    assert found["sd"] == pytest.approx(sd, rel=0.15)

    rate = count_fit.evaluate("y.rate", {"group": np.arange(15)})
    expected = (special.softmax(logs, axis=2) * rates).sum(2) @ special.softmax(by_sd)
    assert np.abs((rate.mean - expected) / rate.sd).max() < 0.15
    zero = special.softmax(by_sd) @ np.exp(-rates) @ special.softmax(-(z**2) / 2)
    assert count_fit.predict({"group": [99]})["y"].cdf(0)[0] == pytest.approx(zero, abs=0.02)


def test_diagnostics_reach_the_check_and_arviz(count_fit):
    found, data = count_fit.check().measures, count_fit.to_arviz()
    assert data.posterior["effect.sd"].shape == data.sample_stats["diverging"].shape == (2, 750)
    assert int(data.sample_stats["diverging"].sum()) == found["divergences"]
    own = count_fit.summary().loc["effect.sd"]
    assert float(arviz.ess(data)["effect.sd"]) == pytest.approx(own["ess"])
    assert found["r_hat"] >= own["r_hat"] > 0.99


@pytest.mark.parametrize("chains", [1, 4])
def test_mixing_knows_an_autoregression_and_a_drift(chains, rng):
    values = signal.lfilter([1], [1, -0.6], rng.standard_normal((chains, 40_000 // chains, 1)), axis=1)
    r_hat, size = mixing(values)
    assert r_hat < 1.005
    assert size == pytest.approx(40_000 * 0.4 / 1.6, rel=0.1)
    assert mixing(values + np.linspace(0, 3, values.shape[1])[:, None])[0] > 1.1


def test_a_saved_sample_is_whole(count_fit, tmp_path):
    count_fit.save(tmp_path / "fit.nc")
    loaded = sg.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), count_fit.summary())
    np.testing.assert_array_equal(loaded.simulate(count=3)["y"], count_fit.simulate(count=3)["y"])


def test_a_gaussian_part_is_integrated_out_and_forecast(rng):
    y, lags = rng.normal(0, 1.2, 12), np.abs(np.subtract.outer(np.arange(13), np.arange(13)))
    series = sg.AR1("t", rho=0.8, sd=dist.HalfCauchy(1.0), name="series")
    model = sg.Model(y=sg.Observed(dist.Normal, loc=series, scale=1.0))
    fit, sds = model.fit({"t": np.arange(12), "y": y}, "nuts", chains=2, draws=700), np.exp(LOG_SDS)
    covariances = sds[:, None, None] ** 2 * 0.8**lags + np.eye(13)
    logs = [stats.multivariate_normal(cov=c[:12, :12]).logpdf(y) for c in covariances] - np.log1p(sds**2) + LOG_SDS
    mean, sd = moments(sds, logs)
    assert abs(fit.summary().loc["series.sd", "mean"] - mean) < 0.15 * sd
    gains = np.linalg.solve(covariances[:, :12, :12], covariances[:, :12, 12:])[..., 0]
    spreads = np.sqrt(covariances[:, 12, 12] - np.vecdot(gains, covariances[:, 12, :12]))
    expected = special.softmax(logs) @ stats.norm.cdf(1.5, gains @ y, spreads)
    assert fit.predict({"t": [12]})["y"].cdf(1.5)[0] == pytest.approx(expected, abs=0.01)


def test_chains_that_disagree_never_pass(counts, monkeypatch):
    monkeypatch.setattr(nuts, "THINNINGS", (1,))
    monkeypatch.setattr(collapsed, "MOST_FOR_INDEPENDENCE", 0)  # those proposals would join the two sides
    mirrored = sg.Constant(prior=dist.Normal(0.0, 1.0), outer=True) ** 2
    model = sg.Model(y=sg.Observed(dist.Normal, loc=mirrored, scale=0.1))
    sides = iter([1.0, -1.0])

    def start(kernel):
        return kernel._state_at(np.array([kernel.resolved.layout.outer[0].link.raw(next(sides))]))

    monkeypatch.setattr(nuts.CollapsedKernel, "start", start)
    with pytest.raises(sg.ConvergenceError, match="R-hat"):
        model.fit(counts, "nuts", chains=2, draws=50)
    with pytest.raises(sg.InputError, match="draws must be a whole number from 50"):
        model.fit(counts, "nuts", draws=0)


@pytest.mark.parametrize("kind", ["copula", "component", "reshaped"])
def test_a_transformed_field_agrees_with_dense_numpyro(kind, sites, float64):
    table = sites[:80].assign(y=np.exp(sites["signal"]) + (sites["y"] - sites["signal"] - sites["z"] / 2 - 2))
    mesh, y = own_triangles(sg.Mesh.around(table, ("x1", "x2"), edge=0.25, margin=0.3)), table["y"].to_numpy()
    projector, groups = mesh.projector(table).toarray(), pd.factorize(table["group"], sort=True)[0]
    priors = {"range": dist.LogNormal(-0.7, 0.4), "loc": dist.Normal(1.0, 0.5), "level": dist.Normal(-0.5, 0.5)}
    priors |= {"g": dist.Normal(0.0, 0.4), "noise": dist.Beta(3.0, 6.0)}

    def dense():
        v = {name: numpyro.sample(name, prior) for name, prior in priors.items()}
        root = (
            projector
            @ jnp.linalg.inv(8 / v["range"] ** 2 * np.diag(mesh.mass) + mesh.stiffness.toarray())
            * mesh.mass**0.5
        )
        root /= jnp.linalg.norm(root, axis=1, keepdims=True)
        own = numpyro.sample("own", dist.Normal(np.zeros(8), 0.3))[groups] if kind == "reshaped" else 0
        marginal = sg.TukeyGH(v["loc"], jnp.exp(v["level"] + own), v["g"], 0.05)
        if kind == "copula":
            z, covariance = marginal.to_normal(y), (1 - v["noise"]) * root @ root.T + v["noise"] * np.eye(80)
            return numpyro.factor(
                "y", dist.MultivariateNormal(0 * y, covariance).log_prob(z) + (marginal.log_prob(y) + z**2 / 2).sum()
            )
        u = root @ numpyro.sample("z", dist.Normal(np.zeros(len(mesh))))
        return numpyro.sample("y", dist.Normal(marginal.from_normal(u), v["noise"]), obs=y)

    plain = MCMC(NUTS(dense, target_accept_prob=0.9), num_warmup=500, num_samples=3000, progress_bar=False)
    plain.run(jax.random.key(0))
    c = {name: sg.Constant(prior=prior, name=name) for name, prior in priors.items()}
    field = sg.Matern(mesh, range=priors["range"], name="field")
    shape = {
        "loc": c["loc"],
        "scale": c["level"] + (sg.IID("group", sd=0.3) if kind == "reshaped" else 0),
        "g": c["g"],
        "h": 0.05,
    }
    observed = sg.Observed(sg.TukeyGH, **shape, copula=field, nugget=c["noise"])
    if kind != "copula":
        observed = sg.Observed(
            dist.Normal, loc=sg.Transformed(field, sg.TukeyGH, **shape), scale=c["noise"], links={"scale": "identity"}
        )
    found = sg.Model(y=observed).fit(table, "nuts", draws=1000).summary().rename({"field.range": "range"})
    for name in priors:
        draws = np.asarray(plain.get_samples()[name])
        assert abs(found.loc[name, "mean"] - draws.mean()) < 0.2 * draws.std(), name
        assert found.loc[name, "sd"] == pytest.approx(draws.std(), rel=0.15), name
