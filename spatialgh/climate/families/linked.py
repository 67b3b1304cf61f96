"""A seasonal family behind its links, as compiled code takes it."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spatialgh.climate.families.protocol import SeasonalFamily
from spatialgh.distributions import QuantileDistribution
from spatialgh.distributions.by_cdf import ByCDF
from spatialgh.language.links import Link


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinkedFamily:
    """What differs between variables is an array here, so one compilation of a family serves them all.

    Attributes
    ----------
    link_names
        Of the family's parameters. A centre's log link counts as the identity.
    constants
        The ends of the variable's support, its scale, and whether its centre has a log link.
    """

    family: SeasonalFamily = field(metadata={"static": True})
    link_names: tuple[str, ...] = field(metadata={"static": True})
    constants: Any

    @classmethod
    def of(cls, family: SeasonalFamily, links: list[str], support: tuple[float, float], scale: float) -> LinkedFamily:
        logged = links[0] == "log"
        return cls(family, ("identity" if logged else links[0], *links[1:]), np.array([*support, scale, logged], float))

    @property
    def support(self) -> tuple[Any, Any]:
        return self.constants[0], self.constants[1]

    @property
    def scale(self) -> Any:
        return self.constants[2]

    def values(self, links: Any) -> list[Any]:
        """Return each of the family's parameters on its own scale."""
        centre, *others = (Link(name).value(jnp.asarray(links[k])) for k, name in enumerate(self.link_names))
        logged = self.constants[3] > 0
        return [jnp.where(logged, jnp.exp(jnp.where(logged, centre, 0)), centre), *others]

    def distribution(self, links: Any) -> QuantileDistribution | ByCDF:
        """Return the family's distribution, before it is censored at the ends of the support."""
        values = self.values(links)
        found = self.family.distribution(*values)
        return found if isinstance(found, QuantileDistribution) else ByCDF(found, *values[:2])

    def reported(self, links: Any) -> list[Any]:
        """Return what a climatology gives for each of the family's parameters, and then the persistence."""
        return [*self.family.reported(*self.values(links)), jnp.clip(links[-1], -1, 1)]
