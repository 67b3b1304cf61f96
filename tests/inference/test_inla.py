"""MAP and Laplace fits against R-INLA's, on its meshes and priors."""

import json

import numpy as np
import pytest

import spatialgh as sg
from spatialgh.inference.laplace.marginal import evaluate
from tests.reference_cases import COORDS, given_mesh, inla_model, read


@pytest.mark.parametrize("case", ["gaussian", "poisson", "spacetime"])
def test_map(shared, case, float64):
    folder = shared / "reference" / case
    model, eta = inla_model(case, given_mesh(folder))
    fit, theirs = model.fit(read(folder, "train"), "map"), json.loads((folder / "inla_eb.json").read_text())
    theta = list(theirs["theta_mode"].values())
    # INLA's first parameter is the log precision, and ours the log sd.
    mode, jacobian = (theta, 0) if case == "poisson" else ([*theta[3:], *theta[1:3], -theta[0] / 2], np.log(2))
    at_theirs = evaluate(fit.posterior.resolved, np.array(mode), fit.posterior.mean)
    assert at_theirs.value - jacobian == pytest.approx(theirs["log_posterior_mode"], abs=1e-4)
    assert fit.log_posterior >= at_theirs.value - 1e-5
    # On spacetime INLA stopped 0.004 below the maximum, where the gradient is still 2.
    tolerance = 6e-3 if case == "spacetime" else 1e-3
    for name, ours in (("range", "field.range"), ("sigma", "field.sd")):
        assert fit.summary().loc[ours, "median"] == pytest.approx(theirs["est"][name], abs=tolerance)
    predicted, expected = fit.evaluate(eta, read(folder, "test")), read(folder, "inla_eb_pred")
    np.testing.assert_allclose(predicted.sd, expected["sd"], atol=tolerance)
    # INLA corrects the Poisson mean in a few directions only; test_laplace checks ours against sampling.
    np.testing.assert_allclose(predicted.mean, expected["mean"], atol=0.1 if case == "poisson" else tolerance)


def test_laplace_is_near_inlas_integration(shared):
    folder = shared / "reference" / "gaussian"
    model, eta = inla_model("gaussian", given_mesh(folder))
    predicted = model.fit(read(folder, "train")).evaluate(eta, read(folder, "test"))
    np.testing.assert_allclose(np.transpose([predicted.mean, predicted.sd]), read(folder, "inla_auto_pred"), atol=5e-3)


def test_the_default_mesh_covers(shared):
    folder = shared / "reference" / "gaussian"
    train, test = read(folder, "train"), read(folder, "test")
    model, eta = inla_model("gaussian", sg.Mesh.around(train, COORDS))
    fit = model.fit(train)
    predicted = fit.evaluate(eta, test)
    assert np.sqrt(np.mean((predicted.mean - test["eta"]) ** 2)) < 0.24
    assert 0.93 < np.mean(np.abs(predicted.mean - test["eta"]) < 1.96 * predicted.sd) < 0.97
    assert fit.check()
