"""What a trial's model is made of, drawn from a seed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tests.trial import draws, families, terms
from tests.trial.draws import log_uniform, pick
from tests.trial.families import Family


@dataclass(frozen=True)
class Recipe:
    """The structure of a model and of its data.

    Attributes
    ----------
    location
        The location's terms beside its intercept and its field.
    matern
        The field. It is the family's `copula`, or a component with the marginal `component`, or else a plain term.
    surfaces
        The term of each scale or shape that varies.
    second
        The family of a second column, which shares the field through a factor.
    signal
        Bounds on the size of the location's terms, in place of the family's.
    """

    family: Family
    rows: int
    design: Callable = draws.even
    location: tuple[Callable, ...] = ()
    matern: terms.Matern | None = None
    surfaces: Mapping[str, Callable] = field(default_factory=dict)
    copula: bool = False
    component: Family | None = None
    second: Family | None = None
    signal: tuple[float, float] | None = None

    def described(self):
        structure = "copula" if self.copula else f"{self.component.name} component" if self.component else "plain"
        return {
            "family": self.family.name,
            "structure": structure + (f" with a {self.second.name} column" if self.second else ""),
            "rows": self.rows,
            "design": self.design.__name__,
            "field": self.matern and vars(self.matern),
        }


COPULAS = (families.NORMAL, families.LOGNORMAL, families.TUKEY, families.TUKEY, families.POQ, families.POQ)
AROUND_COMPONENTS = (families.NORMAL, families.NORMAL, families.NORMAL, families.STUDENT, families.BINOMIAL)
EFFECTS = (terms.linear, terms.categorical, terms.spline)


def drawn(seed):
    """15% of the recipes are copulas, 10% components, 10% have a second column, and 10% a non-linear curve."""
    rng = np.random.default_rng([seed, 0])
    rows, design = round(log_uniform(rng, 30, 3000)), pick(rng, [draws.even, draws.clustered, draws.repeated])
    matern, share = _matern(rng), rng.random()
    most = 1 if rows < 60 else 2 if rows < 300 else 3
    plain = (*EFFECTS, terms.iid, terms.ar1)
    if share < 0.15:
        family, parts = pick(rng, COPULAS), {"location": _some(rng, EFFECTS, 0, most), "copula": True}
    elif share < 0.25:
        family = pick(rng, AROUND_COMPONENTS)
        parts = {"location": _some(rng, EFFECTS, 0, 1), "component": pick(rng, [families.TUKEY, families.POQ])}
    elif share < 0.35:
        family = pick(rng, families.FAMILIES)
        parts = {"location": _some(rng, plain, 0, 1), "second": pick(rng, [families.NORMAL, families.POISSON])}
    elif share < 0.45:
        family = pick(rng, [families.NORMAL, families.NORMAL, *families.HEAVY])
        parts = {"location": (pick(rng, [terms.saturation, terms.decay]), *_some(rng, [terms.iid], 0, 1))}
        matern = matern if rng.random() < 0.3 else None
    else:
        family, matern = pick(rng, [families.NORMAL, *families.FAMILIES]), matern if rng.random() < 0.7 else None
        parts = {"location": _some(rng, plain, 0 if matern else 1, most)}
    return Recipe(family, rows, design, matern=matern, surfaces=_surfaces(rng, family, rows), **parts)


def _some(rng, options, least, most):
    return tuple(options[index] for index in rng.permutation(len(options))[: rng.integers(least, most + 1)])


def _matern(rng):
    reach, smoothness = log_uniform(rng, 0.1, 0.8), pick(rng, [1, 1, 1, 1, 0.5, 1.5])
    edge = float(np.clip(reach / rng.uniform(4, 8), 0.02, 0.08))
    return terms.Matern(reach, smoothness, edge if rng.random() < 0.25 else None)


def _surfaces(rng, family, rows):
    """A scale varies in 40% of the trials. With 100 rows or more, so does one shape in 25%."""
    scale, shapes = family.parameters[1:2], family.parameters[2:]
    varying = list(scale) if rng.random() < 0.4 else []
    if shapes and rows >= 100 and rng.random() < 0.25:
        varying.append(pick(rng, shapes))
    return {parameter.name: pick(rng, [terms.linear, terms.spline]) for parameter in varying}
