from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from spatialgh.sparse import Cholesky, Design, NotPositiveDefiniteError, Pattern, lanes


@pytest.fixture(params=["numba", "cholmod"], scope="module")
def engine(request):
    if request.param == "cholmod":
        pytest.importorskip("sksparse", reason="the extra 'cholmod' is not installed")
    return request.param


def random_precision(size, density, seed, dense_rows=0):
    rng = np.random.default_rng(seed)
    root = sparse.random_array((size, size), density=density, rng=rng).tolil()
    root[:, :dense_rows] = rng.normal(size=(size, dense_rows))
    return sparse.csc_array(root.T @ root + sparse.eye_array(size))


def lattice_precision(side):
    line = sparse.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    laplacian = sparse.kronsum(line, line)
    return sparse.csc_array(laplacian @ laplacian)


def assert_matches_dense(matrix, engine):
    pattern = Pattern.of(matrix)
    factor = Cholesky(pattern, engine).factor(pattern.values(matrix))
    inverse = np.linalg.inv(matrix.toarray())
    right = np.random.default_rng(0).normal(size=(pattern.size, 3))
    assert factor.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1], abs=1e-8)
    np.testing.assert_allclose(factor.solve(right), inverse @ right, atol=1e-9)
    np.testing.assert_allclose(factor.solve(right[:, 0]), inverse @ right[:, 0], atol=1e-9)
    np.testing.assert_allclose(factor.selected_inverse(), inverse[pattern.rows, pattern.columns], atol=1e-10)
    root = factor.colour(np.eye(pattern.size))
    np.testing.assert_allclose(root @ root.T, inverse, atol=1e-10)


@given(size=st.integers(1, 150), density=st.floats(0, 0.1), seed=st.integers(0, 999), dense=st.integers(0, 1))
def test_any_pattern_matches_dense(engine, size, density, seed, dense):
    assert_matches_dense(random_precision(size, density, seed, dense), engine)


@given(size=st.integers(1, 150), density=st.floats(0, 0.05), seed=st.integers(0, 999), dense=st.integers(0, 1))
def test_two_threads_match_dense(size, density, seed, dense):
    with mock.patch.object(lanes, "LEAST_WORK", 0):
        assert_matches_dense(random_precision(size, density, seed, dense), "numba")


def test_lattice_matches_dense(engine):
    assert_matches_dense(lattice_precision(30), engine)


def test_engines_agree_on_a_large_matrix():
    pytest.importorskip("sksparse", reason="the extra 'cholmod' is not installed")
    matrix = lattice_precision(120)
    pattern = Pattern.of(matrix)
    ours, theirs = (Cholesky(pattern, name).factor(pattern.values(matrix)) for name in ("numba", "cholmod"))
    assert ours.log_determinant == pytest.approx(theirs.log_determinant, rel=1e-12)
    np.testing.assert_allclose(ours.selected_inverse(), theirs.selected_inverse(), rtol=1e-9)


@pytest.mark.parametrize("corner", [-5.0, np.nan])
def test_a_matrix_without_a_factor_is_refused(engine, corner):
    matrix = lattice_precision(6)
    pattern = Pattern.of(matrix)
    values = pattern.values(matrix)
    values[0] = corner
    with pytest.raises(NotPositiveDefiniteError):
        Cholesky(pattern, engine).factor(values)


def test_designs_give_gram_matrices_and_covariances():
    rng = np.random.default_rng(1)
    matrices = [sparse.random_array((40, 15), density=0.2, rng=rng, format="csr") for _ in range(2)]
    design = Design(matrices)
    pattern = Pattern.of(design.links())
    placed = design.on(pattern)
    dense = np.stack([matrix.toarray() for matrix in matrices], axis=1)
    weights, covariance = rng.normal(size=(40, 2, 2)), np.cov(rng.normal(size=(15, 50)))
    weights += weights.swapaxes(1, 2)
    gram = np.einsum("ika,ikl,ilb->ab", dense, weights, dense)
    np.testing.assert_allclose(pattern.matrix(placed.gram(weights)).toarray(), gram, atol=1e-12)
    found = placed.covariances(covariance[pattern.rows, pattern.columns])
    np.testing.assert_allclose(found, dense @ covariance @ dense.swapaxes(1, 2), atol=1e-12)
    x, cotangent = rng.normal(size=15), rng.normal(size=(40, 2))
    np.testing.assert_allclose(design.apply(x), dense @ x)
    np.testing.assert_allclose(design.transpose(cotangent), np.einsum("ika,ik->a", dense, cotangent))


def test_a_design_that_leaves_the_pattern_says_so():
    design = Design([sparse.csr_array([[1.0, 0, 0], [1, 0, 1]])])
    assert not design.on(Pattern.of(sparse.eye_array(3))).complete
