import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import spatialgh as sg
from spatialgh.results.folds import assign_folds
from spatialgh.tables import Table


def test_scores_of_a_known_distribution(rng):
    data = pd.DataFrame({"y": rng.standard_normal(4000)})
    scores = sg.Model(y=sg.Observed(dist.Normal, loc=0.0, scale=1.0)).fit(data[:5]).score(data, level=0.8)
    end = stats.norm.ppf(0.9)
    expected = {
        "log_score": -stats.norm.logpdf(data["y"]).mean(),
        "interval_score": (2 * end + 10 * np.maximum(data["y"].abs() - end, 0)).mean(),
        "coverage": (data["y"].abs() < end).mean(),
        "rmse": np.sqrt((data["y"] ** 2).mean()),
    }
    assert scores.summary().loc["y", list(expected)].to_dict() == pytest.approx(expected)
    assert scores.quantile_coverage([0.25]).loc["y", 0.25] == (data["y"] < stats.norm.ppf(0.25)).mean()


@pytest.mark.parametrize(
    "observed",
    [
        sg.Observed(dist.Poisson, rate=0.7),
        sg.Observed(dist.Bernoulli, probs=0.3),
        sg.Observed(dist.Normal, loc=0.0, scale=1.0, rounding=1, lower=0),
    ],
)
def test_the_randomised_pit_is_uniform(observed):
    model = sg.Model(y=observed)
    data = {"y": model.simulate({"y": np.zeros(3000)})["y"][0]}
    assert stats.kstest(model.fit(data).predict()["y"].pit(data["y"]), "uniform").pvalue > 0.01


def test_folds_hold_out_whole_sites_blocks_and_stretches(sites, mesh):
    table = Table(sites)
    by_site = assign_folds(table, 4, 0, ["group"], None, None, None)
    assert pd.crosstab(sites["group"], by_site).astype(bool).sum().tolist() == [2, 2, 2, 2]
    by_time = assign_folds(table, 2, 0, [], "t", None, None)
    assert sites["t"][by_time == 0].max() < sites["t"][by_time == 1].min()
    by_block = assign_folds(table, 4, 0, [], None, 0.5, mesh)
    assert len(set(by_block[(sites["x1"] < 0.49) & (sites["x2"] > 0.52)])) == 1


@pytest.mark.slow
def test_cross_validation_is_harder_by_block(sites, mesh):
    model = sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + sg.Linear("z") + sg.Matern(mesh)))
    at_random, by_block = (model.cross_validate(sites, folds=3), model.cross_validate(sites, block=0.5, folds=4))
    assert sorted(at_random.rows.index) == list(sites.index)
    assert 0.28 < at_random.summary().loc["y", "rmse"] < 0.38 < by_block.summary().loc["y", "rmse"]
