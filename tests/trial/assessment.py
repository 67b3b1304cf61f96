"""Fit a case with defaults, and hold the fit against the truth.

An error is measured on the parameter's link scale (log for a range or an sd), in posterior sds. The sd is that which
the 90% interval implies on the truth's side of the median, so a skewed posterior is not punished for its skew.

A fit is *grossly wrong* if any of these holds:

- a named parameter is more than 5 sds from its truth;
- a location, scale or shape is more than 5 sds from its truth in half of the held-out rows;
- 90% intervals cover under 65% of a column's held-out values;
- its predictions are clearly worse than a constant model's: the Brier score of lying below the fitted rows' quartiles
  exceeds that of those rows' own frequencies, which is about 0.2, by more than 0.08 and by 3 standard errors;
- an estimate or a prediction is missing.
"""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import spatialgh as sg
from tests.trial import recipes
from tests.trial.cases import simulated

LEVELS = (0.05, 0.5, 0.95)
GROSS_SDS, GROSS_COVERAGE, GROSS_BRIER = 5, 0.65, 0.08


@dataclass(frozen=True)
class Answer:
    """What a fit says, in terms that no unit or name affects.

    Attributes
    ----------
    quantiles
        For each parameter and surface, its quantiles at `LEVELS` less its truth, along a first axis.
    pits
        For each observed column, the randomised PITs of the held-out values.
    """

    quantiles: dict[str, np.ndarray]
    pits: list[np.ndarray]

    @classmethod
    def of(cls, fit, case):
        summary = fit.summary(0.9)[["lower", "median", "upper"]]
        quantiles = {truth.name: truth.deviations(summary.loc[truth.name]) for truth in case.parameters}
        for name, truth in case.surfaces.items():
            quantiles[truth.name] = truth.deviations(fit.evaluate(name, case.held_out).quantile(LEVELS))
        predictions = fit.predict(case.held_out)
        return cls(quantiles, [predictions[name].pit(case.held_out[name], seed=0) for name in predictions])

    def distances(self, other, levels=slice(None)):
        """How far another answer's quantiles and predictions lie from these at most, in this one's sds."""
        found = {}
        for name, own in self.quantiles.items():
            below, above = _side_sds(own)
            sds = np.array([below, (below + above) / 2, above])
            found[name] = np.max((np.abs(other.quantiles[name] - own) / sds)[levels])
        scores = [ndtri(np.clip(answer.pits, 0.01, 0.99)) for answer in (self, other)]
        found["new values"] = np.abs(scores[0] - scores[1]).max()
        return {name: float(np.nan_to_num(value, nan=np.inf, posinf=np.inf)) for name, value in found.items()}


def _side_sds(quantiles):
    return np.diff(quantiles, axis=0) / ndtri(LEVELS[-1])


def standardised_error(quantiles):
    """The median less the truth, in sds, from quantiles less the truth."""
    with np.errstate(all="ignore"):
        return quantiles[1] / np.where(quantiles[1] > 0, *_side_sds(quantiles))


def _coverage(quantiles):
    return float(np.mean((quantiles[0] <= 0) & (quantiles[2] >= 0)))


def _brier_excess(predictive, fitted, new):
    """The mean excess of the Brier score over a constant model's, and its standard error."""
    cuts = np.unique(np.quantile(fitted, [0.25, 0.5, 0.75], method="lower"))
    excess = [(predictive.cdf(c) - (new <= c)) ** 2 - (np.mean(fitted <= c) - (new <= c)) ** 2 for c in cuts]
    by_row = np.mean(excess, axis=0)
    return float(by_row.mean()), float(by_row.std() / np.sqrt(len(new)))


def measured(fit, case, answer):
    """The record's lists of parameters, surfaces and predictions."""
    parameters, surfaces, predictions = [], [], []
    for truth in case.parameters:
        own = answer.quantiles[truth.name]
        lower, median, upper = truth.link.value(truth.link.raw(truth.value) + truth.unit * own).tolist()
        parameters.append(
            {"name": truth.name, "kind": truth.kind, "truth": float(truth.value)}
            | {"lower": lower, "median": median, "upper": upper}
            | {"coverage": _coverage(own), "error": float(standardised_error(own))}
        )
    for truth in case.surfaces.values():
        own = answer.quantiles[truth.name]
        error = float(np.median(np.abs(standardised_error(own))))
        surfaces.append({"name": truth.name, "kind": truth.kind, "coverage": _coverage(own), "error": error})
    for (name, predictive), pit in zip(fit.predict(case.held_out).items(), answer.pits, strict=True):
        excess, sd = _brier_excess(predictive, case.data[name].dropna().to_numpy(), case.held_out[name].to_numpy())
        coverage = float(np.mean(np.abs(pit - 0.5) <= 0.45))
        predictions.append({"name": name, "coverage": coverage, "brier_excess": excess, "brier_sd": sd})
    return {"parameters": parameters, "surfaces": surfaces, "predictions": predictions}


def gross_errors(record):
    """Each way in which a fitted trial is grossly wrong, in words."""
    found = [
        f"{item['name']} is {item['error']:.1f} sds off"
        for item in record["parameters"] + record["surfaces"]
        if not abs(item["error"]) <= GROSS_SDS
    ]
    for item in record["predictions"]:
        if item["coverage"] < GROSS_COVERAGE:
            found.append(f"intervals cover {item['coverage']:.0%} of new {item['name']}")
        if not item["brier_excess"] <= max(GROSS_BRIER, 3 * item["brier_sd"]):
            found.append(f"a constant predicts {item['name']} better")
    return found


def assessed(recipe, seed, *comparisons):
    """The record of one trial, ready for JSON. An exception from the package is its `failure`.

    Each comparison takes the recipe, the seed, the case, the fit and its answer, and returns more of the record.
    """
    case, start = simulated(recipe, seed), time.perf_counter()
    record = {"seed": seed, **recipe.described(), "model": repr(case.model), "failure": None}
    try:
        fit = case.model.fit(case.data)
        record |= {"seconds": time.perf_counter() - start, "text": _route(fit)}
        answer, check = Answer.of(fit, case), fit.check()
        record |= {"check": bool(check), "findings": [[found.subject, found.problem] for found in check.findings]}
        record |= measured(fit, case, answer)
    except Exception as error:
        return {"seconds": time.perf_counter() - start} | record | {"failure": _described(error)}
    for comparison in comparisons:
        try:
            record |= comparison(recipe, seed, case, fit, answer)
        except Exception as error:
            record["comparison_failure"] = f"{comparison.__name__}: {_described(error)}"
    return record


def _route(fit):
    """The method and the detours that the fit's text names."""
    text = repr(fit)
    return ", ".join([text.partition(",")[0], *(word for word in ("integrated", "places") if f" {word}" in text)])


def _described(error):
    return f"{type(error).__name__}: {error}"


def saving(recipe, seed, case, fit, answer):
    """Save the fit and load it."""
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "fit.nc"))
        return {"saving": answer.distances(Answer.of(sg.load(Path(folder, "fit.nc")), case))}


def presentation(recipe, seed, case, fit, answer):
    """Refit with other units, shuffled rows and awkward column names."""
    other = simulated(recipe, seed, presentation=2)
    return {"presentation": answer.distances(Answer.of(other.model.fit(other.data), other))}


def mode(recipe, seed, case, fit, answer):
    """Refit by `map`, and compare the medians."""
    distances = answer.distances(Answer.of(case.model.fit(case.data, "map"), case), levels=1)
    return {"mode": {name: distances[name] for name in answer.quantiles}}


def trial(seed, invariance=False):
    """The record of the standing trial's case of a seed."""
    return assessed(recipes.drawn(seed), seed, *([saving, presentation] if invariance else []))
