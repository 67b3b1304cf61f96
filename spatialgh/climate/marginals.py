"""The distribution of a day at one place: a seasonal family, resolved for one variable."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any

import jax
import numpy as np

from spatialgh.climate.families import SeasonalFamily, SeasonalParameter
from spatialgh.climate.families.linked import LinkedFamily
from spatialgh.climate.seasons import PENTAD_PHASES, frequencies
from spatialgh.errors import InputError
from spatialgh.language.links import Link
from spatialgh.language.waves import harmonics
from spatialgh.stations.variables import Variable
from spatialgh.storage.kinds import is_built_in, stored

ERROR_SHARE = 5e-3  # of the days, which may be errors that quality control has missed
ERROR_WIDTH = 20.0  # in the variable's scales
PERSISTENCE = SeasonalParameter("persistence", 1, 0.05)


@stored("seasonal_marginal")
@dataclass(frozen=True)
class SeasonalMarginal:
    """All that turns a place's seasonal coefficients into distributions.

    The coefficients are those of every parameter's harmonic series, end to end. On a given day they sum to one value
    for each parameter on the scale of its link, and the code calls those values `links`.

    Attributes
    ----------
    parameters
        Those of the family, and last the correlation between one day's normal score and the next day's.
    support, scale, multiplicative
        As the variable has them.
    errors
        The share of days that are errors, and the centre and the width of their Cauchy distribution.
    """

    family: SeasonalFamily
    parameters: tuple[SeasonalParameter, ...]
    support: tuple[float, float]
    scale: float
    multiplicative: bool
    errors: tuple[float, float, float]

    @classmethod
    def of(cls, family: SeasonalFamily, variable: Variable) -> SeasonalMarginal:
        parameters, (low, high) = (*family.parameters(variable), PERSISTENCE), variable.support
        errors = ERROR_SHARE, variable.typical, ERROR_WIDTH * variable.scale
        marginal = cls(family, parameters, (low, high), variable.scale, variable.multiplicative, errors)
        if not is_built_in(type(family)):
            marginal._check_family()
        return marginal

    def _check_family(self) -> None:
        """Trace the family's CDF and its slopes once, without computing them, to name what it lacks."""
        family, names = type(self.family).__name__, [parameter.name for parameter in self.parameters[:-1]]
        if not hasattr(self.family, "name"):
            raise InputError(f"The seasonal family {family} needs a `name`.")

        def probability(links: Any) -> jax.Array:
            found: Any = self.family.distribution(*self.linked.values(links))
            if found.support.is_discrete:
                raise TypeError("It is discrete.")
            return self.linked.distribution(links).cdf(1.0)

        try:
            jax.eval_shape(jax.grad(probability), np.zeros(self.count))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"{family}.distribution must take ({', '.join(names)}), and return a continuous NumPyro distribution "
                f"with a `cdf` that JAX can differentiate in them. {str(error).splitlines()[0].split('. ')[0]}"
            ) from error

    @property
    def count(self) -> int:
        """The number of the family's parameters."""
        return len(self.parameters) - 1

    @cached_property
    def linked(self) -> LinkedFamily:
        """What turns a day's links into its distribution."""
        return LinkedFamily.of(self.family, [p.link for p in self.parameters[:-1]], self.support, self.scale)

    @cached_property
    def owner(self) -> np.ndarray:
        """For each coefficient, the parameter that it belongs to."""
        return np.repeat(np.arange(len(self.parameters)), [2 * p.harmonics + 1 for p in self.parameters])

    @cached_property
    def spans(self) -> list[slice]:
        """For each parameter, its coefficients."""
        return list(starmap(slice, pairwise(np.searchsorted(self.owner, range(len(self.parameters) + 1)))))

    @cached_property
    def size(self) -> int:
        """The number of the family's coefficients. Those of the persistence follow them."""
        return int((self.owner < self.count).sum())

    @cached_property
    def harmonic(self) -> np.ndarray:
        """For each coefficient, its cycles a year."""
        return np.concatenate([frequencies(p.harmonics) for p in self.parameters])

    @cached_property
    def typical(self) -> np.ndarray:
        """For each coefficient, how much it usually differs between nearby stations."""
        return np.array([p.prior_sd for p in self.parameters])[self.owner] / (1 + self.harmonic) ** 1.3

    def waves(self, phases: np.ndarray) -> np.ndarray:
        """Return each coefficient's harmonic at the phases, on a new last axis."""
        return np.concatenate([harmonics(phases, p.harmonics) for p in self.parameters], axis=-1)

    @cached_property
    def pentad_waves(self) -> np.ndarray:
        """The (pentads, coefficients) harmonics of the family's coefficients."""
        return self.waves(PENTAD_PHASES)[:, : self.size]

    def at(self, coefficients: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """Return the (parameters, n, *phases.shape) links of (n, coefficients), which may lack the persistence."""
        waves, owner = self.waves(phases.ravel()), self.owner[: coefficients.shape[1]]
        values = [coefficients[:, owner == k] @ waves[:, self.owner == k].T for k in np.unique(owner)]
        return np.reshape(values, (len(values), len(coefficients), *phases.shape))

    def level_slopes(self, coefficients: np.ndarray, parameter: int, relative: bool) -> np.ndarray:
        """Return how the coefficients move when a parameter's usual value rises by 1, or its log does if `relative`."""
        is_level = ((self.owner == parameter) & (self.harmonic == 0))[: len(coefficients)]
        link = Link(self.parameters[parameter].link)
        low, value, high = link.value(coefficients[is_level] + [-1e-4, 0, 1e-4])
        return is_level * (value if relative else 1.0) * 2e-4 / (high - low)

    def as_error(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the probability that a day is an error and lies in an interval."""
        share, centre, width = self.errors
        return share * (np.arctan((high - centre) / width) - np.arctan((low - centre) / width)) / np.pi
