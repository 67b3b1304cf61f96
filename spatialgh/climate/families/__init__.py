"""Seasonal families: their protocol, and one file for each."""

from spatialgh.climate.families.poq import SeasonalPOQ
from spatialgh.climate.families.protocol import SeasonalFamily, SeasonalParameter
from spatialgh.climate.families.tukey import SeasonalNormal, SeasonalTukeyGH
from spatialgh.errors import check_choice

BUILT_IN = {family.name: family for family in (SeasonalPOQ(), SeasonalTukeyGH(), SeasonalNormal())}

__all__ = ["SeasonalFamily", "SeasonalParameter", "as_family"]


def as_family(family: str | SeasonalFamily | type[SeasonalFamily]) -> SeasonalFamily:
    """Return the family that a name, a class or an instance stands for."""
    if isinstance(family, type) and issubclass(family, SeasonalFamily):
        return family()
    if isinstance(family, SeasonalFamily):
        return family
    check_choice("marginal", family, BUILT_IN)
    return BUILT_IN[str(family)]
