"""The seasonal g-and-h family, and the normal, which is the case g = h = 0."""

from typing import Any

from spatialgh.climate.families.central import TAIL_SCORE, CentralFamily
from spatialgh.climate.families.protocol import SeasonalParameter
from spatialgh.distributions import TukeyGH
from spatialgh.storage.kinds import stored


@stored("seasonal.gh")
class SeasonalTukeyGH(CentralFamily):
    name, base = "gh", TukeyGH
    # Most stations want an h below 0, which is minus infinity on its link.
    shapes = (
        SeasonalParameter("g", 2, 0.06),
        SeasonalParameter("h", 1, 0.4, link="softplus", start=-4.0, keeps_prior=True),
    )

    def standard(self, *shapes: Any) -> tuple[tuple[Any, ...], Any]:
        standard = TukeyGH(0.0, 1.0, *shapes, validate_args=False)
        return shapes, standard.from_normal(TAIL_SCORE) - standard.from_normal(-TAIL_SCORE)


@stored("seasonal.normal")
class SeasonalNormal(CentralFamily):
    name, base = "normal", TukeyGH

    def standard(self, *shapes: Any) -> tuple[tuple[Any, ...], Any]:
        return (0.0, 0.0), 2 * TAIL_SCORE
