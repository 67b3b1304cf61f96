"""What NumPyro asks of a distribution at a latent site."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.distributions.transforms import biject_to
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide
from numpyro.infer.util import initialize_model
from scipy import sparse, stats

import spatialgh as sg

pytestmark = pytest.mark.usefixtures("float64")
quick_jit = jax.jit(compiler_options={"xla_backend_optimization_level": 0})

MESH = sg.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]], coords=("x", "y"))
PLACES = {"x": [0.2, 0.7, 0.9], "y": [0.1, 0.5, 0.3]}
LINKS = sparse.eye_array(3, k=1) + sparse.eye_array(3, k=-1)


def mixture(a, g):
    first = {"loc_1": 0.0, "scale_1": a, "g_1": 0.5, "h_1": 0.0}
    return sg.tukey_mixture(2)(**first, loc_2=-1.0, scale_2=1.0, g_2=g, h_2=0.0, logit_2=0.3)


# A distribution as a function of one positive parameter, and whether it has `rsample`.
CASES = {
    "bounded g-and-h": (lambda a: sg.TukeyGH(100.0, a, np.array([-0.5, 0.5, 0.5]), np.array([0, 0, 0.1])), True),
    "bounded POQ": (lambda a: sg.POQ(100.0, a, 0.2, -0.4, jnp.array([-0.7, 0.1])), True),
    "POQ event": (lambda a: sg.POQ(0.0, a, 0.2, -0.4, -0.2).expand((2,)).to_event(1), True),
    "gamma": (lambda a: sg.Gamma(a, 3.0), True),
    "rounded POQ": (lambda a: sg.Rounded(sg.POQ(0.0, a, 0.2, -0.9, jnp.array([-0.7, 0.1])), 0.5), False),
    "rounded log-normal": (lambda a: sg.Rounded(dist.LogNormal(0.0, a), 0.5), False),
    "mixture": (lambda a: mixture(a, -0.3), False),
    "bounded mixture": (lambda a: mixture(a, 0.3), False),
    "GMRF": (lambda a: sg.GMRF([sparse.eye_array(3), LINKS], [2 * a, -a], np.ones((2, 3))), True),
    "Matern": (lambda a: sg.MaternField(MESH, a), True),
    "transformed": (lambda a: sg.TransformedField(sg.TukeyGH(0.0, a, 0.5), MESH, PLACES, a, 0.2), True),
}


@pytest.mark.slow
@pytest.mark.parametrize(("build", "reparametrised"), CASES.values(), ids=CASES)
def test_the_contract(build, reparametrised):
    distribution, key = build(1.5), jax.random.key(0)
    free = 2 * np.random.default_rng(0).standard_normal(distribution.shape((20,)))

    @quick_jit
    def measured(distribution):
        wide, onto = distribution.expand((4, *distribution.batch_shape)), biject_to(distribution.support)
        draws, (values, slopes) = wide.sample(key, (5,)), jax.jvp(onto, (free,), (np.ones_like(free),))
        assert draws.shape == (5, 4, *distribution.shape())
        assert wide.log_prob(draws).shape == wide.support(draws).shape == (5, 4, *distribution.batch_shape)
        possible = wide.support(draws).all() & jnp.isfinite(distribution.log_prob(values)).all()
        return distribution, possible, onto.inv(values), slopes, onto.log_abs_det_jacobian(free, values)

    copy, possible, back, slopes, log_slopes = measured(distribution)
    assert type(copy) is type(distribution)
    assert copy.shape() == distribution.shape()
    assert possible
    np.testing.assert_allclose(back, free, atol=1e-6)
    np.testing.assert_allclose(log_slopes, np.log(slopes).reshape(*log_slopes.shape, -1).sum(-1), atol=1e-8)
    assert distribution.has_rsample == reparametrised
    if not reparametrised:
        with pytest.raises(NotImplementedError):
            distribution.rsample(key)
        return
    square = quick_jit(jax.value_and_grad(lambda a: (build(a).rsample(key, (50,)) ** 2).mean()))
    np.testing.assert_allclose(square(1.5)[1], (square(1.5001)[0] - square(1.4999)[0]) / 2e-4, rtol=1e-5)


@pytest.mark.slow
def test_a_support_ends_where_the_density_does():
    for name in ("bounded POQ", "rounded POQ", "bounded mixture"):
        distribution = CASES[name][0](1.5)
        values = distribution.support.lower_bound + np.array([[-1e-3], [1e-3]])
        assert (distribution.support(values) == np.array([[False], [True]])).all()
        assert (np.isneginf(distribution.log_prob(values)) == np.array([[True], [False]])).all()


def test_a_support_follows_the_sites_that_it_depends_on():
    def model():
        median = numpyro.sample("median", dist.Normal())
        numpyro.sample("z", sg.POQ(median, 1.0, 0.0, -0.5, -0.5).expand((2,)).to_event(1))

    def constrained(free):
        return initialize_model(jax.random.key(0), model, validate_grad=False).postprocess_fn(free)

    np.testing.assert_allclose(quick_jit(constrained)({"median": 30.0, "z": np.zeros(2)})["z"], 30)


@pytest.mark.slow
def test_nuts_and_svi_draw_a_bounded_site():
    def model(tail=None):
        tail = numpyro.sample("tail", dist.Normal(-0.2, 0.2)) if tail is None else tail
        numpyro.sample("z", sg.POQ(50.0, 0.1, 0.3, tail, -0.6))

    chain = MCMC(NUTS(model), num_warmup=300, num_samples=3000, progress_bar=False)
    chain.run(jax.random.key(0))
    tail, z = chain.get_samples()["tail"][::5], chain.get_samples()["z"][::5]
    assert chain.get_extra_fields()["diverging"].sum() < 5
    assert stats.kstest(tail, stats.norm(-0.2, 0.2).cdf).pvalue > 1e-3
    assert stats.kstest(sg.POQ(50.0, 0.1, 0.3, tail, -0.6).cdf(z), "uniform").pvalue > 1e-3
    svi = SVI(model, autoguide.AutoNormal(model), numpyro.optim.Adam(0.02), Trace_ELBO())
    assert abs(svi.run(jax.random.key(0), 1000, -0.6, progress_bar=False).losses[500:].mean()) < 0.1
