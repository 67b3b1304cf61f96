"""The protocol of a seasonal family: the distribution of one day's value, with parameters that follow the year."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, dataclass_transform

from numpyro.distributions import Distribution

from spatialgh.errors import InputError, check_choice, check_count
from spatialgh.language.links import LINKS
from spatialgh.stations.variables import Variable
from spatialgh.storage.kinds import stored

MOST_HARMONICS = 12


@stored("seasonal_parameter")
@dataclass(frozen=True)
class SeasonalParameter:
    """A parameter that is a harmonic series in the time of year, on the scale of its link.

    Parameters
    ----------
    name
        What a climatology calls it.
    harmonics
        The number of harmonics beside its level.
    prior_sd
        How much its level usually differs between nearby stations, on its link. Its harmonics have narrower priors.
    link
        "identity", "log", "softplus", "logit", "probit" or "cloglog".
    start
        Its level, on its link, before any data are seen. It should give a distribution that holds every value.
    keeps_prior
        Whether each station's prior stays in the fit, and does not only steady the search. A parameter needs that if
        its best value is often at the end of its link, where the data say nothing.

    Examples
    --------
    >>> sg.SeasonalParameter("power", harmonics=1, prior_sd=0.1, link="log").link
    'log'
    """

    name: str
    harmonics: int
    prior_sd: float
    _: KW_ONLY
    link: str = "identity"
    start: float = 0.0
    keeps_prior: bool = False

    def __post_init__(self) -> None:
        check_choice(f"The link of {self.name}", self.link, LINKS)
        check_count(f"The number of harmonics of {self.name}", self.harmonics, 0, MOST_HARMONICS)
        if not self.prior_sd > 0:
            raise InputError(f"The prior sd of {self.name} must be positive, not {self.prior_sd}.")


@dataclass_transform(frozen_default=True)
class SeasonalFamily(ABC):
    """The base class of a family for `fit_stations(marginal=...)`. Register a subclass with `stored` to save its fits.

    Every family has a centre and a spread, both in the variable's units, and then any shapes. The spread is about a
    standard deviation. A station's search starts from its data's medians and spread. A subclass is a frozen
    dataclass without the decorator, so any annotated attributes are its arguments.

    Attributes
    ----------
    name
        What a fit's text calls the family.
    centre
        What the centre is, such as "median" or "mean".
    shapes
        The other parameters.

    Examples
    --------
    >>> class Logistic(sg.SeasonalFamily):
    ...     name = "logistic"
    ...
    ...     def distribution(self, median, spread):
    ...         return dist.Logistic(median, spread * 3**0.5 / np.pi)
    """

    name: ClassVar[str]
    centre: ClassVar[str] = "median"
    shapes: ClassVar[tuple[SeasonalParameter, ...]] = ()

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)  # Compiled code and checkpoints are looked up by a family's value.

    @abstractmethod
    def distribution(self, *values: Any) -> Distribution:
        """A continuous NumPyro distribution that has a `cdf`.

        Parameters
        ----------
        *values
            JAX arrays of the centre, the spread and the shapes, each on its own scale and not on its link.
        """

    def parameters(self, variable: Variable) -> tuple[SeasonalParameter, ...]:
        """The centre, the spread and the shapes. Override this for other harmonics, links or priors.

        Parameters
        ----------
        variable
            The variable that is fitted.
        """
        link, prior_sd = ("log", 0.12) if variable.multiplicative else ("identity", 1.5 * variable.scale)
        centre = SeasonalParameter(self.centre, 6, prior_sd, link=link)
        return centre, SeasonalParameter("scale", 5, 0.1, link="log"), *self.shapes

    def reported(self, *values: Any) -> tuple[Any, ...]:
        """What a climatology gives for each parameter. By default that is its value.

        Parameters
        ----------
        *values
            As for `distribution`.
        """
        return values
