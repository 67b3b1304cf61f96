"""The sampler's parts, on densities that are known."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import optimize, special, stats

import spatialgh as sg
from spatialgh.inference.mcmc import nuts
from spatialgh.inference.mcmc.hamiltonian import transition
from spatialgh.inference.mcmc.joint import JointKernel
from spatialgh.inference.mcmc.sample import SampledPosterior
from spatialgh.inference.mcmc.transport import Transport


@pytest.mark.parametrize("step_size", [0.4, 1.3])
def test_a_transition_leaves_its_density_as_it_is(rng, step_size):
    """The longer step has large errors in the energy, which only the right choice of a point corrects."""

    def density(x):
        return x[0] - np.exp(x[0]) - x[1] ** 2 / 8, np.array([1 - np.exp(x[0]), -x[1] / 4])

    starts = np.column_stack([np.log(rng.exponential(size=2500)), rng.normal(0, 2, 2500)])
    ends = np.array([transition(density, start, step_size, rng)[0].position for start in starts])
    assert stats.kstest(ends[:, 0], stats.gumbel_l.cdf).pvalue > 1e-3
    assert stats.kstest(ends[:, 1] / 2, stats.norm.cdf).pvalue > 1e-3
    assert np.corrcoef(starts[:, 1], ends[:, 1])[0, 1] < 0.7


@pytest.mark.parametrize("beyond", [-np.inf, np.inf, np.nan])
def test_a_trajectory_ends_where_there_is_no_density(rng, beyond):
    end, statistics = transition(lambda x: (beyond if x.any() else 0.0, 0 * x), np.zeros(2), 0.5, rng)
    assert statistics.diverging and not end.position.any()


def test_a_bent_map_has_its_inverse_and_gradient(rng, float64):
    linear = Transport.linear(rng.normal(size=3), np.eye(3) + 0.5, leading=[2])
    transport = linear.bent(points := rng.normal(size=(64, 3)), -points - points**2 / 5 + points[:, ::-1] ** 2 / 5)
    e = rng.normal(size=3)
    outer, log_jacobian = transport.outer(e)
    np.testing.assert_allclose(np.append(*transport.straightened(outer)), [*e, log_jacobian], atol=1e-12)
    expected = optimize.approx_fprime(e, lambda e: np.sin(transport.outer(e)[0]).sum() + transport.outer(e)[1])
    np.testing.assert_allclose(transport.gradient(outer, np.cos(outer)), expected, atol=1e-5)


@pytest.mark.parametrize("draws", [4, 5])
def test_chains_that_run_on_keep_every_second_draw(draws):
    whole = np.arange(4 * draws).reshape(2, -1, 1)
    first, second = (SampledPosterior(None, part, part, {"energy": part[..., 0]}) for part in np.split(whole, 2, 1))
    joined = first.followed_by(second)
    for values in joined.outer, joined.latent, joined.statistics["energy"][..., None]:
        np.testing.assert_array_equal(values, whole[:, ::2])


@pytest.fixture(scope="module")
def heavy_tailed():
    rng, group = np.random.default_rng(1), np.repeat(np.arange(25), 2)
    y = rng.normal(size=25)[group] + 0.4 * rng.standard_t(3, 50)
    effect, scale = sg.IID("group", sd=dist.Exponential(1.0), name="effect"), dist.Exponential(1.0)
    model = sg.Model(y=sg.Observed(dist.StudentT, df=dist.LogNormal(1.0, 0.5), loc=effect, scale=scale))
    return y, model.fit({"group": group, "y": y}, "nuts", chains=2, draws=400)


@pytest.mark.slow
def test_heavy_tails_agree_with_quadrature(heavy_tailed):
    y, fit = heavy_tailed
    grids = {
        "df": np.geomspace(0.4, 25, 20),
        "scale": np.geomspace(0.08, 1.5, 25),
        "effect.sd": np.geomspace(0.3, 3, 25),
    }
    (df, scale, sd), u = grids.values(), np.linspace(-6, 6, 401)
    pairs = stats.t.pdf(y.reshape(-1, 2, 1, 1, 1), df[:, None, None], u, scale[:, None]).prod(1)
    logs = np.log(pairs @ stats.norm.pdf(u[:, None], 0, sd)).sum(0) + np.log(sd) - sd
    masses = special.softmax(logs + (np.log(scale) - scale)[:, None] - 2 * (np.log(df)[:, None, None] - 1) ** 2)
    for axis, (name, values) in enumerate(grids.items()):
        weights, found = np.einsum(masses, [0, 1, 2], [axis]), fit.summary().loc[name]
        spread = np.sqrt(np.cov(values, aweights=weights, ddof=0))
        assert abs(found["mean"] - weights @ values) < 0.15 * spread, name
        assert found["sd"] == pytest.approx(spread, rel=0.15), name


@pytest.mark.slow
def test_a_trajectory_that_moves_outer_parameters_keeps_the_whitening_of_the_metropolis_steps(
    heavy_tailed, rng, float64
):
    kernel = JointKernel(heavy_tailed[1].posterior, rng)
    states = [kernel.start()]
    nuts._adapt(kernel, states, np.zeros((0, 3)))
    state = states[0]
    for _ in range(5):
        state = kernel.trajectories.moved(state, 0.2, rng)[0]
    assert (state.outer != states[0].outer).any()
    assert state.value == pytest.approx(kernel._state_at(state.outer, state.z).value, abs=1e-8)
