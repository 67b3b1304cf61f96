"""A rough fit of a curve from many starts at once, by the method of Levenberg and Marquardt."""

from collections.abc import Iterator

import numpy as np

from spatialgh.compiler.curves.curve import Curve, Values
from spatialgh.compiler.curves.dimensions import Starts
from spatialgh.compiler.curves.targets import Target

STEP = 1e-7  # of a finite difference, in natural sizes


class Coefficients:
    """Sets of the coefficients `keys`, as (sets, p) `raw` numbers.

    A raw number is the coefficient itself, or the log of its distance from its origin. Over the starts, it has the
    median `usual` and the spread `natural`.
    """

    def __init__(self, starts: Starts, keys: list[str]) -> None:
        self.given = {key: values for key, values in starts.values.items() if key not in keys}
        self.keys = np.array([key for key in keys for _ in starts.curve.bases[key]])
        values = np.hstack([starts.values[key] for key in keys])
        self.logged = np.array([key in starts.origins for key in self.keys])
        self.is_amplitude = np.isin(self.keys, list(starts.amplitudes))  # these may well be near zero
        self.origin = np.hstack([starts.origins.get(key, 0 * starts.ones) for key in self.keys])
        self.side = np.where(values < self.origin, -1, 1)
        self.raw = np.where(self.logged, np.log(np.abs(values - self.origin)), values)
        finite = np.ma.masked_invalid(self.raw)
        self.usual = np.ma.median(finite, axis=0).filled(0)
        self.natural = 1.5 * np.ma.median(abs(finite - self.usual), axis=0).filled(0)
        self.natural = np.where(self.logged, np.maximum(self.natural, 1), self.natural + 1e-6 * abs(self.usual))
        self.natural[self.natural == 0] = 1
        self.prior_mean, self.prior_sd, self.low, self.high = np.hstack([starts.curve.prior(key) for key in keys])

    def keep(self, sets: np.ndarray) -> None:
        self.raw, self.origin, self.side = self.raw[sets], self.origin[sets], self.side[sets]

    def flat(self, raw: np.ndarray) -> np.ndarray:
        return np.where(self.logged, self.origin + self.side * np.exp(raw), raw).clip(self.low, self.high)

    def values(self, raw: np.ndarray) -> Values:
        flat = self.flat(raw)
        return self.given | {str(key): flat[:, self.keys == key] for key in dict.fromkeys(self.keys)}

    def surprise(self, raw: np.ndarray) -> np.ndarray:
        """Return residuals that settle what the data do not: weakly, or by the user's prior. Both give way far out."""
        own = (self.flat(raw) - self.prior_mean) / self.prior_sd
        default = (raw - self.usual) / self.natural / np.where(self.is_amplitude, 5, 1)
        return 2 * np.arcsinh(np.where(np.isfinite(self.prior_sd), own, default) / 2)

    def slopes(self, curve: Curve, eta: np.ndarray) -> np.ndarray:
        """Return the curve's (sets, p, rows) derivatives in the raw numbers, where its values are `eta`."""

        def differences() -> Iterator[np.ndarray]:
            for step in np.diag(STEP * self.natural):
                yield (curve.at(self.values(self.raw + step)) - eta) / step.sum()

        return np.nan_to_num(np.stack(list(differences()), axis=1), posinf=0, neginf=0)

    def loss(self, curve: Curve, target: Target, raw: np.ndarray) -> np.ndarray:
        """Return minus the log quasi-posterior of each set, which is infinite where the curve does not exist."""
        misfit = len(target.y) * np.log(target.dispersion(curve.at(self.values(raw))))
        return np.nan_to_num((misfit + (self.surprise(raw) ** 2).sum(1)) / 2, nan=np.inf, posinf=np.inf)

    def improve(self, curve: Curve, target: Target, steps: int, kept: int) -> float:
        """Take some steps from each set, keep the best few in order, and return the least loss."""
        loss = self.loss(curve, target, self.raw)
        self.keep(order := np.argsort(loss)[: max(np.isfinite(loss).sum(), 1)])
        loss, damping = loss[order], np.full(len(order), 1e-3)
        for _ in range(steps):
            gradient, hessian = self._derivatives(curve, target)
            unit = 1 / np.sqrt(np.diagonal(hessian, axis1=1, axis2=2) + 1e-300)
            scaled = np.nan_to_num(hessian * unit[:, None] * unit[..., None], posinf=0, neginf=0)
            scaled += damping[:, None, None] * np.eye(len(self.keys))
            trial = self.raw + unit * np.linalg.solve(scaled, (gradient * unit)[..., None])[..., 0]
            gain = loss - (found := self.loss(curve, target, trial))
            better = gain > 0
            self.raw[better], loss[better] = trial[better], found[better]
            damping = np.where(better, damping / 10, damping * 10).clip(1e-10, 1e10)
            if not (np.abs(gain) > 1e-4).any():
                break
        self.keep(np.argsort(loss)[:kept])
        return float(loss.min())

    def _derivatives(self, curve: Curve, target: Target) -> tuple[np.ndarray, np.ndarray]:
        eta, surprise = curve.at(self.values(self.raw)), self.surprise(self.raw)
        slopes, (score, information) = self.slopes(curve, eta), target.score_and_information(eta)
        pull = (self.surprise(self.raw + STEP * self.natural) - surprise) / (STEP * self.natural)
        gradient = np.matvec(slopes, score) - pull * surprise
        return gradient, (slopes * information[:, None]) @ slopes.mT + pull[..., None] ** 2 * np.eye(len(self.keys))
