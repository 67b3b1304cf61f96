"""Distributions defined by their quantile function, as NumPyro distributions."""

from spatialgh.distributions.poq import POQ
from spatialgh.distributions.quantile import QuantileDistribution
from spatialgh.distributions.rounded import Rounded
from spatialgh.distributions.standard import Gamma
from spatialgh.distributions.tukey import TukeyGH

__all__ = ["POQ", "Gamma", "QuantileDistribution", "Rounded", "TukeyGH"]
