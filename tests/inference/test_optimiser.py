"""The optimiser on functions whose maximum is known."""

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der
from scipy.sparse.linalg import aslinearoperator

from spatialgh.inference.optimiser import BFGS, Point, run, run_together


def valley(position):
    return Point(position, -rosen(position), -rosen_der(position))


def search(start, covariance=np.eye, **settings):
    return BFGS(1e-14, **settings).search(valley(np.array(start)), lambda at: covariance(len(at.position)) * 1e-3)


def path(**options):
    trials = []
    end = run(search([-1.2, 1.0, 0.5], **options), lambda here, new: trials.append((here.position, new)) or valley(new))
    assert end.converged
    np.testing.assert_allclose(end.point.position, 1, atol=1e-6)
    return np.array(trials)


def test_an_operator_takes_the_steps_of_its_matrix():
    np.testing.assert_allclose(path(covariance=lambda n: aslinearoperator(np.eye(n)))[:20], path()[:20], atol=1e-8)


def test_no_step_is_longer_than_the_limit():
    assert np.abs(np.diff(path(longest_step=0.05), axis=1)).max() <= 0.05 < np.abs(np.diff(path(), axis=1)).max()


def test_searches_that_run_together_end_where_they_would_alone():
    starts = {3: [-1.2, 1.0], 7: [1.0, 1.0], 9: [3.0, -2.0]}
    searches = {key: search(start) for key, start in starts.items()}
    together = run_together(searches, lambda trials: [valley(position) for _, position in trials.values()])
    for key, start in starts.items():
        alone = run(search(start), lambda _, position: valley(position))
        np.testing.assert_array_equal(together[key].point.position, alone.point.position)


def test_a_search_backs_away_from_where_the_function_does_not_exist():
    def gamma(x):
        return Point(x, 2 * np.log(x[0]) - 100 * x[0], 2 / x - 100) if x[0] > 0 else None

    end = run(BFGS(1e-12).search(gamma(np.ones(1)), lambda _: np.eye(1)), lambda _, x: gamma(x))
    assert end.point.position[0] == pytest.approx(0.02, rel=1e-5)
    assert end.covariance.item() == pytest.approx(0.02**2 / 2, rel=0.05)


@pytest.mark.parametrize(("slope", "converged"), [(0.05, True), (0.5, False)])
def test_a_stalled_search_has_converged_only_if_little_was_left_to_gain(slope, converged):
    start = Point(np.zeros(1), 0.0, np.full(1, slope))
    assert run(BFGS(1e-8).search(start, lambda _: np.eye(1)), lambda *_: None).converged == converged


def test_a_step_that_overshoots_to_the_same_height_does_not_end_a_search():
    def normal(x):
        return Point(x, -x @ x / 2, -x)

    search = BFGS(0.02, stalled_tolerance=2.0).search(normal(np.full(1, 0.9)), lambda _: np.full((1, 1), 1.9979))
    assert run(search, lambda _, x: normal(x)).point.position[0] == pytest.approx(0, abs=0.02**0.5)


def test_a_search_that_crawls_close_to_the_maximum_ends():
    trials = []

    def crawl(here, x):
        trials.append(x)
        return Point(x, here.value + 1e-4, here.gradient)

    start = Point(np.zeros(1), 0.0, np.full(1, 0.2))
    assert run(BFGS(0.02, stalled_tolerance=2.0).search(start, lambda _: np.eye(1)), crawl).converged
    assert len(trials) == 2


def test_a_long_search_with_an_operator_stays_within_the_stack():
    end = run(search(np.resize([-1.2, 1], 30), lambda n: aslinearoperator(np.eye(n))), lambda _, x: valley(x))
    assert end.converged
    np.testing.assert_allclose(end.point.position, 1, atol=1e-5)


def test_an_allowance_for_noise_does_not_prolong_a_search_that_goes_downhill():
    trials = []

    def misleading(x):
        trials.append(x)
        return Point(x, -x[0], np.ones(1))

    search = BFGS(1e-3, noise=1e-3).search(misleading(np.zeros(1)), lambda _: np.eye(1))
    assert not run(search, lambda _, x: misleading(x)).converged
    assert len(trials) == 11
