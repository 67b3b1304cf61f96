"""Terms and families from outside the package: their constraints, their mistakes and their storage."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import spatialgh as sg
from spatialgh.latent.constraints import null_space
from spatialgh.storage.kinds import BY_TAG
from spatialgh.storage.serialiser import from_dataset, to_dataset
from tests.recipes import Walk, WalkModel, defined

RING = pd.DataFrame({"a": list("abcdefgh"), "b": list("bcdefgha")})


def fitted(term, sites):
    return sg.Model(y=sg.Observed(dist.Normal, loc=sg.Constant() + term, scale=0.5)).fit(sites, "map")


@given(st.integers(1, 40), st.integers(1, 6), st.floats(0, 1), st.integers(0, 1000))
def test_the_basis_is_an_orthonormal_one_of_the_null_space(size, count, density, seed):
    rng = np.random.default_rng(seed)
    constraints = rng.standard_normal((count, size)) * (rng.random((count, size)) < density)
    constraints = np.vstack([constraints, constraints.sum(0)])
    scaled = sparse.csr_array(constraints * 10.0 ** rng.integers(-9, 9, (count + 1, 1)))
    basis = null_space(scaled, rng.permutation(size)).toarray()
    np.testing.assert_allclose(basis.T @ basis, np.eye(size - np.linalg.matrix_rank(constraints)), atol=1e-12)
    np.testing.assert_allclose(constraints @ basis, 0, atol=1e-10)


def test_the_basis_is_sparse():
    islands = sparse.csr_array(np.arange(1024) // 64 == np.arange(16)[:, None], dtype=float)
    assert null_space(sparse.csr_array(np.ones((1, 1024))), np.arange(1024)).nnz == 1024 * 10
    assert null_space(islands, np.arange(1024)).nnz == 1024 * 6


def test_leroux_has_its_own_covariance(sites):
    term = defined("Leroux")["Leroux"]("group", RING, rho=0.7, sd=0.4)
    ring = np.roll(np.eye(8), 1, 0)
    covariance = 0.16 * np.linalg.inv(0.7 * (2 * np.eye(8) - ring - ring.T) + 0.3 * np.eye(8))
    area = sites["group"].map("abcdefgh".index).to_numpy()
    expected = stats.multivariate_normal(cov=covariance[np.ix_(area, area)] + 0.25 * np.eye(300)).logpdf(sites["y"])
    fit = sg.Model(y=sg.Observed(dist.Normal, loc=term, scale=0.5)).fit(sites)
    assert fit.log_marginal_likelihood == pytest.approx(expected, abs=1e-6)
    with pytest.raises(sg.InputError, match="'group' has a level that the fit has not seen"):
        fit.evaluate(term, {"group": ["z"]})


@pytest.mark.parametrize(
    ("order", "methods", "message"),
    [
        (1, {"constraints": lambda self: None}, "needs a constraint for each direction"),
        (2, {"constraints": lambda self: np.ones((1, 6))}, "needs a constraint for each direction"),
        (1, {"constraints": lambda self: np.ones(6)}, r"finite \(k, 6\) matrix"),
        (1, {"constraints": lambda self: np.eye(6)}, "leave nothing free"),
        (1, {"precision": lambda self: np.eye(5)}, "but its size is 6"),
        (1, {"precision": lambda self: np.tri(6)}, "finite and symmetric"),
        (1, {"design": lambda self, table: np.ones((3, 6))}, r"shape \(3, 6\), not \(300, 6\)"),
    ],
)
def test_mistakes_in_a_model_are_named(order, methods, message, sites):
    class Mistaken(Walk):
        def model(self, table, context):
            return type("Model", (WalkModel,), methods)("t", 6, order)

    with pytest.raises(sg.InputError, match=message):
        fitted(Mistaken("t"), sites)


class Exponential(sg.LatentModel):
    times: np.ndarray
    mistake: str = ""

    @property
    def size(self):
        return len(self.times)

    def precision(self):
        scale = self.size if self.mistake == "scale" else 1
        return scale * np.linalg.inv(np.exp(-abs(self.times[:, None] - self.times) / 3))

    def design(self, table):
        return table.indicators("t", self.times)

    def extended(self, table):
        model = replace(self, times=np.union1d(self.times, table.numbers("t")))
        places = np.arange(self.size) if self.mistake == "places" else np.searchsorted(model.times, self.times)
        return model if self.mistake == "pair" else (model, places)


def exponential_fit(mistake=""):
    class Process(sg.LatentTerm):
        column = "t"

        def model(self, table, context):
            return Exponential(np.arange(5.0), mistake)

    data = pd.DataFrame({"t": range(5), "y": [0.3, -1.0, 0.5, 2.0, 1.0]})
    return sg.Model(y=sg.Observed(dist.Normal, loc=Process(sd=1.0, name="u"), scale=0.5)).fit(data), data


def test_new_levels_follow_the_dense_gaussian():
    (fit, data), times = exponential_fit(), np.array([0, 1, 2, 3, 4, -1, 2.5, 7])
    prior = np.exp(-abs(times[:, None] - times) / 3)
    weights = np.linalg.solve(prior[:5, :5] + 0.25 * np.eye(5), prior[:5]).T
    found = fit.evaluate("u", {"t": times})
    np.testing.assert_allclose(found.mean, weights @ data["y"], atol=1e-9)
    np.testing.assert_allclose(found.sd**2, np.diag(prior - weights @ prior[:5]), atol=1e-9)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [("pair", "and the positions"), ("scale", "changes the prior"), ("places", "wrong positions")],
)
def test_new_levels_that_would_change_the_fit_are_refused(mistake, message):
    with pytest.raises(sg.InputError, match=message):
        exponential_fit(mistake)[0].evaluate("u", {"t": [-1.0]})


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (lambda context: (), "needs `parameters=`"),
        (lambda context: (dist.Beta(2, 2),), "needs `parameters=`"),
        (lambda context: context.parameter("rho", None, dist.Beta(2, 2)), "needs `parameters=`"),
        (lambda context: (context.parameter("sd", None, dist.Beta(2, 2)),), "have one name"),
    ],
)
def test_mistakes_in_the_parameters_are_named(parameters, message, sites):
    class Mistaken(defined("Leroux")["Leroux"]):
        def model(self, table, context):
            return replace(super().model(table, context), parameters=parameters(context))

    with pytest.raises(sg.InputError, match=message):
        fitted(Mistaken("group", RING), sites)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("container", [pd.Index, list, np.asarray, pd.Series])
def test_dates_are_levels_in_any_container_and_after_storage(zone, container):
    dates = pd.date_range("2020-03-28", periods=3, tz=zone)
    table = sg.Table.of(pd.DataFrame({"day": dates[[2, 0, 1]]}), ["day"])
    for levels in (container(dates), from_dataset(to_dataset(container(dates)))):
        assert table.indicators("day", levels).indices.tolist() == [2, 0, 1]


def test_a_stored_series_keeps_its_labels():
    assert from_dataset(to_dataset(pd.Series([0.5, 2.0], [1, 0])))[0] == 2.0


def test_an_attribute_cannot_hide_a_method():
    with pytest.raises(TypeError, match="inherits a method or property 'columns'"):

        class Pairs(sg.LatentTerm):
            columns: list[str]


def test_a_term_that_vanishes_at_a_row_is_no_copula(sites):
    steps = sg.Steps(pd.DataFrame({"group": ["a"], "t": [3]}), station="group", time="t")
    with pytest.raises(sg.InputError, match="cannot have a variance of 1"):
        sg.Model(y=sg.Observed(dist.Normal, copula=steps)).fit(sites)


def test_a_class_may_be_defined_again_and_is_named_when_it_is_missing(sites, tmp_path, monkeypatch):
    fit = fitted(defined("Leroux")["Leroux"]("group", RING, name="u"), sites)
    again = defined("Leroux")
    fit.save(tmp_path / "fit.nc")
    loaded = sg.load(tmp_path / "fit.nc")
    assert isinstance(loaded.model["y"].parameters["loc"].terms()[1], again["Leroux"])
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    monkeypatch.setattr(again["LerouxModel"], "precision", lambda self, rho: 50 * sparse.eye_array(8))
    with pytest.raises(sg.InputError, match="does not come back as it was"):
        sg.load(tmp_path / "fit.nc")
    monkeypatch.delitem(BY_TAG, "leroux")
    with pytest.raises(sg.InputError, match=r"Leroux of the module __main__\. Import or define it"):
        sg.load(tmp_path / "fit.nc")
    with pytest.raises(TypeError, match="is taken by IID"):
        sg.stored("term.iid")(again["Leroux"])


def test_an_unregistered_class_is_refused_with_the_remedy(sites, tmp_path):
    class Unregistered(Walk):
        pass

    with pytest.raises(sg.InputError, match=r'put @sg.stored\("unregistered"\) above it'):
        fitted(Unregistered("t"), sites).save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


def test_a_family_fits_saves_and_loads(rng, tmp_path, monkeypatch):
    flows = pd.DataFrame({"rain": rng.random(2000)})
    flows["peak"] = stats.fisk(5, scale=np.exp(1 + 2 * flows["rain"])).rvs(random_state=rng)
    observed = sg.Observed(defined("LogLogistic")["LogLogistic"], median=sg.Constant() + sg.Linear("rain"))
    sg.Model(peak=observed).fit(flows).save(tmp_path / "fit.nc")
    found, truth = sg.load(tmp_path / "fit.nc").predict({"rain": [0.5]})["peak"], stats.fisk(5, scale=np.exp(2))
    np.testing.assert_allclose(found.quantile([0.1, 0.5, 0.9])[:, 0], truth.ppf([0.1, 0.5, 0.9]), rtol=0.04)
    np.testing.assert_allclose([found.mean[0], found.sd[0]], [truth.mean(), truth.std()], rtol=0.08)
    monkeypatch.delitem(BY_TAG, "log_logistic")
    with pytest.raises(sg.InputError, match=r"LogLogistic of the module __main__\. Import or define it"):
        sg.load(tmp_path / "fit.nc")
