"""A Gaussian process of variance 1 in space and time, as a sum of separable parts.

Each part is an autoregression in time, times a Matern field on the network's mesh or noise of each place's own. The
parts' shares are fitted to the stations' correlations against distance and lag, by non-negative least squares.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import nnls
from scipy.signal import fftconvolve, lfilter
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist

from spatialgh.climate.daily import longest_first
from spatialgh.climate.neighbours import on_sphere
from spatialgh.climate.spatial.network import StationNetwork
from spatialgh.errors import ConvergenceError
from spatialgh.latent.matern.stationary import StationaryPrecision
from spatialgh.sparse import Factor

# The root of each autoregression, and how often its filter is applied. Twice gives weather that passes smoothly.
MEMORIES = ((0.0, 1), (0.37, 1), (0.25, 2), (0.45, 2), (0.67, 1), (0.88, 1), (0.967, 1), (0.9967, 1))
RANGES = (2.0, 5.0, 12.0, 30.0)  # in shortest ranges of the network
LAGS = (0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 60, 120)
BINS = 16
MOST_COMPARED = 300
SAME_DAY_WEIGHTS, LATER_WEIGHTS = (120, 3), (4, 1)  # of a station with itself, and of each bin of distance
LEAST_NOISE = 0.02  # the share that is independent between days and places


@dataclass(frozen=True, eq=False)
class WeatherField:
    """A field on the mesh with the covariance K^-1 C K^-1, which each place rescales to a variance of 1."""

    network: StationNetwork
    range_km: float

    @property
    def _precision(self) -> StationaryPrecision:
        return StationaryPrecision.on(self.network.mesh)

    @cached_property
    def _factor(self) -> Factor:
        return self._precision.factor(self.range_km)

    @cached_property
    def _noise_sds(self) -> np.ndarray:
        return self._precision.noise_sds(self.range_km)[:, None]

    def projector(self, places: pd.DataFrame) -> sparse.csr_array:
        plain = self.network.mesh.projector(places)
        return sparse.diags_array(self._precision.variances(plain)(np.log(self.range_km)) ** -0.5) @ plain

    def coloured(self, noise: np.ndarray) -> np.ndarray:
        return self._factor.solve(self._noise_sds * noise)

    @cached_property
    def with_stations(self) -> np.ndarray:
        """The covariance of the vertices with the stations."""
        return self.coloured(self._noise_sds * self._factor.solve(self.projector(self.network.stations).T.toarray()))

    @cached_property
    def between_stations(self) -> np.ndarray:
        return self.projector(self.network.stations) @ self.with_stations


class Autoregressions:
    """Stationary noise, a block of days at a time, summed over the MEMORIES with these shares of variance."""

    def __init__(self, shares: np.ndarray, size: int, rng: np.random.Generator) -> None:
        self.parts, self.rng = [(*memory, share) for memory, share in zip(MEMORIES, shares, strict=True) if share], rng
        self.last = rng.standard_normal((len(self.parts), 2, size, 1), np.float32)
        self.next(10)  # a second filter needs these days to forget its start

    def next(self, days: int) -> np.ndarray:
        total = np.zeros((self.last.shape[2], days), np.float32)
        for lasts, (rho, order, share) in zip(self.last, self.parts, strict=True):
            values = self.rng.standard_normal(total.shape, np.float32)
            filters = np.array([[np.sqrt(1 - rho**2), 0], [1, -rho]], np.float32)
            for last in lasts[:order]:
                values = lfilter(*filters, values, zi=rho * last)[0]
                last[:] = values[:, -1:]
            total += float(np.sqrt(share * ((1 - rho**2) / (1 + rho**2)) ** (order - 1))) * values
        return total


def autocorrelations(lags: Any) -> np.ndarray:
    """Return the correlation of each of the MEMORIES at these lags."""
    return np.array([rho**lags * (1 + (order - 1) * lags * (1 - rho**2) / (1 + rho**2)) for rho, order in MEMORIES])


def correlated(shares: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Multiply (stations, days) `weights` by the covariance in time of each row of `shares`."""
    kernels = shares @ autocorrelations(np.abs(np.arange(1 - weights.shape[1], weights.shape[1])))
    return [fftconvolve(weights, kernel[None], "same", axes=1) for kernel in kernels]


def _distance_bins(points: np.ndarray) -> np.ndarray:
    """Return the bin of each pair of stations. The first has each station with itself, and near ones are narrow."""
    distance = cdist(points, points) + 1e-3 * (1 - np.eye(len(points)))
    edges = np.quantile(distance[distance > 0], np.linspace(0, 1, BINS + 1)[:-1] ** 2) if len(points) > 1 else [1.0]
    return np.searchsorted(edges, distance, "right").ravel()


def _lag_equations(scores: np.ndarray, bins: np.ndarray, spatial: list[np.ndarray]) -> Iterator[tuple[Any, Any]]:
    """Yield, for each lag, each part's and the data's weighted mean correlation in each bin."""
    z, seen, days = np.nan_to_num(scores).astype(np.float32), np.isfinite(scores).astype(np.float32), scores.shape[1]
    for lag in (lag for lag in LAGS if lag < days // 2):
        pairs, products = ((values[:, lag:] @ values[:, : days - lag].T).ravel() for values in (seen, z))
        counts = np.bincount(bins, pairs)
        itself, others = LATER_WEIGHTS if lag else SAME_DAY_WEIGHTS
        weights = np.where(np.arange(len(counts)) == 0, itself, others) * (counts > 0) / np.maximum(counts, 1)
        means = np.array([weights * np.bincount(bins, pairs * matrix.ravel()) for matrix in spatial]).T
        by_part = (means[:, :, None] * autocorrelations(lag)).reshape(len(counts), -1)
        yield by_part, weights * np.bincount(bins, products)


@dataclass(frozen=True, eq=False)
class WeatherProcess:
    """The parts have (1 + fields, MEMORIES) `shares` of the variance. The first row is each place's own noise."""

    network: StationNetwork
    fields: list[WeatherField]
    shares: np.ndarray

    @classmethod
    def fit(cls, network: StationNetwork, scores: np.ndarray) -> WeatherProcess:
        """Fit the shares to (stations, days) normal scores, with NaN where they are missing."""
        fields = [WeatherField(network, factor * network.shortest_range_km) for factor in RANGES]
        rows = longest_first(scores)[:MOST_COMPARED]
        spatial = [np.eye(len(rows)), *(field.between_stations[np.ix_(rows, rows)] for field in fields)]
        bins = _distance_bins(on_sphere(network.stations)[rows])
        equations, targets = zip(*_lag_equations(scores[rows], bins, spatial), strict=True)
        shares = nnls(np.concatenate(equations), np.concatenate(targets), maxiter=2000)[0].reshape(len(spatial), -1)
        shares[0, 0] = max(shares[0, 0], LEAST_NOISE)
        kept = shares[1:].any(1)
        fields = [field for field, keep in zip(fields, kept, strict=True) if keep]
        return cls(network, fields, shares[np.append(True, kept)] / shares.sum())

    def on_mesh(self, blocks: list[slice], seed: list[int]) -> Iterator[list[np.ndarray]]:
        """Yield, for each block of days, each field's (vertices, days) values. A seed always gives the same."""
        rng = np.random.default_rng(seed)
        noises = [Autoregressions(shares, len(self.network.mesh), rng) for shares in self.shares[1:]]
        for block in blocks:
            days = block.stop - block.start
            yield [field.coloured(noise.next(days)) for field, noise in zip(self.fields, noises, strict=True)]

    def between_stations(self, weights: np.ndarray) -> np.ndarray:
        """Multiply (stations, days) weights by the covariance of the stations' days."""
        noise, *rest = correlated(self.shares, weights)
        return noise + sum(field.between_stations @ part for field, part in zip(self.fields, rest, strict=True))

    def kriging_weights(self, misses: np.ndarray) -> np.ndarray:
        """Multiply the misses that are not NaN by their inverse covariance, by conjugate gradients."""
        seen = np.isfinite(misses)
        same_day = self.shares[0].sum() * np.eye(len(misses))
        for share, field in zip(self.shares[1:].sum(1), self.fields, strict=True):
            same_day += share * field.between_stations
        inverse = np.linalg.inv(same_day)

        def operator(times: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
            return LinearOperator((seen.size,) * 2, lambda x: seen * times(x.reshape(seen.shape)), dtype=float)

        right, rough = np.nan_to_num(misses).ravel(), operator(lambda x: inverse @ x)
        weights, failed = cg(operator(self.between_stations), right, rtol=2e-3, maxiter=2000, M=rough)
        if failed:
            raise ConvergenceError("Conditioning the weather on the observations did not converge.")
        return weights.reshape(seen.shape)
