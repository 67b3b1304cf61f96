"""Terms with their true values.

Each function adds its columns and its named parameters to the study. `size` is about the term's sd, and `unit` is that
of the link scale that it stands on. A parameter's truth is the value that generated the data.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import spatialgh as sg
from tests.trial import draws
from tests.trial.draws import log_uniform, pick
from tests.trial.families import CORRELATION, LOG
from tests.trial.study import Truth


@dataclass(frozen=True)
class Term:
    """`offset` is the part of `values` that comes from a covariate's origin, and that the intercept cancels."""

    expression: object
    values: np.ndarray
    offset: float = 0.0


def _covariate(study):
    """Values in [0, 1]: even, skewed, or rising across the region."""
    rng, east = study.rng, study.places[:, 0]
    trend = 0.7 * (east - east.min()) / np.ptp(east) + 0.3 * rng.random(study.count)
    return pick(rng, [rng.random(study.count), rng.beta(1.5, 4, study.count), trend])


def _levels(study, count):
    """Levels of unequal frequency, each of which is among the fitted rows."""
    levels = study.rng.choice(count, study.count, p=study.rng.dirichlet(np.full(count, 4.0)))
    levels[:count] = np.arange(count)
    return levels


def _sd(study, name, size, unit):
    study.parameters.append(Truth(f"{name}.sd", "term sd", size * unit, LOG))
    return size * unit


def linear(study, name, size, unit):
    x, origin, x_unit = _covariate(study), pick(study.rng, [0, 3, 100]), study.unit(name)
    x = ((x - x.mean()) / x.std() + origin) * x_unit
    slope = pick(study.rng, [-1, 1]) * size * unit / x_unit
    study.parameters.append(Truth(name, "slope or category", slope, unit=unit / x_unit))
    return Term(sg.Linear(study.add(name, x), name=name), slope * x, slope * origin * x_unit)


def categorical(study, name, size, unit):
    labels = np.array(list("abcde"))[: study.rng.integers(2, 4 if study.rows < 100 else 6)]
    levels, effects = _levels(study, len(labels)), size * unit * study.rng.standard_normal(len(labels))
    effects[0] = 0
    for label, effect in zip(labels[1:], effects[1:], strict=True):
        study.parameters.append(Truth(f"{name}[{label}]", "slope or category", effect, unit=unit))
    return Term(sg.Categorical(study.add(name, labels[levels]), name=name), effects[levels])


def iid(study, name, size, unit, count=None):
    count = count or round(log_uniform(study.rng, 6, min(study.rows / 3, 100)))
    levels, effects = _levels(study, count), _sd(study, name, size, unit) * study.rng.standard_normal(count)
    return Term(sg.IID(study.add(name, pd.Index(levels).map("group {}".format)), name=name), effects[levels])


def spline(study, name, size, unit):
    """A Spline averages to zero over the fitted rows, and so does its truth. Its sd has no true value."""
    x = _covariate(study)
    curve = draws.smooth_curve(study.rng, x)
    curve = (curve - curve[: study.rows].mean()) / curve.std()
    return Term(sg.Spline(study.add(name, (x + 1) * study.unit(name)), name=name), size * unit * curve)


def ar1(study, name, size, unit):
    count, rho = round(log_uniform(study.rng, 10, min(study.rows / 2, 200))), study.rng.uniform(0.2, 0.9)
    times, series = _levels(study, count), _sd(study, name, size, unit) * draws.autoregression(study.rng, count, rho)
    study.parameters.append(Truth(f"{name}.rho", "rho", rho, CORRELATION))
    return Term(sg.AR1(study.add(name, (1990 + times) * study.unit(name)), name=name), series[times])


@dataclass(frozen=True)
class Matern:
    """A field whose lengths are shares of the region's side. Without a `size` it has the variance 1 of a transform."""

    reach: float
    smoothness: float = 1
    edge: float | None = None

    def __call__(self, study, name, size=None, unit=1.0):
        length = study.unit("places")
        places = (study.places + pick(study.rng, [(0, 0), (5, 50)])) * length
        coords = study.add("east", places[:, 0]), study.add("north", places[:, 1])
        mesh = sg.Mesh.around(pd.concat(study.tables()), coords, edge=self.edge and self.edge * length)
        study.parameters.append(Truth(f"{name}.range", "field range", self.reach * length, LOG))
        values = draws.matern_field(study.rng, study.places, self.reach, self.smoothness)
        sd = _sd(study, name, size, unit) if size else 1
        return Term(sg.Matern(mesh, smoothness=self.smoothness, name=name), sd * values)


def factor(study, name, value, unit):
    """A constant in a product or a curve, whose truth is `value` in units of `unit`."""
    study.parameters.append(Truth(name, "factor or curve constant", value * unit, unit=unit))
    return sg.Constant(name=name)


def _curve(study, name, size, unit):
    """A dose, and an amplitude that stands clear of the noise and of the other terms."""
    dose, height = study.rng.uniform(0.02, 1, study.count), max(size, 1) * log_uniform(study.rng, 5, 15)
    column = sg.Column(study.add(name, dose * study.unit(name)))
    return dose, column, height * unit, factor(study, f"{name}.amplitude", height, unit)


def saturation(study, name, size, unit):
    (dose, column, height, amplitude), half = _curve(study, name, size, unit), log_uniform(study.rng, 0.08, 0.4)
    expression = amplitude * column / (factor(study, f"{name}.half", half, study.unit(name)) + column)
    return Term(expression, height * dose / (half + dose))


def decay(study, name, size, unit):
    (dose, column, height, amplitude), rate = _curve(study, name, size, unit), -log_uniform(study.rng, 3, 8)
    expression = amplitude * sg.exp(factor(study, f"{name}.rate", rate, 1 / study.unit(name)) * column)
    return Term(expression, height * np.exp(rate * dose))
