"""Resolving a model's terms against the data: their default priors, and the split into inner and outer."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from spatialgh.compiler.curves.calibration import Place, calibrated
from spatialgh.compiler.curves.curve import is_linear
from spatialgh.compiler.defaults import DEFAULTS
from spatialgh.compiler.guesses import first_guesses
from spatialgh.compiler.layout import Layout
from spatialgh.compiler.roles import private_terms, reshaping_terms
from spatialgh.errors import InputError
from spatialgh.language.context import TermContext
from spatialgh.language.defaults import Defaults, ShapePrior
from spatialgh.language.effects import Constant, Linear
from spatialgh.language.expressions import Expression, Number, Operation, Term, known_values, summands
from spatialgh.language.families import component
from spatialgh.language.neural import Neural
from spatialgh.language.observed import Observed, check_support, is_share
from spatialgh.language.operations import operate
from spatialgh.language.parameters import Parametrised
from spatialgh.language.transformed import Transformed, UnitField
from spatialgh.tables import Table

type Uses = Iterator[tuple[Term, TermContext]]


def resolve(model: Mapping[str, Observed], tables: Mapping[str, Table], defaults: Defaults = DEFAULTS) -> Layout:
    """Lay out the model's terms, given the rows of each observed column."""
    terms: dict[str, Term] = {}
    contexts: dict[str, TermContext] = {}
    users: dict[str, dict[str, Table]] = {}
    places = {name: list(_places(name, observed, tables[name], defaults)) for name, observed in model.items()}
    for name, observed in model.items():
        prefix = f"{name}." if len(model) > 1 else ""
        for term, use in _uses(name, observed, places[name], tables[name], prefix, defaults):
            first = contexts.get(term.key, replace(use, name=term.name or use.name))
            terms[term.key] = term
            contexts[term.key] = replace(first, outer=first.outer or use.outer, unit=first.unit or use.unit)
            users.setdefault(term.key, {})[name] = tables[name]

    _check_profiles(terms)
    everywhere = [place for column in places.values() for place in column]
    if defaults.unit_free and not all(is_linear(place.expression) for place in everywhere):
        contexts = calibrated(everywhere, tables, contexts | _linear_contexts(everywhere, tables, contexts))
    resolved, seen, networks = {}, Counter[str](), {}
    for key, term in terms.items():
        context = contexts[key]
        seen[context.name] += 1
        if seen[context.name] > 1:
            if term.name:
                raise InputError(f"Two different terms are called {term.name!r}.")
            context = replace(context, name=f"{context.name}#{seen[context.name]}")
        columns = list(dict.fromkeys(term.columns()))
        rows = Table(pd.concat([table.frame[columns] for table in users[key].values()]))
        resolved[key] = term.resolve(rows, context)
        if isinstance(term, Neural) and term.network not in networks:
            networks[term.network] = term.untrained(rows)
    layout = Layout(terms, resolved, networks=networks)
    layout = replace(layout, private=private_terms(model, tables, layout))
    return replace(layout, reshaping=reshaping_terms(model, layout))


def _linear_contexts(
    places: list[Place], tables: Mapping[str, Table], contexts: Mapping[str, TermContext]
) -> dict[str, TermContext]:
    """Return the context of each term's first use in a linear expression, which sets its units."""
    found: dict[str, TermContext] = {}
    for place in (place for place in places if is_linear(place.expression)):
        for term, use in _walk(place.expression, place.context, tables[place.column]):
            first = contexts[term.key]
            found.setdefault(term.key, replace(use, name=first.name, outer=first.outer, unit=first.unit))
    return found


def _check_profiles(terms: Mapping[str, Term]) -> None:
    seen = set(terms)
    for term in (nested for outer in terms.values() for nested in outer.nested_terms()):
        if term.key in seen:
            raise InputError(f"{term!r} is in a field's range or sd, so it can stand nowhere else. Make a second one.")
        seen.add(term.key)


def _places(name: str, observed: Observed, table: Table, defaults: Defaults) -> Iterator[Place]:
    """Yield each of one observed column's parameters that has unknowns, with its context."""
    known = _known_parameters(observed, name, table)
    guesses, spread = _guesses(name, observed, table, known, defaults)
    for parameter, context in _parameter_contexts(observed, guesses, spread, defaults).items():
        # With outer parameters alone in the marginal, a copula's likelihood is exact.
        context = replace(context, few=defaults.few) if observed.copula else context
        if parameter in ("loc", "median") and observed.link(parameter).name == "identity" and name in table:
            context = replace(context, unexplained=_unexplained(observed, name, table))
        yield Place(name, observed, parameter, context)


def _uses(name: str, observed: Observed, places: list[Place], table: Table, prefix: str, defaults: Defaults) -> Uses:
    """Yield each use of a term in one observed column, with its context."""
    for place in places:
        yield from _named(prefix + place.parameter, place.expression, place.context, table)
    if observed.copula and observed.nugget:
        yield from _field_uses(f"{prefix}copula", observed.copula, table, defaults)
        if not observed.nugget.terms() and not (np.abs(known_values(observed.nugget, table) - 0.5) < 0.5).all():
            raise InputError(f"{name}: a known nugget lies strictly between 0 and 1. For almost none, give 1e-4.")
        context = replace(_modest(defaults), centre=0.3 if is_share(observed.nugget) else -1.0, outer=True)
        yield from _named(f"{prefix}nugget", observed.nugget, context, table)


def _guesses(
    name: str, observed: Observed, table: Table, known: dict[str, np.ndarray], defaults: Defaults
) -> tuple[dict[str, float], float]:
    """Return the parameters and the spread that any observed values suggest."""
    if name not in table or not (seen := ~np.isnan(table.numbers(name))).any():
        return {}, 1.0
    y, known = table.numbers(name)[seen], {parameter: values[seen] for parameter, values in known.items()}
    if len(y) > 1 and np.ptp(y) == 0 and set(observed.parameters) - {*known, observed.location}:
        raise InputError(f"Column {name!r} is {y[0]:g} in every row, so its spread cannot be estimated.")
    exposure = known_values(observed.settings.get("exposure", Number(1.0)), table)[seen]
    return first_guesses(observed.family, y, known, exposure, defaults)


def _unexplained(observed: Observed, name: str, table: Table) -> float:
    """Return the sd that least squares leaves. Under a far wider prior, a field's range and sd drift up together."""
    parts = summands(observed.parameters[observed.location])
    slopes = [column for part in parts if isinstance(part, Linear) for column in part.columns()]
    offsets = [known_values(part, table) for part in parts if not part.terms()]
    if not (slopes or offsets) or not any(isinstance(part, Term) and part.latent for part in parts):
        return math.inf
    with np.errstate(all="ignore"):
        y = (np.log if observed.family is dist.LogNormal else np.asarray)(table.numbers(name)) - sum(offsets)
    x = np.column_stack([np.ones(len(y)), *map(table.numbers, slopes)])
    if (seen := np.isfinite(y + x.sum(1))).sum() < 5 * x.shape[1]:
        return math.inf
    x, y = x[seen] / np.maximum(np.abs(x[seen]).max(0), 1e-300), y[seen]
    return float((y - x @ np.linalg.lstsq(x, y)[0]).std()) or math.inf


def _known_parameters(marginal: Parametrised, name: str, table: Table) -> dict[str, np.ndarray]:
    known = {p: known_values(value, table) for p, value in marginal.parameters.items() if not value.terms()}
    check_support(marginal, name, table, known)
    return known


def _named(prefix: str, whole: Expression, context: TermContext, table: Table) -> Uses:
    """Yield the uses in one parameter, named after it unless a transform in it has named them."""
    for term, use in _walk(whole, context, table):
        yield term, replace(use, name=use.name or (prefix if isinstance(whole, Constant) else f"{prefix}.{term!r}"))


def _field_uses(prefix: str, field: UnitField, table: Table, defaults: Defaults) -> Uses:
    names = [term.name or (prefix if len(field.fields) == 1 else f"{prefix}.{term!r}") for term in field.fields]
    for name, term in zip(names, field.fields, strict=True):
        yield term, TermContext(defaults, name, unit=True)
    for index, share in enumerate(field.shares):
        yield share, TermContext(defaults, f"{names[index]}.share", centre=1 / (len(names) - index), outer=True)
    for factor in field.factors:
        yield from _named(f"{prefix}.factor", factor, replace(_modest(defaults), outer=True), table)


def _transform_uses(transform: Transformed, context: TermContext, table: Table) -> Uses:
    marginal, label, defaults = transform.marginal, transform.label, context.defaults
    _known_parameters(marginal, label, table)
    yield from _field_uses(f"{label}.field", transform.field, table, defaults)
    guesses = {"scale": defaults.scale_for(marginal.family, context.spread)}
    level = replace(_inherited(context), few=defaults.few)
    if (link := marginal.link(marginal.location)).name != "identity":
        centre = np.nan_to_num(link.raw(abs(level.centre) or context.spread))
        level = replace(level, centre=centre, spread=1.0, width=defaults.linked_location_width)
    for parameter, use in _parameter_contexts(marginal, guesses, context.spread, defaults).items():
        # Noise outside the transform keeps the likelihood regular, however short a tail is.
        use = level if parameter == marginal.location else replace(use, lowest=None)
        yield from _named(f"{label}.{parameter}", marginal.parameters[parameter], use, table)


def _parameter_contexts(
    observed: Parametrised, guesses: dict[str, float], data_spread: float, defaults: Defaults
) -> dict[str, TermContext]:
    """Return what the data suggest about the level and the variation of each parameter with unknowns."""
    contexts = {}
    for parameter in (parameter for parameter, value in observed.parameters.items() if value.terms()):
        if shape := defaults.shapes.get(component(observed.family, parameter)):
            context = _shape_context(observed, parameter, shape, defaults)
        else:
            context = _plain_context(observed, parameter, guesses.get(parameter, math.nan), data_spread, defaults)
        contexts[parameter] = replace(context, outer=parameter != observed.location)
    return contexts


def _shape_context(observed: Parametrised, parameter: str, shape: ShapePrior, defaults: Defaults) -> TermContext:
    context = TermContext(defaults, centre=shape.start, spread=shape.spread, width=shape.width)
    if parameter in observed.link_names:
        start = Observed(observed.family).link(parameter).value(shape.start)
        return replace(context, centre=observed.link(parameter).raw(start))
    if parameter.endswith("_tail") and isinstance(observed.parameters[parameter], Constant):
        smooth = any(term.latent for value in observed.parameters.values() for term in value.terms())
        blurred = bool(observed.parameters[observed.location].terms()) and not getattr(observed, "copula", None)
        context = replace(context, lowest=defaults.tail_cuts.get((smooth, blurred)))
    return replace(context, level_prior_mean=shape.prior_mean, effective_range=shape.effective_range)


def _plain_context(
    observed: Parametrised, parameter: str, guess: float, data_spread: float, defaults: Defaults
) -> TermContext:
    link = observed.link(parameter)
    if link.name in ("log", "softplus") and guess <= 0 and defaults.unit_free:  # a median that the link cannot reach
        guess = data_spread
    if not math.isfinite(centre := link.raw(guess)):
        centre = 1.0 if link.name == "identity" and parameter == "scale" else 0.0
    if link.name == "identity" and parameter != "logits":
        spread = data_spread if component(observed.family, parameter)[1] in ("loc", "median") else abs(centre) or 1.0
        return TermContext(defaults, centre=centre, spread=spread, width=defaults.location_width * spread)
    context = replace(_modest(defaults), centre=centre)
    if parameter == observed.location:
        context = replace(context, spread=1.0, width=defaults.linked_location_width)
    if link.name == "softplus" and centre > 1 and defaults.unit_free:  # it is then nearly the identity, and has units
        context = replace(context, spread=context.spread * centre, width=context.width * centre)
    return context


def _modest(defaults: Defaults) -> TermContext:
    """Return the context of a factor, a scale's log or a share's logit."""
    return TermContext(defaults, centre=1.0, spread=defaults.modest_spread, width=defaults.modest_width)


def _inherited(context: TermContext) -> TermContext:
    """Return what passes from a summand to the main part of it."""
    centre = 0.0 if context.has_level else context.centre
    return TermContext(context.defaults, centre=centre, spread=context.spread, width=context.width, outer=context.outer)


def _walk(expression: Expression, context: TermContext, table: Table) -> Uses:
    """Yield each use of a term in a sum, with the part of the parameter's context that falls to it."""
    parts = summands(expression)
    offset = sum(known_values(part, table).mean() for part in parts if not part.terms())
    context = replace(context, centre=context.centre - offset) if offset and math.isfinite(offset) else context
    levels = [part for part in parts if isinstance(part, Term) and part.level_priority]
    levels.sort(key=lambda term: -term.level_priority)
    intercept = levels[0].key if levels and isinstance(levels[0], Constant) and levels[0].prior is None else None
    fields = Counter[tuple[Any, ...]]()
    for part in parts:
        use = replace(context, has_level=context.has_level or (bool(levels) and part is not levels[0]))
        if isinstance(part, Term):
            kind = (*map(len, part.meshes()), *part.columns())  # meshes that were built alike count as one
            yield part, replace(use, centred_by=intercept, rank=fields[kind])
            fields[kind] += 1
        elif isinstance(part, Transformed):
            yield from _transform_uses(part, use, table)
        elif intercept and context.defaults.unit_free and (slope := _as_slope(part, table)) and np.ptp(slope[1]) > 0:
            size, inherited = float(slope[1].std()), _inherited(use)
            inherited = replace(inherited, spread=use.spread / size, width=use.width / size)
            yield slope[0], replace(inherited, centred_by=intercept, factor_mean=float(slope[1].mean()))
        elif part.terms():
            assert isinstance(part, Operation)
            for argument, within in zip(part.arguments, _argument_contexts(part, use, table), strict=True):
                yield from _walk(argument, within, table) if argument.terms() else ()


def _as_slope(part: Expression, table: Table) -> tuple[Constant, np.ndarray] | None:
    """Return the constant and its factor at each row, if the part is a constant times known values."""
    if isinstance(part, Constant):
        return part, np.ones(len(table))
    if isinstance(part, Operation) and part.name in ("multiply", "divide"):
        first, second = part.arguments if part.name == "divide" or part.arguments[0].terms() else part.arguments[::-1]
        if not second.terms() and (inner := _as_slope(first, table)):
            with np.errstate(all="ignore"):
                values = operate(part.name, inner[1], known_values(second, table), plain=True)
            return (inner[0], values) if np.isfinite(values).all() else None
    return None


def _argument_contexts(operation: Operation, context: TermContext, table: Table) -> list[TermContext]:
    arguments = operation.arguments
    unknown = [bool(argument.terms()) for argument in arguments]
    whole, plain = _inherited(context), replace(_modest(context.defaults), outer=context.outer)
    if operation.name == "exp":
        return [replace(plain, centre=math.log(abs(whole.centre) or context.spread), spread=1.0)]
    if operation.name not in ("multiply", "divide"):
        return [plain] * len(arguments)
    if not all(unknown):
        if operation.name == "divide" and unknown[1]:
            return [plain, plain]
        factor = known_values(arguments[unknown.index(False)], table) ** (-1 if operation.name == "divide" else 1)
        size = float(np.sqrt(np.mean(factor**2))) or 1.0
        level = whole.centre * float(factor.mean()) / size**2
        return [replace(whole, centre=level, spread=context.spread / size, width=context.width / size)] * 2
    # Maximising a factor beside what it multiplies gives the wrong mode, so the smaller one is outer.
    counts = [sum(1000 if t.latent else 1 + len(t.columns()) for t in a.terms()) for a in arguments]
    main = 0 if operation.name == "divide" else int(np.argmax(counts))
    contexts = [replace(plain, outer=True)] * 2
    contexts[main] = replace(whole, outer=context.outer or counts[main] < max(counts))
    return contexts
