"""A few seeds of the standing trial. `tests.benchmarks.trials` runs hundreds."""

import pytest

from tests.trial.assessment import gross_errors, trial

QUICK, SLOW, INVARIANT = [30, 36, 61], [3, 11, 22, 25, 3027], [20, 30, 61]


@pytest.mark.parametrize("seed", [*QUICK, *(pytest.param(seed, marks=pytest.mark.slow) for seed in SLOW)])
def test_a_drawn_model_fits_and_is_not_grossly_wrong(seed):
    record = trial(seed)
    assert record["failure"] is None, record["model"]
    assert not gross_errors(record), record["model"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", INVARIANT)
def test_units_names_row_order_and_saving_change_no_answer(seed):
    record = trial(seed, invariance=True)
    assert record["failure"] is None and "comparison_failure" not in record, record
    assert max(record["saving"].values()) < 1e-6
    assert max(record["presentation"].values()) < 0.1, record["presentation"]
