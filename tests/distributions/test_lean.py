"""The log densities that compile quickly, against SciPy's."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import spatialgh as sg
from spatialgh.compiled import in_float64
from spatialgh.distributions.lean import log_prob

SIZES = st.floats(-3, 5).map(lambda power: 10.0**power)


@given(SIZES, SIZES, st.integers(0, 2000))
def test_they_are_the_families_own(shape, size, count):
    y = np.float64(count)
    for ours, theirs, value in [
        (dist.NegativeBinomial2, stats.nbinom(shape, shape / (shape + size)).logpmf(y), ((size, shape), y)),
        (dist.StudentT, stats.t(shape, 3.0, size).logpdf(y), ((shape, 3.0, size), y)),
        (sg.Gamma, stats.gamma(shape, scale=size / shape).logpdf(y + 0.1), ((size, shape), y + 0.1)),
        (dist.Beta, stats.beta(shape, size).logpdf((y + 1) / 2002), ((shape, size), (y + 1) / 2002)),
    ]:
        found = in_float64(lambda family, parameters, y: log_prob(family(*parameters), y))(ours, *value)
        np.testing.assert_allclose(found, theirs, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("family", "curvature"),
    [
        (dist.BernoulliLogits, 0.25),
        (lambda logits: dist.BinomialLogits(logits, 6), 1.5),
        (dist.GeometricLogits, 0.5),
        (lambda logits: dist.NegativeBinomialLogits(3.0, logits), 1.0),
    ],
)
def test_the_curvature_in_a_logit_of_exactly_zero(family, curvature, float64):
    assert jax.hessian(lambda logit: -log_prob(family(logit), 1.0))(0.0) == pytest.approx(curvature)
    assert log_prob(family(0.7), 1.0) == pytest.approx(family(0.7).log_prob(1))
