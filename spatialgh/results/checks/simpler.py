"""Fits that are worse than the same family with constant parameters."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize

from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.trees import evaluate
from spatialgh.executables import cached_jit
from spatialgh.language.families import usual_link
from spatialgh.language.observed import Observed, PointProcess
from spatialgh.results.checks.estimate import Estimate
from spatialgh.results.checks.findings import Finding

ROWS = 1024  # that are compared. Fewer are repeated up to that, so that each family is compiled once.
TRIALS = 60  # for each constant

_log_densities = cached_jit(static_argnums=0)(LikelihoodForm.log_densities)


def simpler(estimate: Estimate) -> Iterator[Finding]:
    """Compare the rows' log densities at the posterior mean with those at the best constants."""
    for likelihood in estimate.resolved.likelihoods:
        observed, predictors = estimate.resolved.model[likelihood.name], likelihood.predictors
        unknown = [name for name, value in observed.parameters.items() if value.terms()]
        rows = np.random.default_rng(0).permutation(np.flatnonzero(likelihood.weights > 0))[:ROWS]
        if isinstance(observed, PointProcess) or likelihood.form.private or not unknown or not rows.size:
            continue
        eta, padded = predictors.linear_predictors(estimate.latent, estimate.outer), np.resize(rows, ROWS)
        values = (evaluate(tree, eta, predictors.known, plain=True) for tree in likelihood.form.trees)
        fitted = {n: np.broadcast_to(v, eta.shape[1:])[padded] for n, v in zip(observed.names, values, strict=True)}
        record = {name: column[padded] for name, column in likelihood.record.items()}
        weights = np.pad(likelihood.weights[rows], (0, ROWS - len(rows)))
        gains = _gains(observed, unknown, fitted, record, weights)
        # The constants are at their maximum and the fit is not, which is worth a few units, and more in a few rows.
        if gains.sum() > max(5 + 2 * len(unknown), 3 * gains.std() * np.sqrt(len(gains))):
            yield Finding(
                likelihood.name,
                f"The fit is worse than a simpler one: {observed.family.__name__} with constant parameters has a log "
                f"density that is higher by {gains.mean():.2g} for each row.",
                "Look for a missing sg.Constant(), and for a prior, an offset or a fixed value at odds with the data.",
            )


def _gains(
    observed: Observed,
    unknown: list[str],
    fitted: dict[str, np.ndarray],
    record: dict[str, np.ndarray],
    weights: np.ndarray,
) -> np.ndarray:
    """Return what the best constants gain in each row that has a density at the `fitted` parameters."""
    form = LikelihoodForm(observed.family, observed.names, tuple(("predictor", k) for k in range(len(fitted))))
    links, y = {name: usual_link(observed.family, name) for name in unknown}, record["y"]

    def densities(changed: dict[str, float]) -> np.ndarray:
        parameters = [np.broadcast_to(changed.get(name, values), ROWS) for name, values in fitted.items()]
        return weights * np.asarray(_log_densities(form, np.array(parameters, float), (), record))

    ours = densities({})
    counted = (weights > 0) & np.isfinite(ours)

    def gains(raw: np.ndarray) -> np.ndarray:
        constants = {name: link.value(at) for (name, link), at in zip(links.items(), raw.tolist(), strict=True)}
        return (densities(constants | {"copula": 0.0, "nugget": 1.0}) - ours)[counted]

    def loss(raw: np.ndarray) -> float:
        return float(np.nan_to_num(-gains(raw).sum(), nan=1e300, posinf=1e300, neginf=1e300))

    start = np.array([np.median(link.inverse(fitted[name])) for name, link in links.items()])
    steps, starts = np.full(len(start), 0.3), [start]
    if unknown[0] in ("loc", "median") and not np.isfinite(getattr(observed.family.support, "lower_bound", np.inf)):
        # A location in the data's units may have been left far from them.
        centre = {unknown[0]: np.median(y), "scale": np.log(y.std() or 1.0)}
        steps[0] *= y.std() or 1.0
        starts.append(np.array([centre.get(name, at) for name, at in zip(unknown, start, strict=True)]))
    simplex = min(starts, key=loss) + np.vstack([0 * steps, np.diag(steps)])
    options = {"initial_simplex": simplex, "maxfev": TRIALS * len(start), "xatol": np.inf, "fatol": 0.1}
    return gains(optimize.minimize(loss, simplex[0], method="Nelder-Mead", options=options).x)
