"""The numbers behind the default priors. They are consulted only while a model is resolved."""

import math

import numpyro.distributions as dist

from spatialgh.distributions import POQ, TukeyGH
from spatialgh.language.defaults import Defaults, ShapePrior
from spatialgh.latent.matern.precision import ROOTS

DEFAULTS = Defaults(
    location_width=10.0,
    linked_location_width=5.0,
    modest_spread=0.5,
    modest_width=2.5,
    shapes={
        (TukeyGH, "g"): ShapePrior(0.0, 0.0, 1.0, 0.3),
        (TukeyGH, "h"): ShapePrior(-2.0, -2.5, 1.5, 0.5, (-5.0, math.inf)),
        (POQ, "skew"): ShapePrior(0.0, 0.0, 1.5, 0.5),
        # Tails start unbounded, so that every value is inside the support.
        (POQ, "left_tail"): ShapePrior(0.05, -0.1, 0.5, 0.1),
        (POQ, "right_tail"): ShapePrior(0.05, -0.1, 0.5, 0.1),
        (dist.StudentT, "df"): ShapePrior(2.0, 2.0, 1.0, 0.3, (-math.inf, 4.0)),
    },
    tail_cuts={(False, False): -0.95, (True, False): -0.95},
    scale_per_sd={POQ: 2.0},
    usual_scale_per_sd=0.7,
    few=12,
    sd_limit=3.0,
    range_limit=0.05,
    surprise=0.05,
    line_widths=(30.0, 3.0),
    rho_width=0.15**-0.5,
    stretch_width=0.8,  # puts 5% of the prior on ratios above 7
    profile_spread=0.4,
    profile_width=0.7,
    roots=ROOTS,
    starts=128,
    unit_free=True,
)
