"""What default priors are made from. The compiler has this release's numbers, and a migration an earlier one's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class ShapePrior:
    """Defaults for a shape parameter, on its usual link. The prior shrinks it towards the normal's."""

    start: float
    prior_mean: float
    width: float
    spread: float
    effective_range: tuple[float, float] = (-math.inf, math.inf)  # beyond which all values give the same distribution


@dataclass(frozen=True)
class Defaults:
    """A width is the prior sd of a level, and a spread is how much a parameter may vary between rows.

    Attributes
    ----------
    location_width
        Of a parameter without a link, in units of the data's sd.
    linked_location_width
        Of a location on a log or logit scale.
    modest_spread, modest_width
        Of a factor, a scale's log or a share's logit.
    shapes
        By family and parameter.
    tail_cuts
        Where a POQ tail's prior is cut off, if anywhere: by whether the model has a random term, and whether the median
        is integrated out, which blurs the bound. At a sharp bound, a tail of -1 leaves the likelihood without a mode.
    scale_per_sd, usual_scale_per_sd
        A scale's prior centre, over the data's sd: for some families, and for the rest.
    few
        Under a copula or a transform, effects with at most this many coefficients are outer parameters.
    sd_limit, range_limit, surprise
        A term's sd is above `sd_limit` spreads with the probability `surprise`, and so is a field's range below
        `range_limit` times the data's span.
    line_widths
        Of a spline's straight part, over that of its wiggles: in a location, and in any other parameter. Under a wide
        one, a skew or a tail would have most of its prior where it makes no more difference.
    rho_width, stretch_width
        Of an autoregression's correlation on its link, and of each part of an anisotropy.
    profile_spread, profile_width
        In a range or an sd that varies: of a smooth term, in logs, and of a slope for one sd of its covariate.
    roots
        For each smoothness, the constants of a Matern field's precision.
    starts
        How many a non-linear expression is fitted from.
    unit_free
        Whether such expressions get rough fits, and all guesses follow the data's units. Files of formats 1 to 3 were
        resolved without that.
    """

    location_width: float
    linked_location_width: float
    modest_spread: float
    modest_width: float
    shapes: Mapping[tuple[type, str], ShapePrior]
    tail_cuts: Mapping[tuple[bool, bool], float]
    scale_per_sd: Mapping[type, float]
    usual_scale_per_sd: float
    few: int
    sd_limit: float
    range_limit: float
    surprise: float
    line_widths: tuple[float, float]
    rho_width: float
    stretch_width: float
    profile_spread: float
    profile_width: float
    roots: Mapping[float, tuple[float, ...]]
    starts: int
    unit_free: bool

    def scale_for(self, family: type, sd: float) -> float:
        return sd * self.scale_per_sd.get(family, self.usual_scale_per_sd)
