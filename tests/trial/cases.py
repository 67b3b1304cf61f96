"""From a recipe to a model with default priors, its simulated data, and the truth."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

import spatialgh as sg
from tests.trial import terms
from tests.trial.draws import log_uniform, pick
from tests.trial.families import LOG, LOGIT
from tests.trial.study import Study, Truth
from tests.trial.terms import Term


@dataclass(frozen=True)
class Case:
    """`parameters` are rows of `summary`, and `surfaces` are keyed by their names for `evaluate`."""

    model: sg.Model
    data: pd.DataFrame
    held_out: pd.DataFrame
    parameters: list[Truth]
    surfaces: dict[str, Truth]


def simulated(recipe, seed, presentation=1):
    """The case of a recipe and a seed. `Study` describes the presentations."""
    study = Study(seed, recipe.rows, recipe.design, presentation)
    rng, location = study.rng, recipe.family.parameters[0]
    signal, unit = log_uniform(rng, *recipe.signal or location.variation), _unit(study, "y", location)
    parts = [term(study, term.__name__, signal * log_uniform(rng, 0.4, 1), unit) for term in recipe.location]
    plain = recipe.matern and not (recipe.copula or recipe.component)
    field = recipe.matern and recipe.matern(study, "field", signal if plain else None, unit)
    if plain:
        parts.append(field)
    if recipe.component:
        centre = _component(study, recipe, field, parts, signal)
    elif terms.saturation in recipe.location:  # which starts from zero
        centre = _sum(parts)
    else:
        centre = _with_level(study, "y", location, parts)
    observed = _observed(study, "y", recipe.family, centre, recipe.surfaces, field if recipe.copula else None)
    if recipe.second:
        observed |= _second(study, recipe.second, field, signal, unit)
    return Case(sg.Model(**observed), *study.tables(), study.parameters, study.surfaces)


def _unit(study, column, parameter):
    return study.unit(column) if parameter.stretched else 1.0


def _sum(parts):
    return Term(reduce(add, (part.expression for part in parts)), sum(part.values for part in parts))


def _with_level(study, column, parameter, parts, margin=0.0, prefix=None):
    """A parameter's constant plus its terms, on the link scale. `margin` leaves those room within its levels."""
    (low, high), unit = parameter.link.raw(np.array(parameter.levels, float)), _unit(study, column, parameter)
    margin = min(margin, (high - low) / 4)
    level = study.rng.uniform(low + margin, high - margin) * unit + parameter.shifted * np.log(study.unit(column))
    level -= sum(part.offset for part in parts)
    name, kind = f"{prefix or column}_{parameter.name}", parameter.kind.replace("location", "intercept")
    whole = Truth(name, kind, parameter.link.value(level), parameter.link, unit)
    study.parameters.append(Truth(name, kind, level, unit=unit) if parts else whole)
    return _sum([Term(sg.Constant(name=name), np.full(study.count, level)), *parts])


def _component(study, recipe, field, parts, signal):
    """The transformed field, whose marginal holds the intercept and the other terms."""
    (centre, scale, *shapes), location = recipe.component.parameters, recipe.family.parameters[0]
    levels = tuple(signal * level for level in scale.levels)
    scale = replace(scale, kind="term sd", levels=levels, shifted=location.stretched)
    given = {centre.name: _with_level(study, "y", location, parts)}
    given |= {p.name: _with_level(study, "y", p, [], prefix="marginal") for p in (scale, *shapes)}
    values = {p.name: p.link.value(given[p.name].values) for p in recipe.component.parameters}
    expressions = {name: term.expression for name, term in given.items()}
    transformed = sg.Transformed(field.expression, recipe.component.distribution, **expressions)
    return Term(transformed, recipe.component.quantile(field.values, **values))


def _second(study, family, field, signal, field_unit):
    """A column that shares the field through a factor, and that may be missing in half of the fitted rows."""
    rng, location = study.rng, family.parameters[0]
    gain = pick(rng, [-1, 1, 1]) * log_uniform(rng, *location.variation) / signal
    unit = _unit(study, "w", location) / field_unit
    shared = Term(terms.factor(study, "gain", gain, unit) * field.expression, gain * unit * field.values)
    observed = _observed(study, "w", family, _with_level(study, "w", location, [shared]), {})
    study.columns[study.name("w")][: pick(rng, [0, study.rows // 2])] = np.nan
    return observed


def _observed(study, column, family, centre, surfaces, copula=None):
    """Add the family's other parameters, and simulate the column."""
    rng, (location, *others), name = study.rng, family.parameters, study.name(column)
    given = {location.name: centre}
    for parameter in others:
        term, size = surfaces.get(parameter.name), log_uniform(rng, *parameter.variation)
        parts = [term(study, f"{term.__name__}_{parameter.name}", size, 1.0)] if term else []
        given[parameter.name] = _with_level(study, column, parameter, parts, margin=2 * size * len(parts))
    arguments = {key: term.expression for key, term in given.items()}
    values = {p.name: p.link.value(given[p.name].values) for p in family.parameters}
    if family.has_trials:
        values["total_count"] = rng.integers(1, pick(rng, [6, 50]), study.count)
        arguments["total_count"] = sg.Column(study.add(f"{column}_trials", values["total_count"]))
    elif family.counts and location.link is LOG:  # A count has no unit, but its rate has that of an exposure.
        exposure = rng.uniform(0.5, 2, study.count) / study.unit(column)
        arguments["exposure"] = study.add(f"{column}_exposure", exposure)
        values[location.name] = values[location.name] * exposure

    def surface(key, kind, values, *scale):
        study.surfaces[f"{name}.{key}"] = Truth(f"{column}.{key}", kind, values[study.rows :], *scale)

    for p in family.parameters:
        if p is location or p.name in surfaces:
            surface(p.name, p.kind, values[p.name], p.link, _unit(study, column, p))
    scores = rng.standard_normal(study.count)
    if copula:
        nugget = LOGIT.value(rng.uniform(*LOGIT.raw([0.05, 0.6])))
        scores = np.sqrt(1 - nugget) * copula.values + np.sqrt(nugget) * scores
        arguments["copula"] = copula.expression
        study.parameters.append(Truth("nugget", "nugget", nugget, LOGIT))
        surface("copula", "copula field", copula.values)
    study.add(column, family.quantile(scores, **values))
    return {name: sg.Observed(family.distribution, **arguments)}
