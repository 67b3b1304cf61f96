"""One contract for both families, checked against the defining formulas in 50-digit arithmetic."""

import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import numpyro
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from spatialgh.distributions import POQ, Rounded, TukeyGH

mp.mp.dps = 50

CASES = [
    (TukeyGH, (0.0, 0.0)),
    (TukeyGH, (0.5, 0.0)),
    (TukeyGH, (0.0, 0.2)),
    (TukeyGH, (1e-6, 1e-7)),
    (TukeyGH, (-0.8, 0.15)),
    (POQ, (0.0, 0.0, 0.0)),
    (POQ, (0.3, 1e-7, -1e-6)),
    (POQ, (-0.4, -0.3, 0.2)),
    (POQ, (0.8, -0.7, -0.25)),
]
cases = pytest.mark.parametrize(("family", "shape"), CASES)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def exact_quantile(family, z, *shape):
    def power(x, rate):
        return mp.expm1(rate * x) / rate if rate else x

    z, *shape = (mp.mpf(x) for x in (z, *shape))
    if family is TukeyGH:
        return power(z, shape[0]) * mp.exp(shape[1] * z * z / 2)
    skew, left, right = shape
    a, b = mp.log(2 * mp.ncdf(z)), mp.log(2 * mp.ncdf(-z))
    return ((1 - skew) * power(a, -left) - (1 + skew) * power(b, -right)) / 4


def exact_log_prob(family, x, *shape, near):
    z = mp.findroot(lambda z: exact_quantile(family, z, *shape) - x, mp.mpf(near))
    return mp.log(mp.npdf(z) / mp.diff(lambda z: exact_quantile(family, z, *shape), z))


@cases
def test_values_match_the_definition(family, shape):
    z = np.array([-4.0, -1.3, -1e-9, 0.0, 0.4, 2.0, 4.0])
    x = np.array([float(exact_quantile(family, value, *shape)) for value in z])
    log_prob = np.array([float(exact_log_prob(family, a, *shape, near=b)) for a, b in zip(x, z, strict=True)])
    standard, moved = family(0.0, 1.0, *shape), family(3.0, 2.0, *shape)
    np.testing.assert_allclose(standard.from_normal(z), x, rtol=1e-13)
    np.testing.assert_allclose(standard.to_normal(x), z, rtol=1e-12)
    np.testing.assert_allclose(moved.cdf(3 + 2 * x), stats.norm.cdf(z), rtol=1e-10)
    np.testing.assert_allclose(moved.icdf(stats.norm.cdf(z)), 3 + 2 * x, rtol=1e-10)
    np.testing.assert_allclose(moved.log_prob(3 + 2 * x), log_prob - np.log(2), atol=1e-10)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("family", [TukeyGH, POQ])
def test_inverse_is_exact_to_rounding_far_into_the_tails(family, kind):
    """The root found must be the exact root of an x a few roundings away, or a few roundings from it."""
    rng, count = np.random.default_rng(0), 600

    def signed(low, high):
        return rng.choice([-1, 0, 1], count, p=[0.45, 0.1, 0.45]) * 10 ** rng.uniform(low, high, count)

    if family is TukeyGH:
        shape = [signed(-8, 0.5), np.abs(signed(-8, 0.3))]
    else:
        shape = [rng.uniform(-0.99, 0.99, count), signed(-5, 0.3), signed(-5, 0.3)]
    shape = [values.astype(kind) for values in shape]
    z = signed(-1, 1.5) * np.where(rng.random(count) < 0.1, 1e-12, 1)
    x = np.array([float(exact_quantile(family, *map(float, row))) for row in zip(z, *shape, strict=True)])
    x = np.clip(x, -1e30, 1e30).astype(kind)
    distribution = family(kind(0), kind(1), *shape)
    found = np.asarray(distribution.to_normal(x))
    assert found.dtype == kind
    assert not np.isnan(found).any()
    eps = float(np.finfo(kind).eps)
    for root, target, *row in zip(found.tolist(), x.tolist(), *(s.tolist() for s in shape), strict=True):
        root = np.clip(root, -1e4, 1e4)
        low, high = sorted(exact_quantile(family, root * (1 + step * eps), *row) for step in (-8, 8))
        assert low - 8 * eps * abs(target) <= target <= high + 8 * eps * abs(target), (root, target, row)


@pytest.mark.parametrize(
    ("family", "shapes"),
    [(TukeyGH, [(0.0, 0.0), (1e-5, 0.1), (-0.6, 0.2)]), (POQ, [(0.0, 0.0, 0.0), (0.4, -0.3, 1e-5)])],
)
def test_three_orders_of_derivatives_under_jit_and_vmap(family, shapes):
    def log_prob(point):
        return family(0.0, 1.0, *point[1:]).log_prob(point[0])

    def orders(point, direction):
        def along(function):
            return lambda point: jax.jvp(function, (point,), (direction,))[1]

        gradient = jax.grad(log_prob)
        return jnp.stack([f(point) @ direction for f in (gradient, along(gradient), along(along(gradient)))])

    rng = np.random.default_rng(1)
    scores, points = [], []
    for shape, z in itertools.product(shapes, [-1.7, 0.0, 0.9]):
        scores.append(z)
        points.append([float(exact_quantile(family, z, *shape)), *shape])
    directions = rng.normal(size=np.shape(points))
    found = jax.jit(jax.vmap(orders))(jnp.array(points), directions)
    for z, point, direction, ours in zip(scores, points, directions, found, strict=True):

        def line(t, z=z, point=point, direction=direction):
            moved = [mp.mpf(a) + t * mp.mpf(b) for a, b in zip(point, direction, strict=True)]
            return exact_log_prob(family, *moved, near=z)

        exact = [float(mp.diff(line, 0, order, h=mp.mpf("1e-9"))) for order in (1, 2, 3)]
        np.testing.assert_allclose(ours, exact, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("g", [0.0, 1e-5, -1e-3])
def test_float32_gradient_in_g_near_zero(g):
    def gradient(kind):
        return jax.grad(lambda g: TukeyGH(kind(0), kind(1), g, kind(0.1)).log_prob(kind(2.5)))(kind(g))

    assert gradient(np.float32) == pytest.approx(float(gradient(np.float64)), rel=1e-5)


@cases
def test_moments_match_quadrature(family, shape):
    distribution = family(1.0, 2.0, *shape)
    z = np.linspace(-25, 25, 5001)
    y, weight = np.asarray(distribution.from_normal(z)), stats.norm.pdf(z)
    mean = integrate.trapezoid(y * weight, z)
    assert distribution.mean == pytest.approx(mean, rel=1e-9)
    assert distribution.variance == pytest.approx(integrate.trapezoid((y - mean) ** 2 * weight, z), rel=1e-9)


def test_moments_that_do_not_exist():
    assert np.isnan(TukeyGH(0, 1, 0.2, 1.0).mean)
    assert TukeyGH(0, 1, 0.2, 0.5).variance == np.inf
    assert POQ(0, 1, 0, 0, 1.2).mean == np.inf
    assert POQ(0, 1, 0, 0.5, 0).variance == np.inf


@cases
def test_samples_follow_the_cdf(family, shape):
    distribution = family(jnp.array([0.0, 5.0]), 2.0, *shape)
    draws = distribution.sample(jax.random.key(0), (3000,))
    assert draws.shape == (3000, 2)
    assert stats.kstest(np.ravel(distribution.cdf(draws)), "uniform").pvalue > 0.01


@pytest.mark.parametrize(("family", "shape"), [*CASES, (POQ, (0.5, -1.5, 0.1)), (POQ, (0.2, -1.5, -2.0))])
def test_intervals(family, shape):
    distribution = family(1.0, 2.0, *shape)
    np.testing.assert_allclose(distribution.cdf(jnp.array(distribution.central_interval(0.9))), [0.05, 0.95])
    low, high = distribution.shortest_interval(0.9)
    left = np.linspace(0, 0.1, 4001)
    widths = distribution.icdf(np.minimum(left + 0.9, 1)) - distribution.icdf(left)
    assert distribution.cdf(high) - distribution.cdf(low) == pytest.approx(0.9, abs=1e-7)
    assert widths.min() - 1e-4 <= high - low <= widths.min() + 1e-12


def test_a_level_in_per_cent_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        POQ().shortest_interval(90)


@pytest.mark.parametrize(
    ("family", "shape", "bound"), [(TukeyGH, (0.5, 0.0), -2.0), (POQ, (0.0, -0.5, 0.0), -0.5 - np.log(2) / 4)]
)
def test_beyond_a_bound(family, shape, bound):
    def robust(shape):
        distribution = family(0.0, 1.0, *shape)
        mass = distribution.log_prob_between(jnp.array([-9.0, -9, -jnp.inf]), jnp.array([-8.0, 0, jnp.inf]))
        return jnp.exp(mass).sum() + jnp.exp(distribution.log_prob(-9.0))

    distribution = family(0.0, 1.0, *shape)
    assert distribution.icdf(0.0) == pytest.approx(bound)
    assert distribution.icdf(1.0) == np.inf
    assert distribution.log_prob(bound - 0.01) == -np.inf
    assert distribution.cdf(bound - 0.01) == 0
    assert np.isnan(distribution.cdf(np.nan))
    assert robust(shape) == pytest.approx(1.5)
    np.testing.assert_allclose(jax.grad(robust)(shape), 0, atol=1e-12)


def test_rounded_probabilities_keep_their_digits_in_both_tails():
    values = np.array([-30.0, -1, 0, 2, 30])
    exact = [float(mp.log(mp.ncdf(-abs(v) + 0.25) - mp.ncdf(-abs(v) - 0.25))) for v in values]
    np.testing.assert_allclose(Rounded(TukeyGH(), 0.5).log_prob(values), exact, rtol=1e-12)


@given(skew=st.floats(-0.9, 0.9), left=st.floats(-1.2, 0.1), right=st.floats(-1.2, 0.1))
def test_rounded_is_a_distribution_on_its_lattice(skew, left, right):
    rounded = Rounded(POQ(0.3, 2.0, skew, left, right), 0.1)
    lattice = np.arange(-2000, 2001) * 0.1
    mass = np.exp(rounded.log_prob(lattice))
    np.testing.assert_allclose(np.cumsum(mass), rounded.cdf(lattice), atol=1e-9)
    assert mass.sum() == pytest.approx(1, abs=1e-9)
    draws = rounded.sample(jax.random.key(1), (50,))
    assert np.isfinite(rounded.log_prob(draws)).all()
    np.testing.assert_allclose(draws * 10, np.round(draws * 10), atol=1e-9)


def test_works_inside_a_numpyro_model():
    y = TukeyGH(1.0, 2.0, 0.4, 0.1).sample(jax.random.key(2), (2000,))

    def model():
        g = numpyro.sample("g", numpyro.distributions.Normal(0, 1))
        with numpyro.plate("rows", len(y)):
            numpyro.sample("y", TukeyGH(1.0, 2.0, g, 0.1), obs=y)

    grid = jnp.linspace(0, 1, 51)
    density = jax.vmap(lambda g: numpyro.infer.util.log_density(model, (), {}, {"g": g})[0])(grid)
    assert grid[density.argmax()] == pytest.approx(0.4, abs=0.07)
