"""The protocol of a station variable: all that reading, fitting and the products need to know about it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np

from spatialgh.errors import InputError, check_choice
from spatialgh.storage.kinds import stored

UNBOUNDED = (-math.inf, math.inf)
TAKEN = ("station", "station_id", "station_name", "lon", "lat", "elevation", "time", "reason", "masked")


@stored("variable")
@dataclass(frozen=True, eq=False)
class Variable:
    """A daily quantity that stations record, or that is computed from their records.

    Parameters
    ----------
    name
        What Datasets and results call it.
    description
        A few words for titles, such as "daily mean relative humidity".
    units
        The units of all its values and results, as UDUNITS spells them.
    spellings
        Other names that it has in the headers of files.
    conversions
        For each other unit that files may state, the factor and then the offset that give `units`.
    limits
        Values beyond these are errors, and are masked. Default: the support.
    support
        The least and the greatest true value. Whatever probability a family has beyond one is an atom there.
    steps
        The steps that its readings may be rounded to. Each station's step is found for each year.
    breaks
        Whether a change of site or instrument adds to the values, or multiplies them. A variable with multiplicative
        breaks is positive, and its median is modelled on a log scale.
    family
        Its default seasonal family: a name, or a `SeasonalFamily`.
    typical
        A usual value. The rare errors that escape quality control are taken to be widely spread around it.
    scale
        A small difference that still matters, as 1 degC is for a temperature. Priors and tolerances are relative to it.
    sources
        If it is computed: the weights of `tmax`, `tmin` and `tmean` in it. Default: it is itself recorded.
    attributes
        More attributes for NetCDF files, such as its `standard_name`.

    Examples
    --------
    >>> pressure = sg.Variable("pressure", "daily mean pressure", "hPa", limits=(500, 1090), typical=1000, scale=2)
    >>> pressure.sources
    {'pressure': 1.0}
    """

    name: str
    description: str
    units: str
    _: KW_ONLY
    spellings: Sequence[str] = ()
    conversions: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    limits: tuple[float, float] = UNBOUNDED
    support: tuple[float, float] = UNBOUNDED
    steps: Sequence[float] = (1.0, 0.1)
    breaks: Literal["additive", "multiplicative"] = "additive"
    family: Any = "poq"
    typical: float = 0.0
    scale: float = 1.0
    sources: Mapping[str, float] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("breaks", self.breaks, ["additive", "multiplicative"])
        if not (self.name.isidentifier() and self.name.isascii()):
            raise InputError(f"A variable's name is made of letters, digits and underscores, and {self.name!r} is not.")
        if self.name in TAKEN:
            raise InputError(f"A Dataset of stations has a {self.name!r} of its own. Give the variable another name.")
        if any(np.shape(conversion) != (2,) for conversion in self.conversions.values()):
            raise InputError(f"Each conversion of {self.name} is a factor and then an offset, such as (0.01, 0).")
        if not (self.limits[0] < self.limits[1] and self.support[0] < self.support[1]):
            raise InputError(f"The limits and the support of {self.name} are each a low end and then a high one.")
        if not min(self.scale, min(self.steps, default=0)) >= 0.001:  # Values are kept to four decimals.
            raise InputError(f"{self.name} needs a scale and steps of at least 0.001. Choose units in which it has.")
        if self.multiplicative and self.support[0] != 0:
            raise InputError(f"Breaks can multiply {self.name} only if its support starts at 0.")
        is_computed = len(self.sources) > 1 or self.sources.keys() & {"tmax", "tmin", "tmean"}
        vars(self).update(
            limits=self.support if self.limits == UNBOUNDED else self.limits,
            spellings=(self.spellings,) if isinstance(self.spellings, str) else self.spellings,
            steps=tuple(sorted(self.steps, reverse=True)),
            sources=self.sources if is_computed else {self.name: 1.0},
        )

    @property
    def multiplicative(self) -> bool:
        """Whether its breaks multiply it."""
        return self.breaks == "multiplicative"

    def adjusted(self, values: np.ndarray, adjustment: np.ndarray) -> np.ndarray:
        """The values after an adjustment for breaks, which is the log of a factor if they multiply."""
        return np.clip(values * np.exp(adjustment) if self.multiplicative else values + adjustment, *self.support)

    @property
    def unit_attributes(self) -> dict[str, str]:
        """The NetCDF attributes that give its units."""
        return {"units": self.units} | {key: text for key, text in self.attributes.items() if key == "units_metadata"}
