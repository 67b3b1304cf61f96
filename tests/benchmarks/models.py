"""Fit and predict beside GPBoost and mgcv. python -m tests.benchmarks.models REFERENCE [CASE...]

Each run is a new process, timed after its imports and meshing, with JAX's compilation. GPBoost runs if it is
installed, and mgcv if Rscript is on the PATH.
"""

import importlib.util
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import spatialgh as sg
from tests.reference_cases import COORDS, given_mesh, inla_model, read

MGCV = """
suppressMessages(library(mgcv)); d <- read.csv(commandArgs(TRUE)[1]); new <- read.csv(commandArgs(TRUE)[2])
seconds <- system.time({
  fit <- gam(list(y ~ s(x1, x2), ~ s(x1, x2), ~ s(x1, x2), ~ 1), family = shash, data = d)
  p <- predict(fit, new, type = "response")
})[["elapsed"]]
delta <- exp(p[, 4]); z <- (new$y - p[, 1]) / (exp(p[, 2]) * delta); w <- delta * asinh(z) - p[, 3]
score <- mean(p[, 2] + log(2 * pi * (1 + z^2)) / 2 - log(cosh(w)) + sinh(w)^2 / 2)
cat(sprintf("%.2f s, log score %.4f\\n", seconds, score))
"""


def latent(mean, sd, test):
    errors = mean - test["eta"]
    return f"RMSE {np.sqrt(np.mean(errors**2)):.3f}, 95% coverage {np.mean(np.abs(errors) < 1.96 * sd):.3f}"


def ours(case, folder, train, test):
    if case.startswith("shape"):  # as in mgcv's model, three parameters vary
        mesh, method = sg.Mesh.around(train, COORDS, edge=0.1), "map" if case == "shape_map" else "laplace"
        surfaces = {name: sg.Constant() + sg.Matern(mesh) for name in ("loc", "scale", "g")}
        model = sg.Model(y=sg.Observed(sg.TukeyGH, **surfaces))
        return lambda: f"log score {-model.fit(train, method).predict(test)['y'].log_prob(test['y']).mean():.4f}"
    model, eta = inla_model(case, sg.Mesh.around(train, COORDS) if case == "default_mesh" else given_mesh(folder))

    def run():
        predicted = model.fit(train).evaluate(eta, test)
        return latent(predicted.mean, predicted.sd, test)

    return run


def gpboost(case, folder, train, test):
    from gpboost import GPModel

    def run():
        options = {"cov_function": "matern", "cov_fct_shape": 1.5, "gp_approx": "vecchia"}
        model = GPModel(gp_coords=train[list(COORDS)], likelihood=case.removesuffix("_large"), **options)
        model.fit(train["y"], np.ones((len(train), 1)))
        new = {"gp_coords_pred": test[list(COORDS)], "X_pred": np.ones((len(test), 1))}
        predicted = model.predict(**new, predict_var=True, predict_response=False)
        return latent(predicted["mu"], np.sqrt(predicted["var"]), test)

    return run


def one_run(reference, case, tool):
    folder = reference / case.replace("default_mesh", "gaussian").removesuffix("_map")
    run = {"ours": ours, "gpboost": gpboost}[tool](case, folder, read(folder, "train"), read(folder, "test"))
    start = time.perf_counter()
    accuracy = run()
    seconds, memory = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{seconds:.2f} s, {memory:.2f} GB, {accuracy}")


def main(reference, cases):
    for case in cases or ["gaussian", "poisson", "spacetime", "gaussian_large", "default_mesh", "shape", "shape_map"]:
        own = [sys.executable, "-m", "tests.benchmarks.models", reference, case, "--run"]
        commands = {"ours": [*own, "ours"]}
        if case in ("gaussian", "poisson", "gaussian_large") and importlib.util.find_spec("gpboost"):
            commands["GPBoost"] = [*own, "gpboost"]
        if case == "shape" and shutil.which("Rscript"):
            commands["mgcv"] = [
                "Rscript",
                "-e",
                MGCV,
                *(reference / case / f"{part}.csv.gz" for part in ("train", "test")),
            ]
        for tool, command in commands.items():
            print(f"{case}, {tool}: {subprocess.check_output(command, text=True).strip().splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    if "--run" in sys.argv:
        one_run(Path(sys.argv[1]), sys.argv[2], sys.argv[4])
    else:
        main(Path(sys.argv[1]), sys.argv[2:])
