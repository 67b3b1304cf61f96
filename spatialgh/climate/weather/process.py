"""A Gaussian process of variance 1 in space and time, as a sum of separable parts.

Each part is an autoregression in time, times a Matern field on the network's mesh or noise of each place's own. The
parts' shares are fitted to the stations' correlations against distance and lag, by non-negative least squares.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # It loads `signal`, which is slow to import, on first use.
from scipy import fft, sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist

from spatialgh.climate.daily import longest_first
from spatialgh.climate.neighbours import on_sphere
from spatialgh.climate.spatial.network import StationNetwork
from spatialgh.errors import ConvergenceError
from spatialgh.inference.spectral import map_eigenvalues
from spatialgh.latent.matern.stationary import StationaryPrecision
from spatialgh.sparse import Factor

# The root of each autoregression, and how often its filter is applied. Twice gives weather that passes smoothly.
MEMORIES = ((0.0, 1), (0.37, 1), (0.25, 2), (0.45, 2), (0.67, 1), (0.88, 1), (0.967, 1), (0.9967, 1))
RANGES = (2.0, 5.0, 12.0, 30.0)  # in shortest ranges of the network
LAGS = (0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 60, 120)
BINS = 16
MOST_COMPARED = 300
SAME_DAY_WEIGHTS, LATER_WEIGHTS = (120, 3), (4, 1)  # of a station with itself, and of each bin of distance
MOST_DENSE = 1000  # places at which a field is drawn from its covariance matrix
LEAST_NOISE = 0.02  # the share that is independent between days and places


class FieldCoordinates(NamedTuple):
    """Values that fix a field at some places and at the stations: those at the vertices, or fewer independent ones."""

    size: int
    coloured: Callable[[np.ndarray], np.ndarray]  # turns standard normal noise into a draw of them
    to_places: Any
    to_stations: Any
    with_stations: np.ndarray  # their covariance with the field at the stations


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

    def coordinates(self, places: pd.DataFrame, stations: pd.DataFrame, days: int) -> FieldCoordinates:
        """Return the cheaper coordinates for a run of so many days. `stations` are the network's, or none of them."""
        projector, count = self.projector(pd.concat([places[["lon", "lat"]], stations[["lon", "lat"]]])), len(places)
        rows, vertices = projector.shape
        if rows > min(vertices // 2, days, MOST_DENSE):
            with_stations = self.with_stations[:, : len(stations)]
            return FieldCoordinates(vertices, self.coloured, projector[:count], projector[count:], with_stations)
        half = self._noise_sds * self._factor.solve(projector.T.toarray())
        root = map_eigenvalues(lambda values: np.sqrt(values.clip(0)), half.T @ half).astype(np.float32)
        return FieldCoordinates(rows, np.asarray, root[:count], root[count:], root[count:].T)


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
                values = scipy.signal.lfilter(*filters, values, zi=rho * last)[0]
                last[:] = values[:, -1:]
            total += float(np.sqrt(share * ((1 - rho**2) / (1 + rho**2)) ** (order - 1))) * values
        return total


def autocorrelations(lags: Any) -> np.ndarray:
    """Return the correlation of each of the MEMORIES at these lags."""
    return np.array([rho**lags * (1 + (order - 1) * lags * (1 - rho**2) / (1 + rho**2)) for rho, order in MEMORIES])


def _spectra(shares: np.ndarray, days: int) -> np.ndarray:
    """Return the eigenvalues of a circulant matrix that holds the covariance in time of each row of `shares`."""
    half = fft.next_fast_len(days, real=True)
    return fft.dct(shares @ autocorrelations(np.arange(half + 1)), 1)


def _filtered(gain: Callable[[np.ndarray], np.ndarray], frequencies: int, series: np.ndarray) -> np.ndarray:
    """Apply `gain` to the Fourier transforms of (stations, days) series, which are padded with zeros."""
    return fft.irfft(gain(fft.rfft(series, 2 * (frequencies - 1))))[:, : series.shape[1]]


def correlated(shares: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Multiply (stations, days) `weights` by the covariance in time of each row of `shares`."""
    return [_filtered(partial(np.multiply, row), len(row), weights) for row in _spectra(shares, weights.shape[1])]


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

    def draws(self, fields: list[FieldCoordinates], blocks: list[slice], seed: list[int]) -> Iterator[list[np.ndarray]]:
        """Yield, for each block of days, each field's (coordinates, days) values. A seed always gives the same."""
        rng = np.random.default_rng(seed)
        noises = [Autoregressions(row, field.size, rng) for row, field in zip(self.shares[1:], fields, strict=True)]
        for block in blocks:
            days = block.stop - block.start
            yield [field.coloured(noise.next(days)) for field, noise in zip(fields, noises, strict=True)]

    def between_stations(self, weights: np.ndarray, spectra: np.ndarray | None = None) -> np.ndarray:
        """Multiply (stations, days) weights by the covariance of the stations' days, whose `spectra` may be at hand."""
        noise, *rest = _spectra(self.shares, weights.shape[1]) if spectra is None else spectra

        def gain(waves: np.ndarray) -> np.ndarray:
            total, pairs = noise * waves, waves.view(weights.dtype)  # of real and imaginary parts
            for field, spectrum in zip(self.fields, rest, strict=True):
                total += spectrum * (field.between_stations.astype(weights.dtype) @ pairs).view(waves.dtype)
            return total

        return _filtered(gain, len(noise), weights)

    def kriging_weights(self, misses: np.ndarray) -> np.ndarray:
        """Multiply the misses that are not NaN by their inverse covariance, by conjugate gradients.

        The preconditioner inverts the covariance as if there were no gaps, and all parts had the same eigenvectors.
        """
        seen, spectra = np.isfinite(misses), _spectra(self.shares, misses.shape[1]).astype(np.float32)
        spatial = np.array([np.eye(len(misses)), *(field.between_stations for field in self.fields)])
        axes = np.linalg.eigh(np.tensordot(self.shares.sum(1), spatial, 1))[1]
        variances = np.maximum(np.vecdot(axes.T, axes.T @ spatial).T @ spectra, LEAST_NOISE)
        axes, gain = axes.astype(np.float32), partial(np.multiply, (1 / variances).astype(np.float32))

        def operator(times: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
            return LinearOperator((seen.size,) * 2, lambda x: seen * times(x.reshape(seen.shape)), dtype=np.float32)

        system = operator(lambda x: self.between_stations(x, spectra))
        rough = operator(lambda x: axes @ _filtered(gain, spectra.shape[1], axes.T @ x))
        right = np.nan_to_num(misses).astype(np.float32).ravel()
        weights, failed = cg(system, right, rtol=2e-3, maxiter=2000, M=rough)
        if failed:
            raise ConvergenceError("Conditioning the weather on the observations did not converge.")
        return weights.reshape(seen.shape)
