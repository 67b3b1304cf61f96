"""The trial's own parts, so that a failed trial points at the package."""

import argparse
import json

import numpy as np
import pytest
from scipy import special

from tests.benchmarks import records
from tests.trial import draws, recipes
from tests.trial.assessment import gross_errors, standardised_error
from tests.trial.cases import simulated


@pytest.mark.parametrize("smoothness", draws.CORRELATIONS)
def test_the_correlations_are_materns(smoothness):
    x = np.sqrt(8 * smoothness) * 0.5 / 0.7
    expected = 2 ** (1 - smoothness) * x**smoothness * special.kv(smoothness, x) / special.gamma(smoothness)
    assert draws.matern_correlation([[0, 0], [0.3, 0.4]], 0.7, smoothness)[0, 1] == pytest.approx(expected)


@pytest.mark.parametrize("seed", [3, 11, 25, 71, 94, 112])
def test_presentations_differ_only_in_units_names_and_order(seed):
    plain, other = (simulated(recipes.drawn(seed), seed, presentation) for presentation in (0, 2))
    assert not set(plain.data) & set(other.data) and not plain.data.index.equals(other.data.index)
    for name, other_name in zip(plain.data.select_dtypes("number"), other.data.select_dtypes("number"), strict=True):
        before, after = plain.data[name].dropna(), other.data[other_name].dropna().sort_index()
        np.testing.assert_allclose(after / after.std(), before / before.std(), rtol=1e-6, atol=1e-9)


def test_an_error_is_measured_on_the_side_of_the_truth():
    quantiles = special.ndtri(0.95) * np.array([-1, 0, 4])
    assert standardised_error(quantiles - 8) == pytest.approx(-2)
    assert standardised_error(quantiles + 8) == pytest.approx(8)


@pytest.mark.parametrize(
    "fault", [{"error": -5.1}, {"error": np.nan}, {"coverage": 0.6}, {"brier_excess": 0.1}, {"brier_excess": np.nan}]
)
def test_each_kind_of_gross_error_is_found(fault):
    def record(item):
        return {"parameters": [item], "surfaces": [], "predictions": [item]}

    fair = {"name": "y", "error": 4.9, "coverage": 0.7, "brier_excess": 0.05, "brier_sd": 0.01}
    assert not gross_errors(record(fair)) and len(gross_errors(record(fair | fault))) == 1


def test_a_run_is_resumed(tmp_path):
    given = argparse.Namespace(out=tmp_path / "trials.jsonl", report=None, limit=60)
    given.out.write_text(json.dumps({"key": "done", "failure": "old"}) + "\n")
    jobs = dict.fromkeys(["done", "new"], lambda: {"failure": "new", "seconds": 0})
    assert [record["failure"] for record in records.collected(jobs, given)] == ["old", "new"]
