"""The factors of a separable field, against the dense matrix."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import linalg, sparse

from spatialgh.sparse import NotPositiveDefiniteError, Pattern
from spatialgh.sparse.separable.blockwise import BlockwiseFactor
from spatialgh.sparse.separable.bordered import Border, BorderedFactor
from spatialgh.sparse.separable.gaps import Probing, modal_factor
from spatialgh.sparse.separable.prior import SeparablePrior


def problem(rng, times, places, before, after, missing, precision=1.0):
    """A field on a line between other values, which rows see together with one of its own."""
    line = np.sort(rng.random(places))
    space, beside = np.linalg.inv(np.exp(-3 * np.abs(line[:, None] - line))), -rng.random(times - 1)
    diagonal = 0.2 - np.pad(beside, (0, 1)) - np.pad(beside, (1, 0))
    in_time = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
    weights = precision * np.outer(rng.uniform(1, 2, times), rng.uniform(2, 9, places))
    weights *= rng.random((times, places)) >= missing
    count = times * places
    design = np.hstack([rng.standard_normal((count, before)), np.eye(count), rng.standard_normal((count, after))])
    rest = design.T * weights.ravel() @ design + np.diag(np.r_[np.ones(before), np.zeros(count), np.ones(after)])
    same_time = linalg.block_diag(np.eye(before), np.kron(np.eye(times), np.ones((places, places))), np.eye(after))
    pattern = Pattern.of(sparse.csr_array(np.abs(design.T) @ np.abs(design) + same_time))
    return SimpleNamespace(
        prior=SeparablePrior(diagonal, beside, space, np.linalg.slogdet(space)[1]),
        border=Border(pattern, slice(before, before + count), places),
        values=rest[pattern.rows, pattern.columns],
        weights=weights,
        in_time=in_time,
        whole=rest + linalg.block_diag(np.zeros((before,) * 2), np.kron(in_time, space), np.zeros((after,) * 2)),
    )


@pytest.mark.parametrize("modal", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_every_result_of_a_random_problem(seed, modal):
    rng = np.random.default_rng(seed)
    times, places, before, after = rng.integers([2, 1, 0, 0], [7, 7, 3, 3])
    given = problem(rng, times, places, before, after, missing=rng.choice([0, 0.2, 0.7]))
    prior, border = given.prior, given.border
    if modal:
        field = modal_factor(prior, given.weights, np.arange(places), Probing(probes=36))
    else:
        field = BlockwiseFactor(prior, given.weights)
    factor, inverse = BorderedFactor(border, prior, field, given.values), np.linalg.inv(given.whole)
    unit, (mean, shift) = np.eye(len(inverse)), rng.standard_normal((2, len(inverse)))
    rough = 2e-3 if modal else 1e-9

    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(given.whole)[1], abs=rough)
    np.testing.assert_allclose(factor.solve(mean), inverse @ mean, atol=2e-5)
    np.testing.assert_allclose(factor.colour(unit) @ factor.colour(unit).T, inverse, atol=2e-5)
    np.testing.assert_allclose(factor.whiten(unit), factor.colour(unit).T, atol=2e-5)
    wanted = inverse[border.pattern.rows, border.pattern.columns]
    np.testing.assert_allclose(factor.selected_inverse(), wanted, atol=rough)

    second = (inverse + np.outer(mean, mean) - np.outer(shift, shift))[border.field, border.field]
    second, moments = second.reshape(times, places, times, places), factor.moments(mean, shift)
    traces = np.einsum("tiuj,ij->tu", second, prior.space)
    np.testing.assert_allclose(moments.space, np.einsum("tiuj,tu->ij", second, given.in_time), atol=3 * rough)
    np.testing.assert_allclose(moments.same, np.diag(traces), atol=5 * rough, rtol=1e-9)
    np.testing.assert_allclose(moments.following, np.diag(traces, 1), atol=5 * rough, rtol=1e-9)


def test_a_few_probes_serve_many_gaps(rng):
    given = problem(rng, 30, 40, 1, 0, missing=0.2)
    field = modal_factor(given.prior, given.weights, np.arange(40), Probing())
    factor = BorderedFactor(given.border, given.prior, field, given.values)
    variances = factor.selected_inverse()[given.border.diagonal].ravel()
    np.testing.assert_allclose(variances, np.diag(np.linalg.inv(given.whole))[1:], rtol=0.1)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(given.whole)[1], abs=0.3)


def test_long_runs_of_gaps_between_precise_values(rng):
    missing = np.zeros((150, 8))
    missing[5:145, 1] = missing[:60, 4] = missing[70:, 6] = 1
    given = problem(rng, 150, 8, 1, 0, missing, precision=1e4)
    field = modal_factor(given.prior, given.weights, np.arange(8), Probing())
    factor, right = BorderedFactor(given.border, given.prior, field, given.values), rng.standard_normal(1201)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(given.whole)[1], abs=0.01)
    np.testing.assert_allclose(factor.solve(right), np.linalg.solve(given.whole, right), atol=1e-4)
    np.testing.assert_allclose(factor.colour(factor.whiten(right)), factor.solve(right), atol=1e-4)


def test_negative_weights_that_outweigh_the_prior_are_refused(rng):
    given = problem(rng, 4, 3, 0, 0, missing=0)
    with pytest.raises(NotPositiveDefiniteError, match="not positive definite"):
        BlockwiseFactor(given.prior, -1e4 * given.weights)
