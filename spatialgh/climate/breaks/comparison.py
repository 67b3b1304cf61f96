"""One variable's monthly anomalies, compared between stations."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from spatialgh.climate.breaks.levels import smoothed_level
from spatialgh.climate.breaks.references import references
from spatialgh.climate.seasons import ridge_regression
from spatialgh.language.waves import harmonics
from spatialgh.latent.step_prior import student_variances

FEWEST_MONTHS = 24
MARGIN = 1.3  # on the noise's variance, for memory that is longer than two months
STEP_SCALE = 2.0  # of the steps' prior, in sds of a month's difference from its reference


@dataclass(frozen=True, eq=False)
class StepSizes:
    """The joint posterior of all steps. The unknowns are, station by station, a level and then its steps."""

    starts: np.ndarray
    mean: np.ndarray
    factor: SuperLU

    def steps(self, station: int) -> np.ndarray:
        return self.mean[self.starts[station] + 1 : self.starts[station + 1]]

    def covariance(self, station: int) -> np.ndarray:
        """Return the covariance of one station's steps."""
        rows = np.arange(self.starts[station] + 1, self.starts[station + 1])
        block = self.factor.solve((np.arange(len(self.mean))[:, None] == rows).astype(float))[rows]
        values, vectors = np.linalg.eigh((block + block.T) / 2)
        return vectors * np.abs(values) @ vectors.T

    def variance(self, weights: list[np.ndarray]) -> float:
        """Return the variance of a sum over all steps, with these weights for each station's."""
        whole = np.concatenate([[0, *station] for station in weights]).astype(float)
        return abs(whole @ self.factor.solve(whole))


class Comparison:
    """One variable's (stations, months) anomalies, with what is known so far of each station's bias and noise."""

    def __init__(self, anomalies: np.ndarray, points: np.ndarray | None) -> None:
        self.values, self.references = anomalies.copy(), references(anomalies, points)
        self.month = np.arange(anomalies.shape[1]) % 12
        self.variances = np.array([reference.variances for reference in self.references])
        self.variances[np.isnan(anomalies)] = np.inf
        self.compared = np.flatnonzero(np.isfinite(self.variances).sum(1) >= FEWEST_MONTHS)
        self.variances[np.setdiff1d(np.arange(len(anomalies)), self.compared)] = np.inf
        self.adjusted, self.levels = anomalies.copy(), np.zeros_like(anomalies)
        known = self.variances[np.isfinite(self.variances)]
        self.scale = STEP_SCALE * float(np.sqrt(np.median(known)) if known.size else np.nanstd(anomalies) / 2)

    def update(self, station: int, hazards: np.ndarray, learn: bool) -> np.ndarray:
        """Estimate one station's bias against its adjusted neighbours, and give the likelihood ratios of jumps."""
        differences = self.values[station] - self.references[station](self.adjusted)
        if learn:
            self._learn(station, differences)
        self.levels[station], ratios = smoothed_level(differences, self.variances[station], hazards, self.scale)
        self.adjusted[station] = self.values[station] - self.levels[station]
        return ratios

    def _learn(self, station: int, differences: np.ndarray) -> None:
        """Take out the differences' seasonal cycle, and set their variance by season and by their memory."""
        seen, base = np.isfinite(self.variances[station]), self.references[station].variances
        month, residuals = self.month[seen], (differences - self.levels[station])[seen]
        counts = np.bincount(month, minlength=12)
        cycle = np.bincount(month, residuals, 12) / (counts + 1)
        self.values[station] -= cycle[self.month]
        differences -= cycle[self.month]
        scores = (residuals - cycle[month]) / np.sqrt(base[seen])
        limit = 6 * np.median(np.abs(scores)) + 1e-3
        scores = np.clip(scores, -limit, limit)
        square = (scores @ scores + 1e-3) / max(len(scores) - 12, len(scores) / 2)
        waves = harmonics(np.arange(12) / 12, 2)
        excess = scores**2 / np.mean(scores**2 + 1e-9) - 1
        seasonal = 1 + waves @ ridge_regression(waves[month], excess, np.full(5, 20.0))
        # Fitting the level lowers the residuals' autocorrelations, by about a few over their number.
        products = [np.vecdot(scores[lag:], scores[:-lag]) for lag in (1, 2)]
        inflation = MARGIN * np.clip(1 + 2 * (sum(products) / square + 8) / len(scores), 1, 4)
        self.variances[station, seen] = base[seen] * square * inflation * np.maximum(seasonal, 0.3)[month]

    def sizes(self, shares: list[np.ndarray]) -> StepSizes:
        """Size all steps, given each station's (breaks, months) share of each month that lies before each break.

        Each station's steps balance its own differences from its adjusted neighbours, all at once.
        """
        designs = [np.vstack([np.ones(len(self.month)), -before]) for before in shares]
        starts = np.cumsum([0, *map(len, designs)])
        rows, columns, entries, right = [], [], [], []
        for station, (design, reference) in enumerate(zip(designs, self.references, strict=True)):
            weighted = design / self.variances[station]
            residuals = np.nan_to_num(self.adjusted[station] - reference(self.adjusted))
            wild = residuals - np.clip(residuals, *np.outer([-4, 4], np.sqrt(self.variances[station])))
            right.append(weighted @ (np.nan_to_num(self.values[station] - reference(self.values)) - wild))
            others = [-w * designs[n] for n, w in zip(reference.neighbours, reference.weights, strict=True)]
            places = np.concatenate([np.arange(*starts[n : n + 2]) for n in (station, *reference.neighbours)])
            rows.append(np.repeat(places[: len(design)], len(places)))
            columns.append(np.tile(places, len(design)))
            entries.append((weighted @ np.vstack([design, *others]).T).ravel())
        positions = np.concatenate(rows), np.concatenate(columns)
        system = sparse.csc_array((np.concatenate(entries), positions), (starts[-1],) * 2)
        is_level, relative = np.isin(np.arange(starts[-1]), starts), np.ones(starts[-1])
        for _ in range(4):
            prior = np.where(is_level, 1e-4, 1 / relative) / self.scale**2
            factor = splu(sparse.csc_array(system + sparse.diags_array(prior)))
            mean = factor.solve(np.concatenate(right))
            # The variance given the other steps is too small, but it matters only beside the prior's.
            relative = student_variances((mean**2 + 1 / (system.diagonal() + prior)) / self.scale**2)
        return StepSizes(starts, mean, factor)
