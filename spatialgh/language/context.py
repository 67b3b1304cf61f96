"""What a term is told about its place in a model when it is resolved."""

import math
from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist

from spatialgh.distributions.support import outer_support
from spatialgh.errors import InputError
from spatialgh.language.defaults import Defaults
from spatialgh.language.links import Link
from spatialgh.language.priors import OnLink, OuterParameter, Parameter, Setting


@dataclass(frozen=True, eq=False)
class Estimate:
    """Rough values of an effect's coefficients in a non-linear expression, and their default priors' widths.

    A `step` changes the expression by about its spread. With an `origin`, a lone constant stays on its side of that,
    and the width is of the log of its distance from there.
    """

    value: np.ndarray
    width: np.ndarray
    step: np.ndarray
    origin: float | None = None


@dataclass(frozen=True)
class TermContext:
    """Where a term first stands in a model, which sets its default priors. The package makes it.

    Attributes
    ----------
    name
        What the results call the term.
    centre, spread
        The level that the data suggest for the sum that it is in, and how much that may vary between rows, both
        on the link scale.

    Examples
    --------
    >>> from dataclasses import replace
    >>> class Persistent(sg.LatentTerm):
    ...     column: str
    ...     rho: float | None = None
    ...
    ...     def model(self, table, context):
    ...         rho = context.parameter("rho", self.rho, default=dist.Beta(8, 2))
    ...         return replace(sg.AR1(self.column).model(table, context), parameters=(rho,))
    >>> Persistent("year", rho=0.9)
    Persistent(year)
    """

    defaults: Defaults
    name: str = ""
    centre: float = 0.0
    spread: float = 1.0
    unexplained: float = math.inf  # the spread that offsets and linear effects leave
    width: float = math.inf  # the prior sd of its level
    level_prior_mean: float | None = None  # if not the centre
    lowest: float | None = None  # where the default prior of a lone constant is cut off
    effective_range: tuple[float, float] = (-math.inf, math.inf)  # beyond which the parameter makes no difference
    outer: bool = False  # whether effects with a few coefficients are outer parameters here
    few: int = 0  # effects with at most this many coefficients are outer anyway
    unit: bool = False  # whether it is scaled to a variance of 1
    as_time: bool = False  # whether it is the time of a field
    has_level: bool = False  # whether another term of the same sum sets the level
    rank: int = 0  # how many fields on the same mesh come before it in its sum
    centred_by: str | None = None  # the key of the intercept that takes up covariates' means
    factor_mean: float | None = None  # of the known values that multiply a constant, which makes it a slope
    estimate: Estimate | None = None  # for an effect, in place of the centre, the spread and the width

    def parameter(
        self,
        name: str,
        setting: Setting,
        default: dist.Distribution | OnLink,
        start: float | None = None,
        link: Link | None = None,
    ) -> Parameter:
        """Return one of a latent model's parameters, which is estimated unless the user fixed it.

        Parameters
        ----------
        name
            What `summary` calls it, after the term's name and a dot.
        setting
            What the user gave: a number to fix it, a prior, or None.
        default
            The prior if the user gave none. Its support is the values that the parameter may take.
        start
            Where a search begins. The default is the middle of a bounded support, 1 for a positive parameter,
            and 0 for a real one.
        link
            The map onto those values, for a default that is an `OnLink`.
        """
        link = link or (Link() if isinstance(default, OnLink) else Link.onto(outer_support(default)))
        full = f"{self.name}.{name}"
        if setting is None or isinstance(setting, dist.Distribution | OnLink):
            start = link.value(0.0) if start is None else start
            return OuterParameter.of(full, default if setting is None else setting, link, start)
        if not isinstance(setting, int | float | np.number) or not np.isfinite(link.raw(float(setting))):
            hint = f" such as sg.{name}_prior" if name in ("range", "sd") else ""
            hint += f". In sg.Matern it may vary, as sg.Linear({setting!r})" * isinstance(setting, str)
            raise InputError(f"{full} cannot be fixed at {setting!r}: give a value that it may take, or a prior{hint}.")
        return float(setting)
