"""What the data say about one parameter at each row, as a quasi-likelihood: a mean and a variance function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import special
from scipy.spatial import KDTree

from spatialgh.distributions.standard import PointIntensity
from spatialgh.language.context import TermContext
from spatialgh.language.expressions import Number, known_values, summands
from spatialgh.language.families import BY_PARAMETER
from spatialgh.language.links import Link
from spatialgh.language.observed import Observed
from spatialgh.tables import Table

NEIGHBOURS = 6


class Noise(NamedTuple):
    """A deviance and a variance, as functions of the values and their means."""

    deviance: Callable[[Any, Any], Any]
    variance: Callable[[Any, Any], Any]


ADDITIVE = Noise(lambda y, m: 2 * (y - m) ** 2 / (np.hypot(1, y - m) + 1), lambda y, m: np.hypot(1, y - m))  # Huber's
COUNTS = Noise(lambda y, m: 2 * special.kl_div(y, m), lambda y, m: m)
PROPORTIONAL = Noise(lambda y, m: 2 * special.kl_div(1, y / m), lambda y, m: m * m)
SHARES = Noise(lambda y, m: 2 * (special.kl_div(y, m) + special.kl_div(1 - y, 1 - m)), lambda y, m: m * (1 - m))


@dataclass(frozen=True, eq=False)
class Target:
    """Values `y` with the means (factor * link.value(eta)) ** power, where eta is the parameter on its link."""

    y: np.ndarray
    noise: Noise
    link: Link
    factor: np.ndarray
    weights: np.ndarray
    power: int = 1

    def take(self, rows: np.ndarray) -> Target:
        return replace(self, y=self.y[rows], factor=self.factor[rows], weights=self.weights[rows])

    def mean(self, eta: np.ndarray) -> np.ndarray:
        mean = (self.factor * self.link.value(eta)) ** self.power
        return mean.clip(1e-12, 1 - 1e-12) if self.noise is SHARES else mean

    def dispersion(self, eta: np.ndarray) -> np.ndarray:
        """Return the mean deviance of each set of (sets, rows) values."""
        return (self.weights * self.noise.deviance(self.y, self.mean(eta))).mean(-1) + 1e-16

    def score_and_information(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's slope and expected curvature in eta."""
        mean, step = self.mean(eta), 1e-6 * (np.abs(eta) + np.abs(eta).mean(-1, keepdims=True)) + 1e-12
        slope = (self.mean(eta + step) - mean) / step
        weight = self.weights * slope / self.noise.variance(self.y, mean) / self.dispersion(eta)[..., None]
        return np.nan_to_num(weight * (self.y - mean)), np.nan_to_num(weight * slope)


def location_target(observed: Observed, y: np.ndarray, table: Table, context: TermContext) -> Target | None:
    """Return the target of a location, unless the family's mean is no simple function of it."""
    family, name = observed.family, observed.location
    link, known = observed.link(name), observed.parameters | observed.settings
    exposure, weights = (known_values(known.get(key, Number(1.0)), table) for key in ("exposure", "weights"))
    weights = weights / (weights.mean() or 1.0)
    if name in ("loc", "median"):
        y = np.log(np.maximum(y, y[y > 0].min())) if family is dist.LogNormal else y
        unit = context.spread if link.name == "identity" else y.std() or 1.0
        return Target(y / unit, ADDITIVE, link, exposure / unit, weights)
    if family in (*BY_PARAMETER[dist.Bernoulli], *BY_PARAMETER[dist.Binomial], dist.BetaProportion):
        total = known_values(known.get("total_count", Number(1.0)), table)
        link = Link("logit") if name == "logits" else link
        return Target(y / np.maximum(total, 1), SHARES, link, exposure, weights * total)
    if name not in ("mean", "intensity", "rate", "scale") or y.min() < 0 or not y.any():
        return None
    if family is PointIntensity:
        area = known_values(known["area"], table)
        return Target(y, COUNTS, link, area + area.mean() / 100, weights)
    if getattr(family.support, "is_discrete", False) is True:
        return Target(y, COUNTS, link, exposure, weights)
    power = -1 if name == "rate" and family is not dist.InverseGamma else 1
    factor = exposure * np.mean(y / exposure**power) ** power / link.value(float(context.centre))
    return Target(np.maximum(y, y[y > 0].min()), PROPORTIONAL, link, factor, weights, power)


def scale_target(observed: Observed, residuals: np.ndarray, table: Table, context: TermContext) -> Target | None:
    """Return the target of a scale. Neighbours' residuals stand in for the location's random terms."""
    for term in summands(observed.parameters[observed.location]):
        if getattr(term, "latent", False) and term.columns() and len(table) > 2 * NEIGHBOURS:
            ranks = [pd.factorize(table.frame[column], sort=True)[0] for column in term.columns()]
            places = np.column_stack([rank / max(rank.max(), 1) for rank in ranks])
            near = KDTree(places).query(places, NEIGHBOURS)[1]
            others = near != np.arange(len(near))[:, None]
            local = residuals - (residuals[near] * others).sum(1) / others.sum(1)
            residuals = min(residuals, local, key=np.std)
    if not (sizes := np.abs(residuals)).any():
        return None
    per_scale = 0.8 / context.defaults.scale_per_sd.get(observed.family, 1.0)  # the mean absolute residual
    sizes, ones = sizes.clip(sizes.mean() / 1e6, np.quantile(sizes, 0.99)), np.ones(len(sizes))
    return Target(sizes, PROPORTIONAL, observed.link("scale"), per_scale * ones, ones)
